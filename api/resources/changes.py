"""The ledger of changes."""

from django.db.models import QuerySet
from rest_framework import serializers

from api.resources.fields import InCluster, TextOrNull
from api.resources.ledgers import RecordList
from store.models import ChangeRecord
from store.queries.changes import ChangeFilter


class ChangeSerializer(InCluster):
    at = serializers.DateTimeField()
    kind = serializers.CharField()
    namespace = TextOrNull()
    name = serializers.CharField()
    field = serializers.CharField(help_text="What changed, such as `image`, `memory limit` or `env LOG_LEVEL`.")
    old = TextOrNull(help_text="Null if there was no value, and always for an env variable, a command or arguments.")
    new = TextOrNull()
    by = TextOrNull(help_text="The field manager that made the change, such as `helm`.")
    topic = serializers.CharField(help_text="A fixed word for the sort of change, such as `env` or `taint`.")
    container = TextOrNull()
    change_cause = TextOrNull(help_text="The `kubernetes.io/change-cause` annotation that came with it.")
    steps = serializers.IntegerField(help_text="How many of an autoscaler's steps the entry stands for.")
    description = serializers.CharField(source="as_entry.description")


class ChangeList(RecordList):
    """What was changed on workloads, nodes, quotas, budgets and Services, newest first."""

    serializer_class = ChangeSerializer
    filterset_class = ChangeFilter

    def rows(self) -> QuerySet[ChangeRecord]:
        return self.in_range(self.viewpoint.changes())
