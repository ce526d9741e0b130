"""Pods."""

from collections.abc import Mapping

from django.db.models import QuerySet
from rest_framework import serializers

from api.base import DetailView, ListView
from api.parameters import AT, CHART_RANGE, CLUSTER
from api.resources.details import DetailWithTimeline
from api.resources.fields import AmountsSerializer, InCluster, Labels, TextOrNull
from health.objects.meta import Ref
from store.models import ObjectVersion, PodVersion
from store.queries.filters import PodFilter


class PodSerializer(InCluster):
    namespace = serializers.CharField()
    name = serializers.CharField()
    uid = TextOrNull()
    node = TextOrNull()
    phase = TextOrNull()
    status = serializers.CharField(help_text="As in `kubectl get pods`.")
    ready = serializers.BooleanField()
    restarts = serializers.IntegerField()
    deletion_at = serializers.DateTimeField(allow_null=True, help_text="The end of its grace, if it is terminating.")
    workload_kind = TextOrNull(help_text="Of the top owner, such as the Deployment or the CronJob.")
    workload_name = TextOrNull()
    requests = AmountsSerializer(source="*")
    created_at = serializers.DateTimeField(allow_null=True)
    labels = Labels()


class PodDetailSerializer(PodSerializer, DetailWithTimeline):
    pass


class PodList(ListView):
    """Pods."""

    serializer_class = PodSerializer
    filterset_class = PodFilter
    parameters = (CLUSTER, AT, CHART_RANGE)

    def rows(self) -> QuerySet[PodVersion]:
        return self.viewpoint.pods_to_list().defer("body")


class PodDetail(DetailView):
    """One pod, even if it has been deleted."""

    serializer_class = PodDetailSerializer

    def find(self, path: Mapping[str, str]) -> ObjectVersion | None:
        return self.viewpoint.last_known(Ref("Pod", path["namespace"], path["name"]))
