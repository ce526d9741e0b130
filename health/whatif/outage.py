"""Some nodes go. This works out what becomes of each of their pods."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.errors import InputError
from health.nodes.kubelet_liveness import is_silent
from health.objects.admission import LimitRange
from health.objects.budget import PodDisruptionBudget
from health.objects.node import Node
from health.objects.pod import Pod
from health.objects.quota import ResourceQuota
from health.policy import Policy
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import some_of
from health.util.quantity import format_amount
from health.whatif import replacement
from health.whatif.admission.quotas import Charges
from health.whatif.caveats import Caveats
from health.whatif.common import is_fargate, is_read, node_named, require, would_move
from health.whatif.fit import Fit
from health.whatif.needs import requests_in_spec
from health.whatif.rehearsal import rehearse
from health.whatif.successors import Successors
from health.whatif.topology import Topology
from health.whatif.trial import Trial

_NEW_FARGATE_NODE = "a new Fargate node"
_BY_LUCK = "it finds a node only if pods are evicted and placed in a lucky order"
# With more pods than this, and some that fit nowhere, another order would change the answer too little to try it.
_MOST_REHEARSED_MISFITS = 250


class Outage:
    """Its dicts are by the old pod's key."""

    def __init__(self, snapshot: Snapshot, nodes: Sequence[str], *, is_loss: bool, names_webhooks: bool) -> None:
        if not nodes:
            raise InputError("name at least one node")
        require(snapshot, "Node", "Pod", OTHER_PODS)
        self.snapshot, self.is_loss = snapshot, is_loss
        self.nodes = sorted({node_named(snapshot, name).name for name in nodes})
        self.residents = sorted((pod for name in self.nodes for pod in snapshot.pods_on(name)), key=lambda p: p.key)
        self.pods = [pod for pod in self.residents if would_move(pod)]
        self.silent = _silent_nodes(snapshot)
        gone = set(self.nodes)
        others = [node for name, node in snapshot.nodes.items() if name not in gone and self.takes_pods(node)]
        self.trial = Trial(Fit(snapshot, others, with_volumes=True), gone)
        self._successors = Successors(snapshot, gone, names_webhooks=names_webhooks)
        self.new: dict[str, Pod] = {}
        # A pod that fits nowhere has an empty target.
        self.targets: dict[str, str] = {}
        self.hanging: dict[str, str] = {}
        self.ended: dict[str, str] = {}
        self.refused: dict[str, str] = {}
        self.full_quotas: list[ResourceQuota] = []
        self._doubts: defaultdict[str, list[str]] = defaultdict(list)

    def takes_pods(self, node: Node) -> bool:
        return node.ready_status == "True" and node.name not in self.silent and not node.is_terminating

    def displace(self, pods: Sequence[Pod], lingering: set[str], budgets: Mapping[str, PodDisruptionBudget]) -> None:
        """Those `lingering` stay Terminating. `budgets` has the one that each pod's eviction counts against."""
        snapshot, attached = self.snapshot, replacement.attached_volumes(self.snapshot)
        staying = {pod.key: why for pod in pods if self.is_loss and (why := replacement.never_evicted(pod))}
        for pod in pods:
            why = staying.get(pod.key) or (replacement.held_up(pod, snapshot, attached) if pod.key in lingering else "")
            if why := why or replacement.held_by_finalizer(pod) or replacement.held_by_order(pod, snapshot):
                self.hanging[pod.key] = why
        self.ended = replacement.failed_jobs([pod for pod in pods if pod.key not in self.hanging], snapshot)
        self._admit([pod for pod in pods if pod.key not in staying], lingering)
        topology = Topology(snapshot, set(self.nodes), {pod.key for pod in pods} - lingering, lingering)
        self._place([pod for key, pod in self.new.items() if key not in self.refused], topology, budgets)
        not_returning = {pod.key for pod in pods if not self.returns(pod)}
        for pod in pods:
            if (
                pod.is_stateful
                and self.returns(pod)
                and (why := replacement.held_by_order(pod, snapshot, not_returning))
            ):
                self.hanging[pod.key] = why

    def returns(self, pod: Pod) -> bool:
        return bool(self.targets.get(pod.key)) and pod.key not in self.hanging

    def why_homeless(self, pod: Pod) -> str:
        new = self.new[pod.key]
        had, why = requests_in_spec(pod).requests, self.trial.misfit(new).why
        asks = requests_in_spec(new).requests
        grown = [f"{format_amount(name, n)} {name}" for name, n in asks.items() if n > had.get(name, 0)]
        return f"{why}; the new pod would request {some_of(grown)}" if grown else why

    def doubts_about(self, returning: Sequence[Pod]) -> dict[str, str]:
        new_pods = [self.new[pod.key] for pod in returning]
        caveats = Caveats(self.snapshot, self.trial.fit, new_pods, self.targets)
        doubts = {pod.key: "; ".join(each) for pod in new_pods if (each := self._doubts[pod.key] + caveats.about(pod))}
        for pod in returning if doubts else ():
            if pod.is_stateful and (why := replacement.held_by_order(pod, self.snapshot, doubts)):
                doubts.setdefault(pod.key, why)
        return doubts

    def _admit(self, leaving: Sequence[Pod], lingering: set[str]) -> None:
        for pod in leaving:
            if pod.controller and pod.key not in self.ended:
                self.new[pod.key], refusal, doubts = self._successors.of(pod)
                self._doubts[pod.key] += doubts
                if refusal:
                    self.refused[pod.key] = refusal
        arriving = [pod for key, pod in self.new.items() if key not in self.refused and key not in self.hanging]
        charges = Charges(self.snapshot, leaving, lingering, arriving)
        self.full_quotas = charges.full
        for key, why in charges.doubts.items():
            self._doubts[key].append(why)
        if is_read(self.snapshot, LimitRange.kind):
            self.refused |= charges.refusals
        else:
            # Their defaults decide what a pod is charged, and to which quotas.
            for key, why in charges.refusals.items():
                self._doubts[key].append(f"{why}, unless a LimitRange, which was not read, changes its requests")

    def _place(self, pods: list[Pod], topology: Topology, budgets: Mapping[str, PodDisruptionBudget]) -> None:
        on_fargate = {name for name in self.nodes if is_fargate(self.snapshot.nodes[name])}
        self.targets = {pod.key: _NEW_FARGATE_NODE for pod in pods if pod.node in on_fargate}
        homeless = [pod for pod in pods if pod.key not in self.targets]
        moving = [pod for pod in homeless if pod.key not in self.hanging]
        placed = self.trial.place_all(moving, topology)
        # These need room only once someone has acted, so they get what is left.
        placed += self.trial.place_all([pod for pod in homeless if pod.key in self.hanging])
        self.targets |= {pod.key: target for pod, target in placed}
        if moving and not self.trial.is_beyond_doubt(moving):
            self._try_other_orders(moving, topology, budgets)

    def _try_other_orders(
        self, pods: list[Pod], topology: Topology, budgets: Mapping[str, PodDisruptionBudget]
    ) -> None:
        """Replicas stand in for each other, so what counts is how many of an owner's pods are left out."""
        misfits = Counter(pod.controller for pod in pods if not self.targets[pod.key])
        if misfits and len(pods) > _MOST_REHEARSED_MISFITS:
            return
        unlucky = set()
        for targets in rehearse(self.trial.fit, topology, pods, budgets):
            left_out = [pod for pod in pods if pod.key not in targets]
            worse = Counter(pod.controller for pod in left_out) - misfits
            unlucky |= {pod.key for pod in left_out if pod.controller in worse}
            if misfits and not left_out:
                unlucky |= {pod.key for pod in pods if pod.controller in misfits}
                self.targets |= targets
        for key in unlucky:
            self._doubts[key].append(_BY_LUCK)


def _silent_nodes(snapshot: Snapshot) -> set[str]:
    silent = {name for name, node in snapshot.nodes.items() if node.ready_status == "Unknown"}
    flagged = (each.name for each in snapshot.open_findings.values() if each.trouble is Trouble.KUBELET_AWAY)
    silent.update(name for name in flagged if name in snapshot.nodes and snapshot.nodes[name].ready_status == "True")
    if snapshot.polled_at:
        context = Context(snapshot, snapshot.polled_at, Policy())
        silent.update(name for name in snapshot.heartbeats if is_silent(name, context))
    return silent
