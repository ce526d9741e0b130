"""Keep a user's own `health.py` or `api/` in the working folder from being imported in place of ours."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def forget_working_folder() -> None:
    """`python -m` puts it first on the import path. Another program that imports us keeps its path."""
    # While Python looks for the module to run, `argv[0]` is "-m" and only `orig_argv` has the module's name.
    is_our_command = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in ("kubevitals", "-mkubevitals")
    if is_our_command and not sys.flags.safe_path and not _runs_from_working_folder():
        del sys.path[0]


@contextmanager
def working_folder_last() -> Iterator[None]:
    """Celery puts it first when an app is made, and again for each import unless it is on the path already."""
    sys.path.append(str(Path.cwd()))
    before = sys.path.copy()
    try:
        yield
    finally:
        sys.path[:] = before


def own_command() -> list[str]:
    """Starts this same kubevitals in another process. `-P` leaves the working folder off the import path."""
    return [sys.executable, *([] if _runs_from_working_folder() else ["-P"]), "-m", "kubevitals"]


def _runs_from_working_folder() -> bool:
    """True in the root of a checkout, which may not be installed."""
    return Path(__file__).parents[2].samefile(".")
