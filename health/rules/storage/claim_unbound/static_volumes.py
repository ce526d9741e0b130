"""Why none of the volumes that were made by hand suits a claim."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.objects.meta import LabelSelector, ResourceList
from health.objects.storage import PersistentVolume, PersistentVolumeClaim
from health.util.quantity import amounts_of

# Limits the work for each claim, in a cluster with thousands of local disks.
_MOST_COMPARED = 500


class Lack(NamedTuple):
    cause: str
    # Follows the volume's name in a sentence.
    what: str
    steps: tuple[str, ...]


class Nearest(NamedTuple):
    volume: PersistentVolume
    # Empty if it suits the claim.
    lacks: list[Lack]


def nearest_volume(claim: PersistentVolumeClaim, context: Context) -> Nearest | None:
    """The volume that it names, else the best of its class, else a free one that only has another class."""
    if claim.spec.volume_name:
        named = context.snapshot.all(PersistentVolume).get(claim.spec.volume_name)
        return Nearest(named, list(_lacks(named, claim, context))) if named else None
    by_class = _static_by_class(context)
    own = by_class.get(claim.class_name or "", [])
    others = [volume for volumes in by_class.values() if volumes is not own for volume in volumes[:_MOST_COMPARED]]
    compared = [Nearest(volume, list(_lacks(volume, claim, context))) for volume in own[:_MOST_COMPARED]]
    for volume in others:
        if volume.claim in (None, claim.ref) and len(lacks := list(_lacks(volume, claim, context))) == 1:
            compared.append(Nearest(volume, lacks))
    return min(compared, key=lambda each: _distance(each, claim), default=None)


def _distance(nearest: Nearest, claim: PersistentVolumeClaim) -> tuple[int, bool, bool, bool, int]:
    volume = nearest.volume
    return (
        len(nearest.lacks),
        volume.claim != claim.ref,
        volume.status.phase == "Bound",
        volume.spec.storage_class_name != (claim.class_name or ""),
        abs(_size(volume.spec.capacity) - _size(claim.spec.resources.requests)),
    )


@once_per_poll
def _static_by_class(context: Context) -> dict[str, list[PersistentVolume]]:
    """Free ones first. A provisioner names a volume after the one claim that it is for, so those are left out."""
    volumes = context.snapshot.all(PersistentVolume).values()
    static = [each for each in volumes if not (each.name.startswith("pvc-") and each.spec.claim_ref)]
    by_class = defaultdict(list)
    for volume in sorted(static, key=lambda each: (each.status.phase == "Bound", each.name)):
        if not volume.is_terminating:
            by_class[volume.spec.storage_class_name].append(volume)
    return dict(by_class)


def _size(resources: ResourceList) -> int:
    return amounts_of(resources).get("storage", 0)


def _lacks(volume: PersistentVolume, claim: PersistentVolumeClaim, context: Context) -> Iterator[Lack]:
    has, wants = volume.spec, claim.spec
    if taken := _taken(volume, claim, context):
        yield taken
    if has.storage_class_name != (claim.class_name or ""):
        what = f"has {_class(has.storage_class_name)}, and the claim asks for {_class(claim.class_name)}"
        step = f'Create the claim again with storageClassName: "{has.storage_class_name}", or change the volume\'s.'
        yield Lack("class-mismatch", what, (step,))
    if _size(has.capacity) < _size(wants.resources.requests):
        size, asked = has.capacity.get("storage", 0), wants.resources.requests["storage"]
        step = f"Add a volume with a capacity of {asked} or more, or create the claim again with at most {size}."
        yield Lack("capacity", f"has a capacity of {size}, and the claim asks for {asked}", (step,))
    if not set(wants.access_modes) <= set(has.access_modes):
        offered, asked = ", ".join(has.access_modes), ", ".join(wants.access_modes)
        step = f"Create the claim again with access mode {offered}, or add a volume whose storage supports {asked}."
        yield Lack("access-mode", f"has access mode {offered}, and the claim asks for {asked}", (step,))
    if has.volume_mode != wants.volume_mode:
        step = f"Create the claim again with volumeMode: {has.volume_mode}, or add a {wants.volume_mode} volume."
        yield Lack("access-mode", f"has volumeMode {has.volume_mode}, and the claim {wants.volume_mode}", (step,))
    # Kubernetes ignores the selector where one of the two names the other.
    is_paired = wants.volume_name or volume.claim == claim.ref
    if wants.selector and not is_paired and not wants.selector.matches(volume.metadata.labels):
        step = "If it is the volume that was meant, give it that label. Otherwise add a volume that has it."
        yield Lack("selector", _unmatched(wants.selector, volume.metadata.labels), (step,))


def _class(name: str | None) -> str:
    return f"storage class {name}" if name else "no storage class"


def _unmatched(selector: LabelSelector, labels: dict[str, str]) -> str:
    wanted = {key: f"{key}={value}" for key, value in selector.match_labels.items() if labels.get(key) != value}
    for each in selector.match_expressions:
        if not each.matches(labels):
            wanted[each.key] = f"{each.key} {each.operator} {', '.join(each.values)}".strip()
    has = [f"label {key}={labels[key]}" if key in labels else f"no label {key}" for key in wanted]
    return f"has {' and '.join(has)}, and the claim's selector asks for {' and '.join(wanted.values())}"


def _taken(volume: PersistentVolume, claim: PersistentVolumeClaim, context: Context) -> Lack | None:
    reference, holder = volume.spec.claim_ref, volume.claim
    if reference is None or holder is None or (holder == claim.ref and reference.uid in ("", claim.uid)):
        return None
    if volume.status.phase in ("Released", "Failed"):
        patch = '{"spec":{"claimRef":null}}'
        steps = (
            "It still holds the deleted claim's data. Add a new volume, or, if this claim may have that data, free it:",
            kubectl(context, "patch", "persistentvolume", volume.name, "-p", patch),
        )
        return Lack(
            "volume-taken", f"is {volume.status.phase}, but still reserved for deleted claim {holder.key}", steps
        )
    state = "already bound to" if volume.status.phase == "Bound" else "reserved for"
    step = "A volume serves only one claim. Add another volume for this one."
    return Lack("volume-taken", f"is {state} claim {holder.key}", (step,))
