"""Findings and their timelines."""

from typing import TYPE_CHECKING

from django.db import models
from django.db.models import Exists, OuterRef, Q

from health.engine.endings import ENDINGS, Ending
from health.engine.impact import DOWN, IMPACT
from health.findings import Finding, Severity
from health.rules.catalogue import RULES
from store.models.versions import CURRENT, Versioned

if TYPE_CHECKING:
    from store.scope.rows import Censor

OPEN = Q(resolved_at__isnull=True)
# The summaries of these rules speak only of nodes and the cluster.
_NAMING_NO_POD = (
    *("cluster-blind", "control-plane-stalled", "mass-heartbeat-loss", "no-failover-room", "node-down"),
    *("node-outdated", "node-overcommitted", "node-pressure", "node-underreserved", "shutdown-taint"),
    *("node-posture", "running-out"),
)


class FindingVersion(Versioned):
    """One state of a finding. Being resolved is a state too, so the versions of one id are its whole timeline."""

    finding_id = models.TextField()
    rule = models.TextField()
    cause = models.TextField()
    detail = models.TextField(default="", db_default="")
    severity = models.TextField(choices=[(severity.value, severity.value) for severity in Severity])
    severity_rank = models.SmallIntegerField()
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
    summary = models.TextField()
    evidence = models.JSONField()
    remedy = models.TextField()
    caused_by = models.TextField()
    group = models.TextField(default="", db_default="")
    facts = models.JSONField()

    class Meta(Versioned.Meta):
        constraints = [
            models.UniqueConstraint(fields=["finding_id", "cluster"], condition=CURRENT, name="finding_current")
        ]
        indexes = [
            *Versioned.Meta.indexes,
            models.Index(fields=["finding_id", "valid_from"], name="finding_timeline"),
            models.Index(fields=["cluster", "severity_rank"], condition=CURRENT & OPEN, name="finding_open"),
            models.Index(fields=["-severity_rank", "since", "finding_id"], condition=CURRENT, name="finding_order"),
            models.Index(fields=["caused_by"], name="finding_root"),
            models.Index(fields=["group"], name="finding_group"),
            models.Index(fields=["name"], name="finding_object"),
            models.Index(fields=["workload_name"], name="finding_workload"),
        ]

    @classmethod
    def visible_given(cls, own: Q) -> Q:
        """Anyone sees that a node or the cluster is in trouble, and a registry or webhook that is their root."""
        is_their_root = Exists(cls.objects.filter(own, group=OuterRef("group")))
        return own | Q(namespace="", kind__in=("Node", "Cluster")) | Q(is_their_root, namespace="")

    def hide_others(self, censor: "Censor") -> None:
        """Texts can name a pod without its namespace, so one that may be about others is replaced whole."""
        loaded = vars(self)
        impact = loaded.get("facts", {}).get(IMPACT)
        evidence = [line for line in loaded.get("evidence", ()) if not (line == impact and censor.names_others(line))]
        texts = "\n".join([loaded.get("summary", ""), *evidence, loaded.get("remedy", "")])
        if self.namespace and not censor.names_others(texts):
            if evidence != loaded.get("evidence", evidence):
                self.evidence, self.facts = evidence, self.facts | {IMPACT: "", DOWN: ""}
            return
        rule = RULES.get(self.rule)
        cause = rule.causes.get(self.cause if "cause" in loaded else "") if rule else None
        if self.rule == "running-out" and "summary" in loaded:
            self.summary = self.summary.partition(";")[0]
        if "summary" not in loaded or self.rule not in _NAMING_NO_POD or censor.names_others(self.summary):
            self.summary = f"{self.kind} {self.ref.key} has the fault {self.rule}" + (
                f" ({self.cause})" if cause else ""
            )
        self.evidence, self.facts = ["Its details are left out, as they may name objects in other namespaces."], {}
        self.remedy = cause.action if cause and self.namespace else "This is for whoever runs the cluster to mend."

    @property
    def why_it_ended(self) -> str:
        """Empty unless it ended without a recovery."""
        return ENDINGS.get(Ending(self.ending), "")

    def as_subject(self) -> Finding:
        """Only what it is about, so that its long texts need not be loaded."""
        names = ("rule", "cause", "kind", "namespace", "name", "node", "since", "workload_kind", "workload_name")
        known = {name: getattr(self, name) for name in names}
        return Finding(id=self.finding_id, severity=Severity(self.severity), summary="", **known)

    def as_finding(self) -> Finding:
        return Finding(
            id=self.finding_id,
            rule=self.rule,
            cause=self.cause,
            detail=self.detail or None,
            severity=Severity(self.severity),
            kind=self.kind,
            namespace=self.namespace,
            name=self.name,
            node=self.node,
            since=self.since,
            summary=self.summary,
            evidence=tuple(self.evidence),
            remedy=self.remedy,
            caused_by=self.caused_by or None,
            group=self.group,
            workload_kind=self.workload_kind,
            workload_name=self.workload_name,
            labels=self.labels,
            facts=self.facts,
        )
