"""The controllers that own pods."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

from api.base import DetailView, ListView
from api.resources.details import ObjectDetail
from api.resources.fields import Answer, InCluster, Labels, TextOrNull
from api.resources.findings import ReferenceSerializer
from health.objects.meta import Ref
from store.models import ObjectVersion, WorkloadVersion
from store.queries.calls import calls_of
from store.queries.filters import WORKLOAD_KINDS, WorkloadFilter


class WorkloadSerializer(InCluster):
    kind = serializers.ChoiceField(WORKLOAD_KINDS)
    namespace = serializers.CharField()
    name = serializers.CharField()
    uid = TextOrNull()
    desired = serializers.IntegerField()
    available = serializers.IntegerField()
    outcome = TextOrNull(help_text="`Complete` or `Failed`, once a Job has ended.")
    owner_kind = TextOrNull(help_text="Of its own controller, such as a Job's CronJob.")
    owner_name = TextOrNull()
    created_at = serializers.DateTimeField(allow_null=True)
    labels = Labels()


class CallSerializer(Answer):
    service = ReferenceSerializer()
    workload = ReferenceSerializer(allow_null=True, help_text="At the other end of the call.")


class WorkloadDetailSerializer(WorkloadSerializer, ObjectDetail):
    calls = CallSerializer(source="calls.outgoing", many=True, help_text="The Services that it is known to call.")
    called_by = CallSerializer(source="calls.incoming", many=True, help_text="The known callers of its Services.")
    calls_left_out = serializers.IntegerField(
        source="calls.left_out_outgoing", help_text="How many more Services it calls than `calls` lists."
    )
    called_by_left_out = serializers.IntegerField(
        source="calls.left_out_incoming", help_text="Of how many of its Services the callers were not looked for."
    )

    def to_representation(self, workload: Any) -> dict[str, Any]:
        workload.calls = calls_of(self.viewpoint, workload.ref)
        return super().to_representation(workload)


class WorkloadList(ListView):
    """Workloads, without the ReplicaSets of Deployments."""

    serializer_class = WorkloadSerializer
    filterset_class = WorkloadFilter

    def rows(self) -> QuerySet[WorkloadVersion]:
        return self.viewpoint.workloads().defer("body")


class WorkloadDetail(DetailView):
    """One workload, even if it has been deleted. The kind may be in any case."""

    serializer_class = WorkloadDetailSerializer

    def find(self, path: Mapping[str, str]) -> ObjectVersion | None:
        kind = {kind.lower(): kind for kind in WORKLOAD_KINDS}.get(path["kind"].lower())
        return self.viewpoint.last_known(Ref(kind, path["namespace"], path["name"])) if kind else None
