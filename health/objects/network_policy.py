"""The NetworkPolicy."""

from typing import ClassVar

from msgspec import field

from health.objects.editors import EditedMetadata
from health.objects.meta import Fields, KubeObject, LabelSelector
from health.objects.spec import KindSpec


class AddressBlock(Fields, frozen=True):
    cidr: str = ""


def _as_text(selector: LabelSelector) -> str:
    terms = [f"{name}={value}" for name, value in selector.match_labels.items()]
    return " ".join([*terms, *(f"{each.key} {each.operator} {each.values}" for each in selector.match_expressions)])


class Peer(Fields, frozen=True):
    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    ip_block: AddressBlock | None = None

    def __str__(self) -> str:
        chosen = {"pods": self.pod_selector, "namespaces": self.namespace_selector}
        parts = [f"{noun} [{_as_text(selector)}]" for noun, selector in chosen.items() if selector is not None]
        return self.ip_block.cidr if self.ip_block else " in ".join(parts)


class PolicyPort(Fields, frozen=True):
    protocol: str = "TCP"
    # A number or the name of a container's port. Zero means every port.
    port: int | str = 0
    end_port: int = 0


class Allowance(Fields, frozen=True):
    """With no peers it allows everyone, and with no ports every port."""

    sources: tuple[Peer, ...] = field(default=(), name="from")
    destinations: tuple[Peer, ...] = field(default=(), name="to")
    ports: tuple[PolicyPort, ...] = ()

    def __str__(self) -> str:
        peers = " or ".join(map(str, self.sources or self.destinations)) or "anyone"
        ports = " ".join(
            f"{each.port or 'any'}{f'-{each.end_port}' if each.end_port else ''}/{each.protocol}" for each in self.ports
        )
        return f"{peers} on {ports or 'any port'}"


class PolicySpec(Fields, frozen=True):
    pod_selector: LabelSelector = LabelSelector()
    policy_types: tuple[str, ...] = ()
    ingress: tuple[Allowance, ...] = ()
    egress: tuple[Allowance, ...] = ()


class NetworkPolicy(KubeObject, frozen=True):
    kind: ClassVar[str] = "NetworkPolicy"
    metadata: EditedMetadata
    spec: PolicySpec = PolicySpec()


NETWORK_POLICY = KindSpec(
    NetworkPolicy,
    "networking.k8s.io/v1",
    "networkpolicies",
    changes=("spec.pod_selector", "spec.policy_types", "spec.ingress", "spec.egress"),
    telltales=({"spec.podSelector"},),
)
