"""The steps that several node rules advise."""

from typing import Literal

from health.engine.commands import change_node, kubectl
from health.engine.context import Context
from health.nodes.reservations import is_virtual
from health.objects.node import OUT_OF_SERVICE_TAINT, Node
from health.objects.pod import Pod
from health.text.parts import Text
from health.text.saying import command, quote, say


def mark_out_of_service(node: str, context: Context, *, known_off: bool) -> list[Text]:
    """An unreachable node may only be cut off, and still be writing to the volumes that the taint releases."""
    step = say(
        "The cloud reports the machine as off. If it will not be started soon, release its pods and volumes with this "
        "taint, and remove it when the machine is back:"
        if known_off
        else "To release its pods and volumes, first confirm that the machine is off: one that is only cut off may "
        "still be writing to them. Only then add this taint, and remove it when the machine is back:"
    )
    return [
        step,
        change_node(context, "taint", "node", node, f"{OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute", "--overwrite"),
    ]


def restart_runtime(node: Node) -> list[Text]:
    caution = say("A restart may also restart every container on the node, so read the log first.")
    system = _system_of(node)
    if system in ("k3s", "rke2"):
        where = say(
            "Here containerd is part of the {it} service, and logs under /var/lib/rancher/{it}/agent.", it=system
        )
        return [caution, where]
    steps = [caution, *read_log(node, "runtime")]
    if system == "talos":
        return [*steps, command("talosctl", "-n", node.name, "service", "cri", "restart")]
    if system in ("windows", "virtual"):
        return steps
    return [*steps, command("systemctl", "restart", _unit(node, "runtime"))]


def read_log(node: Node, of: Literal["kubelet", "runtime", "kernel", "last-boot"]) -> list[Text]:
    """Steps that show one of the node's logs, with the tools that its system has."""
    system = _system_of(node)
    if system == "virtual":
        return [say("This node is no machine that you can log in to. Its provider has the logs.")]
    if system == "windows":
        if of in ("kernel", "last-boot"):
            return [
                say("In PowerShell on the node:"),
                command("Get-WinEvent", "-LogName", "System", "-MaxEvents", "100"),
            ]
        return [
            say("On Windows, the {of} logs to the Application event log, or to a file that its installer chose.", of=of)
        ]
    if system == "talos":
        if of == "last-boot":
            return [
                say("Talos may keep no log from before a reboot. Look at the machine's console or your log collector.")
            ]
        what = ("dmesg",) if of == "kernel" else ("logs", "cri" if of == "runtime" else of)
        return [command("talosctl", "-n", node.name, *what)]
    if system in ("k3s", "rke2") and of == "runtime":
        return [command("tail", "-n", "100", f"/var/lib/rancher/{system}/agent/containerd/containerd.log")]
    if system == "rke2" and of == "kubelet":
        return [command("tail", "-n", "100", "/var/lib/rancher/rke2/agent/logs/kubelet.log")]
    chosen = {"kernel": ("-k",), "last-boot": ("-b", "-1")}.get(of) or ("-u", _unit(node, of))
    way_in = say("Bottlerocket has no shell: enter its admin container and run `sudo sheltie` first.")
    return [*([way_in] if system == "bottlerocket" else []), command("journalctl", *chosen, "-n", "100")]


def kill_container(node: Node, pod: Pod, container: str) -> list[Text]:
    """Steps that kill one container, which the kubelet then restarts. Empty where the system has no tool for it."""
    system = _system_of(node)
    if system in ("virtual", "bottlerocket", "microk8s", "k0s"):
        return []
    look = say(
        "To end the wait, look up the ID of container {name} on {node:node}:", name=quote(pod, container), node=node
    )
    if system == "talos":
        return [
            look,
            command("talosctl", "-n", node.name, "containers", "-k"),
            say("Kill it with `talosctl restart -k ID` for that node. What it has not yet written is lost."),
        ]
    tool = {
        "k3s": ("k3s", "crictl"),
        "rke2": ("/var/lib/rancher/rke2/bin/crictl", "--config", "/var/lib/rancher/rke2/agent/etc/crictl.yaml"),
    }.get(system, ("crictl",))
    return [
        look,
        command(*tool, "ps", "--label", f"io.kubernetes.pod.uid={pod.kubelet_uid}", namespace=pod.namespace),
        say(
            "Kill it there with `{tool} stop --timeout 0 ID`, and the kubelet restarts it. "
            "What it has not yet written is lost.",
            tool=" ".join(tool),
        ),
    ]


def _system_of(node: Node) -> str:
    """Empty for a Linux with systemd and the usual names."""
    info = node.status.node_info
    if is_virtual(node):
        return "virtual"
    if info.operating_system == "windows":
        return "windows"
    if "microk8s.io/cluster" in node.metadata.labels:
        return "microk8s"
    said = f"{info.os_image} {info.kubelet_version} {info.container_runtime_version}".lower()
    # RKE2's containerd has k3s in its version, so RKE2 is tried first.
    return next((system for system in ("talos", "bottlerocket", "rke2", "k3s", "k0s") if system in said), "")


def _unit(node: Node, part: str) -> str:
    """The systemd unit that runs the `kubelet` or the `runtime`."""
    system = _system_of(node)
    if system == "microk8s":
        return f"snap.microk8s.daemon-{'kubelite' if part == 'kubelet' else 'containerd'}"
    if system in ("k3s", "k0s"):
        # Servers and agents have different units.
        return f"{system}*"
    if part == "kubelet":
        return part
    runtime = node.status.node_info.container_runtime_version.partition(":")[0]
    return {"cri-o": "crio", "docker": "docker"}.get(runtime, "containerd")


def remove_taint(node: Node, key: str, context: Context) -> Text:
    return change_node(context, "taint", "node", node.name, f"{key}-")


def list_pods(node: Node, context: Context) -> Text:
    return kubectl(context, "get", "pods", "-A", "-o", "wide", "--field-selector", f"spec.nodeName={node.name}")
