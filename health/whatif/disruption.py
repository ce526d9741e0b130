"""What happens to pods and workloads when nodes are drained, or lost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.errors import InputError
from health.nodes.kubelet_liveness import is_silent
from health.objects.budget import PodDisruptionBudget
from health.objects.custom_kinds import plain_kind
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import Pod
from health.pods.disruption_budgets import BudgetIndex
from health.policy import Policy
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import count_of, some_of
from health.whatif import replacement
from health.whatif.caveats import Caveats
from health.whatif.common import PodOutcome, is_active, is_fargate, node_named, require, would_move
from health.whatif.fit import Fit
from health.whatif.needs import unmodelled_constraints
from health.whatif.topology import Topology
from health.whatif.trial import Trial

RUN_TO_COMPLETION = ("Job", "CronJob")
_Namespaces = Callable[[str], bool] | None
_MASTER_ROLES = frozenset({"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"})
_NEW_FARGATE_NODE = "a new Fargate node"


class WorkloadOutcome(Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    why: str


class Move(Struct, frozen=True):
    namespace: str
    name: str
    node: str
    # A node with room for it. The scheduler may prefer another.
    fits_on: str


class Disruption(Struct, frozen=True, kw_only=True):
    nodes: list[str]
    # Pods whose eviction a disruption budget refuses. Empty for a node loss, which no budget can stop.
    blocked: list[PodOutcome]
    # Pods that nothing recreates, and data that is only on the node.
    lost: list[PodOutcome]
    # Not replaced until someone acts.
    hanging: list[PodOutcome]
    workloads_at_zero: list[WorkloadOutcome]
    unschedulable: list[PodOutcome]
    # Only those whose replacement is sure to start.
    moved: list[Move]
    not_modelled: list[str]
    notes: list[str]
    # They seem to fit, but something that is not modelled may keep their replacement from starting.
    uncertain: list[PodOutcome]
    # `safe`, `safe-with-losses`, `not-safe` or `unknown`, and the same as a sentence.
    verdict: str = "unknown"
    summary: str = ""


def drain(snapshot: Snapshot, nodes: Sequence[str], *, only: _Namespaces = None) -> Disruption:
    """As by `kubectl drain --ignore-daemonsets --delete-emptydir-data --force`.

    `only` chooses the namespaces that the answer is about. The pods of all others still take up room.
    """
    outage = _Outage(snapshot, nodes, only)
    budgets = BudgetIndex(snapshot)
    blocked = {pod.key: _refusal(refusing) for pod in outage.pods if (refusing := budgets.refusing(pod))}
    evicted = [pod for pod in outage.pods if pod.key not in blocked]
    # A silent kubelet can't confirm that an evicted pod has stopped, so the pod stays.
    outage.displace(evicted, lingering={pod.key for pod in evicted if pod.node in outage.silent})
    # A budget gets its allowance back only when a replacement is Ready, so pods that never return use it up.
    used_up: Counter[str] = Counter()
    for pod in sorted(evicted, key=lambda each: not outage.returns(each)):
        if refusing := budgets.refusing(pod, used_up):
            blocked[pod.key] = f"PodDisruptionBudget {refusing[0].name} is used up by pods that don't come back"
        elif pod.is_ready and not outage.returns(pod):
            used_up.update(budget.key for budget in budgets.covering(pod))
    leaving = [pod for pod in outage.pods if pod.key not in blocked]
    notes = []
    if not snapshot.knows("PodDisruptionBudget"):
        notes.append(f"{snapshot.missing['PodDisruptionBudget']}: no pod is shown as blocked")
    return outage.outcome(
        blocked=[PodOutcome.of(pod, blocked[pod.key]) for pod in outage.pods if pod.key in blocked],
        leaving=leaving,
        going_down=[pod for pod in leaving if not any(b.status.desired_healthy for b in budgets.covering(pod))],
        notes=notes,
    )


def node_loss(snapshot: Snapshot, nodes: Sequence[str], *, only: _Namespaces = None) -> Disruption:
    """All the nodes become unreachable at once, and their Node objects remain."""
    outage = _Outage(snapshot, nodes, only, is_loss=True)
    outage.displace(outage.pods, lingering={pod.key for pod in outage.pods})
    note = "Pods are replaced only when their toleration of an unreachable node ends, by default after 5 min."
    return outage.outcome(blocked=[], leaving=outage.pods, going_down=outage.pods, notes=[note])


class _Outage:
    def __init__(self, snapshot: Snapshot, nodes: Sequence[str], only: _Namespaces, *, is_loss: bool = False) -> None:
        if not nodes:
            raise InputError("name at least one node")
        require(snapshot, "Node", "Pod", OTHER_PODS)
        self.snapshot, self.only, self.is_loss = snapshot, only, is_loss
        self.nodes = sorted({node_named(snapshot, name).name for name in nodes})
        pods = (pod for name in self.nodes for pod in snapshot.pods_on(name) if would_move(pod))
        self.pods = sorted(pods, key=lambda pod: pod.key)
        self.silent = _silent_nodes(snapshot)
        gone = set(self.nodes)
        others = [node for name, node in snapshot.nodes.items() if name not in gone and self._takes_pods(node)]
        self.trial = Trial(Fit(snapshot, others, with_volumes=True), gone)
        # By pod key. A pod that fits nowhere has an empty target.
        self.targets: dict[str, str] = {}
        self.hanging: dict[str, str] = {}
        self.ended: dict[str, str] = {}

    def _takes_pods(self, node: Node) -> bool:
        return node.ready_status == "True" and node.name not in self.silent

    def displace(self, pods: Sequence[Pod], lingering: set[str]) -> None:
        snapshot, attached = self.snapshot, replacement.attached_volumes(self.snapshot)
        for pod in pods:
            why = replacement.never_evicted(pod) if self.is_loss else ""
            why = why or (replacement.held_up(pod, snapshot, attached) if pod.key in lingering else "")
            if why := why or replacement.held_by_finalizer(pod) or replacement.held_by_order(pod, snapshot):
                self.hanging[pod.key] = why
        self.ended = replacement.failed_jobs([pod for pod in pods if pod.key not in self.hanging], snapshot)
        on_fargate = {name for name in self.nodes if is_fargate(snapshot.nodes[name])}
        self.targets = {pod.key: _NEW_FARGATE_NODE for pod in pods if pod.node in on_fargate}
        homeless = [pod for pod in pods if pod.key not in self.targets and pod.key not in self.ended]
        topology = Topology(snapshot, set(self.nodes), {pod.key for pod in pods} - lingering, lingering)
        placed = self.trial.place_all([pod for pod in homeless if pod.key not in self.hanging], topology)
        # These need room only once someone has acted, so they get what is left.
        placed += self.trial.place_all([pod for pod in homeless if pod.key in self.hanging])
        self.targets |= {pod.key: target for pod, target in placed}

    def returns(self, pod: Pod) -> bool:
        is_held = pod.key in self.hanging or pod.key in self.ended
        return bool(self.targets.get(pod.key) and pod.controller and not is_held)

    def outcome(
        self, *, blocked: list[PodOutcome], leaving: Sequence[Pod], going_down: Sequence[Pod], notes: list[str]
    ) -> Disruption:
        if only := self.only:
            blocked = [each for each in blocked if only(each.namespace)]
            leaving, going_down = ([pod for pod in pods if only(pod.namespace)] for pods in (leaving, going_down))
        homeless = [pod for pod in leaving if self.targets.get(pod.key) == ""]
        returning = [pod for pod in leaving if self.returns(pod)]
        caveats = Caveats(self.snapshot, self.trial.fit, returning, self.targets)
        uncertain = {pod.key: why for pod in returning if (why := caveats.about(pod))}
        if restarted := [pod.key for pod in returning if pod.is_run_by("Job")]:
            notes = [*notes, f"A Job's pod starts its work again from the beginning: {some_of(restarted, 3)}."]
        losses = {pod.key: "; ".join(filter(None, (self.ended.get(pod.key), *_losses(pod)))) for pod in leaving}
        outcome = Disruption(
            nodes=self.nodes,
            blocked=blocked,
            lost=_listed(leaving, losses),
            hanging=_listed(leaving, self.hanging),
            workloads_at_zero=list(self._at_zero(going_down)),
            unschedulable=[PodOutcome.of(pod, self.trial.misfit(pod).why) for pod in homeless],
            moved=[Move(p.namespace, p.name, p.node, self.targets[p.key]) for p in returning if p.key not in uncertain],
            uncertain=_listed(returning, uncertain),
            not_modelled=_not_modelled(leaving, any_homeless=bool(homeless)),
            notes=notes,
        )
        verdict, summary = _verdict(outcome, sum(pod.key in self.ended for pod in leaving))
        if self.is_loss and (why := self._stops_the_control_plane()):
            verdict, summary = "not-safe", f"Not safe: {why}, so no pod would be replaced."
        elif (
            verdict.startswith("safe") and leaving and not (self.is_loss or self.snapshot.knows("PodDisruptionBudget"))
        ):
            verdict, summary = "unknown", "Can't tell: no PodDisruptionBudget was read, and one may block the drain."
        return replace(
            outcome, verdict=verdict, summary=f"{summary} This is only about your namespaces." if only else summary
        )

    def _stops_the_control_plane(self) -> str:
        members = [node for node in self.snapshot.nodes.values() if not _MASTER_ROLES.isdisjoint(node.metadata.labels)]
        lost = [node.name for node in members if node.name in self.nodes]
        left = sum(node.name not in lost and self._takes_pods(node) for node in members)
        if lost and not left:
            return "no control-plane node would be left"
        has_etcd = any(pod.name.startswith("etcd-") for name in lost for pod in self.snapshot.pods_on(name))
        return "etcd would lose its majority" if has_etcd and 2 * left <= len(members) else ""

    def _at_zero(self, going_down: Sequence[Pod]) -> Iterator[WorkloadOutcome]:
        by_workload: defaultdict[Ref, list[Pod]] = defaultdict(list)
        for pod in going_down:
            owner = self.snapshot.top_owner(pod) if pod.is_ready else None
            if owner and plain_kind(owner.kind) not in RUN_TO_COMPLETION:
                by_workload[owner].append(pod)
        ready = self._ready_counts(by_workload)
        for owner, pods in sorted(by_workload.items()):
            if len(pods) == ready[owner]:
                which = "its only Ready pod goes" if len(pods) == 1 else f"all {len(pods)} of its Ready pods go"
                stays_down = not any(map(self.returns, pods))
                outlook = "it stays down until someone acts" if stays_down else "it is down until a new pod is Ready"
                yield WorkloadOutcome(*owner, f"{which}; {outlook}")

    def _ready_counts(self, workloads: Iterable[Ref]) -> Counter[Ref]:
        """Works from the pods, since a dump may lack the ReplicaSets between them and their Deployment."""
        namespaces = {workload.namespace for workload in workloads}
        counts: Counter[Ref] = Counter()
        for controller in self.snapshot.controllers():
            if controller.namespace in namespaces:
                pods = [pod for pod in self.snapshot.children_of(controller) if isinstance(pod, Pod)]
                if pods and (owner := self.snapshot.top_owner(pods[0])):
                    counts[owner] += sum(pod.is_ready and is_active(pod) for pod in pods)
        return counts


def _refusal(budgets: Sequence[PodDisruptionBudget]) -> str:
    if len(budgets) > 1:
        return f"no pod with several budgets can be evicted, and it has {some_of(budget.name for budget in budgets)}"
    status = budgets[0].status
    health = f"{status.current_healthy} healthy, {status.desired_healthy} required"
    return f"PodDisruptionBudget {budgets[0].name} allows no disruption ({health})"


def _losses(pod: Pod) -> Iterator[str]:
    if pod.controller is None:
        yield "it has no controller, so nothing recreates it"
    if names := [volume.name for volume in pod.spec.volumes if volume.empty_dir]:
        yield f"its emptyDir data is lost ({some_of(names)})"
    if names := [volume.name for volume in pod.spec.volumes if volume.host_path]:
        yield f"its hostPath data stays behind on the node ({some_of(names)})"


def _listed(pods: Iterable[Pod], reasons: Mapping[str, str]) -> list[PodOutcome]:
    return [PodOutcome.of(pod, why) for pod in pods if (why := reasons.get(pod.key))]


def _silent_nodes(snapshot: Snapshot) -> set[str]:
    silent = {name for name, node in snapshot.nodes.items() if node.ready_status == "Unknown"}
    flagged = (each.name for each in snapshot.open_findings.values() if each.trouble is Trouble.KUBELET_AWAY)
    silent.update(name for name in flagged if name in snapshot.nodes and snapshot.nodes[name].ready_status == "True")
    if snapshot.polled_at:
        context = Context(snapshot, snapshot.polled_at, Policy())
        silent.update(name for name in snapshot.heartbeats if is_silent(name, context))
    return silent


def _verdict(outcome: Disruption, ending_jobs: int) -> tuple[str, str]:
    down = some_of((f"{each.kind} {each.namespace}/{each.name}" for each in outcome.workloads_at_zero), 3)
    counts = {
        "would make a Job fail for good": ending_jobs,
        "would be blocked by a budget": len(outcome.blocked),
        "would not be replaced until someone acts": len(outcome.hanging),
        "would fit nowhere": len(outcome.unschedulable),
    }
    harms = [f"{down} would have no Ready pod"] if down else []
    harms += [f"{count_of(count, 'pod')} {what}" for what, count in counts.items() if count]
    if harms:
        return "not-safe", f"Not safe: {'; '.join(harms)}."
    if outcome.uncertain:
        return "unknown", f"Can't tell whether {count_of(len(outcome.uncertain), 'pod')} would start elsewhere."
    if outcome.lost:
        names = some_of((f"{each.namespace}/{each.name}" for each in outcome.lost), 3)
        return "safe-with-losses", f"Safe, with these losses: what is only in {names}."
    moved = f"{count_of(len(outcome.moved), 'pod')} would start elsewhere" if outcome.moved else "no pod has to move"
    return "safe", f"Safe: {moved}."


def _not_modelled(pods: Sequence[Pod], *, any_homeless: bool) -> list[str]:
    users: defaultdict[str, set[str]] = defaultdict(set)
    for pod in pods:
        for constraint in unmodelled_constraints(pod):
            users[constraint].add(pod.key)
    named = [f"{name}, for {count_of(len(keys), 'pod')}: {some_of(keys, 3)}" for name, keys in sorted(users.items())]
    if any_homeless:
        named.append("preemption of pods with a lower priority, and nodes that an autoscaler would add")
    if len(pods) > 1:
        named.append("the scheduler's preferences: it spreads pods, so where room is tight fewer may fit")
    return named
