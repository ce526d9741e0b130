"""Workloads whose own errors are about one address: outside the cluster, or of a Service whose pods are Ready."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from health.dependencies.calls import calls_that_fit, ports_of
from health.dependencies.cluster_dns import dns_serving
from health.dependencies.complaints import SOON_AFTER, Complaint
from health.dependencies.outside_causes import complaint_in
from health.dependencies.releases import release_behind
from health.dependencies.serving import serving_at, serving_of
from health.engine.commands import logs
from health.engine.context import Context
from health.engine.rule import Cause
from health.engine.troubles import Trouble
from health.findings import Certainty, Finding
from health.objects.meta import Ref
from health.objects.service import Service
from health.pods.explanation import Explanation
from health.pods.shared_failures import failure_of, pods_with_findings
from health.rules.cluster.same_error.groups import Group, Source
from health.text.parts import NOTHING
from health.text.saying import quote, say
from health.wordings.crash_texts import Crash
from health.wordings.lookups import is_unanswered_lookup
from health.workloads.pod_findings import summaries_of

# What follows "3 workloads", by the detail of their crash.
_FAILURES = {
    "dependency": "can't reach {it}",
    "dns": "can't look up {it}",
    "tls": "reject the certificate of {it}",
    "credentials": "have their credentials refused by {it}",
    "too-many-connections": "are refused by {it} for too many connections",
    "read-only-database": "can't write to {it}, which is read-only",
}
# Only a database says these, so they need no address.
_OF_A_DATABASE = ("too-many-connections", "read-only-database")
_SQL_PORTS = {1433, 1521, 3306, 5432, 6432, 26257, 27017}
_OUTSIDE = "Address"


def _is_an_unexplained_call(finding: Finding) -> bool:
    return finding.detail in _FAILURES and bool(finding.facts.program) and not finding.facts.blames


def _groups(context: Context) -> Iterator[Group]:
    found = []
    for _, finding in pods_with_findings(context, Trouble.CONTAINER_FAILS, where=_is_an_unexplained_call):
        if (complaint := complaint_in(finding, context)) and (crash := complaint.crash):
            release = release_behind(complaint)
            if not (release and release.may_bring_a_host):
                found.append((complaint, crash.detail, _things_meant(complaint, crash)))
    # An error with no address is about the one Service that most of those who have it call.
    votes = Counter(thing for _, _, things in found for thing in things)
    members = defaultdict(list)
    for complaint, detail, things in found:
        first, second, *_ = *sorted(things, key=lambda thing: -votes[thing]), None, None
        if first and not (second and votes[second] == votes[first]):
            members[first, detail].append(complaint)
    for (shared, detail), complaints in members.items():
        if detail == "credentials" and not _is_one_refusal(complaints):
            continue
        serving = serving_at(shared, context)
        is_named = any(each.crash and each.crash.addresses for each in complaints)
        yield Group(
            shared,
            [failure_of(each.pod, each.since, context, detail) for each in complaints],
            detail,
            is_public=shared.kind != _OUTSIDE,
            is_lasting=False,
            workload=serving.workloads[0] if serving and len(serving.workloads) == 1 else None,
            certainty=Certainty.SHOWN if is_named and shared.kind in (_OUTSIDE, Service.kind) else Certainty.LIKELY,
        )


def _is_one_refusal(complaints: list[Complaint]) -> bool:
    """Users who are refused at different times each have a wrong password of their own."""
    onsets = [each.since for each in complaints]
    return len({each.crash.target for each in complaints if each.crash}) == 1 or max(onsets) - min(onsets) <= SOON_AFTER


def _things_meant(complaint: Complaint, crash: Crash) -> list[Ref]:
    calls = calls_that_fit(complaint, [crash.detail])
    should_resolve = any(call.is_named and _had_its_name(call.service, complaint) for call in calls)
    if crash.detail == "dns" and (should_resolve or is_unanswered_lookup(crash.line)):
        dns = dns_serving(complaint.context)
        return dns.workloads[:1] if dns and dns.ready and not complaint.pod.spec.host_network else []
    if crash.detail == "dns" and calls:
        return []
    if named := [call.service.ref for call in calls if call.is_named]:
        return named[:1]
    if address := next((each for each in crash.addresses if each.is_surely_one), None):
        return [] if address.is_loopback else [Ref(_OUTSIDE, "", address.host)]
    if crash.detail not in _OF_A_DATABASE:
        return []
    databases = [call for call in calls if ports_of(call.service) & _SQL_PORTS]
    return [call.service.ref for call in databases or calls]


def _had_its_name(service: Service, complaint: Complaint) -> bool:
    """A name under a headless Service is gone while its pod is."""
    created = service.metadata.creation_timestamp
    return not service.is_headless and not (created and created > complaint.failed_at)


def _explain(group: Group, context: Context) -> Explanation:
    first, shared = group.failures[0], group.shared
    finding = context.found.get(Trouble.CONTAINER_FAILS, first.pod)
    assert finding
    evidence, own_steps = summaries_of([finding]), finding.texts.remedy
    if shared.kind == _OUTSIDE:
        why = say(_FAILURES[group.error], it=quote(first.pod, shared.name))
        return Explanation(why=why, steps=own_steps, evidence=evidence)
    service = context.snapshot.get(shared)
    serving = serving_of(service, context) if isinstance(service, Service) else dns_serving(context)
    why = say(_FAILURES[group.error], it=say("{it:kind}", it=shared))
    if not isinstance(service, Service):
        why = say("fail to look up names, though {dns:kind}, the cluster's DNS, is Ready", dns=shared)
    server = serving.ready[0] if serving and serving.ready else None
    nodes = {each.node for each in group.failures}
    return Explanation(
        why=why,
        steps=[
            say("Its log should say why:") if server else NOTHING,
            logs(server, server.spec.containers[0].name, context) if server and server.spec.containers else NOTHING,
            *(step for step in own_steps if not (server and step.is_command)),
        ],
        evidence=[
            say("Its pods are Ready, so their probes don't see this.") if server else NOTHING,
            say("All that fail are on {node:node}, so its network may be the fault.", node=Ref("Node", "", first.node))
            if len(nodes) == 1 and len(context.snapshot.nodes) > 1 and group.error in ("dns", "dependency")
            else NOTHING,
            *evidence,
        ],
    )


ADDRESS = Source(
    Cause(
        "Their own errors are about one address: outside the cluster, or of a Service whose pods are Ready, such as a "
        "database that is read-only or takes no more connections.",
        "Start with what is at that address. Restarting or rolling back its callers won't help.",
        title="one address failing several workloads",
    ),
    _groups,
    _explain,
    (Trouble.CONTAINER_FAILS,),
)
