"""Put a pod's failure down to an edit of a ConfigMap that it reads. Only the edit's time and author are known."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from health.dependencies.blame import Blame, certainty_if
from health.dependencies.complaints import Complaint, container_mark, template_of
from health.dependencies.onsets import steady_start
from health.dependencies.releases import Release, release_behind
from health.engine.context import Context
from health.engine.troubles import Shown, Trouble
from health.objects.config_map import ConfigMap
from health.objects.index import Index
from health.objects.meta import Ref, object_key
from health.objects.pod import Pod
from health.objects.template import PodTemplate, TemplateContainer
from health.objects.workloads import Workload
from health.pods.memo import once_per
from health.pods.status import server_time
from health.text.parts import Text
from health.text.saying import quote, say
from health.wordings.crash_texts import is_a_bug
from health.workloads.outage_timing import was_never_available
from health.workloads.pod_findings import pods_of

# What is written within this time is written in one go.
_ONE_GO = timedelta(seconds=10)
# With no older pod left to compare with, how soon after an edit its pods must fail.
_RECENT = timedelta(hours=1)
# The kubelet brings an edit to a mounted file within about a minute.
_RELOADED_WITHIN = timedelta(minutes=3)
_NOT_FROM_A_SETTING = ("architecture", "disk-full", "too-many-connections", "read-only-database")
# A release that changes one of these is no harmless one.
_BREAKS_A_START = {"command", "probe", "security"}

READERS = Index(
    Workload,
    keys=lambda each: {object_key(each.namespace, name) for name in _names_in(each.spec.template)},
)


class Edit(NamedTuple):
    config_map: ConfigMap
    at: datetime
    # The field manager. Empty if it is not known.
    by: str

    @property
    def described(self) -> Text:
        by = self.by and say(" by {who}", who=quote(self.config_map, self.by))
        return say("{it:kind} was edited{by} at {at}", it=self.config_map, by=by, at=self.at)


def last_edit(config_map: ConfigMap) -> Edit | None:
    """Its making counts, since some tools replace it in order to change it."""
    edits = [(each.at, each.name) for each in config_map.metadata.editors if each.at]
    created = config_map.metadata.creation_timestamp
    edits = edits or ([(created, "")] if created else [])
    return Edit(config_map, *max(edits)) if edits else None


def _names_in(template: PodTemplate | None) -> set[str]:
    containers = template.spec.all_containers if template else ()
    return {name for each in containers for name, _ in _read_by(each, template)}


def _read_by(container: TemplateContainer, template: PodTemplate | None) -> Iterator[tuple[str, str]]:
    """Each ConfigMap's name, and where it is mounted, if it is."""
    yield from ((each.config_map_ref.name, "") for each in container.env_from if each.config_map_ref)
    sources = (each.value_from.config_map_key_ref for each in container.env if each.value_from)
    yield from ((each.name, "") for each in sources if each)
    volumes = {volume.name: volume.config_maps for volume in template.spec.volumes} if template else {}
    yield from ((name, mount.mount_path) for mount in container.volume_mounts for name in volumes.get(mount.name, ()))


def edits_read_by(containers: Iterable[TemplateContainer], pod: Pod, context: Context) -> list[tuple[Edit, str]]:
    """The latest first, each with where it is mounted."""
    config_maps, template = context.snapshot.all(ConfigMap), template_of(pod, context)
    read = [pair for each in containers for pair in _read_by(each, template)] if config_maps else []
    found = [(config_maps.get(object_key(pod.namespace, name)), path) for name, path in read]
    edits = [(edit, path) for config_map, path in found if config_map and (edit := last_edit(config_map))]
    return sorted(edits, key=lambda pair: pair[0].at, reverse=True)


@once_per(container_mark)
def edits_of(complaint: Complaint, context: Context) -> list[tuple[Edit, str]]:
    return edits_read_by([complaint.container], complaint.pod, context)


def with_unknown_edits(template: PodTemplate | None, namespace: str, context: Context) -> list[Ref]:
    """The ConfigMaps that it reads, and that are not read here or come without their `managedFields`."""
    config_maps = context.snapshot.all(ConfigMap)
    refs = (Ref(ConfigMap.kind, namespace, name) for name in sorted(_names_in(template)))
    return [ref for ref in refs if not (ref.key in config_maps and config_maps[ref.key].metadata.editors)]


def edited_config(complaint: Complaint) -> Blame | None:
    if complaint.crash and complaint.crash.detail in _NOT_FROM_A_SETTING:
        return None
    if not (edits := edits_of(complaint, complaint.context)):
        return None
    fitting = [(edit, bool(path) and path != "/" and path in complaint.line) for edit, path in edits]
    for edit, is_named in sorted(fitting, key=lambda pair: not pair[1]):
        if _is_to_blame(edit, is_named, complaint):
            ref = edit.config_map.ref
            why = say("it fails since {edit}", edit=edit.described)
            step = say("Start with the edit to {it:kind}. Undoing a rollout doesn't undo that.", it=ref)
            return Blame(ref, certainty_if(is_named), why, [step], [Shown(Trouble.BADLY_EDITED, ref)])
    return None


def _is_to_blame(edit: Edit, is_named: bool, complaint: Complaint) -> bool:
    context, workload = complaint.context, complaint.context.snapshot.get(complaint.workload)
    well = well_since(complaint.workload, context)
    if not isinstance(workload, Workload) or any(started > edit.at for started in well):
        return False
    # A later edit may have mended it, which only the next start can show.
    if not (complaint.has_blamed(edit.config_map.ref) or _came_just_before(edit, workload, complaint)):
        return False
    release = release_behind(complaint)
    if release is None:
        return True
    # An undo stops it from reading a ConfigMap that the release brought.
    was_read = edit.config_map.name in _names_in(release.template_before)
    return was_read and (is_named or not _is_likelier(release, edit, workload, complaint))


def _came_just_before(edit: Edit, workload: Workload, complaint: Complaint) -> bool:
    context, created = complaint.context, workload.metadata.creation_timestamp
    if not created or edit.at - created <= _ONE_GO or edit.at - complaint.since > _ONE_GO:
        return False
    if not _has_met(edit, complaint):
        return False
    return bool(well_since(workload.ref, context)) or (
        complaint.since - edit.at <= _RECENT
        and not was_never_available(workload, pods_of(workload.ref, context), context)
    )


def _is_likelier(release: Release, edit: Edit, workload: Workload, complaint: Complaint) -> bool:
    # Helm writes all that it installs at each release, whether or not the data has changed.
    if is_part_of(edit, release.at, workload) or is_a_bug(complaint.line):
        return True
    return release.at - edit.at > _RECENT or any(change.topic in _BREAKS_A_START for change in release.changes)


def is_part_of(edit: Edit, released_at: datetime, workload: Workload) -> bool:
    """Whether one tool wrote both in one go."""
    managers = {each.name for each in getattr(workload.metadata, "editors", ())}
    is_same_tool = not (managers and edit.by) or edit.by in managers
    return is_same_tool and abs(released_at - edit.at) <= _ONE_GO


def _has_met(edit: Edit, complaint: Complaint) -> bool:
    """Whether its trouble began with its first sight of the edit."""
    if not complaint.has_been_ready:
        return True
    run = complaint.status.last_run
    started = server_time(
        complaint.pod, complaint.status.running_since or (run.started_at if run else None), complaint.context
    )
    is_mounted = any(mount for _, mount in edits_of(complaint, complaint.context))
    has_restarted = started is not None and started >= edit.at
    return (is_mounted and complaint.since - edit.at <= _RELOADED_WITHIN) or (
        has_restarted and complaint.follows(edit.at)
    )


@once_per()
def well_since(workload: Ref, context: Context) -> list[datetime]:
    """When each of its pods that is steadily Ready last started."""
    pods = pods_of(workload, context)
    return [started for pod in pods if (started := steady_start(pod, context))]
