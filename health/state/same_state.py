"""Which changes to an object are worth a new version. Controllers rewrite some objects every few seconds."""

from msgspec.structs import replace

from health.dependencies.config_edits import READERS
from health.objects.autoscaler import HorizontalPodAutoscaler
from health.objects.config_map import ConfigMap
from health.objects.custom_resource import CustomResource, CustomStatus
from health.objects.meta import KubeObject
from health.objects.node import Node
from health.objects.pod import Pod
from health.state.snapshot import Snapshot
from health.util import lazy_re as re
from health.workloads.custom_status import Ailment, Standing, standing_of

# A request's id, a time or a count, which differs at each try.
_WORD_WITH_A_DIGIT = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*")
_WOBBLE = 0.1


def is_same_state(old: KubeObject, new: KubeObject, snapshot: Snapshot) -> bool:
    if isinstance(old, Pod) and isinstance(new, Pod) and old.status != new.status:
        return False
    if old == new or _essentials(old, snapshot) == _essentials(new, snapshot):
        return not isinstance(new, HorizontalPodAutoscaler) or _has_like_load(old, new)
    return False


def _essentials(obj: KubeObject, snapshot: Snapshot) -> object:
    obj = replace(obj, metadata=replace(obj.metadata, resource_version=""))
    if isinstance(obj, Node):
        conditions = tuple(replace(condition, last_heartbeat_time=None) for condition in obj.status.conditions)
        return replace(obj, status=replace(obj.status, conditions=conditions))
    if isinstance(obj, CustomResource):
        return _of_custom(obj)
    if isinstance(obj, HorizontalPodAutoscaler):
        return replace(obj, status=replace(obj.status, current_metrics=()))
    if isinstance(obj, ConfigMap) and obj.key not in snapshot.indexed(READERS):
        return replace(obj, metadata=replace(obj.metadata, editors=()))
    return obj


def _of_custom(resource: CustomResource) -> object:
    """Its status counts by what it means."""
    standing: object = standing_of(resource)
    status = CustomStatus(states=resource.status.states, node=resource.status.node)
    if isinstance(standing, Ailment):
        standing = standing._replace(said=_WORD_WITH_A_DIGIT.sub("", standing.said), since=None)
    elif standing is not Standing.WELL:
        status = resource.status
    return replace(resource, metadata=replace(resource.metadata, generation=0), status=status), standing


def _has_like_load(old: KubeObject, new: HorizontalPodAutoscaler) -> bool:
    before, now = old.highest_load if isinstance(old, HorizontalPodAutoscaler) else None, new.highest_load
    if before is None or now is None:
        return before is now
    return abs(now.times_target - before.times_target) <= _WOBBLE * before.times_target
