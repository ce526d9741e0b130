"""Things that happened to pods: evictions, probe failures and finished terminations."""

from django.db.models import QuerySet
from rest_framework import serializers

from api.base import ListView
from api.parameters import AT, CLUSTER, LEDGER_RANGE
from api.resources.fields import InCluster, TextOrNull
from health.pods.evictions import EVICTION_CAUSES
from store.models import EvictionRecord, ProbeFailureRecord, RestartRecord, TerminationRecord
from store.queries.filters import PROBES, EvictionFilter, ProbeFailureFilter, RestartFilter, TerminationFilter
from store.queries.parameters import time_range_from, within_range
from store.queries.viewpoint import R


class RecordSerializer(InCluster):
    at = serializers.DateTimeField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    uid = serializers.CharField()
    node = TextOrNull()
    workload_kind = serializers.CharField()
    workload_name = serializers.CharField()


class EvictionSerializer(RecordSerializer):
    id = serializers.CharField(source="eviction_id")
    cause = serializers.ChoiceField(EVICTION_CAUSES)
    reason = serializers.CharField()
    message = serializers.CharField()


class ProbeFailureSerializer(RecordSerializer):
    container = serializers.CharField()
    probe = serializers.ChoiceField(PROBES)
    count = serializers.IntegerField(help_text="Failures since the record before; at least this many.")
    message = serializers.CharField()


class RestartSerializer(RecordSerializer):
    container = serializers.CharField()
    count = serializers.IntegerField(
        help_text="Restarts since the record before. Those in a long gap are dated at its start."
    )
    reason = serializers.CharField(help_text="How the last of those runs ended.")


class TerminationSerializer(RecordSerializer):
    requested_at = serializers.DateTimeField()
    seconds = serializers.FloatField(help_text="From the request to the pod's end.")
    grace_seconds = serializers.IntegerField()
    kubelet_version = TextOrNull()
    runtime_version = TextOrNull()
    is_exact = serializers.BooleanField(help_text="If false, a poll found the pod gone: `seconds` is an upper bound.")


class RecordList(ListView):
    parameters = (CLUSTER, AT, LEDGER_RANGE)

    def in_range(self, records: QuerySet[R]) -> QuerySet[R]:
        """Without `range`, all that are kept."""
        query = self.request.query_params
        return within_range(records, time_range_from(self.viewpoint, query)) if query.get("range") else records


class EvictionList(RecordList):
    """One entry for each evicted pod, newest first, even if the pod has gone."""

    serializer_class = EvictionSerializer
    filterset_class = EvictionFilter

    def rows(self) -> QuerySet[EvictionRecord]:
        return self.in_range(self.viewpoint.evictions())


class ProbeFailureList(RecordList):
    """Failed probes, newest first."""

    serializer_class = ProbeFailureSerializer
    filterset_class = ProbeFailureFilter

    def rows(self) -> QuerySet[ProbeFailureRecord]:
        return self.in_range(self.viewpoint.probe_failures())


class RestartList(RecordList):
    """Container restarts, newest first."""

    serializer_class = RestartSerializer
    filterset_class = RestartFilter

    def rows(self) -> QuerySet[RestartRecord]:
        return self.in_range(self.viewpoint.records(RestartRecord))


class TerminationList(RecordList):
    """Finished terminations, newest first. For those under way, see `pods/?terminating=true`."""

    serializer_class = TerminationSerializer
    filterset_class = TerminationFilter

    def rows(self) -> QuerySet[TerminationRecord]:
        return self.in_range(self.viewpoint.terminations())
