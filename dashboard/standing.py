"""How a node, a pod or a workload is shown, given its open alarms and how current the word on it is."""

from collections.abc import Iterable
from typing import NamedTuple

from dashboard.page_context import Visit
from dashboard.tones import state_of
from health.findings import Severity
from store.models import FindingVersion, NodeVersion, PodVersion, WorkloadVersion
from store.models.versions import SILENT_NODES
from store.queries.dialects import is_one_of
from store.queries.trouble_ranks import RANKS_AS_CRITICAL, alarms_about
from store.queries.viewpoint import Viewpoint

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
    # Whoever may see a row may see its alarms.
    viewpoint = visit.viewpoint.of_all_namespaces
    alarms = alarms_about(rows, viewpoint.open_findings())
    hosts = {row: (row.cluster_id, row.node) for row in rows if isinstance(row, PodVersion)}
    keys = {f"Node/{node}" for _, node in hosts.values()}
    nodes = viewpoint.versions(NodeVersion).filter(SILENT_NODES, is_one_of("key", keys))
    silent = set(nodes.values_list("cluster", "name"))
    unheard = {pod for pod, host in hosts.items() if host in silent and pod.phase not in ("Succeeded", "Failed")}
    standings = {row: _standing(visit, row, alarms.get(row.pk), is_unheard=row in unheard) for row in rows}
    critical = _ranked_as_critical(viewpoint, list(hosts))
    return {row: each._replace(tone="critical") if row.pk in critical else each for row, each in standings.items()}


def _ranked_as_critical(viewpoint: Viewpoint, pods: list[PodVersion]) -> set[int]:
    """A pod is shown as bad as it is ranked, which may be by its workload's outage. Most pages have none."""
    owners = is_one_of("name", {pod.workload_name for pod in pods})
    if not viewpoint.open_findings().filter(owners, severity_rank=Severity.CRITICAL.rank).exists():
        return set()
    return set(viewpoint.pods().filter(RANKS_AS_CRITICAL, pk__in=[pod.pk for pod in pods]).values_list("pk", flat=True))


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
