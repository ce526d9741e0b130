"""Whether a kubelet has stopped speaking, which many rules need to know."""

from datetime import timedelta
from typing import Annotated, ClassVar

from health.rules.rule import Context, Thresholds


class NodeDownThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "node-down"
    lease_silent: Annotated[timedelta, "How long a Lease may go unrenewed."] = timedelta(seconds=30)


def is_silent(node_name: str, context: Context) -> bool:
    """If so, what the node last reported about its pods is stale."""
    node = context.snapshot.nodes.get(node_name)
    if node is not None and node.ready_status == "Unknown":
        return True
    beat = context.snapshot.heartbeats.get(node_name)
    return beat is not None and context.now - beat.at > context.thresholds(NodeDownThresholds).lease_silent
