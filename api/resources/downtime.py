"""When workloads and nodes were down."""

from datetime import timedelta

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from api.base import ListView
from api.parameters import AT, CLUSTER, LEDGER_RANGE
from api.resources.fields import InCluster, TextOrNull
from store.models import DowntimeSpell
from store.queries.downtime import STATES, DowntimeFilter, Spells, spells_in
from store.queries.parameters import as_parameter, time_range_from

_ALL_THAT_IS_KEPT = timedelta(days=3650)


class SpellSerializer(InCluster):
    kind = serializers.CharField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    state = serializers.ChoiceField(list(STATES), help_text="`unknown` is a time when kubevitals was not looking.")
    start = serializers.DateTimeField(source="started_at")
    end = serializers.SerializerMethodField(help_text="Null while it lasts.")
    seconds = serializers.FloatField(help_text="Those between `since` and `until`, and up to the last poll.")
    available = serializers.IntegerField(help_text="The replicas that served. A node that is down has 0 of 1.")
    desired = serializers.IntegerField()
    node = TextOrNull(help_text="Where the replica that was lost last had run.")
    pool = TextOrNull(help_text="Only of a node.")
    group = TextOrNull(help_text="That of the findings that explain it. Null if no alarm does, as in a rollout.")

    @extend_schema_field(serializers.DateTimeField(allow_null=True))
    def get_end(self, spell: DowntimeSpell) -> str | None:
        end, at = spell.ended_at, self.viewpoint.at
        return as_parameter(end) if end and end <= (at or end) else None


class DowntimeList(ListView):
    """One entry for each time that a node was down, or that a workload had one number of replicas and wanted more."""

    serializer_class = SpellSerializer
    filterset_class = DowntimeFilter
    parameters = (CLUSTER, AT, LEDGER_RANGE)

    def rows(self) -> Spells:
        return spells_in(self.viewpoint, time_range_from(self.viewpoint, self.request.query_params, _ALL_THAT_IS_KEPT))
