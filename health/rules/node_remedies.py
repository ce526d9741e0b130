"""The steps that several node rules advise."""

from health.objects.node import OUT_OF_SERVICE_TAINT, Node
from health.rules.rule import Context


def mark_out_of_service(node: Node, context: Context, *, known_off: bool) -> list[str]:
    """A silent node may only be cut off, and still be writing to the volumes that this releases."""
    step = (
        "The cloud reports the machine as off. If it will not be started soon, release its pods and volumes:"
        if known_off
        else "To release its pods and volumes, first confirm that the machine is off: one that is only cut off may "
        "still be writing to them. Only then:"
    )
    return [
        step,
        context.kubectl("taint", "node", node.name, f"{OUT_OF_SERVICE_TAINT}=nodeshutdown:NoExecute", "--overwrite"),
        "Remove that taint again when the machine is back.",
    ]


def remove_taint(node: Node, key: str, context: Context) -> str:
    return context.kubectl("taint", "node", node.name, f"{key}-")


def list_pods(node: Node, context: Context) -> str:
    return context.kubectl("get", "pods", "-A", "-o", "wide", "--field-selector", f"spec.nodeName={node.name}")


def describe_node(node: Node, context: Context) -> str:
    return context.kubectl("describe", "node", node.name)
