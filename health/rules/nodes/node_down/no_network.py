"""A node that is not Ready for want of a network plugin. Nodes that lack it for one reason are one incident."""

from datetime import timedelta

from health.engine.commands import describe, kubectl
from health.engine.context import Context, once_per_poll
from health.engine.rule import Detail
from health.engine.troubles import POD_TROUBLES, Shown, Trouble, TroubleOf
from health.findings import Finding
from health.nodes.agents import agent_role
from health.nodes.kubelet_liveness import is_silent, quiet_nodes
from health.nodes.lifecycle import has_never_been_ready
from health.nodes.status import down_since, is_joining
from health.objects.node import Node
from health.objects.pod import Pod
from health.text.parts import Text
from health.text.saying import listed, say

NO_NETWORK = Detail("node without a network plugin", "Its runtime finds no working network plugin (CNI).")
_TOGETHER = timedelta(minutes=5)


@once_per_poll
def _lacking(context: Context) -> list[Node]:
    """The first to lack it comes first."""
    nodes = [node for node in quiet_nodes(context) if node.lacks_network_plugin]
    nodes = [node for node in nodes if not (is_silent(node.name, context) or is_joining(node, context))]
    return sorted(nodes, key=lambda node: (down_since(node, context) or context.now, node.name))


def _plugin_on(node: str, context: Context) -> Pod | None:
    pods = [pod for pod in context.snapshot.pods_on(node) if agent_role(pod) == "network"]
    return min((pod for pod in pods if "kube-proxy" not in pod.name), key=lambda p: (p.is_ready, p.name), default=None)


def _works_nowhere(plugin: Pod, context: Context) -> bool:
    return not any(pod.is_ready for pod in context.snapshot.pods_of(plugin.controller or plugin.ref))


def network_suspects(node: Node, context: Context) -> list[Shown]:
    """The plugin, if it is broken everywhere. Otherwise the first node to lack it, if they began together."""
    plugin, first = _plugin_on(node.name, context), next(iter(_lacking(context)), node)
    suspects = [Shown(each, plugin.ref) for each in POD_TROUBLES] if plugin and _works_nowhere(plugin, context) else []
    began, first_began = (down_since(each, context) or context.now for each in (node, first))
    is_together = began - first_began <= _TOGETHER or (has_never_been_ready(node) and has_never_been_ready(first))
    return [*suspects, Shown(Trouble.KUBELET_AWAY, first.ref)] if is_together and first is not node else suspects


def network_evidence(node: Node, context: Context) -> list[Text]:
    lacking, lines = _lacking(context), []
    if len(lacking) > 1:
        lines.append(say("{count:,} nodes have no network plugin: {nodes}.", count=len(lacking), nodes=listed(lacking)))
    if not _plugin_on(node.name, context) and context.snapshot.knows("Pod"):
        lines.append(say("No pod of a known network plugin is on it."))
    return lines


def network_steps(node: Node, context: Context) -> list[Text]:
    if plugin := _plugin_on(node.name, context):
        step = say("See why {plugin:pod} has not written a configuration to /etc/cni/net.d there:", plugin=plugin)
        log = kubectl(context, "logs", plugin.name, "--all-containers", "--tail=100", namespace=plugin.namespace)
        return [step, describe(plugin.ref, context), log]
    step = say(
        "A new cluster needs a network plugin (CNI) installed: until then no node is Ready, and CoreDNS stays Pending. "
        "If there is one, see why its DaemonSet has no pod here:"
    )
    return [step, kubectl(context, "get", "daemonsets", "--all-namespaces")]


def without_network(finding: Finding, context: Context) -> list[TroubleOf]:
    """Of pods on the host's network, only the plugin's own has a part in it."""
    if finding.detail != "no-network":
        return []
    pods = [pod for pod in context.snapshot.pods_on(finding.name) if not pod.is_settled]
    plugin = _plugin_on(finding.name, context)
    struck = [pod for pod in pods if not (_works_nowhere(pod, context) if pod is plugin else pod.spec.host_network)]
    return [(trouble, pod.ref) for pod in struck for trouble in POD_TROUBLES]
