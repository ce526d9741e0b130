"""Time series."""

from collections.abc import Mapping

from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from api.base import DetailView
from api.parameters import AT, CLUSTER, TIME_RANGE
from api.resources.fields import Answer
from store.models import Sample
from store.queries.parameters import ParameterError, names_from, time_range_from, whole_number_from
from store.queries.series import DEFAULT_POINTS, MOST_POINTS, Series, series_of

FIGURE = OpenApiParameter("figure", many=True, enum=Sample.FIGURES, description="The default is all.")
POINTS = OpenApiParameter(
    "points",
    {"type": "integer", "minimum": 2, "maximum": MOST_POINTS, "default": DEFAULT_POINTS},
    description="The most points to give.",
)


class SeriesSerializer(Answer):
    """Every list has one entry for each of `times`."""

    step_seconds = serializers.SerializerMethodField()
    times = serializers.ListField(child=serializers.DateTimeField(), help_text="The start of each step.")
    clusters = serializers.ListField(child=serializers.IntegerField(), help_text="How many clusters had data.")
    figures = serializers.DictField(
        child=serializers.ListField(child=serializers.IntegerField(allow_null=True)),
        help_text="The peak in each step, in counts, seconds, millicores or bytes. Null is unknown.",
    )

    def get_step_seconds(self, series: Series) -> int:
        return round(series.step.total_seconds())


class SeriesDetail(DetailView):
    """Figures over time. Several clusters are added up, except for Lease ages, where the worst is given."""

    serializer_class = SeriesSerializer
    parameters = (CLUSTER, AT, *TIME_RANGE, FIGURE, POINTS)

    def find(self, path: Mapping[str, str]) -> Series:
        query = self.request.query_params
        figures = names_from(query, "figure")
        if not set(figures) <= set(Sample.FIGURES):
            raise ParameterError("figure", f"it takes {', '.join(Sample.FIGURES)}")
        points = whole_number_from(query, "points", 2, MOST_POINTS) or DEFAULT_POINTS
        return series_of(self.viewpoint, time_range_from(self.viewpoint, query), figures or Sample.FIGURES, points)
