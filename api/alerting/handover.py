"""What one shift tells the next."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.history.handover.contents import MOST_LOSSES, MOST_ROWS, handover_of
from alerts.history.handover.report import report_of_handover
from alerts.history.handover.shift import shift_from
from api.alerting.incidents import IncidentSerializer, LossSerializer
from api.alerting.silences import HoursField, NamedIncidentSerializer, SilencingSerializer, WindowSerializer
from api.base import ApiView
from api.parameters import CLUSTER
from api.resources.fields import Answer, Texts
from store.queries.parameters import TIME_FORMS

_PARAMETERS = (
    CLUSTER,
    OpenApiParameter("team", many=True, description="Only what concerns this team. Repeat it for several."),
    OpenApiParameter("since", description=f"When the shift began, in place of `range`: {TIME_FORMS}."),
    OpenApiParameter("range", description="How long the shift has lasted, up to `31d`. The default is `12h`."),
)


class StillOpenSerializer(Answer):
    incident = IncidentSerializer()
    silences = SilencingSerializer(source="silencings", many=True)


class EndedSerializer(Answer):
    incident = IncidentSerializer()
    seconds = serializers.FloatField(help_text="How long the trouble lasted.")
    impact = LossSerializer(source="losses.rows", many=True, help_text=f"The {MOST_LOSSES} workloads hit worst.")
    impact_count = serializers.IntegerField(source="losses.count", help_text="All the workloads that it hit.")


class HandedNoteSerializer(Answer):
    incident = NamedIncidentSerializer()
    author = serializers.CharField()
    at = serializers.DateTimeField()
    text = serializers.CharField()


class SilenceAheadSerializer(Answer):
    id = serializers.IntegerField(source="silence.pk")
    covers = serializers.CharField(source="silence", help_text="Its matchers.")
    incident = NamedIncidentSerializer(allow_null=True, help_text="The one that its `group` names.")
    window = WindowSerializer(help_text="When it is in force: now, or else next.")
    hours = HoursField(source="silence.hours", allow_null=True, help_text="If it repeats.")
    author = serializers.CharField(source="silence.author")
    reason = serializers.CharField(source="silence.reason")


class RecurringSerializer(Answer):
    incident = IncidentSerializer(help_text="The latest.")
    times = serializers.IntegerField(help_text="In the last seven days, or in the shift if that is longer.")
    times_in_shift = serializers.IntegerField()


def _part(row: type[Answer], help_text: str) -> Any:
    results = row(source="rows", many=True, help_text=f"The first {MOST_ROWS}.")
    name = row.__name__.replace("Serializer", "PartSerializer")
    return type(name, (Answer,), {"count": serializers.IntegerField(), "results": results})(help_text=help_text)


class HandoverSerializer(Answer):
    since = serializers.DateTimeField(source="shift.span.start")
    until = serializers.DateTimeField(source="shift.span.end")
    unseen_clusters = Texts(help_text="Those that can't be read now, so there may be more than is listed.")
    open = _part(StillOpenSerializer, "Worst first, whenever they began.")
    ended = _part(EndedSerializer, "First those left open in a pager, then the critical ones, then the longest.")
    notes = _part(HandedNoteSerializer, "Those of the shift, and earlier ones on open incidents. Newest first.")
    silences = _part(SilenceAheadSerializer, "In force, or beginning within a day. The first to end comes first.")
    recurring = _part(RecurringSerializer, "What came in the shift, and not for the first time in a week.")


class HandoverDetail(ApiView):
    """A shift: what is open and who has it, what ended, notes, silences, and what keeps coming back."""

    serializer_class = HandoverSerializer
    parameters = _PARAMETERS

    def get(self, request: Request) -> Response:
        return Response(self.get_serializer(handover_of(shift_from(self.viewpoint, request.query_params))).data)


class HandoverReport(ApiView):
    """The handover as Markdown, for a chat or a ticket."""

    parameters = _PARAMETERS

    @extend_schema(responses={(200, "text/markdown"): str})
    def get(self, request: Request) -> HttpResponse:
        report = report_of_handover(handover_of(shift_from(self.viewpoint, request.query_params)))
        headers = {"Content-Disposition": 'attachment; filename="handover.md"'}
        return HttpResponse(report, "text/markdown; charset=utf-8", headers=headers)
