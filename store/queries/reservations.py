"""What nodes reserve for their system, compared with the formula, by machine size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Avg, Count, Min, QuerySet

from health.nodes.reservations import expected_reservation, is_virtual, reserved_on
from health.objects.node import Node
from health.policy import Policy
from health.rules.nodes.node_underreserved import UnderreservedThresholds
from health.util.quantity import Amounts, amounts_of
from store.config.file import current_config
from store.models import Cluster, NodeVersion
from store.queries.filters import NodeFilter
from store.queries.parameters import ParameterError, Parameters, value_of
from store.queries.viewpoint import Viewpoint

# Nodes with equal values in these columns get the same answer from every formula, so only one of them is worked out.
SHAPE = (
    "cluster",
    "pool",
    "kubelet_version",
    "cpu_capacity",
    "memory_capacity",
    "cpu_allocatable",
    "memory_allocatable",
    "pods_allocatable",
)
LOADS = ("cpu_requests", "memory_requests", "cpu_limits", "memory_limits")


@dataclass(frozen=True, slots=True)
class MachineShape:
    """Nodes of one size. Amounts are for one node, by resource, in millicores and bytes; unknown ones are left out."""

    cluster: Cluster
    pool: str
    kubelet_version: str
    nodes: int
    example_node: str
    capacity: Amounts
    allocatable: Amounts
    reserved: Amounts
    formula: str
    expected: Amounts
    # The resources of which clearly less is reserved than expected.
    short: list[str]
    # Averages over these nodes.
    requests: Amounts
    limits: Amounts

    def share_of(self, amounts: Amounts, resource: str) -> float | None:
        """Of what is allocatable."""
        room = self.allocatable.get(resource)
        return amounts[resource] / room if room and resource in amounts else None


# Requests are shown as a share of what is allocatable, so they sort as one.
SORT_KEYS: dict[str, Callable[[MachineShape], Any]] = {
    "pool": lambda shape: shape.pool,
    "nodes": lambda shape: shape.nodes,
    "memory_allocatable": lambda shape: shape.allocatable.get("memory"),
    "cpu_requests": lambda shape: shape.share_of(shape.requests, "cpu"),
    "memory_requests": lambda shape: shape.share_of(shape.requests, "memory"),
}
ORDERINGS = [sign + name for name in SORT_KEYS for sign in ("", "-")]


class ReservationFilter(NodeFilter):
    """It chooses nodes. What is sorted is their shapes."""

    ordering = None  # type: ignore[assignment]


def chosen_shapes(viewpoint: Viewpoint, parameters: Parameters) -> list[MachineShape]:
    """Those of the nodes that the filters choose, in the order asked for. Unknown values come last."""
    ordering = value_of(parameters, "ordering")
    if ordering and ordering not in ORDERINGS:
        raise ParameterError("ordering", f"it must be one of {', '.join(ORDERINGS)}")
    shapes = _machine_shapes(viewpoint, ReservationFilter(parameters, viewpoint.nodes()).filtered())
    if not ordering:
        return shapes
    key = SORT_KEYS[ordering.removeprefix("-")]
    known = sorted((shape for shape in shapes if key(shape) is not None), key=key, reverse=ordering.startswith("-"))
    return known + [shape for shape in shapes if key(shape) is None]


def _machine_shapes(viewpoint: Viewpoint, nodes: QuerySet[NodeVersion]) -> list[MachineShape]:
    """Group `nodes` by size.

    Sizes that reserve too little come first. Virtual nodes reserve nothing, and are left out.
    """
    groups = list(
        nodes.order_by(*SHAPE)
        .values(*SHAPE)
        .annotate(*(Avg(column) for column in LOADS), size=Count("pk"), example=Min("pk"))
    )
    examples = viewpoint.rows(NodeVersion).only("kind", "body").in_bulk([group["example"] for group in groups])
    config = current_config()
    policies = {pk: config.policy_for(cluster.name) for pk, cluster in viewpoint.clusters.items()}
    shapes = [
        _shape(viewpoint.clusters[group["cluster"]], policies[group["cluster"]], example.object, group)
        for group in groups
        if (example := examples.get(group["example"])) and not is_virtual(example.object)
    ]
    return sorted(shapes, key=lambda shape: (not shape.short, shape.cluster.name))


def _shape(cluster: Cluster, policy: Policy, node: Node, group: dict[str, Any]) -> MachineShape:
    reserved, expected = reserved_on(node), expected_reservation(node, policy)
    thresholds = UnderreservedThresholds.configured(policy.thresholds(UnderreservedThresholds.rule))
    return MachineShape(
        cluster=cluster,
        pool=group["pool"],
        kubelet_version=group["kubelet_version"],
        nodes=group["size"],
        example_node=node.name,
        capacity=amounts_of(node.status.capacity),
        allocatable=amounts_of(node.status.allocatable),
        reserved=reserved,
        formula=expected.formula,
        expected=expected.amounts if reserved else {},
        short=thresholds.resources_short(reserved, expected),
        requests=_means(group, "requests"),
        limits=_means(group, "limits"),
    )


def _means(group: dict[str, Any], role: str) -> Amounts:
    means = {resource: group[f"{resource}_{role}__avg"] for resource in ("cpu", "memory")}
    return {resource: round(mean) for resource, mean in means.items() if mean is not None}
