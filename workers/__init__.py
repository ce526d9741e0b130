"""Celery tasks and the code that talks to clusters."""
