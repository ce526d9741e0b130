"""`service-unserved`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, ClassVar, NamedTuple
from zlib import crc32

from health.engine.commands import edit
from health.engine.context import Context, once_per_poll
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble
from health.facts import Facts
from health.findings import Severity
from health.objects.pod import Pod
from health.objects.service import Service, declared_ports
from health.state.recent_past import ServiceChange
from health.text.parts import Text
from health.text.saying import listed, quote, say
from health.workloads.selector_misses import idle_workloads, near_miss


class _Thresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "service-unserved"
    warning_after: Annotated[timedelta, "How long its pods may take to follow a change to it."] = timedelta(minutes=1)


_CAUSES = {
    "scaled-to-zero": Cause(
        "The workload that it selects has no replicas.",
        "Scale it up if it should serve.",
        title="Service scaled to zero",
        severity="info",
    ),
    "selector": Cause(
        "No pod has all the labels of its selector. The finding names the pods that come nearest.",
        "Correct the selector, or the pods' labels.",
        title="selector matching no pod",
    ),
    "protocol": Cause(
        "Its pods declare the target port with another protocol.",
        "Give both the same one.",
        title="Service port with another protocol",
    ),
    "port": Cause(
        "None of its pods declares the target port. A pod may listen on a number that it does not declare, so only a "
        "port given by name can be a warning.",
        "Set `targetPort` to a port that the pods have.",
        title="target port not declared",
    ),
}
# With more doubtful Services than this, the search for an unchanged one's near miss is repeated only now and then.
_MANY = 100
_SEARCH_EVERY_SECONDS = 300


class _Fault(NamedTuple):
    cause: str
    why: Text
    steps: Sequence[Text]
    # The change has certainly cut off traffic that used to arrive.
    is_outage: bool = False


class _Facts(Facts, frozen=True):
    selector: str = ""


@once_per_poll
def _candidates(context: Context) -> list[Service]:
    return context.snapshot.service_index.doubtful()


def _judge(service: Service, context: Context) -> Verdict | Undecided | None:
    snapshot, selector = context.snapshot, _as_text(service.spec.selector)
    change = snapshot.history.service_changes.get(service.key)
    if pods := list(snapshot.service_index.selected(service.namespace, service.spec.selector)):
        fault = _of_ports(service, pods, change, context)
    elif idle := idle_workloads(service, context):
        if any(workload.desired for workload in idle):
            # Its pods are wanted but missing, which is the workload's finding.
            return None
        names = listed(idle, named="kind name")
        step = say("If it should serve, scale up {names}.", names=names)
        fault = _Fault("scaled-to-zero", say("{names} is scaled to zero", names=names), [step])
    elif change is None and _may_skip_search(service, selector, context):
        return UNDECIDED
    else:
        fault = _of_selector(service, change, context)
    if fault is None or service.is_terminating:
        return None
    evidence, is_alarm = [say("Its selector is {selector}.", selector=quote(service, selector))], False
    if change:
        old, ports = quote(service, _as_text(change.selector)), quote(service, change.ports)
        before = say("selector {old} and ports {ports}", old=old, ports=ports)
        evidence.append(say("It served until a change seen at {at}. Before, it had {it}.", at=change.at, it=before))
        limit = context.thresholds(_Thresholds, service.namespace).warning_after
        is_alarm = fault.is_outage and context.now - change.at >= limit
    return Verdict(
        cause=fault.cause,
        severity=Severity.WARNING if is_alarm else Severity.INFO,
        since=change.at if change else None,
        summary=say("{service:kind}: {why}", service=service, why=fault.why),
        evidence=evidence,
        remedy=fault.steps,
        facts=_Facts(selector=selector),
    )


def _as_text(selector: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in sorted(selector.items()))


def _may_skip_search(service: Service, selector: str, context: Context) -> bool:
    earlier, previous = context.earlier.get(_Thresholds.rule, service.ref), context.snapshot.previous_poll_at
    if not earlier or not previous or len(_candidates(context)) <= _MANY:
        return False
    # The offset spreads the Services over the polls.
    offset = crc32(earlier.id.encode())
    turns = {(moment.timestamp() + offset) // _SEARCH_EVERY_SECONDS for moment in (previous, context.now)}
    is_same = earlier.cause == "selector" and earlier.facts_as(_Facts).selector == selector
    return is_same and not earlier.severity.is_alarm and len(turns) == 1


def _whose(pod: Pod, context: Context) -> Text:
    owner = context.snapshot.top_owner(pod)
    return say("the pods of {it:kind name}", it=owner) if owner else say("pods like {it:name}", it=pod)


def _of_selector(service: Service, change: ServiceChange | None, context: Context) -> _Fault | None:
    is_outage = change is not None and change.selector != service.spec.selector
    if service.is_headless and not is_outage:
        # Most exist only to give a StatefulSet's pods their names.
        return None
    if miss := near_miss(service, change.selector if change else {}, context):
        has = say("{pods} have {labels}", pods=_whose(miss.pod, context), labels=miss.has)
        why = say("its selector matches no pod: it asks for {wanted}, and {has}", wanted=miss.wanted, has=has)
        step = say("If those are its pods, correct the selector:")
    else:
        why = say("its selector, {it}, matches no pod", it=quote(service, _as_text(service.spec.selector)))
        step = say("If it is not empty on purpose, deploy its pods or correct the selector:")
    if change and is_outage:
        old = quote(service, _as_text(change.selector))
        step = say("Unless pods with the new labels are on their way, set the selector back to {old}:", old=old)
    return _Fault("selector", why, [step, edit(service.ref, context)], is_outage)


def _of_ports(service: Service, pods: list[Pod], change: ServiceChange | None, context: Context) -> _Fault | None:
    untaken = [port for port in service.spec.ports if not any(port.is_taken_by(pod) for pod in pods)]
    certain = [port for port in untaken if not any(port.may_reach(pod) for pod in pods)]
    # An undeclared number beside a declared one, as for metrics, is common and works.
    suspects = certain or (untaken if len(untaken) == len(service.spec.ports) else [])
    if not suspects:
        return None
    lost = [port for port in certain if change and (port.port in change.served or certain == [*service.spec.ports])]
    port, pod = (lost or suspects)[0], min(pods, key=lambda each: each.name)
    target, whose = quote(service, str(port.target)), _whose(pod, context)
    sends = say("port {port} goes to targetPort {target}", port=port.port, target=target)
    if other := port.other_protocol_in(pod):
        sends += say(" over {protocol}", protocol=port.protocol)
        why = say("{sends}, but {whose} declare it as {other}", sends=sends, whose=whose, other=other)
        step = say("If they speak {other}, set the port's protocol to that:", other=other)
        return _Fault("protocol", why, [step, edit(service.ref, context)], bool(lost))
    why = say("{sends}, but {whose} declare {ports}", sends=sends, whose=whose, ports=_ports_of(pod))
    if isinstance(port.target, str):
        step = say(
            "No traffic reaches them on that port. Name a container port {it}, or correct targetPort:", it=target
        )
    else:
        step = say("They may listen on {it} without declaring it. If they don't, correct targetPort:", it=target)
    return _Fault("port", why, [step, edit(service.ref, context)], bool(lost))


def _ports_of(pod: Pod) -> Text:
    ports = [f"{p.name} ({p.container_port})" if p.name else str(p.container_port) for p in declared_ports(pod)]
    return say("only {ports}", ports=listed(quote(pod, each) for each in ports)) if ports else say("no port")


SERVICE_UNSERVED = Rule[Service](
    id=_Thresholds.rule,
    applies_to="Service",
    when="A Service's selector or ports lead to no pod. Many are empty on purpose, so it warns only if polls saw "
    "it serve until a change to its selector or ports. A Service with no selector is not judged, nor is a headless one "
    "unless its selector was changed. Pods that are merely not Ready have findings of their own.",
    severity="info; warning if it served until a change to it",
    causes=_CAUSES,
    thresholds=_Thresholds,
    facts=_Facts,
    needs=("Pod", "Service"),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.NO_ENDPOINTS,
)
