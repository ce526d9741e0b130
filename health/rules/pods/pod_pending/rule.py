"""`pod-pending`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from msgspec.structs import replace

from health.dependencies.outside_causes import looking_outside
from health.engine.commands import describe, kubectl, logs
from health.engine.context import Context, once_per_poll
from health.engine.rule import Cause, Rule, Verdict, facts_of
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, TroubleOf
from health.findings import Certainty, Finding, Severity
from health.nodes.leaders import is_scheduler_renewing
from health.objects.meta import Ref, object_key
from health.objects.pod import PENDING_PODS, TERMINATING_PODS, Pod
from health.pods.candidates import earlier_on, pod_in
from health.pods.claims import held_up_by, is_multi_attach
from health.pods.displacement import (
    alarms_on,
    barring_alarm,
    displacing_alarms,
    scheduler_refusal,
    terminating_in_the_way,
)
from health.pods.events import event_line, last_event
from health.pods.scale_ups import may_get_a_node
from health.pods.status import on_silent_node
from health.rules.pods.pod_pending.scheduling.autoscalers import OUTLOOK_DETAILS, with_outlook
from health.rules.pods.pod_pending.scheduling.diagnosis import PendingFacts, obstacle_for
from health.rules.pods.pod_pending.scheduling.obstacle import DETAILS
from health.rules.pods.pod_pending.start_up_stalls import WHYS, Stall, latest_warning, next_steps, pull_after, stall_in
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say
from health.text.shortening import shortened
from health.wordings.scale_ups import Outlook


class PodPendingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "pod-pending"
    info_after: Annotated[
        timedelta,
        "How long a pod may be pending before it is shown, or before a warning if no node could hold it.",
    ] = timedelta(minutes=1)
    warning_after: Annotated[timedelta, "How long it may be pending before a warning."] = timedelta(minutes=5)
    new_node: Annotated[timedelta, "In place of that, while an autoscaler is adding its node."] = timedelta(minutes=10)


CAUSES = {
    "waiting-on-terminating": Cause(
        "It needs the room, the host port or the volume that a terminating pod still holds.",
        "It starts once those pods are gone. If that is too long, add capacity or shorten their grace period.",
        title="pending behind a terminating pod",
    ),
    "unschedulable": Cause(
        "It has no node: the scheduler finds none that suits it, or has not looked at it.",
        "Change the label, taint, request, port or rule that the finding names, or add a node that meets it.",
        DETAILS | OUTLOOK_DETAILS,
        title="pod not scheduled",
        certainty=Certainty.UNKNOWN,
    ),
    "not-starting": Cause(
        "It has a node, but its volumes, network, images or init containers are not ready.",
        "The finding names the step that it waits at, and where on the node to look.",
        title="pod not starting",
    ),
}
_FILLER = say("Its priority is negative: it is meant to wait when there is no room.")


class Wait(NamedTuple):
    cause: str
    why: Text
    evidence: Sequence[Text]
    roots: list[TroubleOf]
    # Where there is more to say than the cause's own action.
    steps: Sequence[Text] = ()
    detail: str | None = None
    # It won't end until someone acts.
    is_lasting: bool = False
    facts: PendingFacts = PendingFacts()
    certainty: Certainty | None = None


def judge(pod: Pod, context: Context) -> Verdict | None:
    scheduled = pod.condition("PodScheduled")
    if pod.spec.scheduling_gates or (scheduled and scheduled.reason == "SchedulingGated"):
        return None
    limits = context.thresholds(PodPendingThresholds, pod.namespace)
    since = _waiting_since(pod, context)
    if since is None:
        return None
    is_young = context.now - since <= limits.info_after
    if is_young and (pod.node or not _refusal_of(pod, context) or may_get_a_node(pod, context)):
        return None
    wait = _wait_on_node(pod, context) if pod.node else _wait_for_node(pod, context)
    if is_young and not wait.is_lasting:
        return None
    is_overdue = context.now - since > _patience(pod, wait, limits, context)
    is_filler = not pod.node and (pod.spec.priority or 0) < 0
    if pod.node:
        summary = say("{pod:Pod} has not started on {node}: {why}", pod=pod, node=pod.node_ref, why=wait.why)
    else:
        summary = say("{pod:Pod} can't be scheduled: {why}", pod=pod, why=wait.why)
    return Verdict(
        cause=wait.cause,
        detail=wait.detail,
        certainty=wait.certainty,
        severity=Severity.WARNING if is_overdue and not (is_filler or _is_left_behind(pod, context)) else Severity.INFO,
        since=since,
        summary=summary,
        evidence=[say("Pending since {since}.", since=since), *wait.evidence, _FILLER if is_filler else NOTHING],
        remedy=[*(wait.steps or [CAUSES[wait.cause].step]), describe(pod.ref, context)],
        node=pod.node,
        explained_by=wait.roots,
        facts=replace(wait.facts, uid=pod.uid),
    )


def _patience(pod: Pod, wait: Wait, limits: PodPendingThresholds, context: Context) -> timedelta:
    if wait.facts.outlook is Outlook.COMING:
        earlier = earlier_on(limits.rule, pod, context)
        # Asking for a node does not end a warning. Getting one does.
        return timedelta() if earlier and earlier.severity.is_alarm else max(limits.new_node, limits.warning_after)
    return min(limits.info_after, limits.warning_after) if wait.is_lasting else limits.warning_after


def _is_left_behind(pod: Pod, context: Context) -> bool:
    """A DaemonSet that tolerates everything keeps a pod on a node that was switched off on purpose."""
    down = context.found.get(Trouble.KUBELET_AWAY, pod.node_ref) if pod.is_daemon else None
    return down is not None and down.cause == "planned-removal"


def _waiting_since(pod: Pod, context: Context) -> datetime | None:
    """The clock restarts when a pod gets its node, so that it has the full time to start."""
    scheduled = pod.condition("PodScheduled")
    bound_at = scheduled.last_transition_time if scheduled and scheduled.is_true else None
    if bound_at and bound_at == pod.status.start_time and not on_silent_node(pod, context):
        # It bypassed the scheduler, so the kubelet wrote both times.
        bound_at = context.snapshot.server_time(pod.node, bound_at)
    return max(filter(None, (bound_at, pod.metadata.creation_timestamp)), default=None)


def _refusal_of(pod: Pod, context: Context) -> str:
    """Some schedulers write only an event."""
    if refusal := scheduler_refusal(pod):
        return refusal
    event = last_event(pod, context, "FailedScheduling")
    return event.message if event else ""


def _wait_for_node(pod: Pod, context: Context) -> Wait:
    refusal = _refusal_of(pod, context)
    evidence = [say("The scheduler says: {it}", it=quote(pod, refusal, 800))] if refusal else []
    owner = context.snapshot.top_owner(pod)
    displaced = displacing_alarms(context).get(owner, []) if owner else []
    if blockers := terminating_in_the_way(pod, context):
        surplus: list[TroubleOf] = [(Trouble.SURPLUS, owner)] if owner else []
        return _behind(blockers, "room", evidence, surplus + displaced, context)
    roots = displaced or barring_alarm(pod, context)
    if not refusal:
        return _unseen(pod, roots, context)
    earlier = earlier_on(PodPendingThresholds.rule, pod, context)
    obstacle, facts = obstacle_for(pod, refusal, earlier, context)
    obstacle, outlook = with_outlook(obstacle, pod, facts_of(earlier, PendingFacts).outlook, context)
    if outlook:
        facts = replace(facts, outlook=outlook, group_key="" if outlook is Outlook.COMING else outlook.value)
    steps, evidence = obstacle.steps, [*obstacle.evidence, *evidence]
    if roots and obstacle.detail != "claim":
        steps = (say("Fix {node:node}, which has a finding of its own. Otherwise:", node=roots[0][1]), *steps)
    is_lasting = obstacle.is_lasting and not may_get_a_node(pod, context)
    facts = replace(facts, is_lasting=is_lasting and not outlook)
    return Wait("unschedulable", obstacle.why, evidence, roots, steps, obstacle.detail, is_lasting, facts)


def _unseen(pod: Pod, roots: list[TroubleOf], context: Context) -> Wait:
    """For a pod about which no scheduler has said anything."""
    detail, look = None, NOTHING
    if pod.spec.scheduler_name not in ("", "default-scheduler"):
        name = quote(pod, pod.spec.scheduler_name)
        why = say("it asks for scheduler {name}, which has not looked at it", name=name)
        step = say(
            "Check that a scheduler named {it} is running, or remove schedulerName from its pod template.", it=name
        )
    elif group := pod.scheduling_group:
        detail, kind = "scheduling-group", "PodGroup" if pod.spec.scheduling_group else "Workload"
        why = say("it seems to wait for the rest of {it:scheduling group name}", it=Ref(kind, pod.namespace, group))
        step = say("The scheduler gives no answer until the group exists and has enough pods. See how many it needs:")
        look = kubectl(
            context, "get", f"{kind.lower()}s.scheduling.k8s.io", group, "-o", "yaml", namespace=pod.namespace
        )
    elif is_scheduler_renewing(context):
        why = say("the scheduler has given no answer for it")
        step = say("The scheduler renews its Lease. Check the pod's claims, and look for it in the scheduler's log.")
    else:
        why = say("no scheduler has looked at it")
        step = say("Check that the scheduler is running. It renews this Lease every few seconds:")
        look = kubectl(context, "get", "lease", "kube-scheduler", "-o", "yaml", namespace="kube-system")
    return Wait("unschedulable", why, [], roots, (step, look), detail)


def _wait_on_node(pod: Pod, context: Context) -> Wait:
    roots = [*alarms_on([pod.node], context, [Trouble.KUBELET_AWAY]), (Trouble.CONTAINER_DOWN, pod.ref)]
    if on_silent_node(pod, context):
        step = say("Start with {node:node}.", node=pod.node_ref)
        return Wait("not-starting", say("its kubelet is silent"), [], roots, [step])
    failing = context.found.get(Trouble.CONTAINER_FAILS, pod.ref)
    if not failing and (name := _running_init_container(pod)):
        steps = (say("Its log may say what it is waiting for:"), logs(pod, name, context))
        return Wait(
            "not-starting",
            say("it waits for init container {it}", it=quote(pod, name)),
            [],
            roots,
            steps,
            facts=PendingFacts(program=name),
            certainty=Certainty.UNKNOWN,
        )
    events = context.snapshot.events_about(pod)
    event = latest_warning(events, context)
    evidence = [event_line(event, context)] if event else []
    if any(map(is_multi_attach, events)) and (holders := _terminating_holders(pod, context)):
        return _behind(holders, "volume", evidence, roots, context)
    if failing:
        why = say("container {it} is failing ({cause})", it=quote(pod, failing.facts.container), cause=failing.cause)
        return Wait("not-starting", why, evidence, roots, [say("Start with the finding on that container.")])
    if pull := pull_after(event, events, context):
        event, evidence = pull, [event_line(pull, context)]
    if event:
        stall = stall_in(event)
        why = WHYS[stall] if stall else quote(event, f"{event.reason}: {shortened(event.message, 160)}")
    else:
        stall = facts_of(earlier_on(PodPendingThresholds.rule, pod, context), PendingFacts).stall
        why = WHYS[stall] if stall else _without_events(pod, context)
    # A pull ends by itself, so it is not remembered once its event has expired.
    facts = PendingFacts(stall=None if stall is Stall.PULL else stall)
    certainty = None if stall else Certainty.UNKNOWN
    return Wait("not-starting", why, evidence, roots, next_steps(stall, pod, context), facts=facts, certainty=certainty)


def _running_init_container(pod: Pod) -> str:
    """A sidecar holds up the rest only until it has started."""
    for status in reversed(pod.status.init_container_statuses):
        if status.state.running and not (status.started and pod.container(status.name).restart_policy == "Always"):
            return status.name
    return ""


def _without_events(pod: Pod, context: Context) -> Text:
    if context.found.get(Trouble.KUBELET_AWAY, pod.node_ref):
        return say("the node is down")
    if not pod.all_statuses:
        return say("the kubelet has not reported on it")
    for status in pod.all_statuses:
        if (waiting := status.state.waiting) and waiting.message:
            return say("container {it} waits: {why}", it=quote(pod, status.name), why=quote(pod, waiting.message, 160))
    return say(
        "no event says why" if context.snapshot.knows("Event") else "its events, which may say why, were not read"
    )


def _behind(blockers: list[Pod], what: str, evidence: list[Text], roots: list[TroubleOf], context: Context) -> Wait:
    last = max(blockers, key=lambda blocker: (blocker.metadata.deletion_timestamp or context.now, blocker.key))
    deadline = last.metadata.deletion_timestamp or context.now
    pods, verb = listed(blockers, 2), "are" if blockers[1:] else "is"
    why = say("the {what} it needs is held by {pods}, which {verb} terminating", what=what, pods=pods, verb=verb)
    grace = say("The grace period of {pod} on {node} runs to {end}.", pod=last, node=last.node_ref, end=deadline)
    return Wait("waiting-on-terminating", why, [*evidence, grace], [(Trouble.LINGERING, last.ref), *roots])


def _terminating_holders(pod: Pod, context: Context) -> list[Pod]:
    holders = _terminating_by_claim(context)
    return [holder for claim in pod.claim_names for holder in holders.get(object_key(pod.namespace, claim), ())]


@once_per_poll
def _terminating_by_claim(context: Context) -> dict[str, list[Pod]]:
    holders = defaultdict(list)
    for pod in context.snapshot.indexed(TERMINATING_PODS).values():
        for claim in pod.claim_names:
            holders[object_key(pod.namespace, claim)].append(pod)
    return holders


def _explains(finding: Finding, context: Context) -> Iterable[TroubleOf]:
    """Pods that one reason of the autoscaler's holds are one incident, which their workloads must follow into."""
    pod = pod_in(finding, context.snapshot) if finding.facts.group_key else None
    return held_up_by([pod], context, Trouble.DOES_NOT_SERVE, Trouble.BAD_ROLLOUT) if pod else ()


POD_PENDING = Rule[Pod](
    id=PodPendingThresholds.rule,
    kinds=("Pod",),
    when="A pod waits for a node, or has one and does not start. A pod with a scheduling gate is waiting on "
    "purpose, and is not reported. A DaemonSet's pod on a node that was taken down on purpose is only info, "
    "and so is a pod of negative priority that waits for a node. What won't clear by itself, such as a label or a size "
    "that no node has, is shown at once and warns sooner, unless an autoscaler may add a node. "
    "Pods for which an autoscaler can add none, for the same reason, are one incident.",
    severity="info; warning once it lasts",
    causes=CAUSES,
    thresholds=PodPendingThresholds,
    facts=PendingFacts,
    needs=("Pod",),
    candidates=lambda context: context.snapshot.indexed(PENDING_PODS).values(),
    judge=looking_outside(judge, Trouble.PENDING),
    reports=Trouble.PENDING,
    after=(Trouble.CONTAINER_FAILS, Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF, Trouble.SHORT_OF_RESOURCES),
    explains=_explains,
)
