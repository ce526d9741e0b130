"""What an ailing custom resource depends on, and what depends on it."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.custom_kinds import as_owner, plain_kind
from health.objects.custom_resource import CUSTOM_BY_NAME, CustomResource, Mention
from health.objects.index import Index
from health.objects.meta import Ref
from health.objects.workloads import DaemonSet, Deployment, StatefulSet
from health.util import lazy_re as re
from health.wordings.status_words import is_an_echo
from health.workloads.custom_status import Ailment, has_overall_condition
from health.workloads.pod_findings import findings_on, pods_of

WORKLOAD_TROUBLES = (Trouble.BAD_ROLLOUT, Trouble.CANNOT_CREATE_PODS, Trouble.DOES_NOT_SERVE)
_QUOTED_NAME = re.compile(r"""["'](?:([a-z0-9-]+)/)?([a-z0-9][a-z0-9.-]*)["']""")
# As Flux's health checks write it.
_NAMED_WORKLOAD = re.compile(r"\b(Deployment|StatefulSet|DaemonSet)/([a-z0-9-]+)/([a-z0-9.-]+)")
# An error from long before or after its pods failed is about something else.
_SAME_TIME = timedelta(minutes=10)


def _series_of(run: CustomResource) -> object:
    return run.kind, run.namespace, run.controller


_BY_SERIES = Index(CustomResource, keys=lambda each: (_series_of(each),))


def found_by(mention: Mention, resource: CustomResource, context: Context) -> CustomResource | None:
    """A kind that is only a field's name, such as `source`, may be the end of the real one."""
    for other in context.snapshot.indexed(CUSTOM_BY_NAME).get(mention.name, {}).values():
        kind = plain_kind(other.kind)
        is_kind = kind == mention.kind or (mention.kind[0].islower() and kind.lower().endswith(mention.kind.lower()))
        if is_kind and other is not resource and other.namespace in ("", mention.namespace or resource.namespace):
            return other
    return None


def depended_on(resource: CustomResource, ailment: Ailment, context: Context) -> Iterator[Ref]:
    """The custom resources that it refers to, that its error names, and that it sums up as their owner."""
    snapshot = context.snapshot
    yield from (other.ref for each in resource.refers_to if (other := found_by(each, resource, context)))
    said = ailment.said.lower()
    for namespace, name in _QUOTED_NAME.findall(ailment.said):
        for other in snapshot.indexed(CUSTOM_BY_NAME).get(name, {}).values():
            is_meant = plain_kind(other.kind).lower() in said or (other.kind == resource.kind and "depend" in said)
            if is_meant and other is not resource and other.namespace in ("", namespace or resource.namespace):
                yield other.ref
    children = snapshot.children_of(_as_owner(resource))
    yield from (each.ref for each in children if isinstance(each, CustomResource))


def is_past(run: CustomResource, context: Context) -> bool:
    """Something that ran once and failed is of no interest if it has been run again, or if its owner tells."""
    owner, created = context.snapshot.custom_controller(run), run.metadata.creation_timestamp
    if owner and has_overall_condition(owner):
        return True
    newest, series = _newest_runs(context), _series_of(run)
    if series not in newest:
        times = (each.metadata.creation_timestamp for each in context.snapshot.indexed(_BY_SERIES)[series].values())
        newest[series] = max(filter(None, times), default=None)
    return created is not None and created != newest[series]


@once_per_poll
def _newest_runs(context: Context) -> dict[object, datetime | None]:
    return {}


def unread_dependency(resource: CustomResource, context: Context) -> Mention | None:
    """What it refers to first, if that is not read: a secret store or an issuer, say."""
    for each in resource.refers_to:
        if not re.search(r"secret(key)?$|configmap|serviceaccount|target", each.kind.lower()):
            is_cluster_wide = each.kind.startswith("Cluster")
            placed = Mention(each.kind, each.name, "" if is_cluster_wide else each.namespace or resource.namespace)
            return None if found_by(each, resource, context) else placed
    return None


def missing_secrets(resource: CustomResource, ailment: Ailment, context: Context) -> list[Finding]:
    """The findings on the Secrets that it should make. One whose error is that a Secret is not found only reads it."""
    names = resource.secrets or ((resource.name,) if plain_kind(resource.kind).endswith("Secret") else ())
    made = [name for name in names if f'"{name}" not found' not in ailment.said]
    found = (context.found.get(Trouble.MISSING, Ref("Secret", resource.namespace, name)) for name in made)
    return list(filter(None, found))


def own_workloads(resource: CustomResource, context: Context, depth: int = 3) -> list[Ref]:
    """Also through other custom resources, as a Kafka has its pods through a StrimziPodSet."""
    snapshot, workloads = context.snapshot, set()
    for child in snapshot.children_of(_as_owner(resource)):
        if child.full_controller_kind != resource.kind:
            continue
        if isinstance(child, Deployment | StatefulSet | DaemonSet):
            workloads.add(child.ref)
        elif child.kind in ("Pod", "ReplicaSet"):
            workloads.add(_as_owner(resource))
        elif isinstance(child, CustomResource) and depth:
            workloads.update(own_workloads(child, context, depth - 1))
    return sorted(workloads)


def named_workloads(resource: CustomResource, ailment: Ailment, context: Context) -> list[Ref]:
    """Those that it doesn't own, but deploys, scales or waits for."""
    mentioned = [Ref(each.kind, each.namespace or resource.namespace, each.name) for each in resource.refers_to]
    labelled = _failing_by_maker(context).get((resource.kind.partition(".")[2], resource.namespace, resource.name), [])
    return [*map(Ref._make, _NAMED_WORKLOAD.findall(ailment.said)), *mentioned, *labelled]


@once_per_poll
def _failing_by_maker(context: Context) -> dict[tuple[str, str, str], list[Ref]]:
    """By the labels `GROUP/namespace` and `GROUP/name`, which Flux puts on what it applies."""
    made: dict[tuple[str, str, str], list[Ref]] = {}
    for finding in (each for trouble in WORKLOAD_TROUBLES for each in context.found.all(trouble)):
        for key, name in finding.labels.items():
            group, _, last = key.partition("/")
            if last == "name" and (namespace := finding.labels.get(f"{group}/namespace")):
                made.setdefault((group, namespace, name), []).append(finding.ref)
    return made


def failures_in(workloads: list[Ref], context: Context) -> list[Finding]:
    """Of the workloads, and then of their pods."""
    found = [context.found.get(trouble, each) for trouble in WORKLOAD_TROUBLES for each in workloads]
    pods = [pod for each in workloads for pod in pods_of(each, context) if not pod.is_ready]
    return [*filter(None, found), *findings_on(pods, context)]


def only_echoes(ailment: Ailment) -> bool:
    """It gives no cause of its own: at most it says that its pods or its node are not well."""
    return not ailment.has_error or is_an_echo(ailment.said)


def failures_it_explains(resource: CustomResource, ailment: Ailment, context: Context) -> list[Finding]:
    """Those of its workloads and its node, if they began with its error and have no known reason of their own."""
    if ailment.is_partial or ailment.is_over or only_echoes(ailment):
        return []
    failures = failures_in(own_workloads(resource, context), context)
    if not all(map(_has_no_known_reason, failures)):
        return []
    failures += filter(None, [context.found.get(Trouble.KUBELET_AWAY, Ref("Node", "", resource.status.node))])
    began = min((each.since for each in failures), default=None)
    return failures if began and ailment.since and abs(ailment.since - began) <= _SAME_TIME else []


def _has_no_known_reason(finding: Finding) -> bool:
    is_unwell = finding.cause == "crash-loop" or finding.trouble is Trouble.PROBE_FAILS
    return finding.trouble is Trouble.DOES_NOT_SERVE or (is_unwell and not finding.detail and not finding.facts.blames)


def _as_owner(resource: CustomResource) -> Ref:
    return Ref(as_owner(resource.kind), resource.namespace, resource.name)
