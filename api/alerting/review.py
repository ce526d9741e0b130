"""The Review page's figures."""

from django.http import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.history.review.figures import MOST_FIGURES, Figure, Section
from alerts.history.review.period import Review, review_from
from alerts.history.review.sections import sections_of
from alerts.messages.letter import link
from api.base import ApiView, wants_csv
from api.export import csv_response
from api.parameters import AT, CLUSTER, FORMAT, time_range
from api.resources.fields import Answer, TextOrNull
from store.queries.parameters import ParameterError, value_of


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
    id = serializers.CharField()
    title = serializers.CharField()
    figures = ReviewFigureSerializer(many=True, help_text=f"The worst {MOST_FIGURES}. The CSV has them all.")
    left_out = TextOrNull(help_text="How many more there are, and what they come to.")


class ReviewRowSerializer(Answer):
    section = serializers.CharField()
    figure = ReviewFigureSerializer()


class ReviewSerializer(Answer):
    since = serializers.DateTimeField()
    until = serializers.DateTimeField()
    sections = ReviewSectionSerializer(many=True)


class ReviewDetail(ApiView):
    """A period in figures, each against the period before. The default is the last seven days."""

    serializer_class = ReviewSerializer
    parameters = (
        CLUSTER,
        AT,
        *time_range(default="7d"),
        OpenApiParameter("namespace", description="Names, with commas between."),
        OpenApiParameter("section", description="Only the section with this `id`."),
        FORMAT,
    )

    def get(self, request: Request) -> HttpResponseBase:
        review = review_from(self.viewpoint, request.query_params)
        sections = _chosen_sections(review, value_of(request.query_params, "section"))
        if wants_csv(request):
            rows = [{"section": each.title, "figure": figure} for each in sections for figure in each.figures]
            return csv_response(rows, ReviewRowSerializer(), name="review")
        found = {"since": review.span.start, "until": review.span.end, "sections": [each.cut() for each in sections]}
        return Response(self.get_serializer(found).data)


def _chosen_sections(review: Review, wanted: str) -> list[Section]:
    sections = {section.id: section for section in sections_of(review)}
    if wanted and wanted not in sections:
        raise ParameterError("section", f"it must be one of {', '.join(sections)}")
    return [sections[wanted]] if wanted else list(sections.values())
