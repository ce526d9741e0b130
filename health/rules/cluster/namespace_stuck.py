"""`namespace-stuck`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.engine.rule import Cause, Rule, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import REPORTING_LAG, Layer, Shown, Suspect, Trouble
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.api_service import APIService
from health.objects.control_plane import TERMINATING_NAMESPACES, Namespace
from health.objects.meta import Condition, Ref
from health.objects.pod import TERMINATING_PODS, Pod
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say
from health.util import lazy_re as re
from health.util.times import PLAUSIBLE_YEARS
from health.workloads.backends import outages_behind


class _Thresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "namespace-stuck"
    warning_after: Annotated[timedelta, "How long an error or a finalizer may hold it."] = timedelta(minutes=5)
    slow: Annotated[timedelta, "How long it may take if it is only slow to empty."] = timedelta(minutes=15)


_CAUSES = {
    "discovery": Cause(
        "An API does not answer, so Kubernetes can't tell whether the namespace is empty.",
        "Get that API answering, or delete its APIService if it is a leftover. The namespace then goes by itself. "
        "Forcing it would leave behind whatever that API keeps in it.",
        title="namespace deletion waiting on an API",
    ),
    "content": Cause(
        "Objects in it can't be deleted, or are slow to go.",
        "See what is left in it and why. The namespace goes by itself once it is empty.",
        title="namespace not emptying",
    ),
    "finalizers": Cause(
        "It or objects in it have finalizers, which a controller must remove once it has cleaned up.",
        "Find the controller that owns each finalizer, and get it working. It may have been uninstalled, or deleted "
        "with the namespace. Remove a finalizer by hand only if its controller is gone for good: its clean-up is then "
        "skipped, which can leave disks or load balancers behind.",
        title="namespace deletion held by finalizers",
    ),
}
_SHOWN_AFTER = timedelta(minutes=1)
_GROUP_VERSION = re.compile(r"(?<=[ ,])([a-z0-9-]+(?:\.[a-z0-9-]+)+)/(v\d\w*): ")
_COUNTED_FINALIZER = re.compile(r"(\S+) in \d+ resource instance")
_COUNTED_RESOURCE = re.compile(r"(\S+?)\.? has \d+ resource instance")
_WEBHOOK = re.compile(r'failed calling webhook "([^"]+)"')
# Kubernetes removes these itself once the pods have gone.
_WAIT_FOR_PODS = frozenset({"kubernetes.io/pvc-protection", "batch.kubernetes.io/job-tracking", "foregroundDeletion"})
_COUNTED_ERRORS = re.compile(r"(\d{1,4}) remaining: ")


class _Hold(NamedTuple):
    cause: str
    since: datetime
    why: Text
    look: Text
    roots: Sequence[Suspect] = ()
    is_only_slow: bool = False
    certainty: Certainty | None = None
    api_groups: str = ""


def _judge(namespace: Namespace, context: Context) -> Verdict | None:
    limits, deleted = context.thresholds(_Thresholds, namespace.name), namespace.metadata.deletion_timestamp
    if deleted is None or deleted.year not in PLAUSIBLE_YEARS:
        return None
    pods = _terminating_pods(context).get(namespace.name, [])
    holds = list(_holds(namespace, deleted, pods, context)) or [_emptying(namespace, deleted, pods, context)]
    # Mending what came later would not free it.
    hold = next(each for each in holds if each.since - min(other.since for other in holds) <= REPORTING_LAG)
    earlier = context.earlier.get(limits.rule, namespace.ref)
    patience = limits.slow if hold.is_only_slow else limits.warning_after
    if not earlier and context.now - hold.since <= (patience if hold.is_only_slow else min(patience, _SHOWN_AFTER)):
        return None
    last_grace = max(filter(None, (pod.metadata.deletion_timestamp for pod in pods)), default=deleted)
    is_in_grace = hold.is_only_slow and not hold.roots and last_grace > context.now
    is_alarm = (context.now - hold.since > patience and not is_in_grace) or (earlier and earlier.severity.is_alarm)
    return Verdict(
        cause=hold.cause,
        severity=Severity.WARNING if is_alarm else Severity.INFO,
        certainty=hold.certainty,
        since=deleted,
        summary=say("{namespace:kind} stays Terminating: {why}", namespace=namespace, why=hold.why),
        evidence=[
            say("Its deletion began at {at}.", at=deleted),
            *(quote(namespace, f"{each.type}: {each.message}") for each in namespace.status.conditions if each.is_true),
            say("Its pods' grace periods run to {at}.", at=last_grace) if is_in_grace else NOTHING,
        ],
        remedy=[_CAUSES[hold.cause].step, hold.look],
        explained_by=hold.roots,
        backed_by=namespace.name,
        facts=Facts(group_key=hold.api_groups),
    )


@once_per_poll
def _terminating_pods(context: Context) -> dict[str, list[Pod]]:
    by_namespace = defaultdict(list)
    for pod in context.snapshot.indexed(TERMINATING_PODS).values():
        by_namespace[pod.namespace].append(pod)
    return by_namespace


def _holds(namespace: Namespace, deleted: datetime, pods: list[Pod], context: Context) -> Iterator[_Hold]:
    """What time alone won't mend, the most telling first."""

    def began(condition: Condition) -> datetime:
        return max(condition.last_transition_time or deleted, deleted)

    if failure := namespace.trouble("NamespaceDeletionDiscoveryFailure", "NamespaceDeletionGroupVersionParsingFailure"):
        failing = sorted(set(_GROUP_VERSION.findall(failure.message)))
        apis = [Ref(APIService.kind, "", f"{version}.{group}") for group, version in failing]
        why = say("it waits for {apis}", apis=listed(apis, 3, named="API") or "an API that does not answer")
        groups = sorted({group for group, _ in failing})
        roots: list[Suspect] = [Shown(Trouble.API_AWAY, api) for api in apis]
        roots += [outage for group in groups for outage in outages_behind(group, context)]
        look = kubectl(context, "get", "apiservices")
        yield _Hold("discovery", began(failure), why, look, roots, api_groups=" ".join(groups))
    failure = namespace.trouble("NamespaceDeletionContentFailure")
    if failure and not _is_only_waiting(failure.message):
        why = say("what is in it can't be deleted: {said}", said=quote(namespace, failure.message, 160))
        roots = [Shown(Trouble.BLOCKS_REQUESTS, Ref("Webhook", "", name)) for name in _WEBHOOK.findall(failure.message)]
        yield _Hold("content", began(failure), why, _list_what_is_left(namespace, context), roots)
    if remaining := namespace.trouble("NamespaceFinalizersRemaining"):
        names = set(_COUNTED_FINALIZER.findall(remaining.message))
        has_pods = pods or "pods" in _what_is_left(namespace)
        if (telling := names - _WAIT_FOR_PODS if has_pods else names) or not names:
            why = say("objects in it are held by {names}", names=_finalizers(namespace, telling))
            holders = [pod for pod in pods if telling.intersection(pod.metadata.finalizers)]
            look = _list_what_is_left(namespace, context)
            yield _Hold("finalizers", began(remaining), why, look, _stuck(holders, context))
    own = {*namespace.metadata.finalizers, *namespace.spec.finalizers} - {"kubernetes"}
    if own and not pods and not any(each.is_true for each in namespace.status.conditions):
        why = say("it is itself held by {names}", names=_finalizers(namespace, own))
        yield _Hold("finalizers", deleted, why, _show(namespace, context))


def _is_only_waiting(failure: str) -> bool:
    """The controller words its wait for pods as a failure, and lists it among any real ones."""
    errors = _COUNTED_ERRORS.search(failure)
    return failure.count("unexpected items still remain") >= (int(errors[1]) if errors else 1)


def _emptying(namespace: Namespace, deleted: datetime, pods: list[Pod], context: Context) -> _Hold:
    look = _list_what_is_left(namespace, context)
    if stuck := _stuck(pods, context):
        why = say(
            "it waits for {pods}, stuck terminating", pods=listed([each.ref for each in stuck], 2, named="pod name")
        )
        return _Hold("content", deleted, why, look, stuck)
    left = listed(quote(namespace, each) for each in _what_is_left(namespace))
    why = say("it still has {left}", left=left) if left else say("its conditions give no reason")
    stall = context.found.get(Trouble.STALLED, context.cluster)
    roots = [stall.trouble_of] if stall and stall.cause == "controller-manager" else []
    return _Hold("content", deleted, why, look, roots, is_only_slow=True, certainty=Certainty.UNKNOWN)


def _stuck(pods: list[Pod], context: Context) -> list[Shown]:
    return sorted(Shown(Trouble.LINGERING, pod.ref) for pod in pods if context.found.get(Trouble.LINGERING, pod.ref))


def _finalizers(namespace: Namespace, names: set[str]) -> Text:
    return (
        say("finalizer {names}", names=listed((quote(namespace, name) for name in names), 3))
        if names
        else say("finalizers")
    )


def _what_is_left(namespace: Namespace) -> list[str]:
    remaining = namespace.trouble("NamespaceContentRemaining")
    return sorted(_COUNTED_RESOURCE.findall(remaining.message)) if remaining else []


def _list_what_is_left(namespace: Namespace, context: Context) -> Text:
    kinds = [each for each in _what_is_left(namespace) if re.fullmatch(r"[a-z][a-z0-9.-]*", each)]
    return kubectl(context, "get", ",".join(kinds), namespace=namespace.name) if kinds else _show(namespace, context)


def _show(namespace: Namespace, context: Context) -> Text:
    return kubectl(context, "get", "namespace", namespace.name, "-o", "yaml", namespace=namespace.name)


def _is_mended(finding: Finding, context: Context) -> bool:
    """The trouble is that it would not go, so its going is the recovery."""
    return finding.name not in context.snapshot.indexed(TERMINATING_NAMESPACES)


NAMESPACE_STUCK = Rule[Namespace](
    id=_Thresholds.rule,
    kinds=("Namespace",),
    when="It was deleted, and stays Terminating. Its own conditions say why. An API that does not answer, or a pod in "
    "it that is stuck terminating, is its root. It is only info while its pods are within their grace periods.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    needs=(Namespace.kind,),
    candidates=lambda context: context.snapshot.indexed(TERMINATING_NAMESPACES).values(),
    judge=_judge,
    reports=Trouble.STAYS_TERMINATING,
    after=(Trouble.LINGERING, Trouble.STALLED),
    layer=Layer.DEPENDENCY,
    is_mended=_is_mended,
)
