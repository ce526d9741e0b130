"""Which workloads a release is made of."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from difflib import get_close_matches

from health.errors import InputError
from health.objects.meta import Ref, Requirement
from health.objects.template import PodTemplate
from health.objects.workloads import DaemonSet, Deployment, Job, StatefulSet, Workload
from health.state.snapshot import Snapshot
from health.text.words import some_of
from health.util import lazy_re as re
from health.workloads.job_runs import failure_of, true_condition

RELEASED_KINDS = tuple(each.kind for each in (Deployment, StatefulSet, DaemonSet, Job))
# Finished Jobs stay behind with their labels. One that ended longer ago than this is of an earlier release.
_LEFT_BEHIND = timedelta(minutes=10)
# The parts of a Job's name that are a number, a hash, or the server's random letters.
_OF_ONE_TRY = re.compile(r"[-.](?:[a-z]*\d[a-z\d]*|[^aeiou.-]{5})(?![a-z\d])")


@dataclass(frozen=True, slots=True)
class Selection:
    """Either by name, or by the labels of workloads of some kinds."""

    namespaces: Sequence[str]
    kinds: Collection[str]
    # Each with the pod template in its manifest, if that is given.
    named: Mapping[Ref, PodTemplate | None] = field(default_factory=dict)
    labels: Sequence[Requirement] = ()
    # The pod that this runs in, if it does. A hook often has the release's labels, and must not wait for itself.
    own_pod: str = ""

    def workloads_in(self, snapshot: Snapshot, now: datetime) -> list[Workload]:
        """Raises `InputError` unless it finds each that is named, or some by their labels."""
        own = {pod.controller for pod in snapshot.pods.values() if pod.name[:63] == self.own_pod}
        found = [snapshot.get(ref) or _refuse(ref, snapshot) for ref in self.named] or [
            each
            for kind in self.kinds
            for _, each in sorted(snapshot.of_kind(kind).items())
            if all(label.matches(each.metadata.labels) for label in self.labels)
            and not (isinstance(each, Job) and (each.ref in own or _is_apart(each, now)))
        ]
        if not found:
            raise InputError(f"no workload in namespace {some_of(self.namespaces)} has those labels")
        workloads = [each for each in found if isinstance(each, Workload)]
        return workloads if self.named else [each for each in workloads if not _was_tried_again(each, workloads)]


def _was_tried_again(workload: Workload, others: Sequence[Workload]) -> bool:
    """A failed Job stays beside the one that the next try of the release makes."""
    failure = failure_of(workload) if isinstance(workload, Job) else None
    stem = _OF_ONE_TRY.sub("", workload.name)
    alike = (each for each in others if each.kind == Job.kind and _OF_ONE_TRY.sub("", each.name) == stem)
    births = (each.metadata.creation_timestamp for each in alike if each is not workload)
    return failure is not None and any(at and at >= failure.at for at in births)


def _is_apart(job: Job, now: datetime) -> bool:
    end = true_condition(job, "Complete", "Failed")
    is_old = end is not None and now - (end.last_transition_time or now) > _LEFT_BEHIND
    return is_old or (job.controller is not None and job.controller.kind == "CronJob")


def _refuse(ref: Ref, snapshot: Snapshot) -> Workload:
    names = [each.name for each in snapshot.of_kind(ref.kind).values() if each.namespace == ref.namespace]
    hint = "".join(f". Did you mean {name}?" for name in get_close_matches(ref.name, names, 1))
    raise InputError(f"there is no {ref.kind} {ref.name} in namespace {ref.namespace}{hint}")
