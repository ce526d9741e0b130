"""The usage history of one node, pool or workload."""

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from api.base import ListView
from api.parameters import AT, CLUSTER, TIME_RANGE
from api.resources.fields import InCluster, TextOrNull
from health.objects.meta import Ref
from health.usage.figures import FIGURES
from store.models import UsageStep
from store.queries.parameters import ParameterError, time_range_from, value_of
from store.queries.usage import usage_steps

_UNITS = f"Those that are known of {', '.join(FIGURES)}, in bytes, millicores, counts or percent."


class UsageStepSerializer(InCluster):
    """A pool's figures are those of one node, and a workload's those of one pod."""

    kind = serializers.CharField()
    namespace = TextOrNull()
    name = serializers.CharField()
    at = serializers.DateTimeField(help_text="The start of the step.")
    seconds = serializers.IntegerField(help_text="How much of the step was measured.")
    mean = serializers.SerializerMethodField(help_text=_UNITS)
    peak = serializers.SerializerMethodField(help_text=_UNITS)

    def get_mean(self, step: UsageStep) -> dict[str, int]:
        return {name: mean for name, (mean, _) in step.figures.items()}

    def get_peak(self, step: UsageStep) -> dict[str, int]:
        return {name: peak for name, (_, peak) in step.figures.items()}


class UsageStepList(ListView):
    """What one object has used, oldest first."""

    serializer_class = UsageStepSerializer
    parameters = (
        *(CLUSTER, AT, *TIME_RANGE),
        OpenApiParameter("kind", required=True, description="`Node`, `Pool`, or a workload's kind."),
        OpenApiParameter("namespace", description="For a workload."),
        OpenApiParameter("name", required=True, description="Its name."),
    )

    def rows(self) -> QuerySet[UsageStep]:
        query = self.request.query_params
        for name in ("kind", "name"):
            if not value_of(query, name):
                raise ParameterError(name, "it is required")
        ref = Ref(*(value_of(query, name) for name in Ref._fields))
        return usage_steps(self.viewpoint, ref, time_range_from(self.viewpoint, query))
