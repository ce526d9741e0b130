"""Clusters, and the gaps in what was seen of them."""

from collections.abc import Mapping

from django.db.models import QuerySet
from rest_framework import serializers

from api.base import DetailView, ListView
from api.parameters import AT, CLUSTER, TIME_RANGE
from api.resources.fields import Answer, InCluster, Labels, TextOrNull, Texts
from store.models import Gap
from store.queries.clusters import ClusterStatus, Sight, cluster_statuses, gaps_in
from store.queries.parameters import time_range_from


class FindingCountsSerializer(Answer):
    critical = serializers.IntegerField()
    warning = serializers.IntegerField()
    info = serializers.IntegerField()


class PollSerializer(Answer):
    """The latest poll, whatever `at` says."""

    polled_at = serializers.DateTimeField(source="last_seen", allow_null=True)
    attempted_at = serializers.DateTimeField(allow_null=True)
    seconds = serializers.FloatField(source="poll_seconds", allow_null=True)
    failures = serializers.IntegerField(help_text="In a row.")
    error_cause = TextOrNull()
    error = TextOrNull()


class ClusterSerializer(Answer):
    cluster = serializers.CharField(source="name")
    name = serializers.CharField()
    health = serializers.ChoiceField(["critical", "warning", "healthy", "unknown"])
    sight = serializers.ChoiceField([sight.value for sight in Sight], help_text="How far the data can be trusted.")
    as_of = serializers.DateTimeField(source="data_at", allow_null=True, help_text="The time of the data.")
    findings = FindingCountsSerializer(source="*")
    nodes = serializers.IntegerField(allow_null=True)
    nodes_ready = serializers.IntegerField(allow_null=True)
    pods = serializers.IntegerField(allow_null=True, help_text="Unfinished pods on its nodes.")
    server_version = TextOrNull(source="cluster.server_version")
    demo = serializers.BooleanField(source="cluster.demo")
    poll = PollSerializer(source="cluster")
    missing = Labels(source="cluster.missing", help_text="Kinds that could not be read, each with the reason.")
    not_checked = Texts(source="cluster.not_checked")


class GapSerializer(InCluster):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    reason = serializers.ChoiceField(Gap.Reason.values)


class ClusterList(ListView):
    """Each cluster's health, and the age of its data."""

    serializer_class = ClusterSerializer

    def rows(self) -> list[ClusterStatus]:
        return cluster_statuses(self.viewpoint)


class ClusterDetail(DetailView):
    """One cluster's health, and the age of its data."""

    serializer_class = ClusterSerializer

    def find(self, path: Mapping[str, str]) -> ClusterStatus:
        return cluster_statuses(self.viewpoint)[0]


class GapList(ListView):
    """Times in which objects may have come and gone unseen, newest first."""

    serializer_class = GapSerializer
    parameters = (CLUSTER, AT, *TIME_RANGE)

    def rows(self) -> QuerySet[Gap]:
        return gaps_in(self.viewpoint, time_range_from(self.viewpoint, self.request.query_params))
