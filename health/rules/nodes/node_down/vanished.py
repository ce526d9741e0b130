"""`node-down`'s cause `vanished`: the Node is gone, so it is judged from what earlier polls saw."""

from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Verdict
from health.engine.troubles import Trouble, cut_off
from health.findings import Certainty, Severity
from health.nodes.kubelet_liveness import NodeDownThresholds
from health.objects.meta import Ref
from health.text.parts import NOTHING
from health.text.saying import quote, say

VANISHED = Cause(
    "The Node was deleted while it was down, and there was no sign that its removal was planned. It is mailed once.",
    "Look in the cloud's or the hypervisor's log for why the machine went, and check that it has been replaced.",
    title="node down, then deleted",
    certainty=Certainty.UNKNOWN,
    severity="warning",
    past_event_of="Node",
)


def vanished_nodes(context: Context) -> list[Ref]:
    oldest = context.now - context.thresholds(NodeDownThresholds).vanished_for
    return [
        Ref("Node", "", name) for name, node in context.snapshot.history.departed_nodes.items() if node.at >= oldest
    ]


def judge_vanished(ref: Ref, context: Context) -> Verdict | None:
    node, earlier = context.snapshot.history.departed_nodes[ref.name], context.earlier.get(Trouble.KUBELET_AWAY, ref)
    if node.ready == "True" and earlier is None:
        return None
    if (context.policy.removal_taints | context.policy.removal_conditions).intersection(node.marks):
        return None
    since = say(" since {at}", at=node.ready_since) if node.ready_since else NOTHING
    state = say("It had been Ready={status}{since}", status=quote(ref, node.ready), since=since)
    return Verdict(
        cause="vanished",
        severity=Severity.WARNING,
        since=node.at,
        summary=say("{node:Node} went down and was then deleted, with no planned removal", node=ref),
        evidence=[
            say("The Node was seen to be deleted at {at}.", at=node.at),
            say(
                "{state}, with no planned removal.",
                state="Its Lease had gone silent" if node.ready == "True" else state,
            ),
            say("Machine: {id}.", id=quote(ref, node.provider_id)) if node.provider_id else NOTHING,
            say("Kubernetes deletes its pods about a minute later, and their controllers replace them."),
        ],
        remedy=[VANISHED.step, kubectl(context, "get", "nodes", "-o", "wide")],
        explained_by=cut_off(context.cluster, node.zone),
    )
