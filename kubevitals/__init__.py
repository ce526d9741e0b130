"""Wiring: settings, URLs, the Celery app and the command line."""

from kubevitals.runtime.import_path import forget_working_folder

# Here, because `python -m kubevitals` runs this file before `__main__.py`.
forget_working_folder()
