"""A workload's pod template. It keeps more than a pod does, so that two revisions can be compared."""

from collections.abc import Iterable
from typing import Any

from msgspec import field
from msgspec.structs import force_setattr

from health.objects.container import Container
from health.objects.digests import digest_of
from health.objects.meta import Fields
from health.objects.pod import NamedEntry, PodSpec, Volume
from health.objects.sharing import share_fields
from health.wordings.hosts import addresses_in, hosts_in_variable, service_names

_MOST_HOSTS = 50


def _marks_of(hosts: Iterable[str]) -> tuple[str, ...]:
    return tuple([digest_of(name) for host in hosts for name in service_names(host)][:_MOST_HOSTS])


def _hosts_in(*commands: object) -> list[str]:
    words = [str(word) for command in commands if isinstance(command, list) for word in command]
    return [address.host for address in addresses_in(" ".join(words))] if words else []


class KeyReference(Fields, frozen=True):
    name: str = ""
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
    config_map_ref: NamedEntry | None = None


class Mount(Fields, frozen=True):
    name: str = ""
    mount_path: str = ""
    sub_path: str = ""
    read_only: bool = False


class TemplateContainer(Container, frozen=True):
    env: tuple[EnvVariable, ...] = ()
    env_from: tuple[EnvSource, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()
    # Each of these three is read only to make its digest.
    command: Any = None
    args: Any = None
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
        for name in ("command", "args", "security_context"):
            if value := getattr(self, name):
                force_setattr(self, f"{name}_digest", digest_of(value))
            force_setattr(self, name, None)


class SecretSource(Fields, frozen=True):
    secret_name: str = ""


class Projection(Fields, frozen=True):
    config_map: NamedEntry | None = None


class ProjectedSource(Fields, frozen=True):
    sources: tuple[Projection, ...] = ()


class TemplateVolume(Volume, frozen=True):
    secret: SecretSource | None = None
    config_map: NamedEntry | None = None
    projected: ProjectedSource | None = None

    @property
    def config_maps(self) -> list[str]:
        sources = [self.config_map, *(each.config_map for each in self.projected.sources)] if self.projected else []
        return [each.name for each in sources or [self.config_map] if each]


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
