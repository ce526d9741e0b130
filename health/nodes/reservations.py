"""What a node keeps back from pods for its own system, and what it should."""

import math
from functools import lru_cache

from msgspec import Struct

from health.nodes.formulas import VENDORS, Machine, by_formula, lowest
from health.objects.node import Node, minor_version
from health.pods.requests import add_to
from health.policy import Formula, Policy
from health.usage.readings import KubeletConfig
from health.util.quantity import GIB, MIB, Amounts, amounts_of

RESERVABLE = ("cpu", "memory", "ephemeral-storage")
LOWEST = "lowest vendor"
CONFIGURED = "configured"
# A kubelet whose version can't be read is taken to be recent.
RECENT_MINOR = 34


class Reservation(Struct, frozen=True):
    """Shared between nodes of one size, so never change its dicts."""

    # `GKE`, `EKS`, `AKS`, `OpenShift`, `lowest vendor` or `configured`; `configured and GKE` if each gives a part.
    formula: str
    amounts: Amounts


def expected_reservation(node: Node, policy: Policy) -> Reservation:
    """The user's formula where one is given, else the platform's own, else the lowest vendor's."""
    capacity = amounts_of(node.status.capacity)
    machine = Machine(
        cpu=capacity.get("cpu", 0),
        memory=capacity.get("memory", 0),
        storage=capacity.get("ephemeral-storage", 0),
        pods=capacity.get("pods", 0),
        minor=minor_version(node.status.node_info.kubelet_version) or RECENT_MINOR,
        storage_is_local_ssd="cloud.google.com/gke-ephemeral-storage-local-ssd" in node.metadata.labels,
    )
    platform = platform_of(node)
    return _expected(platform, machine, tuple(policy.reservations.items()), _stock_memory(node, platform, machine))


def _stock_memory(node: Node, platform: str, machine: Machine) -> int:
    """What it reserves, if that is what its vendor ships though the formula gives more. Otherwise zero."""
    reserved = reserved_on(node).get("memory", 0) - 100 * MIB if platform in ("EKS", "OpenShift") else 0
    # EKS goes by how many pods the machine's network interfaces allow, even where `maxPods` is higher.
    pods, rest = divmod(reserved - 255 * MIB, 11 * MIB)
    is_stock = pods >= 4 and not rest if platform == "EKS" else machine.minor < 34 and reserved == GIB
    return reserved if is_stock else 0


@lru_cache(maxsize=4096)
def _expected(platform: str, machine: Machine, configured: tuple[tuple[str, Formula], ...], stock: int) -> Reservation:
    vendors = VENDORS.get(platform, lowest)(machine)
    if stock:
        vendors["memory"] = min(vendors["memory"], stock)
        vendors["cpu"] = min(vendors["cpu"], 500) if platform == "OpenShift" else vendors["cpu"]
    own = {resource: by_formula(resource, formula, machine) for resource, formula in configured}
    names = [CONFIGURED] if own else []
    names += [platform or LOWEST] if vendors.keys() - own.keys() else []
    return Reservation(" and ".join(names), vendors | own)


def reserved_on(node: Node) -> Amounts:
    """Capacity minus allocatable, so it includes the hard eviction threshold. Huge pages are not counted."""
    capacity, allocatable = amounts_of(node.status.capacity), amounts_of(node.status.allocatable)
    huge_pages = sum([amount for resource, amount in capacity.items() if resource.startswith("hugepages-")])
    return {
        resource: max(capacity[resource] - allocatable[resource] - (huge_pages if resource == "memory" else 0), 0)
        for resource in RESERVABLE
        if capacity.get(resource) and resource in allocatable
    }


def configured_reservation(config: KubeletConfig) -> Amounts:
    """`kubeReserved` plus `systemReserved`."""
    total = add_to(amounts_of(dict(config.kube_reserved)), amounts_of(dict(config.system_reserved)))
    return {resource: total[resource] for resource in RESERVABLE if total.get(resource)}


def as_setting(resource: str, amount: int) -> str:
    """A quantity for the kubelet's configuration, rounded up."""
    return f"{amount}m" if resource == "cpu" else f"{math.ceil(amount / MIB)}Mi"


def platform_of(node: Node) -> str:
    labels, version = node.metadata.labels, node.status.node_info.kubelet_version
    if "node.openshift.io/os_id" in labels:
        return "OpenShift"
    if "-gke." in version or "cloud.google.com/gke-nodepool" in labels:
        return "GKE"
    if "-eks-" in version or "eks.amazonaws.com/nodegroup" in labels:
        return "EKS"
    return "AKS" if "kubernetes.azure.com/cluster" in labels or "kubernetes.azure.com/agentpool" in labels else ""


def is_virtual(node: Node) -> bool:
    """It stands for no machine whose kubelet anyone could configure."""
    labels = node.metadata.labels
    return (
        labels.get("type") in ("virtual-kubelet", "kwok") or labels.get("eks.amazonaws.com/compute-type") == "fargate"
    )
