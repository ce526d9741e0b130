"""The detail of a container's fault, and the next step for it."""

from health.engine.commands import describe
from health.engine.context import Context
from health.nodes.remedies import list_pods, read_log
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.events import event_line, last_event
from health.pods.explanation import Explanation
from health.pods.memory_kills import node_ran_out_at
from health.rules.pods.container_failing.crashes import explain_crash
from health.rules.pods.container_failing.faults import Fault, memory_limit
from health.rules.pods.container_failing.injection import is_placeholder, not_injected
from health.text.parts import NOTHING
from health.text.saying import listed, quote, say
from health.util.quantity import format_amount
from health.wordings.pull_errors import PULL_WORDINGS, read_pull_error, registry_of
from health.wordings.start_errors import START_WORDINGS, read_start_error

_PULL_WHYS = {wording: wording.why for wording in PULL_WORDINGS}
_PULL_STEPS = {wording: wording.step for wording in PULL_WORDINGS}
_START_WHYS = {wording: wording.why for wording in START_WORDINGS}
_START_STEPS = {wording: wording.step for wording in START_WORDINGS}


def explain_fault(pod: Pod, fault: Fault, context: Context, log: str) -> Explanation:
    match fault.cause:
        case "image-pull":
            return _failed_pull(pod, fault, context)
        case "start-error":
            return _failed_hook(pod, context) if fault.by_hook else _failed_start(pod, fault, context)
        case "oom-killed" | "recurring" if fault.is_for_memory:
            return _memory_kill(pod, fault, context)
        case "crash-loop" | "recurring" if run := fault.status.last_run:
            return explain_crash(pod, fault.status.name, run, log, context)
    return Explanation()


def _failed_pull(pod: Pod, fault: Fault, context: Context) -> Explanation:
    image = pod.container(fault.status.name).image
    if is_placeholder(image):
        return not_injected(pod, context)
    reading = read_pull_error(fault.message, image).reading
    if reading is None:
        return Explanation()
    registry, node = quote(pod, registry_of(image)), context.snapshot.nodes.get(pod.node)
    platform = (node and quote(node, node.status.node_info.architecture)) or say("this node's architecture")
    secrets = listed([Ref("Secret", pod.namespace, each.name) for each in pod.spec.image_pull_secrets], named="name")
    credentials = (
        say("Check that the pull secret {name} exists and holds valid credentials for {at}", name=secrets, at=registry)
        if secrets
        else say(
            "Give the pod imagePullSecrets with credentials for {at}, or give its node the right to pull", at=registry
        )
    )
    wording, (name, host) = reading.wording, (quote(pod, reading.names.get(key, "")) for key in ("name", "host"))
    why = say(_PULL_WHYS[wording], name=name, host=host, registry=registry)
    step = say(
        _PULL_STEPS[wording],
        name=name,
        image=quote(pod, image),
        registry=registry,
        node=pod.node_ref,
        platform=platform,
        credentials=credentials,
    )
    if wording.detail != "denied":
        return Explanation(wording.detail, why, [step])
    lost = last_event(pod, context, "FailedToRetrieveImagePullSecret")
    line = event_line(lost, context) if lost else say("Its pull secrets: {names}.", names=secrets or "none")
    return Explanation(wording.detail, why, [step], [line])


def _failed_hook(pod: Pod, context: Context) -> Explanation:
    failures = [event for event in context.snapshot.events_about(pod) if event.reason == "FailedPostStartHook"]
    step = say("Correct or remove lifecycle.postStart. It runs as the container starts, before the program listens.")
    return Explanation(None, say("its postStart hook fails"), [step], [event_line(failures[0], context)])


def _failed_start(pod: Pod, fault: Fault, context: Context) -> Explanation:
    if reading := read_start_error(fault.message):
        wording, names = reading
        name, key = quote(pod, names.get("name", "")), quote(pod, names.get("key", ""))
        kind = {"secret": "Secret", "configmap": "ConfigMap"}.get(names.get("kind", "").lower())
        missing = Ref(kind, pod.namespace, names["name"].rpartition("/")[2]) if kind else NOTHING
        step = say(_START_STEPS[wording], name=name, key=key, missing=missing)
        return Explanation(wording.detail, say(_START_WHYS[wording], name=name), [step])
    node = context.snapshot.nodes.get(pod.node)
    if node is None:
        return Explanation()
    if "network" in fault.message:
        step = say(
            "Its network can't be set up. Check the network plugin's pod on {node}, and read that pod's log.", node=node
        )
        return Explanation(steps=[step, list_pods(node, context)])
    step = say(
        "If other pods start on {node}, suspect this one's settings. The runtime's log there has the detail:", node=node
    )
    return Explanation(steps=[step, *read_log(node, "runtime")])


def _memory_kill(pod: Pod, fault: Fault, context: Context) -> Explanation:
    limit, at = memory_limit(pod, fault.status.name), node_ran_out_at(pod, fault.status, context)
    if limit and not at:
        step = say(
            "Raise its memory limit above {limit}, and its request with it. If it grows until it meets any limit, it "
            "leaks, or its heap is sized for more than the container has.",
            limit=format_amount("memory", limit),
        )
        return Explanation("own-limit", steps=[step])
    node = pod.node_ref
    step = say(
        "Find what filled {node:node}, and set each pod's memory request to its real use, so that the node is not "
        "given more than it can hold.{aside}",
        node=node,
        aside=" A higher limit for this container would not help." if limit else "",
    )
    evidence = [say("The node reported SystemOOM at {at}, just as the container ended.", at=at)] if at else []
    return Explanation(
        "node", say("{node:node} ran out of memory", node=node), [step, describe(node, context)], evidence
    )
