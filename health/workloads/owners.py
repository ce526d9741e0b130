"""Find the workload that a reference names, also if its kind is not built in or not read."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from health.engine.commands import describe
from health.engine.context import Context, once_per_poll
from health.objects.custom_kinds import BUILT_IN_OWNERS, plain_kind
from health.objects.custom_resource import CustomResource
from health.objects.index import Index
from health.objects.meta import KubeObject, Metadata, Ref
from health.objects.owner import Owner
from health.objects.pod import UNSETTLED_PODS, Pod
from health.objects.workloads import Deployment, ReplicaSet, StatefulSet, Workload, WorkloadSpec, WorkloadStatus
from health.pods.status import on_silent_node
from health.text.parts import NOTHING, Text
from health.workloads.custom_status import own_account
from health.workloads.pod_findings import pods_of

_JUDGED_ELSEWHERE = BUILT_IN_OWNERS - {"ReplicationController"}


def _is_other_owner(ref: Ref) -> bool:
    return ref.kind not in _JUDGED_ELSEWHERE and not plain_kind(ref.kind).endswith("Job")


def _keeps_running(pod: Pod) -> bool:
    return pod.spec.restart_policy == "Always"


def _owner_of_unready(pod: Pod) -> tuple[Ref, ...]:
    owner = pod.controller
    return (owner,) if owner and _is_other_owner(owner) and _keeps_running(pod) and not pod.is_ready else ()


def _owner_of_short(replica_set: ReplicaSet) -> tuple[Ref, ...]:
    owner = replica_set.controller
    is_short = replica_set.available < replica_set.desired
    return (owner or replica_set.ref,) if is_short and (owner is None or _is_other_owner(owner)) else ()


_UNREADY_BY_OWNER = Index(Pod, keys=_owner_of_unready, within=UNSETTLED_PODS)
_SHORT_BY_OWNER = Index(ReplicaSet, keys=_owner_of_short)


def other_workloads(context: Context, also: Iterable[Ref]) -> list[Workload]:
    """The owners and lone ReplicaSets that lack a Ready pod, and those among `also`."""
    snapshot = context.snapshot
    refs = {*snapshot.indexed(_UNREADY_BY_OWNER), *snapshot.indexed(_SHORT_BY_OWNER), *also}
    found = (workload_at(ref, context) for ref in sorted(refs))
    return [each for each in found if isinstance(each, Owner) or (isinstance(each, ReplicaSet) and not each.controller)]


def workload_at(ref: Ref, context: Context) -> Workload | None:
    """Of whatever kind."""
    if not _is_other_owner(ref):
        workload = context.snapshot.get(ref)
        return workload if isinstance(workload, Workload) else None
    known = _owners(context)
    if ref not in known:
        known[ref] = _owner(ref, context)
    return known[ref]


def replicas_of(workload: Workload, context: Context) -> list[Pod]:
    """Its pods by name, without those that an operator runs once beside them."""
    return list(workload.pods) if isinstance(workload, Owner) else pods_of(workload.ref, context)


def owner_says(workload: Workload) -> Text:
    """A line of evidence from the status of an owner that is read."""
    return own_account(workload.resource) if isinstance(workload, Owner) and workload.resource else NOTHING


def describe_workload(workload: Workload, context: Context) -> Text:
    """Several operators have a kind called Cluster, so kubectl is given the group."""
    if not isinstance(workload, Owner):
        return describe(workload.ref, context)
    return describe(
        workload.resource.ref if workload.resource else workload.ref._replace(kind=workload.full_kind), context
    )


@once_per_poll
def _owners(context: Context) -> dict[Ref, Owner | None]:
    return {}


def _owner(ref: Ref, context: Context) -> Owner | None:
    snapshot = context.snapshot
    children = snapshot.children_of(ref)
    replica_sets = [each for each in children if isinstance(each, ReplicaSet)]
    pods = [pod for pod in pods_of(ref, context) if _keeps_running(pod)]
    # Its Deployments and StatefulSets are judged themselves, and a pod beside them is only a helper.
    if not (pods or replica_sets) or any(isinstance(each, Deployment | StatefulSet) for each in children):
        return None
    if ref.kind == "ReplicationController" and _predecessor_serves(ref, context):
        return None
    child: KubeObject = replica_sets[0] if replica_sets else pods[0]
    resource = snapshot.custom_controller(child)
    is_paused = resource is not None and resource.is_paused
    # As with a Deployment, a pause holds only the rollout of ReplicaSets.
    wanted = 0 if is_paused and not replica_sets else _wanted(resource, replica_sets, pods, context)
    conditions = resource.status.conditions if resource and replica_sets else ()
    metadata = resource.metadata if resource else Metadata(ref.name, creation_timestamp=_oldest(children))
    return Owner(
        metadata=replace(metadata, namespace=ref.namespace),
        spec=WorkloadSpec(replicas=wanted, paused=is_paused),
        status=WorkloadStatus(available_replicas=sum(pod.is_serving for pod in pods), conditions=conditions),
        kind=ref.kind,
        full_kind=child.full_controller_kind,
        pods=tuple(pods),
        has_replica_sets=bool(replica_sets),
        resource=resource,
    )


def _wanted(resource: CustomResource | None, replica_sets: list[ReplicaSet], pods: list[Pod], context: Context) -> int:
    if resource and resource.replicas is not None:
        return resource.replicas
    if replica_sets:
        # Not their sum: a canary or a preview comes on top of what is needed.
        return max(0 if each.is_terminating else each.desired for each in replica_sets)
    running = [pod for pod in pods if not pod.is_finished]
    return sum(not pod.is_terminating for pod in running) or sum(on_silent_node(pod, context) for pod in running)


def _oldest(children: Iterable[KubeObject]) -> datetime | None:
    return min(filter(None, (each.metadata.creation_timestamp for each in children)), default=None)


def _predecessor_serves(controller: Ref, context: Context) -> bool:
    """OpenShift rolls out by making `web-8` beside `web-7`."""
    stem, _, number = controller.name.rpartition("-")
    before = controller._replace(name=f"{stem}-{int(number) - 1}") if number.isdecimal() else None
    return before is not None and any(pod.is_ready for pod in context.snapshot.pods_of(before))
