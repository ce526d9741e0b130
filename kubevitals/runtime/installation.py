"""Let a command in another terminal find the installation that is running."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import connection

from kubevitals.conf.environment import data_folder

_ADDRESS_FILE = "address"


def record_address() -> None:
    # A full disk must not keep the pages from starting.
    with suppress(OSError):
        (settings.DATA_DIR / _ADDRESS_FILE).write_text(settings.BASE_URL)


def use_recorded_address() -> None:
    """Call it before Django reads its settings."""
    if not os.environ.get("KUBEVITALS_BASE_URL"):
        with suppress(OSError):
            os.environ["KUBEVITALS_BASE_URL"] = (data_folder() / _ADDRESS_FILE).read_text()


def note_if_unused() -> None:
    """Not an error, since users and tokens may be made before the first start."""
    from store.models import Cluster

    if connection.vendor == "sqlite" and not ((settings.DATA_DIR / _ADDRESS_FILE).exists() or Cluster.objects.exists()):
        print(
            f"kubevitals: note: this is a new installation; nothing has run with the data folder {settings.DATA_DIR}. "
            "To reach one that is running, set KUBEVITALS_DATA_DIR or DATABASE_URL as it has them.",
            file=sys.stderr,
        )


def link_command() -> str:
    """`kubevitals user link` for this installation, as it works in any shell of this machine."""
    script = Path(sys.executable).with_name("kubevitals")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "kubevitals"]
    variables = []
    if os.environ.get("KUBEVITALS_DATA_DIR") or os.environ.get("XDG_DATA_HOME"):
        variables.append(f"KUBEVITALS_DATA_DIR={shlex.quote(str(settings.DATA_DIR))}")
    # Its value may hold a password.
    reminder = ["# with the server's DATABASE_URL set"] if os.environ.get("DATABASE_URL") else []
    return " ".join([*variables, shlex.join([*program, "user", "link"]), *reminder])
