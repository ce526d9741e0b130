"""A workload's pod template. It keeps more than a pod does, so that two revisions can be compared."""

from collections.abc import Iterable
from sys import intern
from typing import Any

from msgspec import convert, field
from msgspec.structs import force_setattr

from health.objects.container import PLAIN_CONTAINER_FIELDS, Container
from health.objects.digests import digest_of, fingerprint_of
from health.objects.meta import Fields
from health.objects.pod import PLAIN_SPEC_FIELDS, LocalSource, NamedEntry, PodSpec, Volume
from health.objects.security import ContainerSecurity
from health.objects.sharing import SharedFields, with_room
from health.wordings.hosts import addresses_in, hosts_in_variable, service_names

_MOST_HOSTS = 50
_SHARED_CONTAINER = SharedFields(*PLAIN_CONTAINER_FIELDS, "env_from", "volume_mounts")
_SHARED_SPEC = SharedFields("containers", "init_containers", "volumes", *PLAIN_SPEC_FIELDS)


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
    # Read only for its container to make the digest, and its own `hosts`.
    value: Any = None
    digest: str = ""


_Environment = tuple[tuple[EnvVariable, ...], tuple[str, ...]]
# The revisions of a workload mostly have the same variables, and so do sidecars.
_environments: dict[bytes, _Environment] = {}


def _without_values(env: tuple[EnvVariable, ...]) -> _Environment:
    """With the marks of the hosts that those named."""
    key = fingerprint_of(env)
    if known := _environments.get(key):
        return known
    kept, marks = [], list[str]()
    for each in env:
        name, value = intern(each.name), each.value
        kept.append(EnvVariable(name, each.value_from, None, each.digest if value is None else digest_of(value)))
        if value is not None and (hosts := hosts_in_variable(name, str(value))):
            marks += _marks_of(hosts)
    return with_room(_environments).setdefault(key, (tuple(kept), tuple(marks)))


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
        env, marks = _without_values(self.env) if self.env else ((), ())
        force_setattr(self, "env", env)
        if self.command is not None or self.args is not None:
            marks += _marks_of(_hosts_in(self.command, self.args))
            for name in ("command", "args"):
                if value := getattr(self, name):
                    force_setattr(self, f"{name}_digest", digest_of(value))
                force_setattr(self, name, None)
        if marks:
            force_setattr(self, "hosts", tuple(sorted({*marks, *self.hosts})))
        if (security := self.security_context) and not self.security_context_digest:
            force_setattr(self, "security_context_digest", digest_of(security))
        kept = convert(security, ContainerSecurity) if self.security_context_digest and security is not None else None
        force_setattr(self, "security_context", kept)
        _SHARED_CONTAINER.share(self)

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
        _SHARED_SPEC.share(self)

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
