"""The lists of nodes behind the pages Leases, Shutdowns and Versions."""

from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from api.base import ListView
from api.parameters import AT, CHART_RANGE, CLUSTER
from api.resources.fields import InCluster, TextOrNull
from store.models import FindingVersion, NodeState, NodeVersion
from store.queries.filters import NodeFilter
from store.queries.lease_ages import BANDS, LeaseAge, band_from, in_band, lease_ages
from store.queries.shutdowns import shutdown_findings, tainted_nodes

_BAND = OpenApiParameter(
    "band",
    {"type": "integer", "minimum": 0, "maximum": len(BANDS) - 1},
    description="Only Leases of one age. " + "; ".join(f"{index}: {name}" for index, (_, name) in enumerate(BANDS)),
)


class LeaseSerializer(InCluster):
    name = serializers.CharField(help_text="The node's.")
    state = serializers.ChoiceField(NodeState.values)
    lease_age_seconds = serializers.FloatField(
        source="seconds", allow_null=True, help_text="At the latest poll. Null with `at`."
    )
    silent_since = serializers.DateTimeField(allow_null=True)
    clock_ahead_seconds = serializers.SerializerMethodField(help_text="The node's clock minus the API server's.")
    zone = TextOrNull()

    def get_clock_ahead_seconds(self, age: LeaseAge) -> float | None:
        return age.heartbeat.skew_seconds if age.heartbeat and age.heartbeat.server_stamped else None


class ShutdownFindingSerializer(serializers.Serializer[object]):
    id = serializers.CharField(source="finding_id")
    cause = serializers.CharField()
    summary = serializers.CharField()


class ShutdownSerializer(InCluster):
    name = serializers.CharField()
    state = serializers.ChoiceField(NodeState.values)
    shutdown_taint = serializers.CharField()
    pod_count = serializers.IntegerField(allow_null=True)
    terminating_count = serializers.IntegerField(allow_null=True)
    finding = ShutdownFindingSerializer(allow_null=True, help_text="It says what the node still holds.")

    @cached_property
    def findings(self) -> dict[tuple[int, str], FindingVersion]:
        return {(found.cluster_id, found.name): found for found in shutdown_findings(self.viewpoint)}

    def to_representation(self, node: Any) -> dict[str, Any]:
        node.finding = self.findings.get((node.cluster_id, node.name))
        return super().to_representation(node)


class VersionSerializer(InCluster):
    name = serializers.CharField()
    pool = TextOrNull()
    kubelet_version = TextOrNull()
    runtime_version = TextOrNull()
    kernel_version = TextOrNull()
    os_image = TextOrNull(source="object.status.node_info.os_image")
    architecture = TextOrNull(source="object.status.node_info.architecture")


class LeaseList(ListView):
    """How long ago each kubelet renewed its Lease, oldest first. The filters choose nodes."""

    serializer_class = LeaseSerializer
    filterset_class = NodeFilter
    parameters = (CLUSTER, AT, CHART_RANGE, _BAND)

    def rows(self) -> list[LeaseAge]:
        query = self.request.query_params
        return in_band(lease_ages(self.viewpoint, query), band_from(query))


class ShutdownList(ListView):
    """Nodes with the cloud's shutdown taint or the out-of-service taint."""

    serializer_class = ShutdownSerializer
    filterset_class = NodeFilter

    def rows(self) -> QuerySet[NodeVersion]:
        return tainted_nodes(self.viewpoint).defer("body", "load_json")


class VersionList(ListView):
    """The kubelet, runtime, kernel and system of each node."""

    serializer_class = VersionSerializer
    filterset_class = NodeFilter

    def rows(self) -> QuerySet[NodeVersion]:
        return self.viewpoint.nodes()
