"""A workload's pod template. It keeps more than a pod does, so that two revisions can be compared."""

from collections.abc import Iterable
from typing import Any

from msgspec import convert, field
from msgspec.structs import force_setattr

from health.objects.container import Container
from health.objects.digests import digest_of
from health.objects.meta import Fields
from health.objects.pod import LocalSource, NamedEntry, PodSpec, Volume
from health.objects.security import ContainerSecurity
from health.objects.sharing import share_fields
from health.wordings.hosts import addresses_in, hosts_in_variable, service_names

_MOST_HOSTS = 50


def _marks_of(hosts: Iterable[str]) -> tuple[str, ...]:
    return tuple([digest_of(name) for host in hosts for name in service_names(host)][:_MOST_HOSTS])


def _hosts_in(*commands: object) -> list[str]:
    words = [str(word) for command in commands if isinstance(command, list) for word in command]
    return [address.host for address in addresses_in(" ".join(words))] if words else []


class Reference(NamedEntry, frozen=True):
    # Whether the pod starts without it.
    optional: bool = False


class KeyReference(Reference, frozen=True):
    key: str = ""


class ValueSource(Fields, frozen=True):
    secret_key_ref: KeyReference | None = None
    config_map_key_ref: KeyReference | None = None


class EnvVariable(Fields, frozen=True):
    name: str = ""
    value_from: ValueSource | None = None
    # Read only to make the digest, and the hosts, which its container then takes over.
    value: Any = None
    digest: str = ""
    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.value is not None:
            force_setattr(self, "digest", digest_of(self.value))
            force_setattr(self, "hosts", _marks_of(hosts_in_variable(self.name, str(self.value))))
            force_setattr(self, "value", None)


class EnvSource(Fields, frozen=True):
    secret_ref: NamedEntry | None = None
    config_map_ref: Reference | None = None


class Mount(Fields, frozen=True):
    name: str = ""
    mount_path: str = ""
    sub_path: str = ""
    read_only: bool = False


class TemplateContainer(Container, frozen=True):
    env: tuple[EnvVariable, ...] = ()
    env_from: tuple[EnvSource, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()
    # These two are read only to make their digests.
    command: Any = None
    args: Any = None
    # Its digest is of all of it. Then it becomes a `ContainerSecurity`.
    security_context: Any = None
    command_digest: str = ""
    args_digest: str = ""
    security_context_digest: str = ""
    # A digest of each name in those, and in its env values, that could be a Service's. None is kept as it is written,
    # because it may just as well be a password.
    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if marks := [
            *(mark for each in self.env for mark in each.hosts),
            *_marks_of(_hosts_in(self.command, self.args)),
        ]:
            force_setattr(self, "hosts", tuple(sorted({*marks, *self.hosts})))
            for each in self.env:
                force_setattr(each, "hosts", ())
        for name in ("command", "args"):
            if value := getattr(self, name):
                force_setattr(self, f"{name}_digest", digest_of(value))
            force_setattr(self, name, None)
        if (security := self.security_context) and not self.security_context_digest:
            force_setattr(self, "security_context_digest", digest_of(security))
        kept = convert(security, ContainerSecurity) if self.security_context_digest and security is not None else None
        force_setattr(self, "security_context", kept)

    @property
    def config_map_references(self) -> list[Reference]:
        keys = [each.value_from.config_map_key_ref for each in self.env if each.value_from]
        return [each for each in (*keys, *(source.config_map_ref for source in self.env_from)) if each]


class SecretSource(Fields, frozen=True):
    secret_name: str = ""


class Projection(Fields, frozen=True):
    config_map: Reference | None = None


class ProjectedSource(Fields, frozen=True):
    sources: tuple[Projection, ...] = ()


class TemplateVolume(Volume, frozen=True):
    secret: SecretSource | None = None
    config_map: Reference | None = None
    projected: ProjectedSource | None = None
    csi: LocalSource | None = None
    downward_api: LocalSource | None = field(default=None, name="downwardAPI")
    image: LocalSource | None = None

    @property
    def config_map_references(self) -> list[Reference]:
        projected = [each.config_map for each in self.projected.sources] if self.projected else []
        return [each for each in (self.config_map, *projected) if each]

    @property
    def config_maps(self) -> list[str]:
        return [each.name for each in self.config_map_references]


class TemplateSpec(PodSpec, frozen=True):
    containers: tuple[TemplateContainer, ...] = ()
    init_containers: tuple[TemplateContainer, ...] = ()
    volumes: tuple[TemplateVolume, ...] = ()

    def __post_init__(self) -> None:
        """Unlike a pod, it keeps every volume. A Deployment shares these with its newest ReplicaSet."""
        share_fields(self, "containers", "init_containers", "tolerations", "volumes")

    @property
    def all_containers(self) -> tuple[TemplateContainer, ...]:
        return self.init_containers + self.containers


class TemplateAnnotations(Fields, frozen=True):
    restarted_at: str = field(default="", name="kubectl.kubernetes.io/restartedAt")


class TemplateMetadata(Fields, frozen=True):
    labels: dict[str, str] = {}
    annotations: TemplateAnnotations = TemplateAnnotations()


class PodTemplate(Fields, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: TemplateSpec = TemplateSpec()
