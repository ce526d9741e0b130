"""The NetworkPolicy."""

from typing import ClassVar

from msgspec import field

from health.objects.editors import EditedMetadata
from health.objects.index import Index
from health.objects.meta import Fields, KubeObject, LabelSelector
from health.objects.spec import KindSpec


class AddressBlock(Fields, frozen=True):
    cidr: str = ""


class Peer(Fields, frozen=True):
    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    ip_block: AddressBlock | None = None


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


class PolicySpec(Fields, frozen=True):
    pod_selector: LabelSelector = LabelSelector()
    policy_types: tuple[str, ...] = ()
    ingress: tuple[Allowance, ...] = ()
    egress: tuple[Allowance, ...] = ()


class NetworkPolicy(KubeObject, frozen=True):
    kind: ClassVar[str] = "NetworkPolicy"
    metadata: EditedMetadata
    spec: PolicySpec = PolicySpec()


POLICIES_BY_NAMESPACE = Index(NetworkPolicy, keys=lambda policy: (policy.namespace,))

NETWORK_POLICY = KindSpec(
    NetworkPolicy,
    "networking.k8s.io/v1",
    "networkpolicies",
    changes=("spec.pod_selector", "spec.policy_types", "spec.ingress", "spec.egress"),
    telltales=({"spec.podSelector"},),
)
