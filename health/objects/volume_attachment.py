"""The VolumeAttachment, which ties a disk to one node."""

from typing import ClassVar

from health.objects.meta import Fields, KubeObject, WithMessage
from health.objects.spec import KindSpec, Need


class AttachmentSource(Fields, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Fields, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class AttachmentStatus(Fields, frozen=True):
    attached: bool = False
    attach_error: WithMessage | None = None


class VolumeAttachment(KubeObject, frozen=True):
    kind: ClassVar[str] = "VolumeAttachment"
    spec: AttachmentSpec = AttachmentSpec()
    status: AttachmentStatus = AttachmentStatus()


VOLUME_ATTACHMENT = KindSpec(
    VolumeAttachment,
    "storage.k8s.io/v1",
    "volumeattachments",
    namespaced=False,
    need=Need.EXPECTED,
    without="attached volumes were read from the nodes' status",
    telltales=({"spec.attacher"},),
)
