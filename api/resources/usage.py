"""The usage history of one node, pool or workload."""

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from api.base import ListView
from api.parameters import AT, CLUSTER, TIME_RANGE
from api.resources.fields import InCluster, TextOrNull
from health.objects.kinds import SPECS
from health.objects.meta import Ref
from health.usage.figures import FIGURES
from store.models import UsageStep
from store.queries import typos
from store.queries.filters import WORKLOAD_KINDS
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
        _refuse_impossible(ref)
        return usage_steps(self.viewpoint, ref, time_range_from(self.viewpoint, query))


def _refuse_impossible(ref: Ref) -> None:
    """An empty list would say that nothing was measured."""
    if problem := typos.as_kind(ref.kind):
        raise ParameterError("kind", problem)
    if ref.kind in SPECS.keys() - {"Node", "CronJob", *WORKLOAD_KINDS} or ref.kind == "Job":
        raise ParameterError("kind", f"usage is kept for nodes, pools and lasting workloads, and not for a {ref.kind}")
    if ref.kind in ("Node", "Pool"):
        problem = f"a {ref.kind.lower()} has none" if ref.namespace else ""
    else:
        problem = typos.as_namespace(ref.namespace) if ref.namespace else "it is required for a workload"
    if problem:
        raise ParameterError("namespace", problem)
