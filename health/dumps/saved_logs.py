"""Container logs in a dump, as `kubectl cluster-info dump`, Troubleshoot and must-gather lay them out."""

from pathlib import PurePosixPath

from health.dumps.files import Data
from health.pods.log_tails import BYTES_READ, is_read_error, last_lines, tail_of
from health.state.snapshot import Snapshot
from health.util import lazy_re as re

_START = re.compile(rb"^==== START logs for container (\S+) of pod (\S+/\S+) ====\r?\n", re.MULTILINE)
_END = b"==== END logs for container "
_NAME = r"[a-z0-9][a-z0-9.-]*"
_PATHS = (
    re.compile(
        rf"pods/logs/(?P<namespace>{_NAME})/(?P<pod>{_NAME})/(?P<container>[a-z0-9-]+?)(?P<previous>-previous)?\.log$"
    ),
    re.compile(
        rf"namespaces/(?P<namespace>{_NAME})/pods/(?P<pod>{_NAME})/(?P<container>{_NAME})/{_NAME}/logs/"
        r"(current|(?P<previous>previous))\.log$"
    ),
)


def is_log(path: PurePosixPath) -> bool:
    return path.name == "logs.txt" or any(pattern.search(str(path)) for pattern in _PATHS)


class SavedLogs:
    def __init__(self) -> None:
        # By pod key, container, and whether it is the log of the run before.
        self._tails: dict[tuple[str, str, bool], bytes] = {}

    def add(self, path: PurePosixPath, data: Data) -> None:
        if named := next(filter(None, (pattern.search(str(path)) for pattern in _PATHS)), None):
            key = (f"{named['namespace']}/{named['pod']}", named["container"], bool(named["previous"]))
            self._tails[key] = _whole_lines(data, 0, len(data))
            return
        for start in _START.finditer(data):
            end = data.find(_END, start.end())
            pod, container = (start[group].decode(errors="replace") for group in (2, 1))
            self._tails[pod, container, False] = _whole_lines(data, start.end(), len(data) if end < 0 else end)

    def attach_to(self, snapshot: Snapshot) -> None:
        """A container's current log is that of its failed run only until it is started again."""
        for (key, container, is_previous), tail in sorted(self._tails.items()):
            pod = snapshot.pods.get(key)
            for status in pod.all_statuses if pod else ():
                is_that_run = not status.state.terminated if is_previous else not status.state.running
                if status.name == container and status.last_run and is_that_run:
                    text = tail_of(tail)
                    if not is_read_error(text):
                        snapshot.logs[key, container] = text


def _whole_lines(data: Data, start: int, end: int) -> bytes:
    return last_lines(bytes(data[max(start, end - BYTES_READ - 1) : end]))
