"""Incidents, and acknowledging them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.acknowledgements import LONGEST_COMMENT, acknowledge, withdraw_acknowledgement
from alerts.deciding.state import Standing
from alerts.filters import IncidentFilter
from alerts.history.report import report_of
from alerts.history.story import story_of
from alerts.history.timeline import TRACKS, timeline_of
from alerts.left_open import close_alerts
from alerts.models import IncidentRecord
from alerts.notes import LONGEST_NOTE, add_note
from alerts.queries import lacks_of_incidents, member_ids, visible_ids, visible_incidents
from alerts.silencing import silencings_of_incidents
from api.alerting.bodies import StrictBody
from api.alerting.silences import SilencingSerializer
from api.base import ApiView, DetailView, ListView
from api.parameters import AT, CLUSTER
from api.resources.changes import ChangeSerializer
from api.resources.fields import Answer, TextOrNull, Texts
from api.resources.findings import SEVERITIES, ReferenceSerializer
from health.downtime.wording import Lack
from health.engine.chain import Link
from health.engine.endings import ENDINGS

MOST_FINDINGS = 1000


class ReplacedSerializer(Answer):
    author = serializers.CharField()
    at = serializers.DateTimeField()
    comment = serializers.CharField()


class AcknowledgementSerializer(StrictBody):
    author = serializers.CharField(read_only=True)
    at = serializers.DateTimeField(read_only=True)
    comment = serializers.CharField(max_length=LONGEST_COMMENT, allow_blank=True, default="")
    replaced = ReplacedSerializer(read_only=True, allow_null=True, help_text="Someone else's that this took over from.")
    namespaces = serializers.ListField(
        child=serializers.CharField(),
        read_only=True,
        allow_null=True,
        help_text="The part that it is for. Null for all.",
    )


class IncidentSerializer(Answer):
    id = serializers.CharField()
    cluster = serializers.CharField(source="cluster.name")
    title = serializers.CharField()
    severity = serializers.ChoiceField(SEVERITIES)
    finding = serializers.CharField(source="finding_id", help_text="The id of its leading finding.")
    group = serializers.CharField(help_text="The `group` of its findings when it opened.")
    rule = serializers.CharField()
    alarm_count = serializers.IntegerField(help_text="Of those that you may see.")
    standing = serializers.ChoiceField([each.value for each in Standing], help_text="Whether it was sent, or why not.")
    opened_at = serializers.DateTimeField(help_text="When its first alarm opened.")
    critical_at = serializers.DateTimeField(allow_null=True, help_text="When it first was critical.")
    ended_at = serializers.DateTimeField(allow_null=True, help_text="When the trouble was over.")
    ending = TextOrNull(
        help_text="Why it ended, if that was no recovery: " + ", ".join(f"`{each}`" for each in ENDINGS)
    )
    acknowledgement = AcknowledgementSerializer(source="acknowledged", allow_null=True)
    acknowledgements = AcknowledgementSerializer(many=True, help_text="That of the whole, and those of teams' parts.")
    returns = serializers.ListField(
        child=serializers.CharField(), help_text="When it came back, if it is held open because it keeps doing so."
    )
    is_left_open = serializers.BooleanField(help_text="It has ended, but its alert in a pager was not closed.")
    team = TextOrNull(help_text="That of its leading alarm, if you may see that alarm's namespace.")
    earlier = Texts(help_text="The ids of its group's incidents in the week before it, newest first.")
    visible_severity = serializers.ChoiceField(
        SEVERITIES, allow_null=True, help_text="That of the worst alarm that you may see. Null if you may see none."
    )
    lacking = serializers.SerializerMethodField(
        help_text="The workloads that it has down or short: `shop/cart: 1 of 2`."
    )

    @cached_property
    def _lacks(self) -> Mapping[str, list[Lack]]:
        return lacks_of_incidents(self.viewpoint)

    def get_lacking(self, incident: IncidentRecord) -> list[str]:
        return [lack.words for lack in self._lacks[incident.pk]]


class LossSerializer(Answer):
    kind = serializers.CharField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    down_seconds = serializers.FloatField(help_text="With no available replica.")
    short_seconds = serializers.FloatField(help_text="With some, but too few.")
    unknown_seconds = serializers.FloatField(help_text="Perhaps down or short, while kubevitals was not looking.")


class HappeningSerializer(Answer):
    at = serializers.DateTimeField()
    kind = serializers.ChoiceField(TRACKS, source="track")
    text = serializers.CharField()
    finding = TextOrNull(source="finding_id")


class LinkSerializer(Answer):
    subject = ReferenceSerializer(help_text="A workload, with its pods, or another object.")
    caused_by = ReferenceSerializer(source="above", allow_null=True, help_text="The subject that explains it.")
    severity = serializers.ChoiceField(SEVERITIES)
    findings = serializers.SerializerMethodField(help_text="Their ids. The first gives its cause.")

    def get_findings(self, link: Link) -> list[str]:
        return [finding.id for finding in link.findings]


class NoteSerializer(StrictBody):
    author = serializers.CharField(read_only=True)
    at = serializers.DateTimeField(read_only=True)
    text = serializers.CharField(max_length=LONGEST_NOTE)
    notify = serializers.BooleanField(
        default=False, help_text="Send it to everyone who was told of the incident, and let all who see that read it."
    )


class IncidentDetailSerializer(IncidentSerializer):
    findings = serializers.SerializerMethodField(
        help_text=f"The ids of its open alarms or, once it has ended, of all that it had. At most {MOST_FINDINGS}."
    )

    began_at = serializers.DateTimeField(source="story.span.start", help_text="When the trouble began.")
    chain = LinkSerializer(source="story.chain", many=True, help_text="From its root to its symptoms.")
    impact = LossSerializer(source="story.losses", many=True, help_text="The workloads that were down or short.")
    changes = ChangeSerializer(source="story.changes", many=True, help_text="Made just before, most relevant first.")
    silences = SilencingSerializer(many=True, help_text="Those that cover its alarms, or that kept it from being sent.")
    timeline = HappeningSerializer(many=True, help_text="Oldest first.")

    def get_findings(self, incident: IncidentRecord) -> list[str]:
        return visible_ids(self.viewpoint, member_ids(incident, MOST_FINDINGS))

    def to_representation(self, incident: Any) -> dict[str, Any]:
        incident.story = story_of(incident, self.viewpoint)
        incident.timeline = timeline_of(incident.story)
        incident.silences = silencings_of_incidents([incident], self.viewpoint).get(incident.pk, [])
        return super().to_representation(incident)


class IncidentList(ListView):
    """Alarms, grouped as they are mailed: open ones by default, newest first."""

    serializer_class = IncidentSerializer
    filterset_class = IncidentFilter
    parameters = (CLUSTER, AT)

    def rows(self) -> QuerySet[IncidentRecord]:
        return visible_incidents(self.viewpoint)


class IncidentDetail(DetailView):
    """One incident, open or ended."""

    serializer_class = IncidentDetailSerializer
    parameters = ()

    def find(self, path: Mapping[str, str]) -> IncidentRecord | None:
        return visible_incidents(self.viewpoint).filter(pk=path["id"]).first()


class IncidentReport(ApiView):
    """The incident as Markdown, for a post-mortem."""

    parameters = (AT,)

    @extend_schema(responses={(200, "text/markdown"): str})
    def get(self, request: Request, **path: str) -> HttpResponse:
        incident = get_object_or_404(visible_incidents(self.viewpoint), pk=path["id"])
        headers = {"Content-Disposition": f'attachment; filename="incident-{incident.pk}.md"'}
        return HttpResponse(
            report_of(story_of(incident, self.viewpoint)), "text/markdown; charset=utf-8", headers=headers
        )


class AddNote(ApiView):
    serializer_class = NoteSerializer

    @extend_schema(responses={201: NoteSerializer})
    def post(self, request: Request, **path: str) -> Response:
        """Add a note to its timeline. It may have ended."""
        incident = get_object_or_404(visible_incidents(self.viewpoint), pk=path["id"])
        body = self.get_serializer(data=request.data)
        body.is_valid(raise_exception=True)
        note, _ = add_note(incident, self.viewer, timezone.now(), **body.validated_data)
        return Response(self.get_serializer(note).data, status.HTTP_201_CREATED)


class CloseAlerts(ApiView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, **path: str) -> Response:
        """Close the alerts that it left open in PagerDuty and Alertmanager, as a past event does."""
        close_alerts(get_object_or_404(visible_incidents(self.viewpoint), pk=path["id"]), self.viewer, timezone.now())
        return Response(status=status.HTTP_204_NO_CONTENT)


class Acknowledge(ApiView):
    serializer_class = AcknowledgementSerializer

    def post(self, request: Request, **path: Any) -> Response:
        """Say that someone is on it or, if it reaches beyond your namespaces, on your part of it.

        It is then not repeated, though it is still mailed if it gets worse or ends.
        """
        incident, body = self._incident(), self.get_serializer(data=request.data)
        body.is_valid(raise_exception=True)
        given = acknowledge(incident, self.viewer, timezone.now(), body.validated_data["comment"])
        return Response(self.get_serializer(given).data)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, **path: Any) -> Response:
        """Take the acknowledgement back."""
        withdraw_acknowledgement(self._incident(), self.viewer)
        return Response(status=status.HTTP_204_NO_CONTENT)

    def _incident(self) -> IncidentRecord:
        return get_object_or_404(visible_incidents(self.viewpoint), pk=self.kwargs["id"])
