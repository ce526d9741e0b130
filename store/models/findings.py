"""Findings and their timelines."""

from functools import cached_property

from django.db import models
from django.db.models import Q
from msgspec import convert
from msgspec.structs import replace

from health.engine.endings import ENDINGS, Ending
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.meta import Ref
from health.rules.catalogue import RULES
from health.text.parts import NOTHING, Text
from health.text.storing import Stored, Texts, references_in, summary_from, texts_from
from store.models.versions import CURRENT, Versioned

OPEN = Q(resolved_at__isnull=True)
HAS_LOG = Q(facts__has_key="log")
_AS_IN_A_FINDING = (
    *("rule", "cause", "is_past_event", "is_outage", "title", "since", "group"),
    *("kind", "namespace", "name", "node", "workload_kind", "workload_name", "backed_by", "team"),
)


class FindingVersion(Versioned):
    """One state of a finding. Being resolved is a state too, so the versions of one id are its whole timeline."""

    finding_id = models.TextField()
    rule = models.TextField()
    cause = models.TextField()
    detail = models.TextField(default="", db_default="")
    severity = models.TextField(choices=[(severity.value, severity.value) for severity in Severity])
    severity_rank = models.SmallIntegerField()
    # A `Certainty`. Empty in what releases up to 0.2 stored.
    certainty = models.TextField(default="", db_default="")
    node = models.TextField()
    workload_kind = models.TextField()
    workload_name = models.TextField()
    # When the trouble began, on the cluster's clock.
    since = models.DateTimeField()
    # When we last opened it and when it ended, on our clock.
    opened_at = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True)
    # An `Ending`. Empty while it is open, and after a recovery.
    ending = models.TextField(default="", db_default="")
    is_past_event = models.BooleanField(default=False, db_default=False)
    is_outage = models.BooleanField(default=False, db_default=False)
    title = models.TextField(default="", db_default="")
    # See `health.text.storing`. The marks are empty in what releases up to 0.2 stored.
    summary = models.TextField()
    evidence = models.JSONField()
    remedy = models.TextField()
    marks = models.TextField(default="", db_default="")
    caused_by = models.TextField()
    group = models.TextField(default="", db_default="")
    facts = models.JSONField()
    # For a cluster-wide object, the namespace that runs it.
    backed_by = models.TextField(default="", db_default="")
    # Of its namespace, or of that one. Empty in what releases up to 0.2 stored.
    team = models.TextField(default="", db_default="")

    class Meta(Versioned.Meta):
        constraints = [
            models.UniqueConstraint(fields=["finding_id", "cluster"], condition=CURRENT, name="finding_current")
        ]
        indexes = [
            *Versioned.Meta.indexes,
            models.Index(fields=["finding_id", "valid_from"], name="finding_timeline"),
            # Its columns have few values, so it stays small. In a storm it spares reading every finding.
            models.Index(
                fields=["cluster", "severity_rank", "kind", "rule", "cause"],
                condition=CURRENT & OPEN,
                name="finding_open",
            ),
            # Within a severity, lists go by impact, which no index can hold.
            models.Index(fields=["-severity_rank"], condition=CURRENT, name="finding_order"),
            models.Index(fields=["caused_by"], name="finding_root"),
            models.Index(fields=["group", "namespace"], name="finding_group"),
            models.Index(fields=["name"], name="finding_object"),
            models.Index(fields=["workload_name"], name="finding_workload"),
        ]

    @property
    def why_it_ended(self) -> str:
        """Empty unless it ended without a recovery."""
        return ENDINGS.get(Ending(self.ending), "")

    @cached_property
    def texts(self) -> Texts:
        return texts_from(self.summary, self.evidence, self.remedy, self.marks)

    @property
    def summary_text(self) -> Text:
        """It needs neither the evidence nor the remedy loaded."""
        return summary_from(self.summary, self.marks)

    @property
    def impact(self) -> Text:
        """Which workloads are down or short. It is the first line of the evidence."""
        return self.texts.evidence[0] if self.facts.get("has_impact") and self.evidence else NOTHING

    @property
    def chain(self) -> Text:
        """From this root to its symptoms. It follows the impact in the evidence."""
        has_it = self.facts.get("has_chain") and self.evidence
        return self.texts.evidence[bool(self.facts.get("has_impact"))] if has_it else NOTHING

    @property
    def references(self) -> list[Ref]:
        return references_in(self.marks)

    @property
    def log_lines(self) -> list[str]:
        return str(self.facts.get("log", "")).splitlines()

    def as_subject(self) -> Finding:
        """Only what it is about, so that its long texts need not be loaded."""
        return Finding(
            id=self.finding_id,
            trouble=RULES[self.rule].reports if self.rule in RULES else None,
            detail=self.detail or None,
            severity=Severity(self.severity),
            certainty=Certainty(self.certainty) if self.certainty else None,
            summary="",
            caused_by=self.caused_by or None,
            **{name: getattr(self, name) for name in _AS_IN_A_FINDING},
        )

    def as_finding(self) -> Finding:
        texts = Stored(self.summary, tuple(self.evidence), self.remedy, self.marks)
        facts = convert(self.facts, RULES[self.rule].facts if self.rule in RULES else Facts)
        return replace(self.as_subject(), labels=self.labels, facts=facts, **texts._asdict())
