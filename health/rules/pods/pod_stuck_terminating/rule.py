"""`pod-stuck-terminating`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from health.engine.commands import describe, kubectl
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, on_node
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.nodes.remedies import mark_out_of_service, read_log
from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.node import CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT
from health.objects.pod import TERMINATING_PODS, Pod
from health.objects.workloads import StatefulSet
from health.pods.candidates import earlier_on
from health.pods.events import event_line, latest_event
from health.pods.memo import once_per
from health.pods.status import on_silent_node
from health.rules.pods.pod_stuck_terminating.finalizers import finalizer_steps, webhook_evidence, webhooks_on_updates
from health.rules.pods.pod_stuck_terminating.network_mounts import hangs_on_its_mount, network_mount_of
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say
from health.text.words import some_of
from health.wordings.node_errors import blames_network_plugin


class StuckTerminatingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "pod-stuck-terminating"
    overdue: Annotated[timedelta, "How long a pod may outlive its deletion deadline."] = timedelta(seconds=60)


CAUSES = {
    "finalizer": Cause(
        "Its containers have stopped, but a finalizer keeps the object.",
        "Find the controller that owns the finalizer and get it working. A force delete does nothing here.",
        title="pod stuck terminating on a finalizer",
    ),
    "node-down": Cause(
        "Its kubelet has stopped reporting, so nothing confirms that the containers have stopped.",
        "Bring the node back, or confirm that the machine is off and then mark the node out of service.",
        title="termination stuck on a silent node",
    ),
    "node-gone": Cause(
        "Its Node object is gone, and the pod garbage collector has not removed it.",
        "Check that kube-controller-manager is running: it removes such pods within about a minute.",
        title="termination stuck on a deleted node",
    ),
    "network": Cause(
        "The network plugin fails to tear down the pod's network.",
        "Find the network plugin's pod on the node, read its log, and restart it if it is stuck. The kubelet retries "
        "by itself. A force delete would leak the pod's address.",
        title="termination stuck on network teardown",
    ),
    "network-mount": Cause(
        "Its container does not exit when killed, and it mounts NFS or another network file system. A process that "
        "waits for a file server can't be killed.",
        "Check that the file server is up, and that the node reaches it at the address that was mounted. The kernel's "
        "log names a server that does not respond. The pod goes once it answers. If it is gone for good, drain and "
        "reboot the node: neither a restart of the runtime nor a force delete ends the process.",
        title="termination stuck on a network mount",
        certainty=Certainty.LIKELY,
    ),
    "runtime": Cause(
        "The container runtime is down or fails to stop the containers.",
        "Check the runtime on the node and restart it if it hangs; the kubelet retries by itself. "
        "A force delete would leave the process running.",
        title="termination stuck on the container runtime",
    ),
    "unknown": Cause(
        "The API shows no reason. A volume that won't unmount and a hung runtime both leave no event.",
        "Search the kubelet's log on the node for the pod's UID.",
        title="pod stuck terminating",
        certainty=Certainty.UNKNOWN,
    ),
}
REASONS = {
    "finalizer": "it is held by finalizer {finalizers}",
    "node-down": "the kubelet on {node} is silent",
    "node-gone": "its {node:node} no longer exists",
    "network": "the network plugin on {node} can't tear down its network",
    "network-mount": "the runtime on {node} can't kill it, probably because it hangs on {mount}",
    "runtime": "the container runtime on {node} is not stopping it",
    "unknown": "the kubelet on {node} has not finished with it{hint}",
}
FINALIZER_OWNERS = {
    "batch.kubernetes.io/job-tracking": "the Job controller in kube-controller-manager",
    "foregroundDeletion": "the garbage collector, once the pod's dependents are gone",
    "orphan": "the garbage collector",
}
_LOGS: dict[str, Literal["runtime", "kernel", "kubelet"]] = {"runtime": "runtime", "network-mount": "kernel"}
STOP_FAILURES = ("FailedKillPod", "FailedPreStopHook", "ExceededGracePeriod")


def judge(pod: Pod, context: Context) -> Verdict | Undecided | None:
    deadline = pod.metadata.deletion_timestamp
    earlier = earlier_on(StuckTerminatingThresholds.rule, pod, context)
    overdue = context.thresholds(StuckTerminatingThresholds, pod.namespace).overdue
    # The kubelet's last delete moves the deadline up, which is no recovery.
    if deadline is None or (context.now - deadline <= overdue and not earlier):
        return None
    if earlier and not context.snapshot.knows("Node") and earlier.cause in ("node-down", "node-gone"):
        return UNDECIDED
    failure = _failure_to_stop(pod, context)
    cause = _cause(pod, failure, earlier, context)
    finalizers = quote(pod, some_of(pod.metadata.finalizers)) if cause == "finalizer" else NOTHING
    mount = network_mount_of(pod, context) if cause in ("network-mount", "unknown") else NOTHING
    hint = _hint(failure, context)
    reason = say(REASONS[cause], node=pod.node_ref, finalizers=finalizers, hint=hint, mount=mount or "a network mount")
    summary = say("{pod:Pod} is stuck terminating: {reason}", pod=pod, reason=reason)
    if blocked := _blocked_stateful_set(pod, context):
        summary += say("; {owner:StatefulSet name} can't replace it until it is gone", owner=blocked)
    webhooks = webhooks_on_updates(pod, context) if cause == "finalizer" else []
    in_the_way = [(Trouble.BLOCKS_REQUESTS, webhook) for webhook in webhooks]
    return Verdict(
        cause=cause,
        severity=Severity.CRITICAL if blocked else Severity.WARNING,
        since=deadline,
        summary=summary,
        evidence=[
            *_evidence(pod, cause, failure, context),
            webhook_evidence(webhooks),
            say("If the file server is away, {mount} can't be unmounted.", mount=mount)
            if mount and cause == "unknown"
            else NOTHING,
        ],
        remedy=_remedy(pod, cause, webhooks, context),
        node=pod.node,
        explained_by=on_node(pod.node, Trouble.KUBELET_AWAY) if cause != "finalizer" else in_the_way,
        facts=Facts(uid=pod.uid),
    )


def _failure_to_stop(pod: Pod, context: Context) -> Event | None:
    failures = [event for event in context.snapshot.events_about(pod) if event.reason in STOP_FAILURES]
    return latest_event([event for event in failures if event.reason == "FailedKillPod"] or failures, context)


def _hint(failure: Event | None, context: Context) -> str:
    if failure:
        return (
            ": its preStop hook failed" if failure.reason == "FailedPreStopHook" else ": it outlasted its grace period"
        )
    return ", and no event says why" if context.snapshot.knows("Event") else ""


def _cause(pod: Pod, failure: Event | None, earlier: Finding | None, context: Context) -> str:
    node = context.snapshot.nodes.get(pod.node)
    gone = bool(pod.node) and node is None and context.snapshot.knows("Node")
    silent = on_silent_node(pod, context)
    kill_error = failure.message if failure and failure.reason == "FailedKillPod" else ""
    # Until the kubelet's last delete sets the grace period to 0, removing a finalizer frees nothing.
    cannot_stop = not (gone or silent) and (kill_error or (node and node.has_runtime_fault and not pod.is_finished))
    kubelet_is_stuck = cannot_stop and pod.metadata.deletion_grace_period_seconds
    if pod.metadata.finalizers and not kubelet_is_stuck and _has_stopped(pod, status_is_stale=gone or silent):
        return "finalizer"
    if gone or silent:
        return "node-gone" if gone else "node-down"
    if blames_network_plugin(kill_error):
        return "network"
    if node and node.has_runtime_fault:
        return "runtime"
    if kill_error:
        return "network-mount" if hangs_on_its_mount(pod, kill_error, context) else "runtime"
    if node and blames_network_plugin(node.complaint):
        return "network"
    return earlier.cause if earlier and earlier.cause in ("network", "network-mount", "runtime") else "unknown"


def _has_stopped(pod: Pod, *, status_is_stale: bool) -> bool:
    if pod.is_finished or not pod.node:
        return True
    if status_is_stale:
        return bool(pod.all_statuses) and all(status.state.terminated for status in pod.all_statuses)
    # With no grace left the API server waits for nothing but finalizers.
    return pod.metadata.deletion_grace_period_seconds == 0 or not _running(pod)


def _running(pod: Pod) -> list[str]:
    return [status.name for status in pod.all_statuses if status.state.running]


def _blocked_stateful_set(pod: Pod, context: Context) -> Ref | None:
    if not (pod.is_stateful and (owner := pod.controller)):
        return None
    # We don't read custom kinds, so we can't tell that one has stopped wanting the pod.
    if owner.kind != StatefulSet.kind:
        return owner
    stateful_set = context.snapshot.all(StatefulSet).get(owner.key)
    wanted = stateful_set.wants(pod.name) if stateful_set else not context.snapshot.knows("StatefulSet")
    return owner if wanted else None


def _evidence(pod: Pod, cause: str, failure: Event | None, context: Context) -> Iterator[Text]:
    deadline, grace = pod.metadata.deletion_timestamp or context.now, pod.metadata.deletion_grace_period_seconds
    yield say("It should have been gone by {at} (deletionGracePeriodSeconds: {grace}).", at=deadline, grace=grace or 0)
    running = quote(pod, some_of(_running(pod)))
    yield say("Last reported as running: {names}.", names=running) if running else say("No container is running.")
    for finalizer in pod.metadata.finalizers:
        owner = FINALIZER_OWNERS.get(finalizer, "its controller")
        yield say("Finalizer {name} is removed by {owner}.", name=quote(pod, finalizer), owner=owner)
    if cause != "finalizer":
        yield _complaint_of(pod.node, context)
    if failure:
        yield event_line(failure, context)
    if names := pod.claim_names:
        claims = [Ref("PersistentVolumeClaim", pod.namespace, name) for name in names]
        yield say("It holds the volume claims {claims}.", claims=listed(claims, named="name"))
    if cause == "unknown":
        yield say("Its UID is {uid}.", uid=quote(pod, pod.uid))
        if not context.snapshot.knows("Node"):
            yield say("Nodes could not be read, so its node may be down.")


@once_per()
def _complaint_of(name: str, context: Context) -> Text:
    node = context.snapshot.nodes.get(name)
    if node is None or not node.complaint:
        return NOTHING
    return say("{node:Node} is not ready: {complaint}", node=node, complaint=quote(node, node.complaint))


def _remedy(pod: Pod, cause: str, webhooks: list[Ref], context: Context) -> list[Text]:
    action = CAUSES[cause].step
    if cause == "finalizer":
        return finalizer_steps(pod, webhooks, action, context)
    if cause == "node-down":
        return _release_from_silent_node(pod, context)
    if cause == "node-gone" and not pod.metadata.finalizers:
        return [
            action,
            say("To remove it by hand, first confirm that the machine is off: deleting a Node does not stop it."),
            kubectl(context, "delete", "pod", pod.name, "--grace-period=0", "--force", namespace=pod.namespace),
        ]
    if cause == "network":
        return [action, kubectl(context, "get", "pods", "-A", "--field-selector", f"spec.nodeName={pod.node}")]
    node = context.snapshot.nodes.get(pod.node)
    log = read_log(node, _LOGS.get(cause, "kubelet")) if node else []
    return [action, *log, describe(pod.node_ref if cause == "runtime" else pod.ref, context)]


@once_per(lambda pod: pod.node)
def _release_from_silent_node(pod: Pod, context: Context) -> list[Text]:
    node = context.snapshot.nodes.get(pod.node)
    if node and node.taint(OUT_OF_SERVICE_TAINT):
        step = say(
            "The node is already marked out of service. Once it is not Ready, kube-controller-manager "
            "removes the pod within about a minute; if it doesn't, check that it is running."
        )
        return [step, describe(node.ref, context)]
    if node and node.taint(CLOUD_SHUTDOWN_TAINT):
        return mark_out_of_service(pod.node, context, known_off=True)
    step = say("Bring {node:node} back if you can: its kubelet then finishes the job.", node=pod.node_ref)
    return [step, *mark_out_of_service(pod.node, context, known_off=False)]


POD_STUCK_TERMINATING = Rule[Pod](
    id=StuckTerminatingThresholds.rule,
    kinds=("Pod",),
    when="A pod is still there well after its `deletionTimestamp`, which is the end of its grace period.",
    severity="warning; critical if it blocks a StatefulSet's replacement",
    causes=CAUSES,
    thresholds=StuckTerminatingThresholds,
    needs=("Pod",),
    candidates=lambda context: context.snapshot.indexed(TERMINATING_PODS).values(),
    judge=judge,
    reports=Trouble.LINGERING,
    after=(Trouble.KUBELET_AWAY,),
)
