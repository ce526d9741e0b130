"""The Service."""

from typing import ClassVar

from msgspec import field

from health.objects.container import ContainerPort
from health.objects.editors import EditedMetadata
from health.objects.meta import Fields, KubeObject
from health.objects.pod import Pod
from health.objects.spec import KindSpec


def declared_ports(pod: Pod) -> list[ContainerPort]:
    return [port for container in pod.all_containers for port in container.ports]


class ServicePort(Fields, frozen=True):
    name: str = ""
    protocol: str = "TCP"
    port: int = 0
    # A number, or the name of a container's port. Zero means the same as `port`.
    target_port: int | str = 0

    @property
    def target(self) -> int | str:
        return self.target_port or self.port

    def is_taken_by(self, pod: Pod) -> bool:
        """The pod declares it, or it is a number and the pod declares no port at all."""
        return self.protocol in self._protocols_in(pod) or (isinstance(self.target, int) and not declared_ports(pod))

    def may_reach(self, pod: Pod) -> bool:
        """A pod may listen on a number that it does not declare."""
        protocols = self._protocols_in(pod)
        return self.protocol in protocols or (isinstance(self.target, int) and not protocols)

    def other_protocol_in(self, pod: Pod) -> str:
        return min(self._protocols_in(pod) - {self.protocol}, default="")

    def _protocols_in(self, pod: Pod) -> set[str]:
        return {port.protocol for port in declared_ports(pod) if self.target in (port.name, port.container_port)}


class ServiceSpec(Fields, frozen=True):
    type: str = "ClusterIP"
    cluster_ip: str = field(default="", name="clusterIP")
    selector: dict[str, str] = {}
    ports: tuple[ServicePort, ...] = ()


class Service(KubeObject, frozen=True):
    kind: ClassVar[str] = "Service"
    metadata: EditedMetadata
    spec: ServiceSpec = ServiceSpec()

    @property
    def is_headless(self) -> bool:
        """It only gives out its pods' addresses, so no traffic passes through its ports."""
        return self.spec.cluster_ip == "None"


SERVICE = KindSpec(
    Service,
    "v1",
    "services",
    keeps_events=True,
    changes=("spec.selector", "spec.ports"),
    telltales=({"spec.sessionAffinity"}, {"spec.clusterIP"}),
)
