"""The pods that give a node its pod network, its devices and its storage."""

from health.objects.pod import Pod
from health.util import lazy_re as re

# No field says what a DaemonSet is for, so it is known by its name.
_AGENTS = {
    "network": re.compile(
        r"(^|-)(calico-node|canal|cilium(-agent)?|anetd|flannel(-ds.*)?|aws-node|weave-net|kube-router|antrea-agent"
        r"|ovnkube-node|ovs-node|kube-ovn-cni|kindnet|kube-proxy|azure-cns|multus(-ds.*)?|sdn|netd|terway-eniip)$"
    ),
    "device": re.compile(r"device-?plugin(?!.*mps)|gpu-plugin|nvidia-(driver|container-toolkit)"),
    "storage-driver": re.compile(r"csi"),
}


def agent_role(pod: Pod) -> str:
    """The cause of `node-failing-pods` that this pod's failure would bring about. Empty if it is no agent."""
    name = pod.controller.name if pod.controller and pod.is_daemon else ""
    return next((role for role, pattern in _AGENTS.items() if pattern.search(name)), "") if name else ""
