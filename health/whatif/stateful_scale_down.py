"""Which pods go when a StatefulSet is scaled down, and what becomes of their claims."""

from health.objects.pod import Pod
from health.objects.workloads import StatefulSet
from health.state.snapshot import Snapshot
from health.text.words import count_of, some_of
from health.whatif.common import RemovedPod, ScaleDown
from health.whatif.replacement import first_unready


def stateful_scale_down(owner: StatefulSet, replicas: int, snapshot: Snapshot) -> ScaleDown:
    pods = {
        position: pod for pod in snapshot.pods_of(owner.ref) if (position := owner.position_of(pod.name)) is not None
    }
    condemned = [pods[position] for position in sorted(pods, reverse=True) if not 0 <= position < replicas]
    going = [pod for pod in condemned if not pod.is_terminating]
    if not going:
        active = sum(not pod.is_terminating for pod in pods.values())
        return ScaleDown([], None, [f"No pod goes: {owner.key} has {count_of(active, 'active pod')}."])
    first = owner.spec.ordinals.start
    staying = f"{first} to {first + replicas - 1}" if replicas > 1 else f"{first}"
    why = f"only {'ordinals' if replicas > 1 else 'ordinal'} {staying} would stay" if replicas else "no pod would stay"
    waits = _waits(owner, condemned, replicas, snapshot) if owner.is_ordered else {}
    removed = [
        RemovedPod(pod.namespace, pod.name, pod.node or None, "ordinal", why + waits.get(pod.name, "")) for pod in going
    ]
    order = "They go one at a time, each once the one before has stopped." if owner.is_ordered else "They go at once."
    return ScaleDown(removed, None, [*[order] * (len(going) > 1), *_about_claims(owner, going)])


def _waits(owner: StatefulSet, condemned: list[Pod], replicas: int, snapshot: Snapshot) -> dict[str, str]:
    """None goes while a pod that stays is unhealthy. An unhealthy one goes only if no lower one is unhealthy too."""
    holder, waits = first_unready(owner, replicas, snapshot), {}
    unhealthy = [pod for pod in condemned if not pod.is_ready]
    for pod in condemned:
        if not holder and not pod.is_ready and not pod.is_terminating and pod is not unhealthy[-1]:
            holder = unhealthy[-1].name
        if holder:
            waits[pod.name] = f", but the scale-down waits until {holder} is Ready"
    return waits


def _about_claims(owner: StatefulSet, going: list[Pod]) -> list[str]:
    names = some_of([claim for pod in going for claim in owner.claims_of(pod.name)], 3)
    if not owner.spec.volume_claim_templates:
        return []
    if owner.spec.persistent_volume_claim_retention_policy.when_scaled == "Delete":
        return [f"Their claims are deleted too ({names}), and so is the data, unless its volume's policy is Retain."]
    return [f"Their claims are kept ({names}), and are used again if it is scaled back up."]
