"""The answer to what happens when nodes are drained, or lost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from health.objects.budget import PodDisruptionBudget
from health.objects.custom_kinds import plain_kind
from health.objects.kinds import SPECS
from health.objects.meta import KubeObject, Ref
from health.objects.pod import Pod
from health.pods.disruption_budgets import BudgetIndex
from health.state.snapshot import Snapshot
from health.text.words import count_of, some_of
from health.whatif.common import PodOutcome, is_active, is_read
from health.whatif.evictions import (
    held_by_finalizers,
    held_by_webhooks,
    may_go_together,
    refused_at_once,
    refused_later,
)
from health.whatif.holds import notes_on_holds
from health.whatif.needs import CORDON, tolerates, unmodelled_constraints
from health.whatif.outage import Outage

RUN_TO_COMPLETION = ("Job", "CronJob")
# Any of these can keep a new pod out.
ADMISSION_KINDS = ("LimitRange", "Namespace", "ResourceQuota")
_Namespaces = Callable[[str], bool] | None
_MASTER_ROLES = frozenset({"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"})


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
    # Their replacement would not be let in, or lacks something that it needs to start.
    refused: list[PodOutcome]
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
    outage, budgets = Outage(snapshot, nodes, is_loss=False, names_webhooks=only is None), BudgetIndex(snapshot)
    asked = [pod for pod in outage.residents if is_active(pod) and not pod.is_skipped_by_drain]
    blocked = refused_at_once(asked, budgets)
    granted = [pod for pod in asked if pod.key not in blocked]
    evicted = [pod for pod in granted if not pod.is_daemon]
    outage.displace(
        evicted,
        # A silent kubelet can't confirm that an evicted pod has stopped, so the pod stays.
        lingering={pod.key for pod in evicted if pod.node in outage.silent},
        budgets={pod.key: budget for pod in evicted if pod.is_ready for budget in budgets.covering(pod)},
    )
    blocked |= refused_later(granted, budgets, lambda pod: pod.is_daemon or outage.returns(pod))
    # Whether a custom DaemonSet puts its pod back on a cordoned node is not known.
    at_risk = refused_later(granted, budgets, outage.returns) if len(granted) > len(evicted) else {}
    doubts = dict.fromkeys(at_risk.keys() - blocked.keys(), "its budget also has to allow for a custom DaemonSet's pod")
    doubts |= held_by_webhooks(granted, snapshot, outage.nodes, by_name=only is None)
    settled = blocked | outage.hanging
    doubts |= held_by_finalizers([pod for pod in outage.residents if pod.key not in settled])
    return _Answer(outage, only, asked, blocked, doubts, budgets).given()


def node_loss(snapshot: Snapshot, nodes: Sequence[str], *, only: _Namespaces = None) -> Disruption:
    """All the nodes become unreachable at once, and their Node objects remain."""
    outage = Outage(snapshot, nodes, is_loss=True, names_webhooks=only is None)
    outage.displace(outage.pods, lingering={pod.key for pod in outage.pods}, budgets={})
    return _Answer(outage, only, outage.pods, blocked={}, doubts={}, budgets=None).given()


class _Answer:
    """`pods` are all that would have to go. `doubts` are about whether they would. No budget has a say in a loss."""

    def __init__(
        self,
        outage: Outage,
        only: _Namespaces,
        pods: Sequence[Pod],
        blocked: Mapping[str, str],
        doubts: dict[str, str],
        budgets: BudgetIndex | None,
    ) -> None:
        self.outage, self.snapshot, self.only = outage, outage.snapshot, only
        self.blocked, self.budgets = blocked, budgets
        self.pods = [pod for pod in pods if self._is_own(pod)]
        self.leaving = [pod for pod in self.pods if pod.key not in blocked and not pod.is_daemon]
        self.returning = [pod for pod in self.leaving if outage.returns(pod)]
        self.may_not_start = outage.doubts_about(self.returning)
        self.doubts = doubts | self.may_not_start

    def given(self) -> Disruption:
        outage, leaving = self.outage, self.leaving
        homeless = [pod for pod in leaving if outage.targets.get(pod.key) == ""]
        losses = {pod.key: "; ".join(filter(None, (outage.ended.get(pod.key), *_losses(pod)))) for pod in leaving}
        sure = [pod for pod in self.returning if pod.key not in self.doubts]
        outcome = Disruption(
            nodes=outage.nodes,
            blocked=_listed(self.pods, self.blocked),
            lost=_listed(leaving, losses),
            hanging=_listed(leaving, outage.hanging),
            workloads_at_zero=list(self._at_zero()),
            refused=_listed(leaving, outage.refused),
            unschedulable=[PodOutcome.of(pod, outage.why_homeless(pod)) for pod in homeless],
            moved=[Move(pod.namespace, pod.name, pod.node, outage.targets[pod.key]) for pod in sure],
            uncertain=_listed([pod for pod in outage.residents if self._is_own(pod)], self.doubts),
            not_modelled=_not_modelled(leaving, any_homeless=bool(homeless)),
            notes=list(self._notes()),
        )
        verdict, summary = _verdict(outcome, sum(pod.key in outage.ended for pod in leaving), len(self.may_not_start))
        if outage.is_loss and (why := self._stops_the_control_plane()):
            verdict, summary = "not-safe", f"Not safe: {why}, so no pod would be replaced."
        elif verdict.startswith("safe") and (
            unread := [k for k in self._deciding_kinds() if not is_read(self.snapshot, k)]
        ):
            names = some_of(SPECS[kind].plural for kind in unread)
            verdict, summary = "unknown", f"Can't tell: nothing seen stands in the way, but {names} were not read."
        summary += " This is only about your namespaces." if self.only else ""
        return replace(outcome, verdict=verdict, summary=summary)

    def _is_own(self, obj: KubeObject) -> bool:
        return self.only is None or self.only(obj.namespace)

    def _deciding_kinds(self) -> list[str]:
        owners = sorted({pod.controller.kind for pod in self.returning if pod.controller} & SPECS.keys())
        budgets = [PodDisruptionBudget.kind] if self.pods and self.budgets else []
        return [*budgets, *(ADMISSION_KINDS if self.returning else ()), *owners]

    def _notes(self) -> Iterator[str]:
        snapshot, outage = self.snapshot, self.outage
        if outage.is_loss:
            yield "Pods are replaced only when their toleration of an unreachable node ends, by default after 5 min."
        else:
            yield from notes_on_holds([*(snapshot.nodes[name] for name in outage.nodes), *self.pods])
            if back := [
                pod.key for pod in self.leaving if tolerates(outage.new.get(pod.key, pod), CORDON) and pod.controller
            ]:
                yield f"A pod that tolerates the cordon may be put back on the same node: {some_of(back, 3)}."
            if silent := outage.silent.intersection(pod.node for pod in self.leaving):
                yield f"The drain won't finish where no kubelet confirms that pods have stopped: {some_of(silent, 3)}."
        for kind in self._deciding_kinds():
            if is_read(snapshot, kind) and not snapshot.knows(kind):
                yield f"The dump has no {SPECS[kind].plural}, so the cluster is taken to have none."
            elif not snapshot.knows(kind):
                shown_as = "blocked" if kind == PodDisruptionBudget.kind else "refused because of them"
                yield f"{snapshot.missing[kind]}: no pod is shown as {shown_as}"
        if full := [quota.key for quota in outage.full_quotas if self._is_own(quota)]:
            yield f"New pods may be minutes late, as a quota has room only once old ones go: {some_of(full, 3)}."
        if restarted := [pod.key for pod in self.returning if pod.is_run_by("Job")]:
            yield f"A Job's pod starts its work again from the beginning: {some_of(restarted, 3)}."

    def _stops_the_control_plane(self) -> str:
        members = [node for node in self.snapshot.nodes.values() if not _MASTER_ROLES.isdisjoint(node.metadata.labels)]
        lost = [node.name for node in members if node.name in self.outage.nodes]
        left = sum(node.name not in lost and self.outage.takes_pods(node) for node in members)
        if lost and not left:
            return "no control-plane node would be left"
        has_etcd = any(pod.name.startswith("etcd-") for name in lost for pod in self.snapshot.pods_on(name))
        return "etcd would lose its majority" if has_etcd and 2 * left <= len(members) else ""

    def _at_zero(self) -> Iterator[WorkloadOutcome]:
        by_workload: defaultdict[Ref, list[Pod]] = defaultdict(list)
        for pod in self.leaving:
            owner = self.snapshot.top_owner(pod) if pod.is_ready else None
            if owner and plain_kind(owner.kind) not in RUN_TO_COMPLETION:
                by_workload[owner].append(pod)
        ready = self._ready_counts(by_workload)
        for owner, pods in sorted(by_workload.items()):
            if len(pods) == ready[owner] and (self.budgets is None or may_go_together(pods, self.budgets)):
                which = "its only Ready pod goes" if len(pods) == 1 else f"all {len(pods)} of its Ready pods go"
                stays_down = not any(map(self.outage.returns, pods))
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


def _losses(pod: Pod) -> Iterator[str]:
    if pod.controller is None:
        yield "it has no controller, so nothing recreates it"
    if names := [volume.name for volume in pod.spec.volumes if volume.empty_dir]:
        yield f"its emptyDir data is lost ({some_of(names)})"
    if names := [volume.name for volume in pod.spec.volumes if volume.host_path]:
        yield f"its hostPath data stays behind on the node ({some_of(names)})"


def _listed(pods: Iterable[Pod], reasons: Mapping[str, str]) -> list[PodOutcome]:
    return [PodOutcome.of(pod, why) for pod in pods if (why := reasons.get(pod.key))]


def _verdict(outcome: Disruption, ending_jobs: int, may_not_start: int) -> tuple[str, str]:
    down = some_of((f"{each.kind} {each.namespace}/{each.name}" for each in outcome.workloads_at_zero), 3)
    counts = {
        "would make a Job fail for good": ending_jobs,
        "would be blocked by a budget": len(outcome.blocked),
        "would not be replaced until someone acts": len(outcome.hanging),
        "would get no working replacement": len(outcome.refused),
        "would fit nowhere": len(outcome.unschedulable),
    }
    harms = [f"{down} would have no Ready pod"] if down else []
    harms += [f"{count_of(count, 'pod')} {what}" for what, count in counts.items() if count]
    if harms:
        return "not-safe", f"Not safe: {'; '.join(harms)}."
    if may_not_start:
        return "unknown", f"Can't tell whether {count_of(may_not_start, 'pod')} would start elsewhere."
    if outcome.uncertain:
        held = count_of(len(outcome.uncertain), "pod")
        return "unknown", f"Can't tell whether the drain would finish: it may wait for {held}."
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
    if any(pod.controller for pod in pods):
        named.append("a Secret, RuntimeClass or image that has gone, and admission policies that have changed")
    return named
