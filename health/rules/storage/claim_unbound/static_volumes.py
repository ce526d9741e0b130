"""Why none of the volumes that were made by hand suits a claim."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.objects.meta import LabelSelector, Ref, ResourceList
from health.objects.storage import PersistentVolume, PersistentVolumeClaim
from health.text.parts import Text
from health.text.saying import joined, quote, say
from health.util.quantity import amounts_of

# Limits the work for each claim, in a cluster with thousands of local disks.
_MOST_COMPARED = 500


class Lack(NamedTuple):
    cause: str
    # Follows the volume's name in a sentence.
    what: Text
    steps: Sequence[Text]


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
        name = quote(volume, has.storage_class_name)
        step = say('Create the claim again with storageClassName: "{name}", or change the volume\'s.', name=name)
        yield Lack("class-mismatch", _unlike(_class(has.storage_class_name), _class(claim.class_name)), [step])
    if _size(has.capacity) < _size(wants.resources.requests):
        size, asked = str(has.capacity.get("storage", 0)), str(wants.resources.requests["storage"])
        step = say(
            "Add a volume with a capacity of {a} or more, or create the claim again with at most {b}.", a=asked, b=size
        )
        yield Lack("capacity", _unlike(say("a capacity of {size}", size=size), asked), [step])
    if not set(wants.access_modes) <= set(has.access_modes):
        offered, asked = ", ".join(has.access_modes), ", ".join(wants.access_modes)
        step = say(
            "Create the claim again with access mode {a}, or add a volume whose storage supports {b}.",
            a=offered,
            b=asked,
        )
        yield Lack("access-mode", _unlike(say("access mode {modes}", modes=offered), asked), [step])
    if (offered := has.volume_mode) != (asked := wants.volume_mode):
        step = say("Create the claim again with volumeMode: {a}, or add a {b} volume.", a=offered, b=asked)
        yield Lack("access-mode", _unlike(say("volumeMode {mode}", mode=offered), asked), [step])
    # Kubernetes ignores the selector where one of the two names the other.
    is_paired = wants.volume_name or volume.claim == claim.ref
    if wants.selector and not is_paired and not wants.selector.matches(volume.metadata.labels):
        step = say("If it is the volume that was meant, give it that label. Otherwise add a volume that has it.")
        yield Lack("selector", _unmatched(wants.selector, volume, claim), [step])


def _unlike(has: Text, asked: Text | str) -> Text:
    return say("has {has}, and the claim asks for {asked}", has=has, asked=asked)


def _class(name: str | None) -> Text:
    return say("{it:storage class}", it=Ref("StorageClass", "", name)) if name else say("no storage class")


def _unmatched(selector: LabelSelector, volume: PersistentVolume, claim: PersistentVolumeClaim) -> Text:
    labels = volume.metadata.labels
    wanted = {key: f"{key}={value}" for key, value in selector.match_labels.items() if labels.get(key) != value}
    for each in selector.match_expressions:
        if not each.matches(labels):
            wanted[each.key] = f"{each.key} {each.operator} {', '.join(each.values)}".strip()
    has = [
        say("label {key}={value}", key=quote(volume, key), value=quote(volume, labels[key]))
        if key in labels
        else say("no label {key}", key=quote(claim, key))
        for key in wanted
    ]
    asked = quote(claim, " and ".join(wanted.values()))
    return say("has {has}, and the claim's selector asks for {asked}", has=joined(has, " and "), asked=asked)


def _taken(volume: PersistentVolume, claim: PersistentVolumeClaim, context: Context) -> Lack | None:
    reference, holder = volume.spec.claim_ref, volume.claim
    if reference is None or holder is None or (holder == claim.ref and reference.uid in ("", claim.uid)):
        return None
    if volume.status.phase in ("Released", "Failed"):
        patch = '{"spec":{"claimRef":null}}'
        step = say(
            "It still holds the deleted claim's data. Add a new volume, or, if this claim may have that data, free it:"
        )
        what = say("is {phase}, but still reserved for {it:deleted claim}", phase=volume.status.phase, it=holder)
        return Lack(
            "volume-taken", what, [step, kubectl(context, "patch", "persistentvolume", volume.name, "-p", patch)]
        )
    state = "already bound to" if volume.status.phase == "Bound" else "reserved for"
    step = say("A volume serves only one claim. Add another volume for this one.")
    return Lack("volume-taken", say("is {state} {holder:claim}", state=state, holder=holder), [step])
