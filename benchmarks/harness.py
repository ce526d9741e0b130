"""What the benchmarks share: servers, measured processes and the report."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from unittest import mock

import urllib3
import yaml

from tests.support.data_servers import Postgres
from tests.support.processes import ROOT, Process, eventually, free_port, is_listening

MIB = 2**20


class Subject:
    """The code that is measured, and the figures that an earlier revision got."""

    folder: Path = ROOT
    is_earlier = False
    revision = ""
    figures: ClassVar[dict[tuple[str, str], float]] = {}
    heading = ""


@contextmanager
def measuring(revision: str, folder: Path) -> Iterator[None]:
    print(f"At {revision}:", flush=True)
    Subject.folder, Subject.is_earlier, Subject.revision = folder, True, revision
    with mock.patch.dict(os.environ, PYTHONPATH=str(folder)):
        yield
    Subject.folder, Subject.is_earlier = ROOT, False
    print("Now:", flush=True)


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mib: float


def cost_of(argv: Sequence[object], runs: int = 3) -> Cost:
    """Of a whole process: the run with the median CPU time."""
    costs = []
    for _ in range(runs):
        started = time.monotonic()
        process = subprocess.Popen([str(part) for part in argv], stdout=subprocess.DEVNULL, cwd=Subject.folder)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        # `check` exits 1 when it finds something.
        if process.returncode not in (0, 1):
            raise RuntimeError(f"{argv} exited with {process.returncode}")
        costs.append(Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024))
    return sorted(costs)[runs // 2]


def heading(text: str) -> None:
    """Under two headings, figures may have the same name."""
    Subject.heading = text
    print(text, flush=True)


def report(what: str, value: float, unit: str = "", most: float | None = None, *, share: float | None = None) -> None:
    """`most` is the aim. `share` is the aim as a share of the earlier revision's figure."""
    line = f"  {what:<72}{value:>10.{3 if value < 2 else 1}f} {unit:<4}"
    if Subject.is_earlier:
        Subject.figures[Subject.heading, what] = value
    else:
        line += _verdict(value, most)
        if before := Subject.figures.get((Subject.heading, what)):
            line += f" {value / before:.2f} of {Subject.revision}'s{_verdict(value / before, share)}"
    print(line, flush=True)


def _verdict(value: float, most: float | None) -> str:
    return "" if most is None else f" {'ok  ' if value <= most else 'MISS'} (at most {most:g})"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kubevitals-bench-") as folder:
        yield Path(folder)


@contextmanager
def postgres() -> Iterator[Any]:
    """With PostgreSQL's default settings."""
    server = Postgres()
    try:
        yield server
    finally:
        server.close()


class Replay:
    """A running `benchmarks.replay_server`."""

    def __init__(self, folder: Path, nodes: int, clusters: int = 1, callers: int = 0) -> None:
        port, authority = free_port(), folder / "replay-ca.crt"
        self.url = f"https://127.0.0.1:{port}"
        argv = [sys.executable, "-m", "benchmarks.replay_server", nodes, callers, port, authority]
        self.process = Process(argv, folder / "replay.log", cwd=ROOT)
        self.names = [f"bench-{number}" for number in range(clusters)]
        self.kubeconfig = folder / "replay.conf"
        servers = {
            name: {"server": f"{self.url}/{name}", "certificate-authority": str(authority)} for name in self.names
        }
        document = {
            "current-context": self.names[0],
            "clusters": [{"name": name, "cluster": server} for name, server in servers.items()],
            "contexts": [{"name": name, "context": {"cluster": name}} for name in self.names],
        }
        self.kubeconfig.write_text(yaml.safe_dump(document))
        eventually(lambda: is_listening(port), 900, "the replay server")
        self._http = urllib3.PoolManager(ca_certs=str(authority), timeout=600)

    def order(self, **orders: float) -> dict[str, int]:
        """Returns what was sent since the order before."""
        sent: dict[str, int] = self._http.request("POST", f"{self.url}/control", json=orders).json()
        return sent

    def __enter__(self) -> "Replay":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()


class MeasuredWorker:
    """A running `benchmarks.measured_worker`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        argv = [sys.executable, "-m", "benchmarks.measured_worker"]
        self._process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment, cwd=Subject.folder
        )

    def do(self, action: str) -> Cost:
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        print(action, file=self._process.stdin, flush=True)
        return Cost(*json.loads(self._process.stdout.readline()))

    def resident_mib(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._process.pid)])) / 1024

    def __enter__(self) -> "MeasuredWorker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
