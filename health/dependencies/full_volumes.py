"""Put a pod's failure down to a volume claim that has no room left."""

from pathlib import PurePosixPath
from typing import Literal

from health.dependencies.blame import Blame, certainty_if
from health.dependencies.complaints import Complaint
from health.engine.troubles import Shown, Trouble
from health.objects.meta import Ref
from health.objects.storage import PersistentVolumeClaim
from health.text.saying import say
from health.usage.claim_fills import claim_fills
from health.usage.readings import Fill
from health.util import lazy_re as re

# A file system refuses writes a little before it is full to the last byte.
_FULL = 0.99
_LEAST_ROOM = 256 * 1024 * 1024
# A program that can't write may delete its half-written file before the kubelet looks.
_HAS_ROOM = 0.5
# The kernel has the same words for these as for a full disk.
_OF_THE_KERNEL = re.compile(r"shmget|semget|semaphore|shared memory", re.I)


def lack_in(fill: Fill | None) -> Literal["space", "inodes", ""]:
    if fill is None:
        return ""
    if fill.used_bytes >= _FULL * fill.capacity_bytes and fill.capacity_bytes - fill.used_bytes < _LEAST_ROOM:
        return "space"
    return "inodes" if fill.inodes and fill.inodes - fill.used_inodes <= min(fill.inodes // 1000, 100) else ""


def full_volume(complaint: Complaint) -> Blame | None:
    crash = complaint.crash
    says_so = crash is not None and crash.detail == "disk-full"
    fills = claim_fills(complaint.context)
    if not (says_so or (fills and not crash)) or _OF_THE_KERNEL.search(complaint.line):
        return None
    claims = _written_to(complaint)
    full = [claim for claim in claims if lack_in(fills.get(claim.key))]
    is_located = bool(_path_of(complaint) and complaint.container.volume_mounts)
    if says_so and not full:
        full = [each for each in claims if (is_located and len(claims) == 1) or not _has_room(fills.get(each.key))]
        if len(full) != 1:
            return None
    if not full:
        return None
    claim = full[0]
    is_shown = says_so and (lack_in(fills.get(claim.key)) or is_located)
    why = say("{claim:claim} is full" if is_shown else "{claim:claim} seems to be full", claim=claim)
    steps = [say("Start with {claim:claim}.", claim=claim)]
    return Blame(claim, certainty_if(is_shown), why, steps, [Shown(Trouble.FULL, claim)])


def _has_room(fill: Fill | None) -> bool:
    return fill is not None and fill.used_bytes < _HAS_ROOM * fill.capacity_bytes


def _path_of(complaint: Complaint) -> str:
    return complaint.crash.target if complaint.crash else ""


def _written_to(complaint: Complaint) -> list[Ref]:
    """The claims that the write which failed could have gone to."""
    pod, path, mounts = complaint.pod, _path_of(complaint), complaint.container.volume_mounts
    names = {
        each.name: each.persistent_volume_claim.claim_name
        if each.persistent_volume_claim
        else f"{pod.name}-{each.name}"
        for each in pod.spec.volumes
        if each.persistent_volume_claim or each.ephemeral
    }
    if path and mounts:
        holding = [each for each in mounts if PurePosixPath(path).is_relative_to(each.mount_path)]
        mounts = tuple(sorted(holding, key=lambda each: len(each.mount_path))[-1:])
    elif path.startswith(("/tmp", "/dev/shm", "/PostgreSQL.")):
        return []
    elif not complaint.container.image:
        return [Ref(PersistentVolumeClaim.kind, pod.namespace, name) for name in names.values()]
    writable = dict.fromkeys(names[each.name] for each in mounts if each.name in names and not each.read_only)
    return [Ref(PersistentVolumeClaim.kind, pod.namespace, name) for name in writable]
