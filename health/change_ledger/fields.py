"""How two states of an object differ in the fields that its `KindSpec` counts as changes."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from health.objects.kinds import SPECS
from health.objects.meta import KubeObject, LabelSelector
from health.objects.node import CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT
from health.objects.placement import Taint
from health.objects.service import ServicePort
from health.objects.template import PodTemplate
from health.workloads.differences import TEMPLATE_TOPICS, Difference, differences

# The topic and the name of a field, where they are not the last part of its path.
_NAMES = {
    "unschedulable": ("cordon", "cordoned"),
    "kubelet_version": ("version", "kubelet version"),
    "container_runtime_version": ("version", "runtime version"),
    "kernel_version": ("version", "kernel version"),
    "min_available": ("budget", "minAvailable"),
    "max_unavailable": ("budget", "maxUnavailable"),
}
_FIELDS = {path.rpartition(".")[2] for spec in SPECS.values() for path in spec.changes} - {"template", "taints", "hard"}
FIELD_TOPICS = {"taint", "quota", *TEMPLATE_TOPICS, *(_NAMES.get(name, (name,))[0] for name in _FIELDS)}
_DELIBERATE_TAINTS = (OUT_OF_SERVICE_TAINT, CLOUD_SHUTDOWN_TAINT)
# These mirror a node's conditions and its cordon, or come and go with every look that the autoscaler takes.
_AUTOMATIC_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "DeletionCandidateOfClusterAutoscaler")


def changed_fields(old: KubeObject, new: KubeObject) -> Iterator[tuple[str, Difference]]:
    """Each difference, with the path of the field that it is in."""
    for path in SPECS[new.kind].changes:
        before, after = map(attrgetter(path), (old, new))
        if before != after and (path.startswith("spec.") or (_is_reported(before) and _is_reported(after))):
            yield from ((path, each) for each in _differences(path.rpartition(".")[2], before, after))


def _is_reported(status: object) -> bool:
    """A kubelet whose runtime doesn't answer gives its version as `containerd://Unknown`."""
    return bool(status) and not str(status).endswith("://Unknown")


def _differences(name: str, before: Any, after: Any) -> Iterator[Difference]:
    if isinstance(before, PodTemplate) and isinstance(after, PodTemplate):
        yield from differences(before, after)
    elif name == "taints":
        yield from _by_key("taint", *map(_taints, (before, after)))
    elif name == "hard":
        yield from _by_key("quota", before, after)
    elif name != "template" and _text(before) != _text(after):
        topic, field = _NAMES.get(name, (name, name))
        yield Difference(topic, field, _how(before, after), _text(before), _text(after))


def _by_key(topic: str, before: dict[str, Any], after: dict[str, Any]) -> Iterator[Difference]:
    for key in after | before:
        old, new = _text(before.get(key)), _text(after.get(key))
        if old != new:
            yield Difference(topic, f"{topic} {key}", _how(old, new), old, new)


def _taints(taints: tuple[Taint, ...]) -> dict[str, list[Taint]]:
    keys = {each.key for each in taints if each.key in _DELIBERATE_TAINTS or not each.key.startswith(_AUTOMATIC_TAINTS)}
    return {key: [each for each in taints if each.key == key] for key in sorted(keys)}


def _how(before: object, after: object) -> str:
    return "added" if _text(before) is None else "removed" if _text(after) is None else "changed"


def _text(value: object) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return "yes" if value else "no"
        case LabelSelector():
            rules = [f"{each.key} {each.operator} {' '.join(each.values)}".strip() for each in value.match_expressions]
            return _text([_text(value.match_labels), *rules]) or "all pods"
        case ServicePort():
            return f"{value.name} {value.port}/{value.protocol} to {value.target}".strip()
        case dict():
            return _text([f"{key}={each}" for key, each in value.items()])
        case list() | tuple():
            return ", ".join(sorted(filter(None, map(_text, value)))) or None
    return str(value)
