"""Taints that a node joins with, and that a controller removes once it has prepared the node."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from health.engine.commands import describe, kubectl
from health.engine.context import Context, once_per_poll
from health.engine.troubles import POD_TROUBLES, Shown, Trouble
from health.nodes.kubelet_liveness import NodeDownThresholds, is_silent
from health.nodes.lifecycle import removal_marker
from health.objects.index import Subset
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.placement import Taint
from health.objects.pod import PODS_WITHOUT_WORKLOAD, Pod
from health.pods.displacement import scheduler_refusal
from health.pods.memo import once_per
from health.pods.status import readiness_changed_at
from health.text.parts import Text
from health.text.saying import quote, say
from health.util import lazy_re as re
from health.util.quantity import amounts_of
from health.whatif.needs import likeness, refusal, requests_in_spec
from health.wordings.scheduler import read_refusal
from health.workloads.long_running import long_running


class Remover(NamedTuple):
    who: str
    # What its workload is called.
    pattern: str
    # Each node's own pod of it does the work.
    is_agent: bool = False
    # Who removes the taint once the node's agent is Ready, if that is not the agent itself.
    then: "Remover | None" = None


_REMOVERS = {
    "node.cloudprovider.kubernetes.io/uninitialized": Remover(
        "the cloud controller manager", r"cloud-controller|cloud-provider|cloud-node-manager|(^|-)(ccm|cpi)($|-)"
    ),
    "node.cluster.x-k8s.io/uninitialized": Remover("Cluster API's controller", r"^capi-controller"),
    "karpenter.sh/unregistered": Remover("Karpenter", r"^karpenter$"),
    "node.cilium.io/agent-not-ready": Remover(
        "Cilium",
        r"(^|-)(cilium|anetd)$",
        is_agent=True,
        then=Remover("Cilium's operator", r"cilium-operator|anet-operator"),
    ),
    "cni.istio.io/not-ready": Remover(
        "Istio's network plugin", r"istio-cni", is_agent=True, then=Remover("istiod", r"^istiod")
    ),
}
_STORAGE_TAINT = re.compile(r"(\w+)\.csi\.[\w.]+/agent-not-ready")


def leave_it_to(remover: Remover) -> Text:
    return say("A new node has that taint until {who} has prepared it. If it stays, see why:", who=remover.who)


def remover_of(taint: Taint) -> Remover | None:
    """None if it is no start-up taint."""
    if taint.effect == "PreferNoSchedule":
        return None
    if driver := _STORAGE_TAINT.fullmatch(taint.key):
        return Remover("the storage driver's node plugin", rf"(?=.*csi).*{driver[1]}.*node", is_agent=True)
    return _REMOVERS.get(taint.key)


_UNPREPARED_NODES = Subset(Node, where=lambda node: any(map(remover_of, node.spec.taints)))


class StuckTaint(NamedTuple):
    node: Node
    taint: Taint
    remover: Remover
    since: datetime


@once_per_poll
def stuck_taints(context: Context) -> dict[str, StuckTaint]:
    """By node, for those that are Ready and have had one for longer than joining takes."""
    stuck = {}
    for name, node in sorted(context.snapshot.indexed(_UNPREPARED_NODES).items()):
        if node.ready_status != "True" or node.spec.unschedulable or removal_marker(node) or is_silent(name, context):
            continue
        # The table has them in the order in which they are removed, since an agent may wait for the cloud.
        taints = sorted(node.spec.taints, key=lambda each: [*_REMOVERS, each.key].index(each.key))
        taint, remover = next((each, remover) for each in taints if (remover := remover_of(each)))
        since = taint.time_added or _earliest_start(node, remover, context)
        was_stuck = (earlier := context.earlier.get(Trouble.UNSTABLE, node.ref)) and earlier.detail == "start-up-taint"
        is_overdue = since and context.now - since > context.thresholds(NodeDownThresholds).joining
        if since and (was_stuck or is_overdue):
            is_agent_done = is_overdue and any(pod.is_ready for pod in _pods_at_work(node, remover, context))
            stuck[name] = StuckTaint(node, taint, remover.then if remover.then and is_agent_done else remover, since)
    return stuck


def _earliest_start(node: Node, remover: Remover, context: Context) -> datetime | None:
    """An agent's taint may be put back on an old node, while the agent restarts."""
    agents = _pods_at_work(node, remover, context) if remover.is_agent else []
    moments = [readiness_changed_at(pod, context) or pod.metadata.creation_timestamp for pod in agents]
    return max(filter(None, (node.metadata.creation_timestamp, *moments)), default=None)


@once_per()
def _workloads_of(remover: Remover, context: Context) -> list[Ref]:
    static = [pod for pod in context.snapshot.indexed(PODS_WITHOUT_WORKLOAD).values() if pod.is_mirror]
    named = [each.ref for each in (*long_running(context), *static) if re.search(remover.pattern, each.name)]
    return sorted(named)


def _pods_at_work(node: Node, remover: Remover, context: Context) -> list[Pod]:
    snapshot, workloads = context.snapshot, _workloads_of(remover, context)
    if remover.is_agent:
        return [pod for pod in snapshot.pods_on(node.name) if pod.controller in workloads]
    pods = [snapshot.pods[ref.key] for ref in workloads if ref.kind == "Pod"]
    return pods + [pod for ref in workloads for pod in snapshot.pods_of(ref) if not pod.is_finished]


def failing_remover(stuck: StuckTaint, context: Context) -> list[Shown]:
    """Suspects. There are none while a pod that could do the work is well."""
    pods = _pods_at_work(stuck.node, stuck.remover, context)
    if any(pod.is_settled for pod in pods):
        return []
    troubles = (Trouble.DOES_NOT_SERVE, Trouble.CANNOT_CREATE_PODS)
    whole = [Shown(trouble, ref) for trouble in troubles for ref in _workloads_of(stuck.remover, context)]
    return whole + [Shown(trouble, pod.ref) for pod in pods for trouble in POD_TROUBLES]


def should_have_gone(stuck: StuckTaint) -> Text:
    taint = quote(stuck.node, stuck.taint.key)
    return say("taint {taint}, which {who} should have removed", taint=taint, who=stuck.remover.who)


def steps_for(stuck: StuckTaint, context: Context) -> Iterator[Text]:
    who, pods = stuck.remover.who, _pods_at_work(stuck.node, stuck.remover, context)
    if pod := min(pods, key=lambda each: (each.is_ready, each.name), default=None):
        yield say(
            "See why {who} has not prepared {node:node}. It runs as {pod:pod}:", who=who, node=stuck.node, pod=pod
        )
        log = kubectl(context, "logs", pod.name, "--all-containers", "--tail=100", namespace=pod.namespace)
        yield log if pod.status.phase == "Running" else describe(pod.ref, context)
    else:
        yield say("No pod of {who} was found. Check that it is installed and runs, here or at your provider.", who=who)
        yield describe(stuck.node.ref, context)
    yield say("Leave the taint to it: pods would land on a node that is not prepared, and a new node gets it too.")


@once_per_poll
def waiting_pods(context: Context) -> dict[str, list[Pod]]:
    """By node: unscheduled pods that it would take without its start-up taints. Each is given to one node."""
    prepared = [
        replace(node, spec=replace(node.spec, taints=tuple(each for each in node.spec.taints if not remover_of(each))))
        for node in (stuck.node for stuck in stuck_taints(context).values())
    ]
    homes: dict[object, str] = {}
    waiting: dict[str, list[Pod]] = {}
    for pod in context.snapshot.pods_on("") if prepared else ():
        if pod.is_finished or pod.is_terminating or not read_refusal(scheduler_refusal(pod)).gives("taint"):
            continue
        if (key := likeness(pod)) not in homes:
            homes[key] = next((node.name for node in prepared if _is_kept_off(pod, node, context)), "")
        if home := homes[key]:
            waiting.setdefault(home, []).append(pod)
    return waiting


def _is_kept_off(pod: Pod, prepared: Node, context: Context) -> bool:
    stuck, room = stuck_taints(context)[prepared.name], amounts_of(prepared.status.allocatable)
    if context.snapshot.top_owner(pod) in _workloads_of(stuck.remover, context):
        return False
    fits = all(amount <= room.get(name, 0) for name, amount in requests_in_spec(pod).requests.items())
    return fits and bool(refusal(pod, stuck.node)) and not refusal(pod, prepared)
