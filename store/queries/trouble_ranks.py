"""How much trouble a node, a pod or a workload is in: one rank, by which pages and the API filter and sort."""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

from django.db.models import Case, Exists, Expression, F, OuterRef, Q, QuerySet, TextField, Value, When, Window
from django.db.models.functions import Concat, RowNumber

from health.findings import Severity
from store.models import FindingVersion, NodeState, NodeVersion, PodVersion, WorkloadVersion
from store.models.versions import SILENT_NODES, Versioned
from store.queries.dialects import is_among
from store.queries.impacts import MOST_IMPACT, node_impact, owners_impact, owners_impact_for_many, workload_impact

Findings = QuerySet[FindingVersion]

# The alias that holds the rank: 3 with a critical alarm, 2 with a warning, 1 if only its own state is bad, else 0.
RANK = "own_rank"
# The alias to sort by: the severity, and within it the impact. It is 0 wherever the rank is.
TROUBLE = "trouble"
# The same for a row that is known to be troubled, which spares working out its rank twice.
KNOWN_TROUBLE = "known_trouble"
WORST_FIRST = f"-{TROUBLE}"
# Not "equal to 0", which PostgreSQL would take to be rare, and so sort all rows rather than follow an index.
CALM = Q((f"{RANK}__lt", 1))
RANKS_AS_CRITICAL = Q((f"{TROUBLE}__gte", 3 * MOST_IMPACT))

_ALARM_RANKS = {Severity.CRITICAL: 3, Severity.WARNING: 2}
_HAS_A_RANK = Q((f"{RANK}__gt", 0))
_MANY_PODS = 10_000
_KINDS: dict[type[Versioned], str] = {NodeVersion: "Node", PodVersion: "Pod"}
_UNSETTLED_PODS = Q(deletion_at__isnull=False) | (Q(ready=False) & ~Q(phase="Succeeded"))


def ranked_nodes(nodes: QuerySet[NodeVersion], findings: Findings) -> QuerySet[NodeVersion]:
    return _ranked(nodes, findings, ~Q(state=NodeState.READY), node_impact())


def ranked_workloads(workloads: QuerySet[WorkloadVersion], findings: Findings) -> QuerySet[WorkloadVersion]:
    return _ranked(workloads, findings, Q(available__lt=F("desired")) | Q(outcome="Failed"), workload_impact())


def ranked_pods(
    pods: QuerySet[PodVersion],
    few: QuerySet[PodVersion],
    nodes: QuerySet[NodeVersion],
    workloads: QuerySet[WorkloadVersion],
    findings: Findings,
    *,
    is_storm: bool,
) -> QuerySet[PodVersion]:
    """`few` are the same pods, in the form that is quick for finding a few of them.

    In a storm, one pass over all of them finds the troubled ones sooner than indexes do.
    """
    silent = nodes.filter(SILENT_NODES)
    is_unheard = Q(ready=True) & is_on_one_of(silent)
    # A troubled pod is as bad as the outage of its workload, whatever its own alarm says.
    owner = {"home": "cluster", "kind": "workload_kind", "namespace": "namespace", "name": "workload_name"}
    critical = findings.filter(severity_rank=Severity.CRITICAL.rank)
    in_outage = Exists(critical.filter(**{ours: OuterRef(its) for ours, its in owner.items()}))
    severity = Case(When(in_outage, then=_ALARM_RANKS[Severity.CRITICAL]), default=F(RANK))
    is_unwell = _UNSETTLED_PODS | (Q(node__in=silent.values("name")) & is_unheard)
    impact = owners_impact_for_many(workloads) if is_storm else owners_impact(workloads)
    ranked = _ranked(pods, findings, is_unwell, impact, severity)
    if is_storm:
        return ranked
    on_silent_nodes = is_among("node", silent.values("name")) & is_unheard
    # Each of these can be read through an index. Joined by OR, they would make the database read every pod.
    unsettled, *others = (
        few.filter(condition).values("pk")
        for condition in (
            _UNSETTLED_PODS,
            on_silent_nodes,
            Q(_has_alarm(PodVersion, findings), key__in=_keys(findings)),
        )
    )
    is_troubled = Q(pk__in=unsettled.union(*others, all=True))
    narrowed: QuerySet[PodVersion] = ranked.alias(is_troubled=is_troubled)
    return narrowed


def are_many_unsettled(few: QuerySet[PodVersion]) -> bool:
    return few.filter(_UNSETTLED_PODS)[_MANY_PODS:].exists()


def is_on_one_of(nodes: QuerySet[Any]) -> Q:
    """For pods. It goes by the node's key, which has an index."""
    key = Concat(Value("Node/"), OuterRef("node"), output_field=TextField())
    return Q(Exists(nodes.filter(home=OuterRef("cluster"), key=key)))


def alarms_about(rows: Collection[Versioned], findings: Findings) -> dict[int, FindingVersion]:
    """The worst alarm of each row that has one, by the row's primary key. The rows are of one table."""
    kind, name = _naming_columns(type(next(iter(rows))))
    columns = ("cluster_id", kind, "namespace", name)
    about = findings.filter(severity__in=_ALARM_RANKS, **{f"{name}__in": {row.name for row in rows}})
    first = Window(RowNumber(), partition_by=columns, order_by=("-severity_rank", "since", "finding_id"))
    worst = about.only(*columns, "finding_id", "rule", "severity").annotate(place=first).filter(place=1)
    found = {attrgetter(*columns)(alarm): alarm for alarm in worst.order_by()}
    return {row.pk: found[key] for row in rows if (key := (row.cluster_id, *row.ref)) in found}


def _ranked(
    rows: QuerySet[Any], findings: Findings, is_unwell: Q, impact: Expression, severity: Expression | None = None
) -> QuerySet[Any]:
    alarms = [When(_has_alarm(rows.model, findings, [severity]), then=rank) for severity, rank in _ALARM_RANKS.items()]
    rank = Case(*alarms, When(is_unwell, then=1), default=0)
    aliases: dict[str, Any] = {
        RANK: rank,
        "is_troubled": _HAS_A_RANK,
        KNOWN_TROUBLE: (severity or F(RANK)) * MOST_IMPACT + impact,
        TROUBLE: Case(When(CALM, then=0), default=KNOWN_TROUBLE),
    }
    ranked: QuerySet[Any] = rows.alias(**aliases)
    return ranked


def _has_alarm(table: type[Versioned], findings: Findings, severities: Collection[Severity] = _ALARM_RANKS) -> Exists:
    kind, name = _naming_columns(table)
    same = {"home": "cluster", kind: "kind", "namespace": "namespace", name: "name"}
    wanted: dict[str, object] = {ours: OuterRef(its) for ours, its in same.items()}
    # Told the kind, the database need not go through a storm's pods for a node's alarms.
    if table in _KINDS:
        wanted[kind] = _KINDS[table]
    return Exists(findings.filter(severity_rank__in=[severity.rank for severity in severities], **wanted))


def _naming_columns(table: type[Versioned]) -> tuple[str, str]:
    """A workload has its pods' alarms too."""
    return ("workload_kind", "workload_name") if table is WorkloadVersion else ("kind", "name")


def _keys(findings: Findings) -> QuerySet[Any]:
    key = Concat("kind", Value("/"), "namespace", Value("/"), "name", output_field=TextField())
    alarms = findings.filter(kind="Pod", severity_rank__in=[severity.rank for severity in _ALARM_RANKS])
    return alarms.order_by().values_list(key)
