"""Find, start and stop the real servers that tests use. All of them listen on loopback only."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# `.ci/run` installs into .servers. Debian keeps PostgreSQL's server programs off the PATH.
EXTRA_FOLDERS = [ROOT / ".servers/bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
# Below the ports that the system gives to outgoing connections.
_PORTS = range(20000, 32000)
# Each takes a file descriptor, so the oldest are given up.
_MOST_RESERVATIONS = 100
_reservations = []
# False under `--quick`.
programs_allowed = True


def program(name):
    """Its path. Skips the test if it isn't installed."""
    if not programs_allowed:
        pytest.skip(f"needs {name}, so it is no quick test")
    path = shutil.which(name, path=os.pathsep.join([*map(str, EXTRA_FOLDERS), os.environ["PATH"]]))
    if path is None:
        pytest.skip(f"{name} is not installed; .ci/run installs it")
    return path


def free_port():
    """A TCP port that stays free until the caller's server binds it, even while other tests run in parallel.

    Holding the UDP port of the same number tells other test processes that it is taken.
    """
    for port in random.SystemRandom().sample(_PORTS, 100):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        if len(_reservations) > _MOST_RESERVATIONS:
            _reservations.pop(0).close()
        return port
    raise AssertionError(f"no free port in {_PORTS}")


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def eventually(check, timeout=90, what=None):
    """The first true result of `check`. The timeout only ends a test that would hang; it measures nothing."""
    start = time.monotonic()
    while True:
        if result := check():
            return result
        if (waited := time.monotonic() - start) > timeout:
            raise AssertionError(f"gave up waiting for {what or check}")
        # Most checks cost a request, so a long wait checks less often.
        time.sleep(min(0.1 + waited / 10, 0.5))


class Process:
    def __init__(self, argv, log, **options):
        self.argv, self.log, self.options = [str(argument) for argument in argv], Path(log), options
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, **self.options
            )

    def output(self):
        return self.log.read_text(errors="replace")

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self, timeout=30):
        self.popen.terminate()
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
