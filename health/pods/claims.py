"""Which pods wait for which claims, and what their waiting explains."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble, TroubleOf
from health.objects.event import Event
from health.objects.index import Subset
from health.objects.meta import Ref, object_key
from health.objects.pod import PENDING_PODS, Pod
from health.objects.storage import PersistentVolumeClaim
from health.pods.memo import once_per


def claim_names_by_volume(pod: Pod) -> dict[str, str]:
    """By the name that the pod gives each volume. An ephemeral volume's claim is named after the pod."""
    return {
        volume.name: source.claim_name if (source := volume.persistent_volume_claim) else f"{pod.name}-{volume.name}"
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral
    }


_PENDING_WITH_CLAIMS = Subset(
    Pod, where=lambda pod: not pod.spec.scheduling_gates and claim_names_by_volume(pod), within=PENDING_PODS
)


def claims_of(pod: Pod, context: Context) -> list[PersistentVolumeClaim]:
    """Those of its claims that the snapshot has."""
    claims = context.snapshot.all(PersistentVolumeClaim)
    keys = [object_key(pod.namespace, name) for name in claim_names_by_volume(pod).values()]
    return [claims[key] for key in keys if key in claims]


def is_unbound(claim: PersistentVolumeClaim) -> bool:
    # A manifest that was never applied has no phase.
    return claim.status.phase in ("Pending", "Lost")


@once_per_poll
def pods_by_unbound_claim(context: Context) -> dict[Ref, list[Pod]]:
    waiting = defaultdict(list)
    for pod in context.snapshot.indexed(_PENDING_WITH_CLAIMS).values():
        for claim in filter(is_unbound, claims_of(pod, context)):
            waiting[claim.ref].append(pod)
    return dict(waiting)


def held_up_by(pods: Iterable[Pod], context: Context, *of_workload: Trouble) -> Iterator[TroubleOf]:
    """The findings that follow from these pods' waiting. A workload's do only if none of its pods fails otherwise."""
    for pod in pods:
        yield Trouble.PENDING, pod.ref
        if (owner := context.snapshot.top_owner(pod)) and _is_well_or_waiting(owner, context):
            yield from ((trouble, owner) for trouble in of_workload)


@once_per()
def _is_well_or_waiting(workload: Ref, context: Context) -> bool:
    pods = context.snapshot.pods_of(workload)
    return all(pod.is_ready or pod.is_terminating or pod.is_finished or has_not_begun(pod) for pod in pods)


def has_not_begun(pod: Pod) -> bool:
    """The kubelet mounts every volume before it so much as pulls an image."""
    return pod.status.phase == "Pending" and all(
        status.state.waiting and status.state.waiting.reason in ("", "ContainerCreating", "PodInitializing")
        for status in pod.all_statuses
    )


def is_multi_attach(event: Event) -> bool:
    """Whether it says that the pod's volume is attached to another node. Newer releases use the second wording."""
    return "Multi-Attach" in event.message or "Waiting for detach" in event.message
