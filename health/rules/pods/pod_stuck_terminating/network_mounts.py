"""A process that waits for a file server can't be killed, and its volume can't be unmounted."""

from health.engine.context import Context
from health.objects.pod import Pod
from health.objects.storage import NfsSource, PersistentVolume, PersistentVolumeClaim
from health.pods.claims import claims_of
from health.pods.events import last_event
from health.pods.memo import once_per
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.util import lazy_re as re

# By the name of a CSI driver or a storage class.
_FILE_SYSTEMS = {
    r"nfs|\befs\b|filestore": "NFS",
    r"smb|cifs": "SMB",
    r"cephfs": "CephFS",
    r"lustre": "Lustre",
}
# The signal was sent, and the process did not go.
_NO_EXIT = re.compile(r"exit event|DeadlineExceeded|deadline exceeded|timed? ?out|failed to (wait|exit)|still running")


def network_mount_of(pod: Pod, context: Context) -> Text:
    """Such as "the NFS mount of claim data". Empty if it has none."""
    for inline in pod.spec.volumes:
        if inline.nfs:
            return _at_server(say("the NFS mount of volume {name}", name=quote(pod, inline.name)), pod, inline.nfs)
    for claim in claims_of(pod, context):
        volume = context.snapshot.all(PersistentVolume).get(claim.spec.volume_name)
        if kind := _file_system(claim, volume):
            mount = say("the {kind} mount of {claim:claim name}", kind=kind, claim=claim)
            return _at_server(mount, claim, volume.spec.nfs if volume else None)
    return NOTHING


def _at_server(mount: Text, source: Pod | PersistentVolumeClaim, nfs: NfsSource | None) -> Text:
    return say("{mount} (server {it})", mount=mount, it=quote(source, nfs.server)) if nfs and nfs.server else mount


def _file_system(claim: PersistentVolumeClaim, volume: PersistentVolume | None) -> str:
    if volume and volume.spec.nfs:
        return "NFS"
    driver = volume.spec.csi.driver if volume and volume.spec.csi else ""
    named = [kind for words, kind in _FILE_SYSTEMS.items() if re.search(words, driver or claim.class_name or "")]
    # Only over the network can many nodes write to one file system. A volume that is made by hand may claim anything.
    is_shared = "ReadWriteMany" in claim.spec.access_modes and claim.spec.volume_mode == "Filesystem"
    is_provisioned = driver or volume is None or (claim.class_name and volume.name.startswith("pvc-"))
    return named[0] if named else "network file system" if is_shared and is_provisioned else ""


def hangs_on_its_mount(pod: Pod, kill_error: str, context: Context) -> bool:
    return bool(_NO_EXIT.search(kill_error) and network_mount_of(pod, context)) and not _fails_others(pod.node, context)


@once_per()
def _fails_others(node: str, context: Context) -> bool:
    """Whether its runtime can't kill pods without such a mount either."""
    leaving = [pod for pod in context.snapshot.pods_on(node) if pod.is_terminating]
    return any(last_event(pod, context, "FailedKillPod") and not network_mount_of(pod, context) for pod in leaving)
