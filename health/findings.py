"""A finding: what is wrong with one object, why, and what to do."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from hashlib import blake2b
from operator import attrgetter
from typing import Self, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from health.engine.troubles import Trouble, TroubleOf
from health.facts import NO_FACTS, Facts
from health.objects.meta import Ref, ref_from_tuple
from health.text.parts import Text
from health.text.storing import Texts, references_in, summary_from, texts_from
from health.text.words import one_line


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    rank: int
    is_alarm: bool

    def __init__(self, name: str) -> None:
        self.rank = ("info", "warning", "critical").index(name) + 1
        self.is_alarm = name != "info"


class Certainty(StrEnum):
    """How sure a finding is of its cause, and so what its remedy may do."""

    # The failing thing's own error names the cause, or the objects prove it. The remedy may change the cluster.
    SHOWN = "shown"
    # An edge and the timing point at it, and nothing else does. The remedy leads with the look that would settle it.
    LIKELY = "likely"
    # Only the symptom is known. The remedy guesses nothing.
    UNKNOWN = "unknown"


F = TypeVar("F", bound=Facts)

# For keys. They are equal to a finding's `ref` and `workload`, at a fifth of the cost.
subject_key = cast(Callable[[object], Ref], attrgetter("kind", "namespace", "name"))
workload_key = cast(Callable[[object], Ref], attrgetter("workload_kind", "namespace", "workload_name"))


def finding_id(cluster: str, rule: str, subject: Ref) -> str:
    return blake2b("\0".join((cluster, rule, *subject)).encode(), digest_size=10).hexdigest()


def title_for(subject: Ref, workload: Ref | None, words: str) -> str:
    """A pod goes by its workload, whose name lasts. A cluster's name is shown beside every title already."""
    named = workload if workload and subject.kind == "Pod" else subject
    return one_line(f"{'cluster' if named[:2] == ('Cluster', '') else named.key}: {words}", 300)


def reference_fields(ref: Ref) -> dict[str, str | None]:
    """As JSON gives it to programs."""
    return {"kind": ref.kind, "namespace": ref.namespace or None, "name": ref.name}


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    rule: str
    # What its rule reports.
    trouble: Trouble | None = None
    cause: str
    # A finer code under the cause.
    detail: str | None = None
    # As its `Cause` says.
    is_past_event: bool = False
    is_outage: bool = False
    severity: Severity
    # None in what releases up to 0.2 stored.
    certainty: Certainty | None = None
    kind: str
    namespace: str
    name: str
    node: str = ""
    since: datetime
    title: str = ""
    # The four fields of `health.text.storing.Stored`.
    summary: str
    evidence: tuple[str, ...] = ()
    remedy: str = ""
    marks: str = ""
    caused_by: str | None = None
    # Equal for all findings of one incident; see `health.engine.grouping`.
    group: str = ""
    # The top owner, such as the Deployment or the CronJob.
    workload_kind: str = ""
    workload_name: str = ""
    # For a cluster-wide object, the namespace that runs it. Its team is shown the finding.
    backed_by: str = ""
    # Of its namespace, or of that one.
    team: str = ""
    labels: dict[str, str] = {}
    facts: Facts = NO_FACTS

    @property
    def ref(self) -> Ref:
        return ref_from_tuple((self.kind, self.namespace, self.name))

    @property
    def full_cause(self) -> str:
        return f"{self.cause} ({self.detail})" if self.detail else self.cause

    @property
    def hedged_cause(self) -> str:
        return f"{self.full_cause}, likely" if self.certainty is Certainty.LIKELY else self.full_cause

    @property
    def workload(self) -> Ref | None:
        return ref_from_tuple((self.workload_kind, self.namespace, self.workload_name)) if self.workload_name else None

    @property
    def trouble_of(self) -> TroubleOf:
        """Only for a finding that was asked for by its trouble."""
        assert self.trouble
        return self.trouble, self.ref

    @property
    def texts(self) -> Texts:
        return texts_from(self.summary, self.evidence, self.remedy, self.marks)

    @property
    def summary_text(self) -> Text:
        return summary_from(self.summary, self.marks)

    @property
    def impact(self) -> str:
        """Which workloads are down or short. It is the first line of the evidence."""
        return self.evidence[0] if self.facts.has_impact and self.evidence else ""

    @property
    def chain(self) -> str:
        """From this root to its symptoms. It follows the impact in the evidence."""
        return self.evidence[self.facts.has_impact] if self.facts.has_chain and self.evidence else ""

    @property
    def references(self) -> list[Ref]:
        return references_in(self.marks)

    @property
    def commands(self) -> list[str]:
        return [step.plain for step in self.texts.remedy if step.is_command]

    def with_texts(self, texts: Texts) -> Self:
        return replace(self, **texts.stored()._asdict())

    def facts_as(self, declared: type[F]) -> F:
        """`declared` is the `facts` of its rule."""
        assert isinstance(self.facts, declared)
        return self.facts
