"""Whether an autoscaler will add a node for a pod, and if not, why."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import msgpack

from health.engine.context import Context, once_per_poll
from health.engine.rule import Detail
from health.findings import Certainty
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.events import last_event
from health.pods.scale_ups import autoscalers_word
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle
from health.text.parts import Text
from health.text.saying import as_sentence, our_words, quote, say
from health.wordings.scale_ups import ADDING, FAILED, Outlook, read_outlook

_FAILURES = (Outlook.QUOTA, Outlook.STOCK_OUT, Outlook.FAILING)
# Both autoscalers give up on a machine that has not joined in 15 minutes.
_LONGEST_COMING = timedelta(minutes=20)


class _Wording(NamedTuple):
    detail: Detail
    why: str
    step: str


_WORDINGS = {
    Outlook.COMING: _Wording(
        Detail("waiting for a new node", "An autoscaler has asked for a node for it."),
        "it waits for a node that the autoscaler has asked for",
        "A new node takes a few minutes. If none joins, read the autoscaler's log, and see in the cloud whether the "
        "machine was made and could start.",
    ),
    Outlook.QUOTA: _Wording(
        Detail("pending on a cloud quota", "The cloud refuses the autoscaler a node, because a quota is used up."),
        "the autoscaler can't add its node, because a quota of the cloud account is used up",
        "Have that quota raised, or free some of it. The autoscaler tries again by itself.",
    ),
    Outlook.STOCK_OUT: _Wording(
        Detail("pending on a cloud stock-out", "The cloud has no machine of the type that the autoscaler asks for."),
        "the autoscaler can't add its node, because the cloud is out of such machines",
        "Allow more zones or machine types, or on-demand machines beside spot. The autoscaler tries again by itself.",
    ),
    Outlook.FAILING: _Wording(
        Detail(
            "pending on a failing scale-up",
            "The autoscaler has failed to add a node, and pauses before it tries again.",
            Certainty.LIKELY,
        ),
        "the autoscaler is failing to add nodes",
        "Read the autoscaler's log, or the node group's activity in the cloud. Usual causes: a quota, a stock-out, a "
        "full subnet, and machines that don't join.",
    ),
    Outlook.MAXIMUM: _Wording(
        Detail(
            "pending at the autoscaler's maximum",
            "The nodes are full, and the autoscaler has as many as it may.",
            Certainty.LIKELY,
        ),
        "there is no room, and the autoscaler has reached its maximum",
        "Check that the group at its maximum is the one that it needs. If so, raise that maximum, or free some room.",
    ),
}
OUTLOOK_DETAILS = {outlook.value: wording.detail for outlook, wording in _WORDINGS.items()}


def with_outlook(
    obstacle: Obstacle, pod: Pod, before: Outlook | None, context: Context
) -> tuple[Obstacle, Outlook | None]:
    """The outlook is given only if it takes the obstacle's place. `before` is that of the poll before."""
    event = autoscalers_word(pod, context)
    if not (event or before):
        return obstacle, None
    # It passes over a full or paused group without asking whether the pod would fit there. Only a try shows that.
    was_chosen = before in (Outlook.COMING, *_FAILURES) or last_event(pod, context, *ADDING) is not None
    outlook = read_outlook(event.reason, event.message, was_chosen=was_chosen) if event else before
    if outlook is None or obstacle.detail == "claim":
        return obstacle, None
    failure = last_event(pod, context, FAILED)
    if outlook is Outlook.FAILING:
        failure = failure or _failures_by_placement(context).get(_placement_of(pod))
    # It goes round: a try, its failure, a pause. Only the failure says why, and its event expires.
    if failure and outlook in (Outlook.COMING, *_FAILURES):
        outlook = read_outlook(failure.reason, failure.message)
    elif before in _FAILURES and outlook in (Outlook.COMING, Outlook.FAILING):
        outlook = before
    said = _quoted([failure, event] if failure is not event else [event])
    if outlook is Outlook.COMING and not (outlook := _of_request(event, context)):
        return Obstacle(obstacle.detail, obstacle.why, obstacle.steps, (*obstacle.evidence, *said)), None
    if outlook is Outlook.NO_GROUP or (obstacle.is_lasting and not (was_chosen or failure)):
        steps = (*obstacle.steps, say("No node group that the autoscaler can add to would take it either."))
        if outlook is not Outlook.NO_GROUP:
            held = "is at its maximum" if outlook is Outlook.MAXIMUM else "is paused after a failure"
            hint = say(
                "One of the autoscaler's node groups {held}. If it is meant for that one, start there.", held=held
            )
            steps = (hint, *obstacle.steps)
        return Obstacle(obstacle.detail, obstacle.why, steps, (*obstacle.evidence, *said), obstacle.is_lasting), None
    wording, today = _WORDINGS[outlook], as_sentence(say("as things stand, {why}", why=obstacle.why))
    is_lasting = obstacle.is_lasting and outlook is not Outlook.COMING
    return Obstacle(
        outlook.value, our_words(wording.why), (our_words(wording.step),), (*said, today), is_lasting
    ), outlook


def _of_request(request: Event | None, context: Context) -> Outlook | None:
    """None if it is old, and a node has come that does not suit the pod. Karpenter also nominates existing nodes."""
    if request is None or (asked := context.snapshot.first_seen(request)) is None:
        return None
    if context.now - asked <= _LONGEST_COMING:
        return Outlook.COMING
    has_come = request.reason == "Nominated" or ((newest := _newest_node_at(context)) and newest > asked)
    return None if has_come else Outlook.FAILING


@once_per_poll
def _newest_node_at(context: Context) -> datetime | None:
    return max(
        filter(None, (node.metadata.creation_timestamp for node in context.snapshot.nodes.values())), default=None
    )


def _quoted(events: Sequence[Event | None]) -> list[Text]:
    return [
        say("The autoscaler says ({reason}): {said}", reason=each.reason, said=quote(each, each.message))
        for each in events
        if each
    ]


def _placement_of(pod: Pod) -> bytes:
    spec = pod.spec
    return msgpack.encode(
        (sorted(spec.node_selector.items()), spec.affinity and spec.affinity.node_affinity, spec.tolerations)
    )


@once_per_poll
def _failures_by_placement(context: Context) -> dict[bytes, Event]:
    """A pod that comes during the pause is told only of that. One that asks for the same nodes was told why."""
    snapshot = context.snapshot
    failures = sorted(snapshot.events_with_reason(FAILED), key=lambda each: (each.last_seen or context.now, each.name))
    return {_placement_of(pod): each for each in failures if (pod := snapshot.pods.get(each.about.key))}
