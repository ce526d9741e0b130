"""The Review page's figures."""

from collections.abc import Mapping

from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from alerts.history.review.figures import Figure
from alerts.history.review.period import review_from
from alerts.history.review.sections import sections_of
from alerts.messages.letter import link
from api.base import DetailView
from api.parameters import AT, CLUSTER, TIME_RANGE
from api.resources.fields import Answer, TextOrNull


class ReviewFigureSerializer(Answer):
    name = serializers.CharField(source="label")
    value = serializers.FloatField(allow_null=True)
    before = serializers.FloatField(allow_null=True, help_text="In the period before. Null if that is not known.")
    unit = serializers.CharField(help_text="`count`, `seconds` or `percent`.")
    note = TextOrNull(source="note.plain")
    url = serializers.SerializerMethodField(help_text="The page that lists its rows.")

    def get_url(self, figure: Figure) -> str:
        return f"{link(figure.page)}?{figure.query}"


class ReviewSectionSerializer(Answer):
    title = serializers.CharField()
    figures = ReviewFigureSerializer(many=True)


class ReviewSerializer(Answer):
    since = serializers.DateTimeField()
    until = serializers.DateTimeField()
    sections = ReviewSectionSerializer(many=True)


class ReviewDetail(DetailView):
    """A period in figures, each against the period before. The default is the last seven days."""

    serializer_class = ReviewSerializer
    parameters = (CLUSTER, AT, *TIME_RANGE, OpenApiParameter("namespace", description="Names, with commas between."))

    def find(self, path: Mapping[str, str]) -> dict[str, object]:
        review = review_from(self.viewpoint, self.request.query_params)
        return {"since": review.span.start, "until": review.span.end, "sections": sections_of(review)}
