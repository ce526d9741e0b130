"""Decide which Ready nodes break their pods, and which pods each one explains."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from health.engine.context import Context, once_per_poll
from health.engine.thresholds import Thresholds
from health.engine.troubles import REPORTING_LAG
from health.findings import Finding
from health.nodes.agents import agent_role
from health.nodes.kubelet_liveness import is_silent
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import Pod
from health.pods.shared_failures import Failure, workloads_in
from health.pods.siblings import siblings_of
from health.pods.status import readiness_changed_at
from health.rules.nodes.node_failing_pods.devices import dead_devices, device_refusals, waiting_for_devices
from health.rules.nodes.node_failing_pods.signs import (
    Suspect,
    as_suspect,
    could_be_the_nodes,
    pointing_failures,
    troubled_pods,
)
from health.rules.nodes.node_failing_pods.versions import failing_by_version


class NodeFailingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "node-failing-pods"
    same_error: Annotated[int, "How many workloads must fail there with one error that points at the node."] = 2
    any_error: Annotated[int, "How many must fail there in any way, while their pods elsewhere are healthy."] = 3
    refusals: Annotated[int, "How many pods must be refused with a device plugin's error."] = 3
    warning_after: Annotated[timedelta, "How long the fault may last before a warning."] = timedelta(minutes=1)
    starting: Annotated[
        timedelta, "How long a device plugin, a storage driver or a new node's network may take to start."
    ] = timedelta(minutes=5)


# A workload may have one failing pod elsewhere for this many healthy ones, and still count as healthy there.
_HEALTHY_PER_FAILING = 4
# A crash-looping pod is Ready for a moment after each restart.
_BETWEEN_CRASHES = timedelta(minutes=2)
# Failures that begin this close together are taken to have one cause.
_TOGETHER = timedelta(minutes=5)


@dataclass(slots=True)
class NodeFault:
    node: Node
    # The cause, and after a slash the driver that it is about. Nodes with the same one are one incident.
    kind: str = ""
    # The failures whose errors point at the node.
    pointing: list[Failure] = field(default_factory=list)
    # Pods that fail here while their siblings elsewhere are healthy.
    contrasting: list[Suspect] = field(default_factory=list)
    # An agent that fails here, and works on other nodes.
    agent: Suspect | None = None
    # An agent whose failure is not this node's doing. It is the root of this fault.
    broken_agent: Pod | None = None
    devices: dict[str, int] = field(default_factory=dict)
    # The other pods that the fault explains.
    others: list[Failure] = field(default_factory=list)

    @property
    def ref(self) -> Ref:
        return self.node.ref

    @property
    def cause(self) -> str:
        return self.kind.partition("/")[0]

    @property
    def failures(self) -> list[Failure]:
        suspects = [*self.contrasting, *([self.agent] if self.agent else [])]
        return [*self.pointing, *(suspect.failure for suspect in suspects), *self.others]

    @property
    def since(self) -> datetime | None:
        return min((failure.since for failure in self.failures), default=None)


@once_per_poll
def node_faults(context: Context) -> dict[str, NodeFault]:
    """By node. Ask only once the pod rules have run."""
    return _Inquiry(context).faults()


class _Inquiry:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.limits = context.thresholds(NodeFailingThresholds)
        self.earlier = {finding.name: finding for finding in context.earlier.all(self.limits.rule)}
        self.pointing = pointing_failures(context)
        self.refused = device_refusals(context)
        self.troubled = troubled_pods(context)
        self.by_version = failing_by_version(self.troubled, context)
        # Failures on these are no sign that a workload is broken everywhere: several nodes may have one fault.
        self.crowded = {
            name
            for name, pairs in self.troubled.items()
            if name in self.earlier or len({pod.controller for pod, _ in pairs}) >= self.limits.any_error
        }
        self._contrasts: dict[int, bool] = {}

    def faults(self) -> dict[str, NodeFault]:
        nodes = self.context.snapshot.nodes
        with_devices = {name for name, node in nodes.items() if dead_devices(node)}
        names = sorted({*with_devices, *self.pointing, *self.refused, *self.troubled} & nodes.keys())
        ready = [nodes[name] for name in names if self._is_ready(nodes[name])]
        faults = {node.name: fault for node in ready if (fault := self._fault_of(node, set()))}
        # Once an error is known to be the nodes' own, one pod that has it on a further node is enough.
        known = {fault.kind for fault in faults.values() if fault.pointing}
        for node in ready if known else ():
            if node.name not in faults and (fault := self._fault_of(node, known)):
                faults[node.name] = fault
        lacking = [fault.node for fault in faults.values() if fault.devices]
        for name, waiting in waiting_for_devices(lacking, self.context).items():
            faults[name].others += waiting
        return faults

    def _is_ready(self, node: Node) -> bool:
        return node.ready_status == "True" and not is_silent(node.name, self.context)

    def _fault_of(self, node: Node, known: set[str]) -> NodeFault | None:
        earlier = self.earlier.get(node.name)
        held = earlier.facts.group_key if earlier else ""
        fault = NodeFault(node, devices=dead_devices(node))
        fault.kind, fault.pointing = self._by_error(node.name, held, known)
        fault.contrasting = self._by_contrast(node.name, {failure.pod for failure in fault.pointing}, earlier)
        fault.kind = fault.kind or ("device" if fault.devices else "")
        self._look_at_agents(fault)
        if not fault.kind and (suspects := self.by_version.get(node.name)):
            fault.kind = "version"
            fault.contrasting = list({each.pod.key: each for each in (*fault.contrasting, *suspects)}.values())
        if not fault.kind and fault.contrasting:
            fault.kind = held if held not in ("", "unknown") else _hinted_cause(fault.contrasting)
        if not fault.kind:
            return None
        if (
            fault.contrasting
            or fault.cause in ("sandbox", "control-plane")
            or (fault.cause == "network" and (fault.agent or fault.broken_agent))
        ):
            fault.others = self._struck_too(fault)
        return fault

    def _by_error(self, name: str, held: str, known: set[str]) -> tuple[str, list[Failure]]:
        refused = self.refused.get(name, [])
        by_kind = defaultdict(list)
        for failure in (*self.pointing.get(name, ()), *refused):
            by_kind[failure.cause].append(failure)
        enough = [
            kind
            for kind, failures in by_kind.items()
            if kind == held or kind in known - {"memory"} or len(workloads_in(failures)) >= self.limits.same_error
        ]
        if refused and len(refused) >= self.limits.refusals:
            enough.append("device")
        if not enough:
            return "", []
        chosen = held if held in enough else max(enough, key=lambda kind: len(workloads_in(by_kind[kind])))
        return chosen, by_kind.pop(chosen) + [failure for rest in by_kind.values() for failure in rest]

    def _by_contrast(self, name: str, explained: set[Ref], earlier: Finding | None) -> list[Suspect]:
        if name not in self.crowded:
            return []
        suspects = [
            as_suspect(pod, finding, self.context)
            for pod, finding in self.troubled[name]
            if self._does_well_elsewhere(pod) and pod.ref not in explained
            if could_be_the_nodes(pod, finding, self.context)
        ]
        alarming = [suspect for suspect in suspects if suspect.finding.severity.is_alarm]
        if earlier and any(suspect.finding.id in _symptoms(self.context)[earlier.id] for suspect in alarming):
            return suspects
        failing = workloads_in(suspect.failure for suspect in alarming if not self._has_recovered(suspect.pod))
        return suspects if failing and len(failing) >= self.limits.any_error else []

    def _has_recovered(self, pod: Pod) -> bool:
        ready_at = readiness_changed_at(pod, self.context) if pod.is_serving else None
        return ready_at is not None and self.context.now - ready_at > _BETWEEN_CRASHES

    def _does_well_elsewhere(self, pod: Pod) -> bool:
        """For a pod on a crowded node, so that the answer is the same for all of its siblings."""
        siblings = siblings_of(pod, self.context)
        if not siblings.healthy:
            return False
        if id(siblings) not in self._contrasts:
            healthy = sum(count for node, count in siblings.healthy.items() if node not in siblings.failing)
            failing = sum(count for node, count in siblings.failing.items() if node not in self.crowded)
            self._contrasts[id(siblings)] = healthy > 0 and healthy >= _HEALTHY_PER_FAILING * failing
        here = siblings.healthy.get(pod.node, 0)
        return self._contrasts[id(siblings)] and (not here or len(siblings.healthy) > 1)

    def _look_at_agents(self, fault: NodeFault) -> None:
        for pod, finding in self.troubled.get(fault.node.name, ()):
            role = agent_role(pod)
            if not role or not finding.severity.is_alarm or pod.is_terminating:
                continue
            # An agent that runs out of addresses or cgroups with the rest is a victim, and already counted.
            if any(failure.pod == pod.ref for failure in fault.pointing):
                continue
            bears_on_it = role == fault.cause or (role, fault.cause) == ("network", "addresses")
            is_first_sign = not fault.kind and role != "storage-driver"
            if self._is_local(pod, finding):
                is_held = fault.node.name in self.earlier
                if bears_on_it or (is_first_sign and (is_held or not self._has_recovered(pod))):
                    fault.agent, fault.kind = as_suspect(pod, finding, self.context), fault.kind or role
                    return
            elif bears_on_it or (is_first_sign and fault.contrasting and role == "network"):
                fault.broken_agent, fault.kind = pod, fault.kind or role
                fault.contrasting = [suspect for suspect in fault.contrasting if suspect.pod is not pod]
                return

    def _is_local(self, agent: Pod, finding: Finding) -> bool:
        """Whether it works on most nodes, so that it is not the DaemonSet that is broken."""
        siblings = siblings_of(agent, self.context)
        is_own = finding.cause == "image-pull" or finding.detail == "reference"
        return not is_own and len(siblings.healthy) >= max(len(siblings.failing), 1)

    def _struck_too(self, fault: NodeFault) -> list[Failure]:
        """Pods that began to fail along with the rest, and have no sibling that says otherwise."""
        began, counted = fault.since, {failure.pod for failure in fault.failures}
        # All else needs these, and a dump dates a crash loop only by its last exit.
        lead = REPORTING_LAG if fault.cause in ("sandbox", "control-plane") else timedelta()
        struck = []
        for pod, finding in self.troubled.get(fault.node.name, ()):
            if pod.ref in counted or pod is fault.broken_agent or not could_be_the_nodes(pod, finding, self.context):
                continue
            failure, siblings = as_suspect(pod, finding, self.context).failure, siblings_of(pod, self.context)
            if began is None or began - failure.since > lead or len(siblings.failing) > 1:
                continue
            if failure.since - began <= _TOGETHER or failure.cause == fault.cause or siblings.healthy:
                struck.append(failure)
        return struck


@once_per_poll
def _symptoms(context: Context) -> defaultdict[str | None, set[str]]:
    """The ids of the findings that each one explained at the poll before."""
    symptoms = defaultdict(set)
    for finding in context.snapshot.open_findings.values():
        symptoms[finding.caused_by].add(finding.id)
    return symptoms


def _hinted_cause(suspects: list[Suspect]) -> str:
    """What at least half of the workloads complain of."""
    failures = [suspect.failure for suspect in suspects]
    for hint in sorted({failure.cause for failure in failures} - {""}):
        count = len(workloads_in(failure for failure in failures if failure.cause == hint))
        if count > 1 and 2 * count >= len(workloads_in(failures)):
            return hint
    return "unknown"
