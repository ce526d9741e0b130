"""A pod's obstacle: from the objects where they agree with the scheduler, and otherwise from its message."""

from collections import defaultdict
from dataclasses import dataclass, field
from zlib import crc32

from msgspec.structs import replace

from health.engine.context import Context, once_per_poll
from health.engine.rule import facts_of
from health.facts import Facts
from health.findings import Finding
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.message import detail_for, obstacle_in
from health.rules.pods.pod_pending.scheduling.narrowing import Narrowing
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle
from health.rules.pods.pod_pending.start_up_stalls import Stall
from health.state.snapshot import OTHER_PODS
from health.whatif.needs import hard_spreads, likeness
from health.wordings.scale_ups import Outlook
from health.wordings.scheduler import Refusal, read_refusal

# The most nodes that one poll looks at. Beyond that, a pod gets the scheduler's words until a later poll.
_MOST_VISITS = 15_000
_REFRESH_SECONDS = 120
# Nodes and volumes alone prove these. The others depend on pods, which a dump may lack.
_PROVEN_BY_NODES = ("node-selector", "node-affinity", "volume-zone", "taint", "cordoned")

_ABOUT_OTHER_PODS = ("pod-affinity", "anti-affinity", "spread")


class PendingFacts(Facts, frozen=True):
    # The step at which it waits on its node.
    stall: Stall | None = None
    # A checksum of the scheduler's message, and what we made of it.
    said: int = 0
    obstacle: Obstacle | None = None
    # What the autoscaler says, if that is why it waits.
    outlook: Outlook | None = None


@dataclass
class _Poll:
    narrowing: Narrowing | None = None
    # By the scheduler's message and the namespace, and then by what else matters.
    by_shape: defaultdict[tuple[str, str], dict[object, Obstacle | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # Each with whether it was worked out from the objects.
    by_likeness: dict[tuple[object, ...], tuple[Obstacle, bool]] = field(default_factory=dict)


@once_per_poll
def _this_poll(context: Context) -> _Poll:
    return _Poll()


def obstacle_for(pod: Pod, message: str, earlier: Finding | None, context: Context) -> tuple[Obstacle, PendingFacts]:
    """Returns the obstacle, and the facts that its finding must keep.

    Free room changes at every poll, and a finding is stored again whenever its text does. So an answer stands until
    the scheduler says something else, or the next refresh.
    """
    said, facts = crc32(message.encode()), facts_of(earlier, PendingFacts)
    kept = facts.obstacle if facts.said == said else None
    if kept and not _is_refresh(context):
        return kept, PendingFacts(said=said, obstacle=kept)
    # Replicas share one answer.
    answers, key = _this_poll(context).by_likeness, (likeness(pod), message, *pod.claim_names)
    if key not in answers:
        fresh = _from_objects(pod, message, context)
        answers[key] = fresh or obstacle_in(read_refusal(message), pod, context), fresh is not None
    obstacle, is_fresh = answers[key]
    if known := obstacle if is_fresh else kept:
        return known, PendingFacts(said=said, obstacle=known)
    return obstacle, PendingFacts()


def _is_refresh(context: Context) -> bool:
    before = context.snapshot.previous_poll_at
    return before is None or before.timestamp() // _REFRESH_SECONDS != context.now.timestamp() // _REFRESH_SECONDS


def _from_objects(pod: Pod, message: str, context: Context) -> Obstacle | None:
    """None if this poll has no time left for it. Pods of the same shape share one answer."""
    poll, refusal = _this_poll(context), read_refusal(message)
    if not (context.snapshot.knows("Node") and context.snapshot.nodes):
        return obstacle_in(refusal, pod, context)
    narrowing = poll.narrowing = poll.narrowing or Narrowing(context)
    by_shape = poll.by_shape[message, pod.namespace]
    if narrowing.visits > _MOST_VISITS and not by_shape:
        return None
    needs = narrowing.fit.needs_of(pod)
    # Labels differ between the pods of a StatefulSet or an indexed Job, and mostly play no part.
    is_avoided = refusal.gives("anti-affinity", "either-affinity")
    minds_other_pods = needs.ports or pod.affinity_terms or pod.anti_affinity_terms or hard_spreads(pod) or is_avoided
    shape = (needs.node_filter, needs.requests, *pod.claim_names, minds_other_pods and likeness(pod))
    if shape not in by_shape:
        if narrowing.visits > _MOST_VISITS:
            return None
        details = [detail_for(reason, pod) for reason in refusal.reasons]
        ours = narrowing.obstacle(needs) if details and details[0] != "claim" else None
        is_sound = ours and _agrees(ours, refusal, details, len(context.snapshot.nodes))
        if not context.snapshot.knows(OTHER_PODS):
            is_sound = is_sound and ours and ours.is_lasting and ours.detail not in _ABOUT_OTHER_PODS
        by_shape[shape] = ours if is_sound else replace(obstacle_in(refusal, pod, context), is_lasting=False)
    return by_shape[shape]


def _agrees(ours: Obstacle, refusal: Refusal, details: list[str], nodes_read: int) -> bool:
    """The scheduler names only the first check that a node fails, so it may be silent on what we found."""
    if refusal.nodes is not None and refusal.nodes > nodes_read and ours.detail != details[0]:
        # A dump of some of the nodes: those that came nearest may not be in it.
        return refusal.reasons[0].kind == "labels" and ours.detail == "node-affinity"
    if ours.detail in ("node-selector", "node-affinity") and refusal.gives("labels"):
        return True
    return ours.detail in details or (ours.detail in _PROVEN_BY_NODES and refusal.nodes == nodes_read)
