"""Volume claims, the volumes that they bind to, and the classes that make those."""

from typing import ClassVar

from health.objects.meta import Fields, KubeObject, LabelSelector, Ref, ResourceList
from health.objects.placement import NodeSelector
from health.objects.spec import KindSpec


class ClaimResources(Fields, frozen=True):
    requests: ResourceList = {}


class ClaimSpec(Fields, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: ClaimResources = ClaimResources()
    selector: LabelSelector | None = None
    # None asks for the default class. An empty name asks for a volume that has no class.
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class ClaimStatus(Fields, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    kind: ClassVar[str] = "PersistentVolumeClaim"
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    @property
    def class_name(self) -> str | None:
        annotated = self.metadata.annotations.storage_class
        return self.spec.storage_class_name if annotated is None else annotated


class ClaimReference(Fields, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CsiSource(Fields, frozen=True):
    driver: str = ""


class NfsSource(Fields, frozen=True):
    server: str = ""


class VolumeAffinity(Fields, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Fields, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    csi: CsiSource | None = None
    nfs: NfsSource | None = None
    node_affinity: VolumeAffinity | None = None
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"


class VolumeStatus(Fields, frozen=True):
    phase: str = ""


class PersistentVolume(KubeObject, frozen=True):
    kind: ClassVar[str] = "PersistentVolume"
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()

    @property
    def claim(self) -> Ref | None:
        """The claim that it is bound to, or reserved for."""
        ref = self.spec.claim_ref
        return Ref(PersistentVolumeClaim.kind, ref.namespace, ref.name) if ref else None


class StorageClass(KubeObject, frozen=True):
    kind: ClassVar[str] = "StorageClass"
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allow_volume_expansion: bool = False


CLAIM = KindSpec(
    PersistentVolumeClaim,
    "v1",
    "persistentvolumeclaims",
    keeps_events=True,
    telltales=({"spec.accessModes", "spec.resources"},),
)
VOLUME = KindSpec(
    PersistentVolume,
    "v1",
    "persistentvolumes",
    namespaced=False,
    without="the zone or node that a volume is tied to was not known",
    keeps_events=True,
    telltales=({"spec.accessModes", "spec.capacity"},),
)
STORAGE_CLASS = KindSpec(
    StorageClass,
    "storage.k8s.io/v1",
    "storageclasses",
    namespaced=False,
    without="a missing class was known only from events",
    telltales=({"provisioner"},),
)
