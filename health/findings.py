"""A finding: what is wrong with one object, why, and what to do."""

from datetime import datetime
from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct

from health.objects.meta import Ref, ref_from_tuple
from health.remedy import remedy_steps


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return SEVERITY_RANKS[self]

    @property
    def is_alarm(self) -> bool:
        return self is not Severity.INFO


SEVERITY_RANKS = {Severity.INFO: 1, Severity.WARNING: 2, Severity.CRITICAL: 3}
# Findings about what has happened and is over: all of these rules', and those with these rules and causes.
_ALWAYS_PAST = frozenset({"pod-evicted"})
_PAST_CAUSES = frozenset({("node-down", "vanished")})
# A Job has run once and for all, where a CronJob gets another chance.
_PAST_KINDS = frozenset({("job-failed", "Job")})
# The same, as the fields that such a finding has.
PAST_EVENTS = (
    *({"rule": rule} for rule in _ALWAYS_PAST),
    *({"rule": rule, "cause": cause} for rule, cause in _PAST_CAUSES),
    *({"rule": rule, "kind": kind} for rule, kind in _PAST_KINDS),
)


def finding_id(cluster: str, rule: str, subject: Ref) -> str:
    return blake2b("\0".join((cluster, rule, *subject)).encode(), digest_size=10).hexdigest()


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    rule: str
    cause: str
    # A finer code under the cause.
    detail: str | None = None
    severity: Severity
    kind: str
    namespace: str
    name: str
    node: str = ""
    since: datetime
    summary: str
    evidence: tuple[str, ...] = ()
    # One step a line; see `health.remedy`.
    remedy: str = ""
    caused_by: str | None = None
    # Equal for all findings of one incident; see `health.engine.grouping`.
    group: str = ""
    # The top owner, such as the Deployment or the CronJob.
    workload_kind: str = ""
    workload_name: str = ""
    labels: dict[str, str] = {}
    # What the rule wants to know again next time, when the events behind it may have expired.
    facts: dict[str, str] = {}

    @property
    def ref(self) -> Ref:
        return ref_from_tuple((self.kind, self.namespace, self.name))

    @property
    def full_cause(self) -> str:
        return f"{self.cause} ({self.detail})" if self.detail else self.cause

    @property
    def workload(self) -> Ref | None:
        return ref_from_tuple((self.workload_kind, self.namespace, self.workload_name)) if self.workload_name else None

    @property
    def is_outage(self) -> bool:
        """Its workload serves nothing."""
        return self.cause == "no-replicas" and self.rule == "workload-unavailable"

    @property
    def commands(self) -> list[str]:
        return [step.text for step in remedy_steps(self.remedy) if step.is_command]

    @property
    def is_past_event(self) -> bool:
        """It happened and is over, so it can't recover."""
        rule = self.rule
        return rule in _ALWAYS_PAST or (rule, self.cause) in _PAST_CAUSES or (rule, self.kind) in _PAST_KINDS
