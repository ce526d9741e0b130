"""Put a pod's failure down to a Service that it calls, and that has stopped serving or doesn't exist."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain

from health.dependencies.blame import Blame, certainty_if
from health.dependencies.calls import Call, called_by, calls_that_fit, service_at
from health.dependencies.complaints import NOTICED_AFTER, Complaint, last_words_of, template_of
from health.dependencies.onsets import may_have_failed_earlier
from health.dependencies.releases import release_behind
from health.dependencies.service_faults import changed_at, doubtful_ports
from health.dependencies.serving import Serving, serving_of
from health.engine.context import Context
from health.engine.troubles import REPORTING_LAG, Shown, Trouble
from health.findings import Certainty
from health.objects.control_plane import Namespace
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.pods.memo import once_per
from health.text.parts import Text
from health.text.saying import listed, say
from health.util import lazy_re as re
from health.wordings.crash_texts import read_crash
from health.wordings.hosts import service_names
from health.wordings.lookups import is_unanswered_lookup

NO_ROLLBACK = say("The caller recovers by itself once that is mended. Rolling it back or restarting it won't help.")
_INSTALLED_WITHIN = timedelta(minutes=5)
# The words are what programs make of a setting that is not set.
_COULD_BE_A_SERVICE = re.compile(r"(?!(localhost|undefined|null|none|nil|https?)$)[a-z][a-z0-9-]*")


def stopped_service(complaint: Complaint) -> Blame | None:
    found = []
    is_lookup = complaint.crash is not None and complaint.crash.detail == "dns"
    for call in calls_that_fit(complaint):
        # Only a headless Service loses its name along with its pods.
        if is_lookup and (not call.service.is_headless or is_unanswered_lookup(complaint.line)):
            continue
        serving = serving_of(call.service, complaint.context)
        if serving and complaint.workload not in serving.workloads and complaint.pod not in serving.pods[:1]:
            found.append((serving.since or complaint.since, _blame(call, serving, complaint)))
    # Of two that have stopped, the one that did so just before it.
    blames = [(abs(complaint.since - since), blame) for since, blame in found if blame]
    return min(blames, key=lambda each: (not complaint.has_blamed(each[1].on), each[0]))[1] if blames else None


def _blame(call: Call, serving: Serving, complaint: Complaint) -> Blame | None:
    service, context = call.service, complaint.context
    own = Shown(Trouble.NO_ENDPOINTS, service.ref)
    if not serving.ready:
        since = serving.since if serving.workloads or serving.pods else changed_at(service, context)
        if not _stopped_first(call, serving if since is serving.since else serving._replace(since=since), complaint):
            return None
        why, steps = _not_serving((service, since), context)
        is_passing = _come_up_together(serving, complaint)
        return Blame(service.ref, certainty_if(call.is_named), why, steps, [*serving.roots, own], is_passing)
    if _leads_astray(call, serving, complaint):
        steps = [say("Start with the ports of {it:kind}.", it=service), NO_ROLLBACK]
        return _on(call, complaint, say("sends to a port that its pods don't declare"), steps, [own])
    is_new = _come_up_together(serving, complaint)
    if serving.since and _failed_while_it_was_away(call, serving.since, complaint, is_new=is_new):
        state = say("has served again since {at}", at=serving.since)
        return _on(call, complaint, state, [once_it_is_back(complaint)], serving.roots)._replace(is_passing=is_new)
    return None


@once_per(lambda outage: (outage[0].ref, outage[1]))
def _not_serving(outage: tuple[Service, datetime | None], context: Context) -> tuple[Text, list[Text]]:
    """The clause and the steps that all its callers get."""
    service, since = outage
    serving = serving_of(service, context)
    state = say("has had no Ready pod since {at}", at=since) if since else say("has no Ready pod")
    start = listed((serving and serving.workloads) or [service.ref], named="kind")
    return _it_calls(service, state), [say("Start with {it}.", it=start), NO_ROLLBACK]


def _it_calls(service: Service, state: Text) -> Text:
    return say("it calls {service:kind}, which {state}", service=service, state=state)


def _come_up_together(serving: Serving, complaint: Complaint) -> bool:
    """The parts of a new install start at once, and callers crash until what they call has started too."""
    context, caller = complaint.context, complaint.context.snapshot.get(complaint.workload)
    if not (caller and serving.pods and complaint.trouble is Trouble.CONTAINER_FAILS):
        return False
    earliest = ((serving.ready and serving.since) or context.now) - _INSTALLED_WITHIN
    made = (each.metadata.creation_timestamp for each in chain([caller], serving.pods))
    return all(at and at >= earliest for at in made) and all(map(_starts_smoothly, serving.pods))


def _starts_smoothly(pod: Pod) -> bool:
    waits = {status.state.waiting.reason for status in pod.all_statuses if status.state.waiting}
    return bool(pod.node) and not pod.restarts and waits <= {"ContainerCreating", "PodInitializing"}


def _on(call: Call, complaint: Complaint, state: Text, steps: list[Text], roots: Sequence[Shown]) -> Blame:
    return Blame(call.service.ref, certainty_if(call.is_named), _it_calls(call.service, state), steps, roots)


def once_it_is_back(complaint: Complaint) -> Text:
    if complaint.status.state.running:
        return say("It should recover by itself now.")
    return say("Its next restart should succeed, within five minutes. To be quicker, delete the pod.")


def _stopped_first(call: Call, serving: Serving, complaint: Complaint) -> bool:
    since, began = serving.since, complaint.since
    if complaint.has_blamed(call.service.ref):
        return True
    if not call.is_named and complaint.is_alone_since(since):
        return False
    # In a cycle, the first to fail is the root.
    is_later = since is not None and (since, serving.workloads) > (began, [complaint.workload])
    if is_later and complaint.workload in _needed_by(call.service, complaint.context):
        return False
    # A pod that has never got through shows nothing by when it began to fail.
    if not (call.is_named or complaint.is_waiting or (complaint.crash and not complaint.has_been_ready)):
        return complaint.follows(since, serving.lag(complaint.context))
    if since is None:
        return call.is_named or complaint.is_waiting or bool(serving.workloads)
    is_exact = serving.is_exact and not may_have_failed_earlier(complaint.pod)
    return since - began <= (NOTICED_AFTER if is_exact else REPORTING_LAG) or (call.is_named and not serving.is_exact)


@once_per(lambda service: service.key)
def _needed_by(service: Service, context: Context) -> set[Ref]:
    """The workloads that are down, and that its own pods call, at first hand or further on."""
    needed: set[Ref] = set()
    seen, to_visit = {service.key}, [service]
    while to_visit:
        for each in _called_from(to_visit.pop(), context):
            if (serving := serving_of(each, context)) and not serving.ready and each.key not in seen:
                seen.add(each.key)
                needed.update(serving.workloads)
                to_visit.append(each)
    return needed


def _called_from(service: Service, context: Context) -> Iterator[Service]:
    serving, snapshot = serving_of(service, context), context.snapshot
    for pod in serving.pods[:1] if serving else ():
        if template := template_of(pod, context):
            yield from called_by(template.spec.all_containers, pod.namespace, snapshot)
        earlier = context.earlier.get(Trouble.CONTAINER_FAILS, pod.ref)
        for status in pod.all_statuses:
            log = snapshot.logs.get((pod.key, status.name), earlier.facts.log if earlier else None)
            if crash := read_crash(last_words_of(status.last_run, log)):
                yield from filter(None, (service_at(each, pod.namespace, snapshot) for each in crash.addresses))


def _leads_astray(call: Call, serving: Serving, complaint: Complaint) -> bool:
    certain, probable = doubtful_ports(call.service, list(serving.ready))
    if call.service.is_headless or not any(call.port in (0, port.port) for port in probable):
        return False
    is_refused = (call.is_named and certain) or "refused" in complaint.line.lower()
    follows = complaint.follows(changed_at(call.service, complaint.context))
    return bool(is_refused or follows or complaint.has_blamed(call.service.ref))


def _failed_while_it_was_away(call: Call, back_at: datetime, complaint: Complaint, *, is_new: bool) -> bool:
    """A crashed container waits up to five minutes for its next try, and must not be taken for a fault of its own."""
    if complaint.has_blamed(call.service.ref):
        return complaint.failed_at <= back_at + NOTICED_AFTER
    return (call.is_named or is_new) and complaint.failed_at <= back_at


def missing_service(complaint: Complaint) -> Blame | None:
    """A name that a release has just brought is that release's mistake."""
    crash, snapshot, namespace = complaint.crash, complaint.context.snapshot, complaint.pod.namespace
    if not (crash and crash.detail == "dns" and crash.addresses and snapshot.knows(Service.kind)):
        return None
    (address,) = crash.addresses
    names = service_names(address.host)
    if not names or is_unanswered_lookup(crash.line) or service_at(address, namespace, snapshot):
        return None
    name, _, where = names[-1].partition(".")
    if not _COULD_BE_A_SERVICE.fullmatch(name) or name == complaint.pod.name:
        return None
    # `example.com` is no Service in the namespace `com`, and a namespace that we don't read may well have it.
    is_read = (
        where in (namespace, "") or where in snapshot.all(Namespace) or where in snapshot.service_index.namespaces()
    )
    release = release_behind(complaint)
    if not is_read or not complaint.context.policy.watches(where) or (release and release.may_bring_a_host):
        return None
    service = Ref(Service.kind, where or namespace, name)
    why = say("{service:kind} doesn't exist", service=service)
    step = say("Create {service:kind}, or correct the name that this pod is given.", service=service)
    return Blame(service, Certainty.SHOWN, why, [step], [Shown(Trouble.NO_ENDPOINTS, service)])
