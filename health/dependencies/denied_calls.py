"""Put a pod's failure down to a NetworkPolicy that denies a call or a lookup that it needs."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Literal, NamedTuple

from health.dependencies.blame import Blame, certainty_if
from health.dependencies.calls import Call, calls_that_fit
from health.dependencies.cluster_dns import could_be_a_lookup, dns_serving
from health.dependencies.complaints import NOTICED_AFTER, Complaint, wording_mark
from health.dependencies.network_policies import (
    Denial,
    denial_between,
    denial_of_any_dns,
    denial_of_leaving,
    written_at,
)
from health.dependencies.serving import serving_of
from health.dependencies.stopped_services import NO_ROLLBACK
from health.engine.context import Context
from health.engine.troubles import Shown, Trouble
from health.objects.network_policy import NetworkPolicy
from health.objects.service import ServicePort
from health.pods.memo import once_per
from health.text.parts import Text
from health.text.saying import quote, say
from health.whatif.needs import likeness
from health.wordings.crash_texts import is_an_answer
from health.wordings.hosts import Address, service_names
from health.wordings.lookups import is_answered_lookup

# The pods behind a Service nearly always have the same labels.
_MOST_CALLEES = 10
# OpenShift's DNS pods listen on the second.
_DNS_PORTS = (ServicePort(protocol="UDP", port=53), ServicePort(protocol="UDP", port=5353))


class Denied(NamedTuple):
    policy: NetworkPolicy
    cause: Literal["ingress", "egress", "dns"]
    # What it can't reach, and the ports that the policy has to allow.
    callee: Text
    ports: list[int | str]
    # Its own error names that.
    is_named: bool


def denied_call(complaint: Complaint) -> Blame | None:
    if (denied := denied_to(complaint)) is None:
        return None
    policy = denied.policy
    why = say("{policy:kind} keeps it from reaching {callee}", policy=policy, callee=denied.callee)
    steps = [say("Start with {policy:kind}.", policy=policy), NO_ROLLBACK]
    return Blame(policy.ref, certainty_if(denied.is_named), why, steps, [Shown(Trouble.DENIES_A_CALL, policy.ref)])


def denied_to(complaint: Complaint) -> Denied | None:
    """Some network plugins enforce no policy, and others have kinds of their own that allow more. So the error or the
    timing has to point at it too."""
    if not complaint.context.snapshot.all(NetworkPolicy) or is_an_answer(complaint.line):
        return None
    for denied in _denials_of_replicas(complaint, complaint.context):
        at = written_at(denied.policy)
        if complaint.is_alone_since(at):
            continue
        is_later = at is None or at - complaint.since <= NOTICED_AFTER
        # A pod that ran well under the policy is not held up by it.
        is_needed = (denied.is_named or complaint.is_waiting) and is_later and not complaint.has_been_ready
        if is_needed or complaint.follows(at) or complaint.has_blamed(denied.policy.ref):
            return denied
    return None


@once_per(lambda complaint: (wording_mark(complaint), likeness(complaint.pod), complaint.pod.is_ready))
def _denials_of_replicas(complaint: Complaint, context: Context) -> list[Denied]:
    return list(_denials(complaint))


def _denials(complaint: Complaint) -> Iterator[Denied]:
    crash, pod = complaint.crash, complaint.pod
    if could_be_a_lookup(complaint) and not is_answered_lookup(complaint.line) and (denial := _of_dns(complaint)):
        yield Denied(denial.policy, "dns", say("the cluster's DNS"), [53], bool(crash and crash.detail == "dns"))
    calls = calls_that_fit(complaint, ["dependency"])
    for call in calls:
        if denied := _of_call(call, complaint):
            yield denied
    addresses = crash.addresses if crash and crash.detail == "dependency" and not calls else ()
    for address in filter(_is_outside, addresses[:1]):
        if denial := denial_of_leaving(pod, address, complaint.context, may_be_a_pod=_is_private(address)):
            yield Denied(denial.policy, "egress", quote(pod, str(address)), [address.port] * bool(address.port), True)


def _is_outside(address: Address) -> bool:
    if address.is_ip:
        return all(int(part) < 256 for part in address.host.split(".")) and not ip_address(address.host).is_loopback
    return address.is_surely_one and not service_names(address.host)


def _is_private(address: Address) -> bool:
    """Pods' addresses are not kept, and most clusters take them from these ranges."""
    return address.is_ip and address.host.startswith(("10.", "100.", "172.", "192.168."))


def _of_dns(complaint: Complaint) -> Denial | None:
    pod, context, serving = complaint.pod, complaint.context, dns_serving(complaint.context)
    if not (serving and serving.ready):
        return denial_of_any_dns(pod, context)
    denials = [
        denial_between(pod, each, port, context) for each in serving.ready[:_MOST_CALLEES] for port in _DNS_PORTS
    ]
    return denials[0] if all(denials) else None


def _of_call(call: Call, complaint: Complaint) -> Denied | None:
    service, pod, context = call.service, complaint.pod, complaint.context
    serving, callee = serving_of(service, context), say("{service:kind}", service=service)
    if serving is None:
        # The API server, say. The policy goes by its real address and port, which we don't know.
        # Others have no selector because an operator chooses their pods.
        may_be_a_pod = service.key != "default/kubernetes" and service.spec.type != "ExternalName"
        denial = denial_of_leaving(pod, Address(service.name), context, may_be_a_pod=may_be_a_pod)
        return Denied(denial.policy, "egress", callee, [], True) if denial and call.is_named else None
    ports = [each for each in service.spec.ports if each.port == call.port] or service.spec.ports
    callees = [each for each in serving.ready[:_MOST_CALLEES] if each is not pod]
    denials = [denial_between(pod, each, port, context) for each in callees for port in ports]
    if not (denials and all(denials) and (denial := denials[0])):
        return None
    cause: Literal["ingress", "egress"] = "egress" if denial.direction == "Egress" else "ingress"
    return Denied(denial.policy, cause, callee, [each.target for each in ports], call.is_named)
