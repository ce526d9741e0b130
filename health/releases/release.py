"""Follow one workload's release from look to look, to a verdict."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.meta import Ref
from health.objects.template import PodTemplate
from health.objects.workloads import Job, Workload
from health.releases.account import Account, account_of
from health.releases.hopeless import is_hopeless, job_it_may_need
from health.releases.identity import Identity
from health.releases.progress import progress_of
from health.releases.steadiness import Steadiness
from health.releases.symptoms import symptoms_of
from health.text.words import format_duration
from health.workloads.owners import replicas_of

# A container's own status proves its fault. Any other is told by a controller, which may not have caught up.
_SETTLING = timedelta(seconds=4)


class Verdict(StrEnum):
    HEALTHY = "healthy"
    FAILED = "failed"
    UNDECIDED = "undecided"


class Standing(Struct, frozen=True):
    workload: Ref
    verdict: Verdict
    # Where it stands, as a clause.
    progress: str
    revision: int | None = None
    account: Account | None = None
    # It is undecided, and more waiting won't change that.
    is_over: bool = False


class Release:
    def __init__(self, workload: Workload, stable_for: timedelta, applied: PodTemplate | None = None) -> None:
        self.ref, self._uid = workload.ref, workload.uid
        self.standing = Standing(self.ref, Verdict.UNDECIDED, "not looked at")
        self._steadiness = Steadiness(stable_for)
        self._identity = Identity(workload, applied)
        self._began: datetime | None = None
        self._hopeless_since: datetime | None = None

    def look(self, context: Context, jobs: Sequence[Job] = ()) -> Standing:
        """`jobs` are those of the same release."""
        workload, self._began = context.snapshot.get(self.ref), self._began or context.now
        if isinstance(workload, Workload) and workload.uid == self._uid:
            self.standing = self._standing_of(workload, jobs, context)
        elif not (self.ref.kind == Job.kind and self.standing.verdict is Verdict.HEALTHY):
            self.standing = Standing(self.ref, Verdict.UNDECIDED, "it was deleted", is_over=True)
        return self.standing

    def _standing_of(self, workload: Workload, jobs: Sequence[Job], context: Context) -> Standing:
        progress = progress_of(workload, context)
        if self._identity.is_replaced(workload, progress, context.snapshot):
            words = "another change has replaced this release"
            return Standing(self.ref, Verdict.UNDECIDED, words, self.standing.revision, is_over=True)
        revision = progress.revision.number if progress.revision else None
        words = progress.words
        if isinstance(workload, Job):
            is_healthy = progress.is_done
        else:
            doubt = self._steadiness.doubt(replicas_of(workload, context), context.now, is_done=progress.is_done)
            is_healthy, words = progress.is_done and not doubt, "; ".join(filter(None, (words, doubt)))
        if is_healthy:
            stayed = self._steadiness.stable_for if not isinstance(workload, Job) else None
            words += f", and has stayed so for {format_duration(stayed)}" if stayed else ""
            return Standing(self.ref, Verdict.HEALTHY, words, revision)
        symptoms = [each for each in symptoms_of(workload, progress, context) if not self._is_bygone(each)]
        hopeless = next((each for each in symptoms if is_hopeless(each, progress.rollout, context)), None)
        if hopeless and (job := job_it_may_need(hopeless, jobs, context)):
            hopeless, words = None, f"{words}; it may have needed Job {job.name}, so it gets more time"
        has_failed = self._has_settled(hopeless, context.now) or progress.has_failed
        symptom = hopeless or next(iter(symptoms), None)
        account = account_of(symptom, workload, progress.rollout, context) if symptom else None
        return Standing(self.ref, Verdict.FAILED if has_failed else Verdict.UNDECIDED, words, revision, account)

    def _is_bygone(self, finding: Finding) -> bool:
        """An evicted pod stays behind, long after its replacement is well."""
        return (
            finding.trouble is Trouble.EVICTED and self._began is not None and finding.since < self._began - _SETTLING
        )

    def _has_settled(self, hopeless: Finding | None, now: datetime) -> bool:
        if hopeless is None:
            self._hopeless_since = None
            return False
        self._hopeless_since = self._hopeless_since or now
        return hopeless.trouble is Trouble.CONTAINER_FAILS or now - self._hopeless_since >= _SETTLING
