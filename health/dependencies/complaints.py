"""What a failing pod's own state and words say about its trouble."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from health.dependencies.onsets import GOOD_RUN, has_been_ready, onset_of, steady_start
from health.engine.context import Context
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.container import ContainerStatus, Terminated
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.template import PodTemplate, TemplateContainer
from health.objects.workloads import Workload
from health.pods.memo import once_per
from health.pods.siblings import revision_mark, siblings_of
from health.pods.status import server_time
from health.wordings.crash_texts import Crash, failure_line, read_crash
from health.wordings.log_lines import timeless

# A Service's pods are marked not ready, and a change is dated, a little after the fact.
NOTICED_AFTER = timedelta(minutes=1)
# With no error to go by, a failure must follow this closely on what it is put down to.
SOON_AFTER = timedelta(minutes=10)
# A workload's outage and its pod's failure that are dated this close together are one.
_SAME_ONSET = timedelta(seconds=30)
# A program that was stopped by a signal was in the middle of something else.
_NO_LAST_WORDS = (0, 137, 143)
# Its command can't be found or run, so it never came to call anything.
_NEVER_RAN = (126, 127, 132)


@once_per(lambda pod: pod.controller)
def template_of(pod: Pod, context: Context) -> PodTemplate | None:
    """Only templates keep what a pod calls and reads."""
    for ref in (pod.controller, context.snapshot.top_owner(pod)):
        if ref and isinstance(owner := context.snapshot.get(ref), Workload) and owner.spec.template:
            return owner.spec.template
    return None


def last_words_of(run: Terminated | None, log: str | None) -> str:
    """Its termination message or its log, whichever says more."""
    if run is None or run.exit_code in _NO_LAST_WORDS:
        return ""
    return log if log and not read_crash(run.output) and (read_crash(log) or not run.output) else run.output


class _Reading(NamedTuple):
    crash: Crash | None = None
    # In which it says that it fails. Empty if it says nothing of the kind.
    line: str = ""
    # Equal for words that tell of the same calls, whenever they were written.
    gist: Hashable = None


_NO_WORDS = _Reading()


@once_per()
def _read(words: str, context: Context) -> _Reading:
    """Several rules ask, each about every pod in turn, and a storm has more texts than the parser's cache holds."""
    crash, line = read_crash(words), failure_line(words)
    # The other lines count only for an error that gives no address itself.
    others = words if crash and not any(each.is_surely_one for each in crash.addresses) else ""
    return _Reading(crash, line, (crash and (crash.detail, crash.addresses), timeless(line), others))


@dataclass
class Complaint:
    pod: Pod
    # Of the container that fails.
    status: ContainerStatus
    trouble: Trouble
    words: str
    # Its finding at the poll before.
    earlier: Finding | None
    context: Context

    def __post_init__(self) -> None:
        self.controller = self.pod.controller
        self.crash, self.line, self.gist = _read(self.words, self.context) if self.words else _NO_WORDS

    @property
    def is_silent(self) -> bool:
        """Neither its words nor its exit code say why it fails, so only the timing can."""
        run = self.status.last_run if self.trouble is Trouble.CONTAINER_FAILS else None
        return not self.line and not (run and run.exit_code in _NEVER_RAN)

    @cached_property
    def workload(self) -> Ref:
        return self.context.snapshot.top_owner(self.pod) or self.pod.ref

    @property
    def container(self) -> TemplateContainer:
        """An empty one if its template is not known."""
        return _container_in_template(self, self.context)

    @property
    def is_waiting(self) -> bool:
        """An init container that runs on and on, as one does that waits for something to answer."""
        return self.trouble is Trouble.PENDING

    @cached_property
    def has_been_ready(self) -> bool:
        return has_been_ready(self.pod, self.context)

    @cached_property
    def since(self) -> datetime:
        """A pod that replaces a failing one, and fails too, carries on its workload's outage."""
        own = onset_of(self.pod, self.context) or self.context.now
        outage = self.context.earlier.get(Trouble.DOES_NOT_SERVE, self.workload)
        return min(own, outage.since) if outage and not self.has_been_ready else own

    @cached_property
    def failed_at(self) -> datetime:
        """Last."""
        run = self.status.last_run if self.trouble is Trouble.CONTAINER_FAILS or self.pod.is_ready else None
        return (run and server_time(self.pod, run.finished_at, self.context)) or self.context.now

    def has_blamed(self, ref: Ref) -> bool:
        return self.earlier is not None and self.earlier.facts.blames == ref

    def follows(self, moment: datetime | None, lag: timedelta = NOTICED_AFTER) -> bool:
        """Whether the timing alone points at what happened then, or up to `lag` earlier."""
        if moment is None or self._is_a_relapse_from_before(moment):
            return False
        first = min(self.since, self.earlier.since) if self.earlier else self.since
        return moment - lag <= first and self.since - moment <= SOON_AFTER

    def _is_a_relapse_from_before(self, moment: datetime) -> bool:
        """A workload that already kept losing its replicas would have failed again whatever happened then."""
        outage = self.context.earlier.get(Trouble.DOES_NOT_SERVE, self.workload)
        if outage is None or not outage.is_outage or outage.caused_by:
            return False
        return outage.since < min(moment, self.since - _SAME_ONSET)

    def is_alone_since(self, moment: datetime | None) -> bool:
        """Whether a pod just like it has started since then and stayed well, which clears what happened then."""
        started = _latest_good_start(self.pod, self.context)
        return moment is not None and started is not None and started > moment


def container_mark(complaint: Complaint) -> tuple[Ref | None, str]:
    """Equal for the same container of one controller's pods, which have one template."""
    return complaint.controller, complaint.status.name


def wording_mark(complaint: Complaint) -> tuple[object, ...]:
    """Equal for those that also say the same."""
    return *container_mark(complaint), complaint.pod.namespace, complaint.trouble, complaint.gist, complaint.is_silent


@once_per(container_mark)
def _container_in_template(complaint: Complaint, context: Context) -> TemplateContainer:
    template, name = template_of(complaint.pod, context), complaint.status.name
    containers = template.spec.all_containers if template else ()
    return next((each for each in containers if each.name == name), None) or TemplateContainer(name=name)


@once_per(revision_mark)
def _latest_good_start(pod: Pod, context: Context) -> datetime | None:
    """A pod with no readiness probe is Ready until it gives up, so it must have lasted."""
    starts = (steady_start(each, context) for each in siblings_of(pod, context).pods if not each.restarts)
    return max((at for at in starts if at and context.now - at >= GOOD_RUN), default=None)
