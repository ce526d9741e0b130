"""`route-broken`."""

from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Annotated, ClassVar
from zlib import crc32

from health.engine.commands import describe, edit, kubectl
from health.engine.context import Context
from health.engine.onset import onset
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Layer, Shown, Trouble
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.control_plane import TERMINATING_NAMESPACES
from health.objects.event import Event
from health.objects.index import Index
from health.objects.ingress import INGRESSES_BY_BACKEND, INGRESSES_WITHOUT_ADDRESS, Ingress, Route
from health.objects.service import Service
from health.pods.events import event_line, latest_event
from health.text.parts import NOTHING, Text
from health.text.saying import as_sentence, listed, quote, say
from health.util import lazy_re as re


class _Thresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "route-broken"
    warning_after: Annotated[timedelta, "How long it may lack a backend or an address before a warning."] = timedelta(
        minutes=5
    )


_CAUSES = {
    "backend": Cause(
        "It sends requests to a Service, or a port of one, that does not exist. One that only redirects needs none.",
        "Correct the backend, or create the Service. Remove the route if it is no longer wanted.",
        title="route to a missing backend",
    ),
    "no-address": Cause(
        "It has no address, and its controller reports an error.",
        "Act on the controller's error. It tries again by itself, and its log has more.",
        title="Ingress without an address",
    ),
}
# Controllers name their events freely, but alike. A warning that is none of these leaves the Ingress working.
_FAILED = re.compile(r"Fail|Error|Reject|Invalid|^Sync$|^Translate$")
_SUCCEEDED = re.compile(r"Success|^AddedOrUpdated")
# These also write events about an Ingress, and have no part in its address.
_BYSTANDERS = re.compile(r"cert-?manager|certificate|external-dns|kyverno|gatekeeper|policy", re.IGNORECASE)
_REQUEST_IDS = re.compile(r"[0-9a-f-]{16,}")
# The classes of controllers that, unlike ingress-nginx, don't take a targetPort for the Service's port.
_ONLY_SERVICE_PORTS = re.compile(r"\b(traefik|alb|gce|contour|istio|kong|cilium)\b")
_MOST_SHOWN = 5
_SERVICES_BY_NAMESPACE = Index(Service, keys=lambda service: (service.namespace,))


def _candidates(context: Context) -> list[Ingress]:
    snapshot = context.snapshot
    suspects = {
        each.key: each for each in snapshot.indexed(INGRESSES_WITHOUT_ADDRESS).values() if snapshot.events_about(each)
    }
    for (service, port), ingresses in snapshot.indexed(INGRESSES_BY_BACKEND).items():
        if not _has_port(snapshot.all(Service).get(service), port):
            suspects |= {each.key: each for each in ingresses.values()}
    earlier = (snapshot.all(Ingress).get(finding.ref.key) for finding in context.earlier.all(_Thresholds.rule))
    return list((suspects | {each.key: each for each in earlier if each}).values())


def _has_port(service: Service | None, port: int | str) -> bool:
    """A Service that only gives out names or addresses need not declare its ports."""
    if service is None:
        return False
    if not port or service.spec.type == "ExternalName" or not service.spec.ports:
        return True
    return any(str(port) in (each.name, str(each.port)) for each in service.spec.ports)


def _broken_routes(ingress: Ingress, context: Context) -> list[Route]:
    services = context.snapshot.all(Service)
    return [route for route in ingress.routes if not _has_port(services.get(route.service.key), route.port)]


def _judge(ingress: Ingress, context: Context) -> Verdict | Undecided | None:
    snapshot, earlier = context.snapshot, context.earlier.get(_Thresholds.rule, ingress.ref)
    if ingress.is_terminating or ingress.namespace in snapshot.indexed(TERMINATING_NAMESPACES):
        return None
    limit = context.thresholds(_Thresholds, ingress.namespace).warning_after
    knows_services = snapshot.knows(Service.kind) and not snapshot.unreadable.get(Service.kind)
    errors = _controller_errors(ingress, context)
    if knows_services and (broken := _broken_routes(ingress, context)):
        return _without_backend(ingress, broken, latest_event(errors, context), earlier, limit, context)
    has_address = ingress.key not in snapshot.indexed(INGRESSES_WITHOUT_ADDRESS)
    if not has_address and (error := latest_event(errors, context)):
        since = min(
            [snapshot.first_seen(each) or context.now for each in errors] + ([earlier.since] if earlier else [])
        )
        if context.now - since > limit:
            return _without_address(ingress, error, since, context)
    # A controller that backs off writes its error less often than events expire.
    is_unsettled = earlier and (not knows_services if earlier.cause == "backend" else not has_address)
    return UNDECIDED if is_unsettled and not _has_succeeded(ingress, context) else None


def _events_of_controller(ingress: Ingress, context: Context) -> list[Event]:
    events = context.snapshot.events_about(ingress)
    return [
        each
        for each in events
        if each.involved_object.uid in ("", ingress.uid) and not _BYSTANDERS.search(each.reporter)
    ]


def _is_error(event: Event) -> bool:
    return event.type == "Warning" and _FAILED.search(event.reason) is not None


def _has_succeeded(ingress: Ingress, context: Context) -> bool:
    """Whether that is its controller's last word. Some never set an address."""
    outcomes = [e for e in _events_of_controller(ingress, context) if _is_error(e) or _SUCCEEDED.search(e.reason)]
    last = latest_event(outcomes, context)
    return last is not None and not _is_error(last)


def _controller_errors(ingress: Ingress, context: Context) -> list[Event]:
    return [] if _has_succeeded(ingress, context) else list(filter(_is_error, _events_of_controller(ingress, context)))


def _without_backend(
    ingress: Ingress,
    broken: list[Route],
    error: Event | None,
    earlier: Finding | None,
    limit: timedelta,
    context: Context,
) -> Verdict:
    is_refused = error or _ONLY_SERVICE_PORTS.search(ingress.class_name)
    certain = [route for route in broken if is_refused or not _names_target_port(route, context)]
    route = (certain or broken)[0]
    edit_of = max(
        (each for each in ingress.metadata.editors if each.at), key=lambda each: each.at or context.now, default=None
    )
    edited = edit_of.at if edit_of else None
    since = onset(edited or ingress.metadata.creation_timestamp, earlier, context)
    others = [as_sentence(_fault_of(each, ingress, context)) for each in dict.fromkeys(broken) if each != route]
    unserved = context.found.get(Trouble.NO_ENDPOINTS, route.service)
    is_missing = context.snapshot.get(route.service) is None
    return Verdict(
        cause="backend",
        severity=Severity.WARNING if certain and context.now - since > limit else Severity.INFO,
        certainty=None if certain else Certainty.LIKELY,
        since=since,
        summary=say("{ingress:kind}: {fault}", ingress=ingress, fault=_fault_of(route, ingress, context)),
        evidence=[
            _what_exists(route, context),
            NOTHING if certain else say("That is its targetPort, which ingress-nginx accepts, and most others don't."),
            *others[:_MOST_SHOWN],
            say("It was last edited at {at}, by {who}.", at=edited, who=quote(ingress, edit_of.name))
            if edit_of and edited
            else NOTHING,
            event_line(error, context) if error else NOTHING,
        ],
        remedy=[
            _CAUSES["backend"].step,
            kubectl(context, "get", "services", namespace=ingress.namespace),
            edit(ingress.ref, context),
        ],
        explained_by=[Shown(*unserved.trouble_of)] if is_missing and unserved and unserved.severity.is_alarm else [],
        facts=Facts(group_key=route.service.key),
    )


def _names_target_port(route: Route, context: Context) -> bool:
    service = context.snapshot.all(Service).get(route.service.key)
    return service is not None and any(str(each.target) == str(route.port) for each in service.spec.ports)


def _fault_of(route: Route, ingress: Ingress, context: Context) -> Text:
    what = say("its route {url}", url=quote(ingress, route.url)) if route.url else "its default route"
    if context.snapshot.get(route.service) is None:
        return say("{what} goes to {service:kind name}, which does not exist", what=what, service=route.service)
    port = quote(ingress, str(route.port))
    return say(
        "{what} goes to port {port}, which {service:kind name} does not have",
        what=what,
        port=port,
        service=route.service,
    )


def _what_exists(route: Route, context: Context) -> Text:
    services = context.snapshot.all(Service)
    if service := services.get(route.service.key):
        ports = (f"{each.port} ({each.name})" if each.name else str(each.port) for each in service.spec.ports)
        return say(
            "The ports of {it:kind name}: {ports}.", it=service, ports=listed(quote(service, each) for each in ports)
        )
    neighbours = context.snapshot.indexed(_SERVICES_BY_NAMESPACE).get(route.service.namespace, {}).values()
    nearest = get_close_matches(route.service.name, [each.name for each in neighbours], 1, 0.7)
    return (
        say("The nearest name is that of {it:kind name}.", it=route.service._replace(name=nearest[0]))
        if nearest
        else NOTHING
    )


def _without_address(ingress: Ingress, error: Event, since: datetime, context: Context) -> Verdict:
    return Verdict(
        cause="no-address",
        severity=Severity.WARNING,
        since=since,
        summary=say("{ingress:kind} has no address: {said}", ingress=ingress, said=quote(error, error.message, 200)),
        evidence=[event_line(error, context)],
        remedy=[_CAUSES["no-address"].step, describe(ingress.ref, context)],
        # One fault of a controller, such as a right that it lacks, gives each of its Ingresses the same error.
        facts=Facts(group_key=str(crc32(_REQUEST_IDS.sub("", error.message).encode(errors="replace")))),
    )


def _is_mended(finding: Finding, context: Context) -> bool | None:
    ingress = context.snapshot.all(Ingress).get(finding.ref.key)
    if ingress is None or ingress.is_terminating:
        return None
    if finding.cause == "backend":
        return not _broken_routes(ingress, context)
    return bool(ingress.status.load_balancer.ingress) or _has_succeeded(ingress, context)


ROUTE_BROKEN = Rule[Ingress](
    id=_Thresholds.rule,
    kinds=("Ingress",),
    when="A backend's Service or port does not exist, or it has no address and its controller says why. Many "
    "controllers never set an address, so its absence alone is no fault. Ingresses that lack the same Service, or have "
    "the same error, are one incident.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    needs=(Ingress.kind,),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.ROUTES_NOWHERE,
    after=(Trouble.NO_ENDPOINTS,),
    layer=Layer.DEPENDENCY,
    is_mended=_is_mended,
)
