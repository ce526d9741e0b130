"""The end of a crashed container's log: which ones are worth reading, and what is kept of one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from health.engine.troubles import Trouble
from health.findings import Finding
from health.pods.candidates import pod_in
from health.state.snapshot import Snapshot
from health.text.redaction import redacted
from health.text.shortening import shortened
from health.util import lazy_re as re
from health.wordings.crash_texts import failure_line
from health.wordings.log_lines import LONGEST_LINE, statements, unwrapped

# A trace can have hundreds of frames after the line that says why.
LINES_READ = 500
BYTES_READ = 256 * 1024
_LINES_KEPT = 20
_LONGEST_LINE = 300
_DEEPEST_INDENT = 8
# A workload's replicas mostly print the same.
_MOST_OF_A_WORKLOAD = 3
# The kubelet sends its status 200 before it opens the log, so its errors arrive as the body. The last is kubectl's.
_READ_ERROR = re.compile(
    r"(unable to retrieve container logs for |failed to (try resolving symlinks in path|open log file) \"\S*/pods/"
    r"|rpc error: code = \w+ desc = an error occurred when try to find container |Request log error: ).*",
    re.IGNORECASE,
)


class FailedRun(NamedTuple):
    namespace: str
    pod: str
    container: str
    # Whether the container has been restarted, or waits to be, since that run.
    is_previous: bool
    ended_at: datetime | None


def is_a_crash(finding: Finding) -> bool:
    return finding.trouble is Trouble.CONTAINER_FAILS and finding.cause in ("crash-loop", "oom-killed", "recurring")


def unread_runs(findings: Mapping[str, Finding], snapshot: Snapshot) -> Iterator[FailedRun]:
    """One of each workload before the second of any, and among those, causes before their symptoms, and alarms."""
    crashes = list(filter(is_a_crash, findings.values()))
    read = Counter(each.workload or each.ref for each in crashes if each.facts.log is not None)
    turns = []
    for finding in crashes:
        owner = finding.workload or finding.ref
        if finding.facts.log is None and read[owner] < _MOST_OF_A_WORKLOAD:
            turns.append((read[owner], finding.facts.blames is not None, -finding.severity.rank, finding.id))
            read[owner] += 1
    for *_, finding_id in sorted(turns):
        if run := failed_run_in(findings[finding_id], snapshot):
            yield run


def failed_run_in(finding: Finding, snapshot: Snapshot) -> FailedRun | None:
    """The latest, if the finding is about a crash."""
    pod = pod_in(finding, snapshot) if is_a_crash(finding) else None
    for status in pod.all_statuses if pod else ():
        if status.name == finding.facts.container:
            ended_at = status.last_run.finished_at if status.last_run else None
            return FailedRun(finding.namespace, finding.name, status.name, not status.state.terminated, ended_at)
    return None


def last_lines(log: bytes) -> bytes:
    """As much as is read. It starts with a whole line, since a secret that is cut from its name can't be masked."""
    return log if len(log) <= BYTES_READ else log[-BYTES_READ:].partition(b"\n")[2]


def tail_of(log: bytes) -> str:
    """Its last statements, and then the lines that are nearest to the one that says why it failed.

    Redacted before it is cut, so that no half of a secret is left.
    """
    # A whole log is too large for the cache.
    written = redacted.__wrapped__(log.decode(errors="replace")).splitlines()[-LINES_READ:]
    lines = [line for line in unwrapped("\n".join(written)) if line.strip()]
    last = statements(lines)
    why = failure_line("\n".join(lines[place][:LONGEST_LINE] for place in last))
    centre = max((place for place in last if why and why in lines[place]), default=len(lines))
    kept = sorted(sorted(range(len(lines)), key=lambda place: (place not in last, abs(place - centre)))[:_LINES_KEPT])
    shown = []
    for place, following in pairwise([*kept, len(lines)]):
        # The indent tells a frame from a statement.
        indent = lines[place].removesuffix(lines[place].lstrip())[:_DEEPEST_INDENT]
        shown.append(indent + shortened(lines[place], _LONGEST_LINE))
        if following > place + 1:
            shown.append(f"… {following - place - 1} more")
    return "\n".join(shown)


def around_the_cause(tail: str, most: int) -> list[str]:
    """Its last lines, or earlier ones if only those include the one that says why."""
    lines, why = tail.splitlines(), failure_line(tail)
    centre = max((place for place, line in enumerate(lines) if why and why in line), default=len(lines))
    start = max(min(len(lines) - most, centre - most // 3), 0)
    return lines[start : start + most]


def is_read_error(tail: str) -> bool:
    """Whether it is no log at all, but one line that says why the log could not be read."""
    return _READ_ERROR.fullmatch(tail) is not None
