"""Which findings a reader who is limited to some namespaces sees, and in what words."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from health.objects.meta import Ref
from health.text.parts import NOTHING, Name
from health.text.saying import listed, say
from health.text.scoping import SYSTEM_NAMESPACES, scoped_texts
from health.text.storing import Texts, texts_from
from store.models import FindingVersion
from store.scope.grants import Scope

# Those of the facts that pages show or choose by. The first are anyone's, the others only the object's own team's.
_OPEN_FACTS = ("has_impact", "has_chain", "up_since")
_OWN_FACTS = (*_OPEN_FACTS, "log", "uid")


def visible_findings(findings: QuerySet[Any], scope: Scope) -> QuerySet[Any]:
    """Their own, those of nodes and the cluster, and those of shared things that they depend on or stand behind."""
    own = FindingVersion.objects.filter(scope.covering())
    shares_their_incident = Q(Exists(own.filter(group=OuterRef("group"))))
    explains_one = Q(Exists(own.filter(caused_by=OuterRef("finding_id"))))
    # SQLite tests these in the order given, and one incident can have many thousands of findings.
    is_their_root = (Q(caused_by="") & shares_their_incident) | explains_one
    # A Namespace, or a custom resource that has none, can be another team's own.
    is_shared = ~Q(kind="Namespace") & ((~Q(kind__contains=".") & shares_their_incident) | is_their_root)
    is_cluster_wide = Q(namespace="") & (Q(kind__in=("Node", "Cluster")) | scope.covering("backed_by") | is_shared)
    visible = scope.covering() | is_cluster_wide | (Q(namespace__in=SYSTEM_NAMESPACES) & is_their_root)
    return findings.filter(visible)


def _with_own_losses(texts: Texts, down: Iterable[Sequence[str]], scope: Scope) -> Texts:
    """The line on impact names only the first few workloads that are down, which may leave out the reader's own."""
    if not texts.evidence:
        return texts
    impact, *rest = texts.evidence
    named = {part.ref for part in impact.parts if isinstance(part, Name)}
    own = [ref for ref in map(Ref._make, down) if scope.has_namespace(ref.namespace) and ref not in named]
    also = say(" Among those down: {own}.", own=listed(own, named="kind")) if own else NOTHING
    return texts._replace(evidence=[impact + also, *rest])


def word_for(finding: FindingVersion, scope: Scope) -> None:
    """A column that was not loaded is left empty, as Django would load it later just as it is stored."""
    loaded = vars(finding)
    evidence, remedy = (loaded["evidence"], loaded["remedy"]) if {"evidence", "remedy"} <= loaded.keys() else ((), "")
    texts = texts_from(loaded.get("summary", ""), evidence, remedy, loaded.get("marks", ""))
    texts = scoped_texts(texts, scope.has_namespace, loaded.get("title", ""))
    stored = _with_own_losses(texts, loaded.get("facts", {}).get("down", ()), scope).stored()
    finding.summary, finding.remedy, finding.marks = stored.summary, stored.remedy, stored.marks
    finding.evidence = list(stored.evidence)
    kept = _OWN_FACTS if scope.has_namespace(loaded.get("namespace", "")) else _OPEN_FACTS
    finding.facts = {name: value for name, value in loaded.get("facts", {}).items() if name in kept}
