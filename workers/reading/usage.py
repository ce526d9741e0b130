"""Fetch usage from metrics.k8s.io and, where opted in, from kubelets, at a bounded rate."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from urllib.parse import quote

from msgspec.structs import replace

from health.objects.meta import Fields
from health.state.snapshot import Snapshot
from health.usage.formats import parse_configz, parse_probe_metrics, parse_summary, usage_from_metrics
from health.usage.readings import KUBELET_SUMMARY, METRICS_API, NodeReadings
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.list_pages import decode_answer
from workers.threads import SideBySide

SHORTEST_INTERVAL_SECONDS = 60
# metrics-server sends all pods in one answer, so a larger cluster is asked less often.
PODS_PER_SECOND = 100
NO_METRICS_INTERVAL_SECONDS = 600
KUBELETS_PER_POLL = 5
# A kubelet's figures are better than metrics-server's, until they are this old.
KUBELET_PREFERRED_SECONDS = 180
PATIENCE_SECONDS = 5
# Each of a kubelet's paths, with the field of `NodeReadings` that it fills.
_KUBELET_PATHS: dict[str, tuple[str, Callable[[bytes], object]]] = {
    "stats/summary": ("usage", lambda body: parse_summary(body)[1]),
    "configz": ("config", parse_configz),
    "metrics/probes": ("probe_counters", parse_probe_metrics),
}


class GroupVersion(Fields, frozen=True):
    group_version: str


class ApiGroup(Fields, frozen=True):
    preferred_version: GroupVersion


class UsageReader:
    """Never fails a poll. What went wrong is in `problems`, by source."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self._metrics_due = 0.0
        self._asked_at: dict[str, float] = {}

    def read(self, connection: Connection, snapshot: Snapshot, kubelets: list[str] | None) -> dict[str, NodeReadings]:
        """The readings that changed. `kubelets` are the nodes that may be asked."""
        readings = self._from_metrics(connection, snapshot) if snapshot.nodes else {}
        if kubelets is None:
            self.problems.pop("kubelet", None)
            return readings
        return readings | self._from_kubelets(connection, kubelets, ChainMap(readings, snapshot.readings))

    def _from_metrics(self, connection: Connection, snapshot: Snapshot) -> dict[str, NodeReadings]:
        now = time.monotonic()
        if now < self._metrics_due:
            return {}
        self._metrics_due = now + max(SHORTEST_INTERVAL_SECONDS, len(snapshot.pods) / PODS_PER_SECOND)
        try:
            group = decode_answer(connection.get(f"/apis/{METRICS_API}", patience=PATIENCE_SECONDS).body, ApiGroup)
            base = f"/apis/{group.preferred_version.group_version}"
            nodes = connection.get(f"{base}/nodes", patience=PATIENCE_SECONDS).body
            pods = connection.get(f"{base}/pods", patience=PATIENCE_SECONDS + len(snapshot.pods) / 10_000).body
            usage = usage_from_metrics(nodes, pods, snapshot)
        except (ClusterError, ValueError) as error:
            self.problems[METRICS_API] = f"{METRICS_API} could not be read ({error})"
            # It is an add-on, so its absence is no problem.
            if isinstance(error, ClusterError) and error.status == 404:
                del self.problems[METRICS_API]
                self._metrics_due = now + NO_METRICS_INTERVAL_SECONDS
            return {}
        self.problems.pop(METRICS_API, None)
        return {
            name: replace(snapshot.readings.get(name, NodeReadings()), usage=used)
            for name, used in usage.items()
            if not self._has_fresh_summary(name, snapshot)
        }

    def _has_fresh_summary(self, node: str, snapshot: Snapshot) -> bool:
        usage = snapshot.readings.get(node, NodeReadings()).usage
        is_fresh = node in self._asked_at and time.monotonic() - self._asked_at[node] < KUBELET_PREFERRED_SECONDS
        return is_fresh and usage is not None and usage.source == KUBELET_SUMMARY

    def _from_kubelets(
        self, connection: Connection, nodes: list[str], known: Mapping[str, NodeReadings]
    ) -> dict[str, NodeReadings]:
        now, never = time.monotonic(), float("-inf")
        self._asked_at = {name: self._asked_at.get(name, never) for name in nodes}
        due = [name for name in nodes if now - self._asked_at[name] >= SHORTEST_INTERVAL_SECONDS]
        chosen = sorted(due, key=self._asked_at.__getitem__)[:KUBELETS_PER_POLL]
        if not chosen:
            return {}
        self._asked_at |= dict.fromkeys(chosen, now)
        self.problems.pop("kubelet", None)
        with SideBySide() as pool:
            answers = dict(zip(chosen, pool.map(lambda name: self._ask_kubelet(connection, name), chosen), strict=True))
        return {name: replace(known.get(name, NodeReadings()), **fields) for name, fields in answers.items() if fields}

    def _ask_kubelet(self, connection: Connection, node: str) -> dict[str, object]:
        """What it answers is kept even if another path fails: a hardened kubelet has no `configz`."""
        fields, failures = {}, {}
        for path, (field, parse) in _KUBELET_PATHS.items():
            try:
                answer = connection.get(f"/api/v1/nodes/{quote(node, safe='')}/proxy/{path}", patience=PATIENCE_SECONDS)
                fields[field] = parse(answer.body)
            except (ClusterError, ValueError) as error:
                failures[path] = error
                # A kubelet that hasn't answered at all would make the poll wait for each path.
                if not fields and isinstance(error, ClusterError) and not error.status:
                    break
        if failures:
            part, first = f"{' and '.join(failures)} of " if fields else "", next(iter(failures.values()))
            self.problems["kubelet"] = f"{part}the kubelet on {node} could not be read ({first})"
        return fields
