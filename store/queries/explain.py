"""`health.explain.records.Records` from what is stored. How many queries a page takes does not depend on any size."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT

from health.change_ledger.entries import ChangeEntry
from health.errors import InputError
from health.explain.records import PodRow, Vantage
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.custom_kinds import as_owner
from health.objects.event import Event
from health.objects.meta import Ref, Requirement
from health.objects.revisions import ControllerRevision
from health.rules.catalogue import RULES
from health.state.snapshot import Snapshot
from health.text.storing import mark_naming
from health.text.words import format_duration
from store.config.file import current_config
from store.models import EventVersion, FindingVersion, NodeVersion, ObjectVersion, OtherVersion, WorkloadVersion
from store.polls.rows import TABLES
from store.queries.clusters import Sight, cluster_statuses
from store.queries.dialects import holds_text, is_one_of
from store.queries.parameters import ParameterError
from store.queries.replicas import UNFINISHED
from store.queries.selectors import selected_by
from store.queries.viewpoint import Viewpoint

# Of any one query. The worst findings, and the newest of the rest, are the ones that are read.
_MOST_FINDINGS = 10_000
_MOST_NAMES = 5000
_MOST_PARTS = 100
_MOST_CHANGES = 200
_MOST_EVENTS = 200
_PLAIN_COLUMNS = (
    *("rule", "cause", "is_past_event", "since", "group"),
    *("kind", "namespace", "name", "node", "workload_kind", "workload_name"),
)
_NAME = ("kind", "namespace", "name")


class StoredRecords:
    def __init__(self, viewpoint: Viewpoint) -> None:
        clusters = list(viewpoint.clusters.values())
        watched = [each for each in clusters if viewpoint.is_watched(each)] or clusters
        if len(watched) != 1:
            known = ", ".join(each.name for each in watched[:20]) or "none"
            raise ParameterError("cluster", f"name exactly one cluster; you may see {known}")
        (cluster,) = watched
        self._viewpoint = viewpoint if len(clusters) == 1 else viewpoint.narrowed_to(cluster.name)
        (status,) = cluster_statuses(self._viewpoint)
        sight, data_at = status.sight, status.data_at
        if data_at is None:
            raise InputError("there is no data of that cluster for that time")
        age, ahead = format_duration(viewpoint.moment - data_at), timedelta(seconds=cluster.clock_offset_seconds)
        self.vantage = Vantage(
            cluster=cluster.name,
            as_of=data_at + ahead,
            policy=current_config().policy_for(cluster.name),
            missing=cluster.missing,
            not_checked=cluster.not_checked,
            out_of_date={
                Sight.STALE: f"what happened in the last {age}: the cluster was not read",
                Sight.REMOVED: f"what happened in the last {age}: the cluster is no longer watched",
                Sight.FORBIDDEN: "what happens now: reading the cluster's nodes or pods is forbidden",
            }.get(sight, ""),
            watched_since=(cluster.replaced_at or cluster.watched_since) + ahead,
            has_history=True,
            is_limited=viewpoint.viewer.namespaces is not None,
        )
        self._snapshot = Snapshot(cluster.name, cluster.context)
        self._snapshot.missing = cluster.missing
        self._open_findings = self._viewpoint.open_findings()
        self._loaded: set[Ref] = set()
        # By a finding's id. A poll that lands meanwhile closes that version, but leaves it as it is.
        self._versions: dict[str, int] = {}

    def named(self, name: str, namespace: str) -> set[Ref]:
        return self._refs(Q(name=name), Q(namespace=namespace, workload_name=name))

    def beside(self, namespace: str) -> set[Ref]:
        return self._refs(Q(namespace__in=(namespace, "")), Q(namespace=namespace))

    def _refs(self, wanted: Q, owned: Q) -> set[Ref]:
        viewpoint = self._viewpoint
        pods, findings = viewpoint.pods_to_narrow(), self._open_findings
        tables: list[QuerySet[Any]] = [*map(viewpoint.versions, (NodeVersion, WorkloadVersion, OtherVersion))]
        lists = [rows.filter(wanted).order_by().values_list(*_NAME) for rows in (*tables, pods, findings)]
        for rows in (pods, findings):
            owners = rows.filter(owned).exclude(workload_name="").order_by()
            lists.append(owners.values_list("workload_kind", "namespace", "workload_name").distinct())
        return {Ref(*row) for rows in lists for row in rows[:_MOST_NAMES]}

    def deleted_at(self, ref: Ref) -> datetime | None:
        last = self._viewpoint.last_known(ref)
        return last.valid_to if last else None

    def objects(self, refs: Collection[Ref]) -> Snapshot:
        viewpoint = self._viewpoint
        new = {*refs, *(Ref("Namespace", "", ref.namespace) for ref in refs if ref.namespace)} - self._loaded
        self._loaded |= new
        keys: defaultdict[type[ObjectVersion], set[str]] = defaultdict(set)
        # A Namespace is in none, but a team may read its own.
        own = {ref for ref in new if ref.kind == "Namespace" and viewpoint.has_namespace(ref.name)}
        for ref in new - own:
            keys[TABLES.get(ref.kind, OtherVersion)].add(str(ref))
        for table, some in keys.items():
            self._put(viewpoint.versions(table).filter(is_one_of("key", some)))
        if own:
            self._put(viewpoint.of_all_namespaces.versions(OtherVersion).filter(key__in=list(map(str, own))))
        if owners := [ref for ref in new if ref.namespace and ref.kind not in ("Pod", "ConfigMap", "Service")]:
            parts = (Q(namespace=ref.namespace, owner_name=ref.name, owner_kind=as_owner(ref.kind)) for ref in owners)
            self._put(viewpoint.versions(WorkloadVersion).filter(_any(parts)).order_by("-created_at")[:_MOST_PARTS])
        if numbered := [ref for ref in new if ref.kind in ("StatefulSet", "DaemonSet")]:
            revisions = viewpoint.versions(OtherVersion).filter(kind=ControllerRevision.kind)
            self._put(revisions.filter(_any(Q(namespace=r.namespace, name__startswith=f"{r.name}-") for r in numbered)))
        return self._snapshot

    def _put(self, rows: Iterable[ObjectVersion]) -> None:
        for row in rows:
            self._snapshot.put(row.object)
            if isinstance(row, NodeVersion) and row.load:
                self._snapshot.assume_load(row.name, row.load)

    def pods_of(self, workloads: Collection[Ref], controller: Ref | None = None) -> list[PodRow]:
        names = {ref.name for ref in workloads}
        wanted = Q(namespace__in={ref.namespace for ref in workloads}, workload_name__in=names)
        if controller:
            wanted &= holds_text("body", f'"kind":"{controller.kind}","name":"{controller.name}"')
        return [pod for pod in self._pods(wanted) if pod.workload in workloads]

    def pods_on(self, node: str) -> list[PodRow]:
        return self._pods(Q(node=node))

    def pods_in(self, namespace: str) -> list[PodRow]:
        return self._pods(Q(namespace=namespace) & UNFINISHED)

    def pods_selected(self, namespace: str, selectors: Collection[Mapping[str, str]]) -> list[PodRow]:
        each_one = (selected_by([Requirement(k, "In", (v,)) for k, v in each.items()]) for each in selectors)
        return self._pods(Q(namespace=namespace) & UNFINISHED & _any(each_one)) if selectors else []

    def _pods(self, wanted: Q) -> list[PodRow]:
        return [PodRow(*row) for row in self._viewpoint.pods_to_narrow().filter(wanted).values_list(*PodRow._fields)]

    def findings_on(self, subjects: Collection[Ref]) -> list[Finding]:
        wanted, names = set(subjects), {ref.name for ref in subjects}
        named = is_one_of("name", names) | is_one_of("workload_name", names)
        found = self._findings(named & Q(namespace__in={ref.namespace for ref in subjects}))
        return [each for each in found if each.ref in wanted or each.workload in wanted]

    def findings_in(self, namespace: str) -> list[Finding]:
        return self._findings(Q(namespace=namespace))

    def alarms_near(self, subject: Ref, nodes: Collection[str]) -> list[Finding]:
        is_alarm = Q(severity_rank__gt=Severity.INFO.rank)
        # The marks hold hidden names too, but a subject is always one that the reader may see.
        names_it = holds_text("marks", mark_naming(subject))
        return self._findings(is_alarm & (Q(kind="Cluster") | (Q(kind="Node") & is_one_of("name", nodes)) | names_it))

    def roots_of(self, findings: Collection[Finding]) -> list[Finding]:
        roots = {each.caused_by for each in findings if each.caused_by}
        return self._findings(is_one_of("finding_id", roots)) if roots else []

    def symptoms_of(self, findings: Collection[Finding]) -> list[Finding]:
        return self._findings(is_one_of("caused_by", {each.id for each in findings}))

    def _findings(self, wanted: Q) -> list[Finding]:
        """Without their texts, which are costly to load and to word for a limited reader."""
        rows = self._open_findings.filter(wanted).annotate(log=KT("facts__log"))
        others = ("pk", "finding_id", "detail", "severity", "certainty", "caused_by", "log")
        findings = []
        for pk, its_id, detail, severity, certainty, root, log, *plain in rows.values_list(*others, *_PLAIN_COLUMNS)[
            :_MOST_FINDINGS
        ]:
            fields = dict(zip(_PLAIN_COLUMNS, plain, strict=True))
            self._versions[its_id] = pk
            rule = RULES.get(fields["rule"])
            finding = Finding(
                id=its_id,
                trouble=rule.reports if rule else None,
                detail=detail or None,
                severity=Severity(severity),
                certainty=Certainty(certainty) if certainty else None,
                summary="",
                caused_by=root or None,
                facts=Facts(log=log if self._viewpoint.has_namespace(fields["namespace"]) else None),
                **fields,
            )
            findings.append(finding)
        return findings

    def in_full(self, findings: Collection[Finding]) -> dict[str, Finding]:
        rows = self._viewpoint.rows(FindingVersion).filter(pk__in=[self._versions[each.id] for each in findings])
        return {row.finding_id: row.as_finding() for row in rows}

    def changes_to(self, refs: Collection[Ref], namespace: str = "") -> list[ChangeEntry]:
        named = Q(name__in={ref.name for ref in refs}) & _any(Q(**ref._asdict()) for ref in refs)
        rows = self._viewpoint.changes().filter(named | Q(namespace=namespace) if namespace else named)
        return [row.as_entry() for row in rows[:_MOST_CHANGES]]

    def events_about(self, refs: Collection[Ref]) -> list[Event]:
        rows = self._viewpoint.versions(EventVersion).filter(about__in=list(map(str, refs)))
        return [row.object for row in rows.order_by("-valid_from")[:_MOST_EVENTS]]


def _any(conditions: Iterable[Q]) -> Q:
    return Q(*conditions, _connector=Q.OR)
