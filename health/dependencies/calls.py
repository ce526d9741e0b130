"""Which Services a container calls: those that its template names, and those that its error does."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from health.dependencies.complaints import Complaint, container_mark, wording_mark
from health.engine.context import Context
from health.objects.digests import digest_of
from health.objects.index import Index
from health.objects.service import Service
from health.objects.template import TemplateContainer
from health.pods.memo import once_per
from health.state.snapshot import Snapshot
from health.wordings.crash_texts import is_its_own_error, last_statements, ports_meant
from health.wordings.hosts import Address, addresses_in, service_names

# What a program says when the other end is away. A wrong password, say, shows that it is there.
UNANSWERED = ("dependency", "dns")
# OTLP, Zipkin, Jaeger, StatsD and Datadog. Programs carry on when their traces and metrics can't be sent.
_TELEMETRY_PORTS = {4317, 4318, 9411, 6831, 14250, 14268, 8125, 8126}


def mark_of(namespace: str, name: str) -> str:
    """What `TemplateContainer.hosts` holds for a Service. A template of the same namespace may leave that out."""
    return digest_of(f"{name}.{namespace}" if namespace else name)


def _keys_of(service: Service) -> Iterator[tuple[str, str]]:
    near, anywhere = mark_of("", service.name), mark_of(service.namespace, service.name)
    yield from ((service.namespace, near), ("", anywhere), ("", service.spec.cluster_ip))


_BY_HOST = Index(Service, keys=_keys_of)


class Call(NamedTuple):
    service: Service
    # Whether its error names it, and at which port, if it says.
    is_named: bool = False
    port: int = 0


def called_by(containers: Iterable[TemplateContainer], namespace: str, snapshot: Snapshot) -> list[Service]:
    return _services((mark for container in containers for mark in container.hosts), namespace, snapshot)


@once_per(container_mark)
def services_named_by(complaint: Complaint, context: Context) -> list[Service]:
    """In its template."""
    return called_by([complaint.container], complaint.pod.namespace, context.snapshot)


def service_at(address: Address, namespace: str, snapshot: Snapshot) -> Service | None:
    marks = [address.host] if address.is_ip else map(digest_of, service_names(address.host))
    return next(iter(_services(marks, namespace, snapshot)), None)


def _services(marks: Iterable[str], namespace: str, snapshot: Snapshot) -> list[Service]:
    keys = [(where, mark) for mark in marks for where in (namespace, "")]
    by_host = snapshot.indexed(_BY_HOST) if keys else {}
    return list({each.key: each for key in keys for each in by_host.get(key, {}).values()}.values())


def calls_that_fit(complaint: Complaint, details: Iterable[str] = UNANSWERED) -> list[Call]:
    """The calls whose failing could be what it complains of. None if its error is about something else."""
    is_about_a_call = complaint.crash is None or complaint.crash.detail in details
    return _calls_meant(complaint, complaint.context) if is_about_a_call else []


@once_per(wording_mark)
def _calls_meant(complaint: Complaint, context: Context) -> list[Call]:
    snapshot, namespace = context.snapshot, complaint.pod.namespace
    addresses = complaint.crash.addresses if complaint.crash else ()
    if named := [Call(it, True, at.port) for at in addresses if (it := service_at(at, namespace, snapshot))]:
        return named
    known = services_named_by(complaint, context)
    if other := next((each for each in addresses if each.is_surely_one), None):
        # A headless Service's name leads straight to a pod's address.
        direct = [each for each in known if each.is_headless and other.is_ip and not other.is_loopback]
        return [Call(each, port=other.port) for each in direct if any(p.target == other.port for p in each.spec.ports)]
    return _calls_by_its_words(complaint, known)


def _calls_by_its_words(complaint: Complaint, known: list[Service]) -> list[Call]:
    """For when it gives no address."""
    crash, line = complaint.crash, complaint.line
    words = set(re.findall(r"[\w-]+", line.lower())) if crash or not is_its_own_error(line) else set()
    if mentioned := [Call(each, is_named=crash is not None) for each in known if each.name in words]:
        return mentioned
    if not (crash or complaint.is_silent):
        return []
    if crash:
        # A program that takes its addresses from a file often logs them just before it tries them.
        logged = (at for each in last_statements(complaint.words) for at in addresses_in(each) if at.is_surely_one)
        found = (service_at(at, complaint.pod.namespace, complaint.context.snapshot) for at in logged)
        known = list({each.key: each for each in (*known, *filter(None, found))}.values())
    if meant := ports_meant(line):
        known = [each for each in known if ports_of(each) & meant or ports_meant(each.name) & meant]
    return [Call(each) for each in known if complaint.is_waiting or not ports_of(each) & _TELEMETRY_PORTS]


def ports_of(service: Service) -> set[int | str]:
    return {number for port in service.spec.ports for number in (port.port, port.target)}
