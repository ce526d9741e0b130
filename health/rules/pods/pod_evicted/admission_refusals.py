"""Why a kubelet refused a pod that was bound to its node."""

from datetime import timedelta

from health.engine.context import Context
from health.engine.rule import Detail
from health.objects.meta import Ref, object_key
from health.objects.pod import Pod
from health.pods.evictions import Eviction
from health.pods.explanation import Explanation
from health.text.parts import NOTHING
from health.text.saying import our_words, quote, say
from health.text.words import some_of
from health.util import lazy_re as re
from health.util.quantity import format_amount

ADMISSION_DETAILS = {
    "resources": Detail(
        "pod refused for lack of room", "The node had less CPU, memory, storage or room for pods than the pod requests."
    ),
    "sysctl": Detail(
        "pod refused for a sysctl", "The pod sets a kernel parameter (sysctl) that this kubelet does not allow."
    ),
    "device": Detail("pod refused for a device", "The node could not give it a device, such as a GPU."),
    "affinity": Detail(
        "pod refused for its node's labels", "The node's labels do not fit the pod's nodeSelector or node affinity."
    ),
}
# How long a node that restarts may take to get its labels and its device plugins back.
_SETTLING = timedelta(minutes=5)
_SHORTAGE = re.compile(r"requested: (\d{1,19}), used: (\d{1,19}), capacity: (\d{1,19})")
_SYSCTL = re.compile(r'sysctl: \\?"([^"\\]+)')
_DEVICE = re.compile(r"\b([a-z\d-]+(?:\.[a-z\d-]+)+/[\w.-]*\w)")


def explain_refusal(eviction: Eviction, context: Context) -> Explanation:
    detail = _detail_of(eviction)
    if is_left_from_restart(eviction, context):
        lacked = "labels" if detail == "affinity" else "devices"
        why = say("the node had just restarted, and probably lacked its {lacked} for a moment", lacked=lacked)
        return Explanation(
            detail, why, [say("Nothing: its controller replaces it, and the failed pod can be deleted.")]
        )
    match detail:
        case "resources":
            return _shortage(eviction)
        case "sysctl":
            return _sysctl(eviction)
        case "device":
            return _device(eviction)
        case "affinity":
            return _affinity(eviction, context)
    return Explanation()


def is_left_from_restart(eviction: Eviction, context: Context) -> bool:
    """A kubelet that starts admits its old pods anew, and may do so before its labels or device plugins are back."""
    if eviction.cause != "admission" or not eviction.workload or _detail_of(eviction) not in ("affinity", "device"):
        return False
    node, pod = context.snapshot.nodes.get(eviction.node), pod_of(eviction, context)
    ready = node.condition("Ready") if node else None
    created = pod.metadata.creation_timestamp if pod else None
    restarts = [
        context.snapshot.history.of_node(eviction.node).rebooted_at,
        ready.last_transition_time if ready and ready.is_true else None,
    ]
    return any(abs(eviction.at - at) <= _SETTLING and (not created or created < at) for at in restarts if at)


def _detail_of(eviction: Eviction) -> str | None:
    reason = eviction.reason
    if reason.startswith("OutOf"):
        return "device" if "/" in reason else "resources"
    if reason == "SysctlForbidden":
        return "sysctl"
    if reason in ("NodeAffinity", "MatchNodeSelector"):
        return "affinity"
    # The CPU and memory managers' errors begin with "Allocate failed" too.
    is_devices = "device" in eviction.message.lower() or _DEVICE.search(eviction.message)
    return "device" if reason == "UnexpectedAdmissionError" and is_devices else None


def pod_of(eviction: Eviction, context: Context) -> Pod | None:
    """None if it is gone, even if another has its name now."""
    pod = context.snapshot.pods.get(object_key(eviction.namespace, eviction.name))
    return pod if pod and pod.uid == eviction.uid else None


def _shortage(eviction: Eviction) -> Explanation:
    resource, line = eviction.reason.removeprefix("OutOf"), NOTHING
    name = quote(eviction.ref, resource)
    if found := _SHORTAGE.search(eviction.message):
        requested, used, capacity = map(int, found.groups())
        wanted, free, whole = (format_amount(resource, n) for n in (requested, max(capacity - used, 0), capacity))
        line = say("Of {name}, it requested {wanted}, ", name=name, wanted=wanted)
        line += say("and {free} of the node's {whole} was free.", free=free, whole=whole)
    step = say(
        "If the pod sets `nodeName`, remove that or lower its request. If not, the scheduler did not yet know of "
        "another pod there, such as a static one, and a new pod will go to a node that has room."
    )
    return Explanation("resources", say("the node had no room ({name})", name=name), [step], [line])


def _sysctl(eviction: Eviction) -> Explanation:
    named = _SYSCTL.search(eviction.message)
    it = say("the sysctl {name}", name=quote(eviction.ref, named[1])) if named else say("one of its sysctls")
    if re.search(r"with host (net|ipc)", eviction.message, re.I):
        step = say("Remove {it} from the pod and set it on the node, or turn off hostNetwork or hostIPC.", it=it)
        return Explanation("sysctl", say("{it} can't be set by a pod that shares the host's namespace", it=it), [step])
    step = say(
        "Remove {it} from the pod's securityContext. Or add it to allowedUnsafeSysctls in the configuration of "
        "the kubelets that are to run the pod, and restart them. Then create the pod again.",
        it=it,
    )
    return Explanation("sysctl", say("{it} is not allowed there", it=it), [step])


def _device(eviction: Eviction) -> Explanation:
    named = _DEVICE.search(f"{eviction.reason.removeprefix('OutOf')} {eviction.message}")
    why = say("it could not provide a healthy, free {it}", it=quote(eviction.ref, named[1]) if named else "device")
    step = say(
        "Check the device plugin's pod on {node}, and that the node lists the device as allocatable. "
        "Cordon the node if it goes on refusing pods.",
        node=Ref("Node", "", eviction.node) if eviction.node else "its node",
    )
    return Explanation("device", why, [step])


def _affinity(eviction: Eviction, context: Context) -> Explanation:
    node, pod = context.snapshot.nodes.get(eviction.node), pod_of(eviction, context)
    wanted = pod.spec.node_selector.items() - node.metadata.labels.items() if pod and node else set()
    it = quote(eviction.ref, some_of(f"{key}={value}" for key, value in wanted))
    why = say(
        "the node lacks the label {it}" if it else "the node's labels did not fit its selector or affinity", it=it
    )
    step = "Give the node the labels that the pod asks for, or remove the pod's `nodeName`, which skips the scheduler."
    return Explanation("affinity", why, [our_words(step)])
