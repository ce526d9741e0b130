"""Answers from a live cluster or from dumps."""

from collections.abc import Callable, Collection, Sequence
from datetime import timedelta

import msgspec

from health.dependencies.config_edits import READERS
from health.downtime.wording import Lack
from health.engine.finding_index import FindingIndex
from health.engine.grouping import by_incident
from health.errors import InputError
from health.explain.changes import with_revisions, with_traces
from health.explain.naming import Question, subject_for
from health.explain.page import Page, change_fields, page_fields, written_time
from health.explain.snapshot_records import SnapshotRecords
from health.findings import Finding, reference_fields
from health.objects.config_map import ConfigMap
from health.objects.kinds import SPECS, without_optional
from health.state.snapshot import OTHER_PODS, Snapshot
from health.whatif.common import nodes_in_zone
from health.whatif.disruption import drain, node_loss
from health.whatif.eviction_order import eviction_order
from health.whatif.scale_down import scale_down
from health.whatif.upgrade import DEFAULT_BATCH, nodes_to_upgrade, plan_upgrade
from kubevitals.assistant import shapes
from kubevitals.assistant.questions import Explain, Json, ListChanges, ListIncidents, WhatIf

_ONLY_TRACES = (
    "before {start}, changes are known only as far as objects still show them: "
    "the last rollouts, and each tool's latest edit. Scaling and deletions are not"
)


class FromCluster:
    """`records` takes a namespace, for a kubeconfig that may read no more, and the node that matters most."""

    def __init__(
        self, name: str, records: Callable[[str, str], SnapshotRecords], page: Callable[[Question], Page], sight: str
    ) -> None:
        self._name, self._records, self._page, self._sight = name, records, page, sight

    def list_incidents(self, asked: ListIncidents) -> Json:
        records = self._look(asked.cluster, asked.namespace)
        spells = [each for each in records.diagnosis.downtime.current.values() if each.subject.kind != "Node"]
        hit = {spell.group for spell in spells if spell.subject.namespace == asked.namespace}
        groups = [
            group
            for group in by_incident(records.diagnosis.findings, spells)
            if any(each.severity.is_alarm for each in group)
            and (not asked.namespace or group[0].group in hit or any(f.namespace == asked.namespace for f in group))
        ]
        incidents = []
        for group in groups[: shapes.MOST_INCIDENTS]:
            lacks = sorted(Lack(it.subject, it.available, it.desired) for it in spells if it.group == group[0].group)
            incidents.append(self._incident(group, lacks))
        return shapes.incidents_answer(self._data(records), incidents, len(groups))

    def _incident(self, findings: Sequence[Finding], lacks: Sequence[Lack]) -> Json:
        root = findings[0]
        severity = max((each.severity for each in findings), key=lambda each: each.rank)
        about = msgspec.to_builtins({name: getattr(root, name) for name in ("rule", "cause", "certainty", "summary")})
        about |= reference_fields(root.ref) | {"since": written_time(root.since)}
        alarms, lacking = sum(each.severity.is_alarm for each in findings), [each.words for each in lacks]
        return shapes.incident_fields(self._name or None, severity.value, root.title, alarms, lacking, about)

    def explain(self, asked: Explain) -> Json:
        self._check_name(asked.cluster)
        page = self._page(Question(asked.kind, asked.namespace, asked.name))
        return shapes.page_answer(page_fields(page), self._sight_with(page.missing))

    def list_changes(self, asked: ListChanges) -> Json:
        records = self._look(asked.cluster, asked.namespace)
        snapshot, vantage = records.snapshot, records.vantage
        since = vantage.as_of - timedelta(minutes=asked.minutes)
        objects = [obj for name, spec in SPECS.items() if spec.changes for obj in snapshot.of_kind(name).values()]
        objects += [each for each in snapshot.all(ConfigMap).values() if each.key in snapshot.indexed(READERS)]
        custom_owners = [ref for ref in snapshot.controllers() if ref.kind not in SPECS]
        objects += filter(None, (with_revisions(ref, snapshot) for ref in custom_owners))
        changes = [
            each
            for each in with_traces(records.changes, objects, snapshot, vantage, since)
            if each.at >= since and asked.takes(each.kind)
            if asked.namespace in ("", each.namespace) and asked.name in ("", each.name)
        ]
        if not changes:
            asked.refuse_if_mistyped(lambda one: subject_for(Question(one.kind, one.namespace, one.name), records))
        note = _ONLY_TRACES.format(start=written_time(vantage.watched_since or vantage.as_of))
        rows = ({"cluster": self._name or None, **change_fields(each)} for each in changes)
        return shapes.changes_answer(self._data(records, note), rows)

    def what_if(self, asked: WhatIf) -> Json:
        records = self._look(asked.cluster, asked.namespace, asked.nodes[0] if asked.nodes else "")
        snapshot = records.snapshot
        if asked.question != "scale-down" and not snapshot.knows(OTHER_PODS):
            raise InputError("this prediction needs the pods of every namespace, and only some may be read")
        # What is broken now may keep the moved pods from starting. The next diagnosis must not go by it.
        snapshot.findings = FindingIndex(records.findings.values())
        try:
            prediction = _predicted(asked, snapshot, records)
        finally:
            snapshot.findings = FindingIndex()
        return shapes.prediction_answer(self._data(records), msgspec.to_builtins(prediction))

    def _look(self, cluster: str, namespace: str, node: str = "") -> SnapshotRecords:
        self._check_name(cluster)
        records = self._records(namespace, node)
        would_show_it = self._sight == "dump" or records.snapshot.knows("Namespace")
        if namespace and would_show_it and not records.snapshot.shows_namespace(namespace):
            raise InputError(f"there is no namespace {namespace}")
        return records

    def _check_name(self, cluster: str) -> None:
        if cluster not in ("", self._name):
            raise InputError(f"there is no cluster named {cluster!r} here: leave `cluster` out")

    def _data(self, records: SnapshotRecords, *notes: str) -> list[Json]:
        vantage = records.vantage
        not_checked = [*notes, *vantage.not_checked]
        sight = self._sight_with(vantage.missing)
        return [shapes.data_fields(self._name or None, written_time(vantage.as_of), sight, not_checked)]

    def _sight_with(self, missing: Collection[str]) -> str:
        return "partial" if self._sight == "live" and without_optional(missing) else self._sight


def _predicted(asked: WhatIf, snapshot: Snapshot, records: SnapshotRecords) -> object:
    match asked.question:
        case "scale-down":
            now = records.vantage.as_of
            return scale_down(snapshot, asked.namespace, asked.name, asked.replicas or 0, now, asked.scaled_kind)
        case "eviction-order":
            return eviction_order(snapshot, asked.nodes[0])
        case "upgrade":
            nodes = nodes_to_upgrade(snapshot, asked.nodes, asked.pool, asked.selector)
            return plan_upgrade(snapshot, nodes, asked.batch or DEFAULT_BATCH, asked.surge)
    nodes = [*asked.nodes, *(nodes_in_zone(snapshot, asked.zone) if asked.zone else ())]
    return (drain if asked.question == "drain" else node_loss)(snapshot, nodes)
