"""Kubelet answers and metrics in a dump. They are matched to nodes once all objects are read."""

from pathlib import PurePath

from msgspec import Raw
from msgspec.structs import replace

from health.dumps.documents import Document
from health.dumps.limits import MalformedError
from health.state.snapshot import Snapshot
from health.usage.following import followed
from health.usage.formats import parse_configz, parse_probe_metrics, parse_summary, usage_from_metrics
from health.usage.readings import NodeReadings, NodeUsage, ProbeCounter
from health.util import lazy_re as re

PROBE_METRICS_START = re.compile(rb"\s*(?:# (?:HELP|TYPE) (?:prober_|process_start_time_seconds)|prober_probe_)")


class SavedReadings:
    def __init__(self) -> None:
        self._summaries: dict[str, list[NodeUsage]] = {}
        self._node_of_folder: dict[PurePath, set[str]] = {}
        self._configs: dict[PurePath, NodeReadings] = {}
        self._counters: list[ProbeCounter] = []
        self._metrics: dict[str, list[bytes]] = {"NodeMetrics": [], "PodMetrics": []}

    def add_kubelet_answer(self, document: Document, path: PurePath) -> bool:
        """False if it is none."""
        try:
            if document.envelope.kubeletconfig:
                self._configs[path] = NodeReadings(config=parse_configz(bytes(document.json)))
            elif b'"nodeName"' in bytes(document.envelope.node):
                node, usage = parse_summary(bytes(document.json))
                self._summaries.setdefault(node, []).append(usage)
                self._node_of_folder.setdefault(path.parent, set()).add(node)
            else:
                return False
        except ValueError as error:
            raise MalformedError(str(error), document.line()) from error
        return True

    def add_probe_metrics(self, data: bytes) -> None:
        try:
            self._counters += parse_probe_metrics(data)
        except ValueError as error:
            raise MalformedError(str(error)) from error

    def add_metrics(self, kind: str, item: Raw) -> None:
        if kind in self._metrics:
            self._metrics[kind].append(bytes(item))

    def attach_to(self, snapshot: Snapshot) -> list[str]:
        """Returns what could not be used."""
        notes = []
        nodes, pods = (b'{"items":[%b]}' % b",".join(items) for items in self._metrics.values())
        try:
            usages = usage_from_metrics(nodes, pods, snapshot)
        except ValueError as error:
            usages = {}
            notes.append(f"the metrics were left out: {error}")
        histories = {node: [usage] for node, usage in usages.items()} | self._summaries
        readings: dict[str, NodeReadings] = {}
        for path, found in self._configs.items():
            if node := self._node_of(path, snapshot):
                readings[node] = found
            else:
                notes.append(
                    f"{path} was left out: a configz doesn't name its node, so name the file or folder after it"
                )
        for node, history in histories.items():
            for usage in sorted(history, key=_taken_at):
                known = readings.get(node, NodeReadings())
                readings[node] = followed(node, known, replace(known, usage=usage), snapshot)
        node_of_pod = {pod.uid: pod.node for pod in snapshot.pods.values()} if self._counters else {}
        for counter in self._counters:
            if node := node_of_pod.get(counter.pod_uid, ""):
                known = readings.get(node, NodeReadings())
                readings[node] = replace(known, probe_counters=(*known.probe_counters, counter))
        snapshot.readings = readings
        return notes

    def _node_of(self, path: PurePath, snapshot: Snapshot) -> str:
        stem = re.sub(r"[-_.]?configz[-_.]?|\.json|\.gz", "", path.name)
        for name in (stem, path.parent.name):
            if name in snapshot.nodes:
                return name
        for candidates in (self._node_of_folder.get(path.parent, ()), snapshot.nodes):
            if len(candidates) == 1:
                return next(iter(candidates))
        return ""


def _taken_at(usage: NodeUsage) -> float:
    return usage.at.timestamp() if usage.at else 0
