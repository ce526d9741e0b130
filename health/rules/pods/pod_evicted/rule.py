"""`pod-evicted`. It reads the ledger, since the pod itself is often gone."""

from datetime import datetime, timedelta
from functools import cache, partial
from typing import Annotated, ClassVar

from health.engine.commands import describe
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, on_node
from health.findings import Certainty, Severity
from health.objects.meta import Ref
from health.pods.evictions import Eviction
from health.pods.explanation import Explanation
from health.pods.memo import once_per
from health.rules.pods.pod_evicted.admission_refusals import (
    ADMISSION_DETAILS,
    explain_refusal,
    is_left_from_restart,
    pod_of,
)
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.util import lazy_re as re


class PodEvictedThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "pod-evicted"
    shown_for: Annotated[timedelta, "How long an eviction stays a finding, up to two hours."] = timedelta(hours=1)


_past_event = partial(Cause, past_event_of="Pod")
CAUSES = {
    "node-pressure": _past_event(
        "The node ran short of memory, disk or process ids, and the kubelet stopped the pod to get some back.",
        "Find what filled the node: it need not be this pod. Pods that use more than they request go first, "
        "so set requests to real use.",
        title="pod evicted under node pressure",
        severity="warning",
    ),
    "storage-limit": _past_event(
        "The pod wrote more than its ephemeral-storage limit or an emptyDir's sizeLimit allows.",
        "Write less to local disk (logs count too), raise the limit, or move the data to a volume.",
        title="pod evicted over its storage limit",
        severity="warning",
    ),
    "admission": _past_event(
        "The kubelet refused to run a pod that was bound to its node.",
        "Check the node's free room and conditions. A pod that sets `nodeName` bypasses the scheduler's checks.",
        ADMISSION_DETAILS,
        title="pod refused by its kubelet",
        severity="warning; info if the node was shutting down, or had just restarted and the pod is replaced",
    ),
    "preemption": _past_event(
        "A pod of higher priority needed its room.",
        "If this pod must not give way, raise its priority or add capacity.",
        title="pod preempted",
    ),
    "node-shutdown": _past_event(
        "The kubelet stopped the pod because its node was shutting down.",
        "Nothing, if the shutdown was meant. Draining a node first lets disruption budgets apply.",
        title="pod stopped by a node shutdown",
    ),
    "taint": _past_event(
        "Its node got a NoExecute taint that the pod does not tolerate, or no longer does.",
        "Nothing, if the taint was meant. If the node is unreachable or not ready, start with its own finding.",
        title="pod evicted by a taint",
    ),
    "api": _past_event(
        "A drain, an autoscaler or a descheduler asked for it through the Eviction API.",
        "Nothing, if that was meant. A PodDisruptionBudget limits how many replicas go at once.",
        title="pod evicted on request",
    ),
    "pod-gc": _past_event(
        "The pod garbage collector removed it because its node was gone or out of service.",
        "Nothing, if the node was meant to go.",
        title="pod removed with its node",
    ),
}
SUMMARIES = {
    "node-pressure": "{pod:Pod} was evicted because {node} ran low on {resource}",
    "storage-limit": "{pod:Pod} was evicted for going over its local storage limit",
    "admission": "{pod:Pod} was refused by the kubelet on {node}: {refusal}",
    "preemption": "{pod:Pod} was preempted on {node} by a pod of higher priority",
    "node-shutdown": "{pod:Pod} was stopped because {node} shut down",
    "taint": "{pod:Pod} was evicted by a NoExecute taint on {node}",
    "api": "{pod:Pod} was evicted from {node} through the Eviction API, as in a drain",
    "pod-gc": "{pod:Pod} was removed because {node} was gone or out of service",
}
_NODE_TROUBLES = {
    "node-pressure": (Trouble.SHORT_OF_RESOURCES,),
    "node-shutdown": (Trouble.KUBELET_AWAY,),
    "taint": (Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF),
    "pod-gc": (Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF),
}
ALARMING = ("node-pressure", "storage-limit", "admission")
_STARVED = re.compile(r"low on resource: \[?([\w/-]+)")
_CONDITION = re.compile(r"had condition: \[([^\]]+)\]")


def candidates(context: Context) -> list[Eviction]:
    """One for each pod name. A routine eviction of its successor does not hide an alarming one."""

    @cache
    def oldest_shown(namespace: str) -> datetime:
        return context.now - context.thresholds(PodEvictedThresholds, namespace).shown_for

    def weight(eviction: Eviction) -> tuple[bool, datetime, str]:
        return _is_alarming(eviction, context), eviction.at, eviction.id

    by_pod: dict[tuple[str, str], Eviction] = {}
    for each in context.snapshot.ledger.entries():
        if each.at >= oldest_shown(each.namespace):
            before = by_pod.get(key := (each.namespace, each.name))
            by_pod[key] = max(before, each, key=weight) if before else each
    return list(by_pod.values())


def judge(eviction: Eviction, context: Context) -> Verdict:
    ref, node = eviction.ref, Ref("Node", "", eviction.node)
    starved, met_a_shutdown = _STARVED.search(eviction.message), _met_a_shutdown(eviction)
    is_refusal = eviction.cause == "admission"
    known = explain_refusal(eviction, context) if is_refusal and not met_a_shutdown else Explanation()
    summary = say(
        SUMMARIES[eviction.cause],
        pod=ref,
        node=node if eviction.node else "its node",
        resource=quote(ref, starved[1]) if starved else "a resource",
        refusal=(known.why or _refusal(eviction)) if is_refusal else NOTHING,
    )
    when = say("At {at}, with reason {reason}.", at=eviction.at, reason=quote(ref, eviction.reason))
    evidence = [when, quote(ref, eviction.message, 800)]
    if (pod := pod_of(eviction, context)) and pod.controller is None:
        evidence.append(say("No controller owns this pod, so nothing replaces it."))
    remedy = [*(known.steps or [CAUSES["node-shutdown" if met_a_shutdown else eviction.cause].step])]
    if eviction.cause in ("node-pressure", "admission", "taint") and eviction.node:
        remedy.append(_describe_node(node, context))
    elif eviction.cause == "storage-limit":
        remedy.append(describe(eviction.workload or eviction.ref, context))
    return Verdict(
        cause=eviction.cause,
        detail=known.detail,
        certainty=Certainty.LIKELY if is_refusal and is_left_from_restart(eviction, context) else None,
        severity=Severity.WARNING if _is_alarming(eviction, context) else Severity.INFO,
        since=eviction.at,
        summary=summary,
        evidence=[*evidence, *known.evidence],
        remedy=remedy,
        node=eviction.node,
        explained_by=on_node(eviction.node, *_node_troubles(eviction)),
        workload=eviction.workload,
        labels=eviction.labels,
    )


_describe_node = once_per()(describe)


def _node_troubles(eviction: Eviction) -> tuple[Trouble, ...]:
    if eviction.cause != "admission":
        return _NODE_TROUBLES.get(eviction.cause, ())
    if _met_a_shutdown(eviction):
        return (Trouble.KUBELET_AWAY,)
    if eviction.reason.startswith("OutOf"):
        return (Trouble.OVERBOOKED,)
    return (Trouble.SHORT_OF_RESOURCES,) if eviction.reason == "Evicted" else ()


def _is_alarming(eviction: Eviction, context: Context) -> bool:
    return eviction.cause in ALARMING and not (_met_a_shutdown(eviction) or is_left_from_restart(eviction, context))


def _met_a_shutdown(eviction: Eviction) -> bool:
    return eviction.reason == "NodeShutdown" or "node is shutting down" in eviction.message


def _refusal(eviction: Eviction) -> Text:
    if _met_a_shutdown(eviction):
        return say("the node was shutting down")
    if condition := _CONDITION.search(eviction.message):
        return say("the node had {condition}", condition=quote(eviction.ref, condition[1]))
    return quote(eviction.ref, eviction.reason)


POD_EVICTED = Rule[Eviction](
    id=PodEvictedThresholds.rule,
    kinds=("Pod",),
    when="A pod was recently evicted, preempted or refused by its kubelet. It is reported even if the Pod is "
    "already deleted. Older evictions stay in the eviction ledger.",
    severity="info",
    causes=CAUSES,
    thresholds=PodEvictedThresholds,
    candidates=candidates,
    judge=judge,
    reports=Trouble.EVICTED,
    after=(Trouble.KUBELET_AWAY,),
)
