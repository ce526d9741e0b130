"""Which findings a reader who is limited to some namespaces sees, and in what words."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from health.downtime.wording import Lack, in_brief
from health.objects.meta import Ref
from health.text.parts import NOTHING
from health.text.saying import say
from health.text.scoping import SYSTEM_NAMESPACES, scoped_texts
from health.text.storing import Texts, texts_from
from store.models import DowntimeSpell, FindingVersion
from store.scope.grants import Scope

# Those of the facts that pages show or choose by. The first are anyone's, the others only the object's own team's.
_OPEN_FACTS = ("has_impact", "has_chain", "up_since")
_OWN_FACTS = (*_OPEN_FACTS, "log", "uid")


def their_own(scope: Scope) -> Q:
    """The findings of their namespaces, and of the cluster-wide objects that they stand behind."""
    return scope.covering() | scope.covering("backed_by")


def of_teams(teams: Collection[str], reader: Scope) -> Q:
    return Q(team__in=teams) & their_own(reader)


def visible_findings(findings: QuerySet[Any], scope: Scope) -> QuerySet[Any]:
    """Their own, those of nodes and the cluster, and those of shared things that they depend on or stand behind."""
    own = FindingVersion.objects.filter(scope.covering(in_a_group=True))
    losses = DowntimeSpell.objects.filter(scope.covering(in_a_group=True), ~Q(group=""))
    shares_their_incident = Exists(own.filter(group=OuterRef("group"))) | Exists(losses.filter(group=OuterRef("group")))
    explains_one = Q(Exists(own.filter(caused_by=OuterRef("finding_id"))))
    # SQLite tests these in the order given, and one incident can have many thousands of findings.
    is_their_root = (Q(caused_by="") & shares_their_incident) | explains_one
    # A Namespace, or a custom resource that has none, can be another team's own.
    is_shared = ~Q(kind="Namespace") & ((~Q(kind__contains=".") & shares_their_incident) | is_their_root)
    is_cluster_wide = Q(namespace="") & (Q(kind__in=("Node", "Cluster")) | scope.covering("backed_by") | is_shared)
    visible = scope.covering() | is_cluster_wide | (Q(namespace__in=SYSTEM_NAMESPACES) & is_their_root)
    return findings.filter(visible)


def _with_own_losses(texts: Texts, unnamed: Iterable[Sequence[Any]], scope: Scope) -> Texts:
    """The line on impact names only the first few workloads, which may leave out the reader's own."""
    if not texts.evidence:
        return texts
    impact, *rest = texts.evidence
    lacks = (Lack(Ref._make(ref), available, desired) for ref, available, desired in unnamed)
    own = [lack for lack in lacks if scope.has_namespace(lack.workload.namespace)]
    also = say(" Among them, {own}.", own=in_brief(own)) if own else NOTHING
    return texts._replace(evidence=[impact + also, *rest])


def word_for(findings: Sequence[FindingVersion], scope: Scope) -> None:
    for finding in findings:
        _reword(finding, scope.in_cluster(vars(finding).get("cluster_id", 0)))


def _reword(finding: FindingVersion, scope: Scope) -> None:
    """A column that was not loaded is left empty, as Django would load it later just as it is stored."""
    loaded = vars(finding)
    evidence, remedy = (loaded["evidence"], loaded["remedy"]) if {"evidence", "remedy"} <= loaded.keys() else ((), "")
    texts = texts_from(loaded.get("summary", ""), evidence, remedy, loaded.get("marks", ""))
    texts = scoped_texts(texts, scope.has_namespace, loaded.get("title", ""))
    stored = _with_own_losses(texts, loaded.get("facts", {}).get("unnamed", ()), scope).stored()
    finding.summary, finding.remedy, finding.marks = stored.summary, stored.remedy, stored.marks
    finding.evidence = list(stored.evidence)
    if not scope.has_namespace(loaded.get("namespace") or loaded.get("backed_by", "")):
        finding.team = ""
    kept = _OWN_FACTS if scope.has_namespace(loaded.get("namespace", "")) else _OPEN_FACTS
    finding.facts = {name: value for name, value in loaded.get("facts", {}).items() if name in kept}
