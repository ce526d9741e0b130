"""`shutdown-taint`: whether a taint that says "this machine is off" is true, and whether it has done its work."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, ClassVar

from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Layer, Trouble, on_node
from health.findings import Severity
from health.nodes.kubelet_liveness import is_api_just_back, is_silent
from health.nodes.remedies import list_pods, mark_out_of_service, remove_taint
from health.nodes.status import changed_at, describe_condition, speaks_despite_taint
from health.objects.meta import Ref
from health.objects.node import CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT, Node
from health.objects.placement import Taint
from health.objects.volume_attachment import VolumeAttachment
from health.text.words import count_of, format_time, some_of

ID = "shutdown-taint"


class ShutdownTaintThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = ID
    cloud_lift: Annotated[
        timedelta, "How long the cloud has to remove its shutdown taint once the node is Ready again."
    ] = timedelta(seconds=10)
    boot: Annotated[
        timedelta, "How long the cloud's taint may stay on a node that is running again but not yet Ready."
    ] = timedelta(minutes=5)


CAUSES = {
    "node-alive": Cause(
        "critical",
        "The taint says that the machine is off, but its kubelet is still running. Nothing is scheduled there, "
        "and the out-of-service taint can detach volumes that are in use.",
        "If the machine is meant to run, remove the taint. If it is meant to be off, power it off now.",
    ),
    "pods-held": Cause(
        "warning; info during a planned removal",
        "The node is down, and StatefulSet pods or volumes are still bound to it, so they can't start elsewhere.",
        "Start the machine, or confirm that the machine is off and add the out-of-service taint with NoExecute.",
    ),
    "clear": Cause(
        "info",
        "The node is down, and no StatefulSet pod or volume is bound to it.",
        "Nothing is waiting for this node. Start it again or delete it.",
    ),
}


@dataclass(frozen=True, slots=True)
class TaintedNode:
    ref: Ref
    node: Node
    taints: list[Taint]
    volumes: list[str]


def candidates(context: Context) -> list[TaintedNode]:
    nodes = [node for node in context.snapshot.nodes.values() if node.spec.taints and node.shutdown_taint]
    attached = defaultdict(list)
    if nodes and context.snapshot.knows("VolumeAttachment"):
        for attachment in context.snapshot.all(VolumeAttachment).values():
            attached[attachment.spec.node_name].append(attachment.spec.source.persistent_volume_name or attachment.name)
    return [
        TaintedNode(
            node.ref,
            node,
            [taint for taint in node.spec.taints if taint.key in (CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT)],
            attached[node.name] or [volume.name for volume in node.status.volumes_attached],
        )
        for node in nodes
    ]


def judge(tainted: TaintedNode, context: Context) -> Verdict | Undecided | None:
    node = tainted.node
    if not node.ready_status:
        return UNDECIDED
    if speaks_despite_taint(node, context):
        return UNDECIDED if _is_about_to_be_lifted(node, context) else _alive(tainted, context)
    # Its next heartbeat, or the lack of one, will tell.
    if is_api_just_back(context) or not (is_silent(node.name, context) or node.is_shutting_down):
        return UNDECIDED
    return _down(tainted, context)


def _is_about_to_be_lifted(node: Node, context: Context) -> bool:
    """The cloud controller looks every 5 s, and lifts its taint from a Ready node. Nothing removes out-of-service."""
    if node.taint(OUT_OF_SERVICE_TAINT):
        return False
    limits, since = context.thresholds(ShutdownTaintThresholds), changed_at(node, node.condition("Ready"), context)
    limit = limits.cloud_lift if node.ready_status == "True" else limits.boot
    return node.ready_status == "Unknown" or (since is not None and context.now - since <= limit)


def _taint_lines(tainted: TaintedNode) -> list[str]:
    return [f"Taint {t}, added {format_time(t.time_added)}." if t.time_added else f"Taint {t}." for t in tainted.taints]


def _alive(tainted: TaintedNode, context: Context) -> Verdict:
    node, ready = tainted.node, tainted.node.condition("Ready")
    evidence = [*_taint_lines(tainted), "Its kubelet is reporting, so the machine is running."]
    evidence += [describe_condition(node, ready, context)] if ready else []
    if node.taint(OUT_OF_SERVICE_TAINT):
        label = "out of service"
        evidence.append("Kubernetes never removes this taint, and detaches volumes without waiting for an unmount.")
    else:
        label = "as shut down"
        evidence.append("The cloud controller should have removed this taint. Check that it is running.")
    keys = sorted({taint.key for taint in tainted.taints})
    return Verdict(
        cause="node-alive",
        severity=Severity.CRITICAL,
        since=None,
        summary=f"Node {node.name} is running but is marked {label}, so it takes no pods",
        evidence=evidence,
        remedy=[CAUSES["node-alive"].action, *[remove_taint(node, key, context) for key in keys]],
    )


def _down(tainted: TaintedNode, context: Context) -> Verdict | Undecided:
    node, volumes = tainted.node, tainted.volumes
    pods = [
        p.key for p in context.snapshot.pods_on(node.name) if p.is_stateful and (p.is_terminating or not p.is_finished)
    ]
    if not volumes and not context.snapshot.knows("Pod"):
        context.cannot_check("pods are not known: whether a shut-down node still holds any could not be judged")
        return UNDECIDED
    evidence = _taint_lines(tainted)
    evidence += [f"StatefulSet pods still bound to it: {some_of(pods)}."] if pods else []
    evidence += [f"Volumes still attached: {some_of(volumes)}."] if volumes else []
    held = [count_of(len(names), noun) for names, noun in ((pods, "StatefulSet pod"), (volumes, "volume")) if names]
    down = context.found.get(Trouble.KUBELET_AWAY, node.ref)
    is_routine = down is not None and down.cause == "planned-removal" and not down.severity.is_alarm
    holds = f"still holds {' and '.join(held)}" if held else "holds no StatefulSet pod or volume"
    return Verdict(
        cause="pods-held" if held else "clear",
        severity=Severity.WARNING if held and not is_routine else Severity.INFO,
        since=min(filter(None, [taint.time_added for taint in tainted.taints]), default=None),
        summary=f"Node {node.name} is shut down and {holds}",
        evidence=evidence,
        remedy=_release(tainted, context) if held else _after_release(node, context),
        explained_by=on_node(node.name, Trouble.KUBELET_AWAY),
    )


def _release(tainted: TaintedNode, context: Context) -> list[str]:
    node = tainted.node
    if any(taint.key == OUT_OF_SERVICE_TAINT and taint.effect == "NoExecute" for taint in tainted.taints):
        wait = "Kubernetes releases them within a minute. A pod that stays tolerates the taint or has a finalizer."
        return [wait, list_pods(node, context)]
    why = "These taints release nothing by themselves: it takes out-of-service with the effect NoExecute."
    return [why, *mark_out_of_service(node.name, context, known_off=node.taint(CLOUD_SHUTDOWN_TAINT) is not None)]


def _after_release(node: Node, context: Context) -> list[str]:
    steps = [CAUSES["clear"].action]
    if node.taint(OUT_OF_SERVICE_TAINT):
        steps += ["Once it is back, remove the taint:", remove_taint(node, OUT_OF_SERVICE_TAINT, context)]
    return steps


SHUTDOWN_TAINT = Rule[TaintedNode](
    id=ID,
    applies_to="Node",
    when="It has the cloud's shutdown taint or the out-of-service taint.",
    causes=CAUSES,
    thresholds=ShutdownTaintThresholds,
    needs=("Node",),
    candidates=candidates,
    judge=judge,
    reports=Trouble.MARKED_AS_OFF,
    after=(Trouble.KUBELET_AWAY,),
    layer=Layer.NODE,
)
