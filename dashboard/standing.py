"""How a node, a pod or a workload is shown, given its open alarms and how current the word on it is."""

from collections.abc import Iterable
from typing import NamedTuple

from dashboard.page_context import Visit
from dashboard.tones import state_of
from store.models import FindingVersion, NodeVersion, PodVersion, WorkloadVersion
from store.queries.trouble_ranks import RANKS_AS_CRITICAL, SILENT_NODES, alarms_about

Shown = NodeVersion | PodVersion | WorkloadVersion


class Standing(NamedTuple):
    tone: str
    label: str
    # Its worst open alarm.
    alarm: FindingVersion | None
    is_on_silent_node: bool


def standing_of(visit: Visit, row: Shown, table: Iterable[object] = ()) -> Standing:
    """The other rows of `table` are looked up with it, so that a table costs no more queries than one row."""
    known: dict[Shown, Standing] = visit.worked_out.setdefault("standings", {})
    if row not in known:
        cells = (cell for other in table for cell in (other if isinstance(other, tuple) else [other]))
        known |= _standings(visit, [row, *(cell for cell in cells if isinstance(cell, type(row)))])
    return known[row]


def _standings(visit: Visit, rows: list[Shown]) -> dict[Shown, Standing]:
    viewpoint = visit.viewpoint
    alarms = alarms_about(rows, viewpoint.open_findings())
    hosts = {row: (row.cluster_id, row.node) for row in rows if isinstance(row, PodVersion)}
    nodes = viewpoint.versions(NodeVersion).filter(SILENT_NODES, key__in=[f"Node/{node}" for _, node in hosts.values()])
    silent = set(nodes.values_list("cluster", "name"))
    unheard = {pod for pod, host in hosts.items() if host in silent and pod.phase not in ("Succeeded", "Failed")}
    standings = {row: _standing(visit, row, alarms.get(row.pk), is_unheard=row in unheard) for row in rows}
    # A pod is shown as bad as it is ranked, which may be by its workload's outage.
    critical = (
        set(viewpoint.pods().filter(RANKS_AS_CRITICAL, pk__in=[pod.pk for pod in hosts]).values_list("pk", flat=True))
        if hosts
        else ()
    )
    return {row: each._replace(tone="critical") if row.pk in critical else each for row, each in standings.items()}


def _standing(visit: Visit, row: Shown, alarm: FindingVersion | None, *, is_unheard: bool) -> Standing:
    tone, label = state_of(row)
    is_live = visit.is_live(row.cluster_id, row.kind)
    if tone == "healthy" and (is_unheard or not is_live):
        tone, label = "unknown", f"Was {label.lower()}"
    # A pod past its deadline is no routine.
    if is_live and isinstance(row, PodVersion) and row.deletion_at and row.deletion_at < visit.now_in(row.cluster_id):
        tone = "warning"
    if alarm and tone != "critical":
        tone = alarm.severity
    return Standing(tone, label, alarm, is_unheard)
