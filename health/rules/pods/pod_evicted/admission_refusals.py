"""Why a kubelet refused a pod that was bound to its node."""

import re
from datetime import timedelta

from health.engine.context import Context
from health.objects.pod import Pod
from health.pods.evictions import Eviction
from health.pods.explanation import Explanation
from health.text.words import some_of
from health.util.quantity import format_amount

ADMISSION_DETAILS = {
    "resources": "The node had less CPU, memory, storage or room for pods than the pod requests.",
    "sysctl": "The pod sets a kernel parameter (sysctl) that this kubelet does not allow.",
    "device": "The node could not give it a device, such as a GPU.",
    "affinity": "The node's labels do not fit the pod's nodeSelector or node affinity.",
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
        step = "Nothing: its controller replaces it, and the failed pod can be deleted."
        return Explanation(
            detail, f"the node had just restarted, and probably lacked its {lacked} for a moment", [step]
        )
    match detail:
        case "resources":
            return _shortage(eviction)
        case "sysctl":
            return _sysctl(eviction)
        case "device":
            named = _DEVICE.search(f"{eviction.reason.removeprefix('OutOf')} {eviction.message}")
            device = named[1] if named else "device"
            step = (
                f"Check the device plugin's pod on {eviction.node}, and that the node lists the device as allocatable. "
                "Cordon the node if it goes on refusing pods."
            )
            return Explanation(detail, f"it could not provide a healthy, free {device}", [step])
        case "affinity":
            return _affinity(eviction, context)
    return Explanation()


def is_left_from_restart(eviction: Eviction, context: Context) -> bool:
    """A kubelet that starts admits its old pods anew, and may do so before its labels or device plugins are back."""
    if eviction.cause != "admission" or not eviction.workload or _detail_of(eviction) not in ("affinity", "device"):
        return False
    node, pod = context.snapshot.nodes.get(eviction.node), _pod_of(eviction, context)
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


def _pod_of(eviction: Eviction, context: Context) -> Pod | None:
    pod = context.snapshot.pods.get(eviction.ref.key)
    return pod if pod and pod.uid == eviction.uid else None


def _shortage(eviction: Eviction) -> Explanation:
    resource, evidence = eviction.reason.removeprefix("OutOf"), []
    if found := _SHORTAGE.search(eviction.message):
        requested, used, capacity = map(int, found.groups())
        wanted, free, whole = (format_amount(resource, n) for n in (requested, max(capacity - used, 0), capacity))
        evidence.append(f"Of {resource}, it requested {wanted}, and {free} of the node's {whole} was free.")
    step = (
        "If the pod sets `nodeName`, remove that or lower its request. If not, the scheduler did not yet know of "
        "another pod there, such as a static one, and a new pod will be placed rightly."
    )
    return Explanation("resources", f"the node had no room ({resource})", [step], evidence)


def _sysctl(eviction: Eviction) -> Explanation:
    named = _SYSCTL.search(eviction.message)
    sysctl = f"the sysctl {named[1]}" if named else "one of its sysctls"
    if re.search(r"with host (net|ipc)", eviction.message, re.I):
        step = f"Remove {sysctl} from the pod and set it on the node, or turn off hostNetwork or hostIPC."
        return Explanation("sysctl", f"{sysctl} can't be set by a pod that shares the host's namespace", [step])
    step = (
        f"Remove {sysctl} from the pod's securityContext. Or add it to allowedUnsafeSysctls in the configuration of "
        "the kubelets that are to run the pod, and restart them. Then create the pod again."
    )
    return Explanation("sysctl", f"{sysctl} is not allowed there", [step])


def _affinity(eviction: Eviction, context: Context) -> Explanation:
    node, pod = context.snapshot.nodes.get(eviction.node), _pod_of(eviction, context)
    wanted = pod.spec.node_selector.items() - node.metadata.labels.items() if pod and node else set()
    lacking = some_of(f"{key}={value}" for key, value in wanted)
    why = f"the node lacks the label {lacking}" if lacking else "the node's labels did not fit its selector or affinity"
    step = "Give the node the labels that the pod asks for, or remove the pod's `nodeName`, which skips the scheduler."
    return Explanation("affinity", why, [step])
