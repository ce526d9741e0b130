"""The pod that an owner makes from its template, in place of one that goes."""

from itertools import compress
from operator import attrgetter, ne
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from health.objects.container import Container, Resources
from health.objects.meta import Ref, ResourceList
from health.objects.pod import Pod, PodSpec, Volume
from health.objects.revisions import ControllerRevision
from health.objects.template import PodTemplate, TemplateSpec
from health.objects.workloads import StatefulSet, Workload
from health.state.snapshot import Snapshot
from health.util.quantity import amounts_of
from health.workloads.departures import revision_name

# Those that admission may add to, entry by entry, and the one that the scheduler fills in.
_MERGED_APART = ("containers", "init_containers", "volumes", "tolerations", "node_selector", "node_name")
_SIDES = ("requests", "limits")
_NO_RESOURCES = Resources()
_container_fields = attrgetter(*Container.__struct_fields__)
# These follow from its RuntimeClass and PriorityClass.
_KEPT = ("overhead", "priority")
_SET_WHOLE = [name for name in PodSpec.__struct_fields__ if name not in (*_MERGED_APART, *_KEPT)]
_whole_fields = attrgetter(*_SET_WHOLE)


class Templates(NamedTuple):
    """Each is None where it is not known."""

    # What the old pod was made from.
    old: PodTemplate | None
    new: PodTemplate | None
    # Set if the new pod is of another revision of its StatefulSet.
    revision: str = ""


def templates_of(pod: Pod, snapshot: Snapshot) -> Templates:
    owner = snapshot.get(pod.controller) if pod.controller else None
    if not isinstance(owner, Workload):
        return Templates(None, None)
    template = owner.spec.template
    if not isinstance(owner, StatefulSet):
        # A Job's template can't be edited, and a Deployment makes a new ReplicaSet instead.
        may_be_edited = owner.kind == "ReplicaSet" and not owner.controller and owner.metadata.generation > 1
        return Templates(None if may_be_edited else template, template)

    def of_revision(name: str) -> PodTemplate | None:
        if name == owner.status.update_revision:
            return template
        revision = snapshot.get(Ref(ControllerRevision.kind, pod.namespace, name))
        return revision.template if isinstance(revision, ControllerRevision) else None

    old, new = revision_name(pod), next_revision(pod, owner)
    return Templates(of_revision(old), of_revision(new), new if new != old else "")


def next_revision(pod: Pod, owner: StatefulSet) -> str:
    """Only a partition holds a pod back. `OnDelete` gives it the newest revision as soon as it is deleted."""
    strategy, position = owner.spec.update_strategy, owner.position_of(pod.name) or 0
    is_held_back = strategy.type == "RollingUpdate" and position < strategy.rolling_update.partition
    return owner.status.current_revision if is_held_back else owner.status.update_revision


class Remake(Struct, frozen=True):
    """What the old pod has beyond its own template was added when it was admitted, and would be added again."""

    pod: Pod
    templates: Templates
    # From its namespace's LimitRanges. None if those are not known.
    defaults: Resources | None
    # Whether a mutating webhook may see it.
    is_mutated: bool

    def labels(self) -> dict[str, str]:
        old, new, own = self.templates.old, self.templates.new, self.pod.metadata.labels
        return _entries(own, old.metadata.labels if old else {}, new.metadata.labels) if new else own

    def changes(self) -> dict[str, Any]:
        """The fields of the old pod's spec that the new one has otherwise, except for its volumes."""
        own, (before, after) = self.pod.spec, self._specs()
        fields: dict[str, Any] = {}
        for name in ("containers", "init_containers"):
            fields[name] = self._containers(getattr(own, name), getattr(before, name, None), getattr(after, name))
        if self.templates.new:
            differing = compress(_SET_WHOLE, map(ne, _whole_fields(own), _whole_fields(after)))
            fields |= {name: _whole(name, own, before, after) for name in differing}
            fields["node_selector"] = _entries(own.node_selector, (before or own).node_selector, after.node_selector)
            added = [each for each in own.tolerations if each not in (before or own).tolerations]
            fields["tolerations"] = (*after.tolerations, *(each for each in added if each not in after.tolerations))
        return {name: value for name, value in fields.items() if value != getattr(own, name)}

    def _specs(self) -> tuple[PodSpec | None, PodSpec]:
        """Where the old template is not known, what a webhook may have added can't be told from what was edited."""
        old, new = self.templates.old, self.templates.new
        if new is None:
            return self.pod.spec, self.pod.spec
        return old.spec if old else new.spec if self.is_mutated else None, new.spec

    def _containers(
        self, own: tuple[Container, ...], before: tuple[Container, ...] | None, after: tuple[Container, ...]
    ) -> tuple[Container, ...]:
        """Injected ones keep their place, which decides what an init container adds to the pod's requests."""
        if len(own) == len(after) and before in (None, after) and all(map(self._is_as_written, own, after)):
            return own
        ran, was, will = ({each.name: each for each in some or ()} for some in (own, before, after))
        is_known = before is not None
        names = [name for name in ran | will if name in will or (is_known and name not in was)]
        return tuple(self._container(ran.get(name), was.get(name), will.get(name)) for name in names)

    def _container(self, own: Container | None, before: Container | None, after: Container | None) -> Container:
        if after is None and own:
            before = after = own
        assert after is not None
        if own and before in (None, after) and self._is_as_written(own, after):
            return own
        fields = {name: _whole(name, own or after, before, after) for name in Container.__struct_fields__}
        ran, was, will = (_with_requests(each.resources if each else Resources()) for each in (own, before, after))
        defaults = self.defaults or Resources()
        if before is None:
            ran = Resources()
        sides = [self._amounts(*(getattr(each, side) for each in (ran, was, will, defaults))) for side in _SIDES]
        return Container(**fields | {"resources": Resources(*sides)})

    def _is_as_written(self, own: Container, written: Container) -> bool:
        """As most are. It is then made the same again, unless something fills in its resources."""
        is_filled_in = (
            self.defaults not in (None, _NO_RESOURCES) or own.resources.limits.keys() - own.resources.requests
        )
        return not is_filled_in and _container_fields(own) == _container_fields(written)

    def _amounts(
        self, own: ResourceList, before: ResourceList, after: ResourceList, defaults: ResourceList
    ) -> ResourceList:
        metadata = self.pod.metadata
        was_defaulted = self.defaults is not None and bool(metadata.annotations.limit_ranger)
        # Resizing a pod in place leaves its template as it was.
        may_be_resized = metadata.generation > 1
        amounts = defaults | after
        for name, quantity in own.items():
            if before.get(name) != after.get(name):
                continue
            if name not in amounts:
                amounts |= {} if was_defaulted else {name: quantity}
            elif self.is_mutated and name in after and not may_be_resized:
                amounts[name] = quantity
            elif self.is_mutated or not (was_defaulted or may_be_resized):
                amounts[name] = max(quantity, amounts[name], key=lambda each: amounts_of({name: each}).get(name, 0))
        return amounts


def volumes_of(pod: Pod, templates: Templates, own_claims: list[str]) -> tuple[Volume, ...]:
    """`own_claims` are those that its StatefulSet makes for it, whose volumes take the place of the template's."""
    old, new = templates.old, templates.new
    if new is None or old == new:
        return pod.spec.volumes
    was = {each.name for each in old.spec.volumes} if old else {each.name for each in pod.spec.volumes}
    fields = Volume.__struct_fields__
    volumes = {each.name: Volume(*(getattr(each, name) for name in fields)) for each in new.spec.volumes}
    for each in pod.spec.volumes:
        if each.persistent_volume_claim and each.persistent_volume_claim.claim_name in own_claims:
            volumes[each.name] = each
        elif each.name not in was:
            volumes.setdefault(each.name, each)
    return tuple(each for each in volumes.values() if each.holds_data)


def required_config_maps(spec: TemplateSpec) -> list[str]:
    references = [each for container in spec.all_containers for each in container.config_map_references]
    references += [each for volume in spec.volumes for each in volume.config_map_references]
    return sorted({each.name for each in references if not each.optional})


def _whole(name: str, own: object, before: object | None, after: object) -> Any:
    """The old pod's value stands where the template has not changed."""
    value = getattr(after, name)
    is_unchanged = before is not None and getattr(before, name) == value
    return getattr(own, name) or value if is_unchanged else value


def _entries(own: dict[str, str], before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in own.items() if key not in before} | after


def _with_requests(resources: Resources) -> Resources:
    """A pod's request is its limit unless it says otherwise. A template is not filled in so."""
    return replace(resources, requests=resources.limits | resources.requests)
