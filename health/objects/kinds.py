"""The built-in kinds that kubevitals reads. Polls, dumps, the store and `doctor` all follow this list."""

from collections.abc import Iterable

from health.objects import (
    admission,
    api_service,
    autoscaler,
    budget,
    config_map,
    control_plane,
    cron_job,
    event,
    ingress,
    network_policy,
    node,
    pod,
    quota,
    revisions,
    service,
    storage,
    volume_attachment,
    workloads,
)
from health.objects.custom_kinds import is_custom
from health.objects.custom_resource import CustomResource
from health.objects.meta import KubeObject
from health.objects.other_kinds import OTHER_SPECS
from health.objects.spec import KindSpec, Need

SPECS: dict[str, KindSpec] = {
    spec.kind: spec
    for spec in (
        node.NODE,
        pod.POD,
        event.EVENT,
        node.NODE_LEASE,
        workloads.DEPLOYMENT,
        workloads.REPLICA_SET,
        workloads.STATEFUL_SET,
        workloads.DAEMON_SET,
        workloads.JOB,
        budget.POD_DISRUPTION_BUDGET,
        quota.RESOURCE_QUOTA,
        volume_attachment.VOLUME_ATTACHMENT,
        cron_job.CRON_JOB,
        revisions.CONTROLLER_REVISION,
        storage.CLAIM,
        storage.VOLUME,
        storage.STORAGE_CLASS,
        service.SERVICE,
        ingress.INGRESS,
        network_policy.NETWORK_POLICY,
        config_map.CONFIG_MAP,
        autoscaler.AUTOSCALER,
        api_service.API_SERVICE,
        control_plane.NAMESPACE,
        control_plane.VALIDATING_WEBHOOKS,
        control_plane.MUTATING_WEBHOOKS,
        control_plane.LEADER_LEASE,
        admission.LIMIT_RANGE,
        admission.SERVICE_ACCOUNT,
        admission.PRIORITY_CLASS,
    )
}

KINDS: dict[str, type[KubeObject]] = {kind: spec.type for kind, spec in SPECS.items()}
NEEDED_KINDS = tuple(kind for kind, spec in SPECS.items() if spec.need is Need.REQUIRED)
EVENT_SUBJECTS = frozenset(kind for kind, spec in SPECS.items() if spec.keeps_events)


def is_extra(kind: str) -> bool:
    """It is not in `SPECS`, and is read only in the clusters that call for it."""
    return is_custom(kind) or kind in OTHER_SPECS


def type_of(kind: str) -> type[KubeObject]:
    """The struct that an object of this kind is kept and stored as."""
    return CustomResource if is_extra(kind) else KINDS[kind]


def without_optional(kinds: Iterable[str]) -> list[str]:
    """Those whose absence makes a cluster count as only partly seen."""
    return [kind for kind in kinds if (SPECS[kind].need is not Need.OPTIONAL if kind in SPECS else not is_extra(kind))]
