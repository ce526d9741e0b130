"""Silences, and what one would cover."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_field
from msgspec.structs import asdict
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.deciding.matching import Matchers
from alerts.messages.letter import link
from alerts.models import IncidentRecord, Silence
from alerts.queries import visible_silences
from alerts.silenced_incidents import incidents_of_silences
from alerts.silences import LONGEST_REASON, MOST_PREVIEWED, draft_silence, end_silence, preview, start_silence
from api.alerting.bodies import StrictBody
from api.base import ApiView, DetailView, ListView
from api.resources.fields import Answer, Labels, TextOrNull
from api.resources.findings import SEVERITIES


def _matcher(help_text: str) -> serializers.CharField:
    return serializers.CharField(allow_blank=True, default="", help_text=help_text)


class MatchersSerializer(StrictBody):
    cluster = _matcher("A cluster's name. Empty for all, which needs access to all.")
    namespace = _matcher("May hold `*`, as may the other names.")
    name = _matcher("The name of the object, or of its workload.")
    node = _matcher("Covers the node and the pods on it.")
    rule = _matcher("A rule's id.")
    severity = serializers.ChoiceField(SEVERITIES, allow_blank=True, default="")
    labels = Labels(default=dict, help_text="Labels of the object.")
    group = _matcher("The `group` of a finding, which covers its whole incident.")

    def take_matchers(self) -> tuple[Matchers, dict[str, Any]]:
        """Validates the body. Also gives its other fields."""
        self.is_valid(raise_exception=True)
        rest = dict(self.validated_data)
        return Matchers(**{field.name: rest.pop(field.name) for field in fields(Matchers)}), rest


@extend_schema_field(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "days": {"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
            **{key: {"type": "string"} for key in ("from", "to", "zone")},
        },
    }
)
class HoursField(serializers.DictField):
    """`Hours` checks its keys, as it does a route's."""


class WindowSerializer(Answer):
    starts_at = serializers.DateTimeField(source="start")
    ends_at = serializers.DateTimeField(source="end")


class NamedIncidentSerializer(Answer):
    id = serializers.CharField()
    title = serializers.CharField()
    url = serializers.SerializerMethodField(help_text="Its page.")

    def get_url(self, incident: IncidentRecord) -> str:
        return link("incidents", incident.pk)


class SilencingSerializer(Answer):
    author = serializers.CharField()
    until = serializers.DateTimeField(help_text="For one that repeats, the end of this window.")
    is_partial = serializers.BooleanField(help_text="It covers only some of the alarms.")
    id = serializers.IntegerField(source="silence_id", allow_null=True, help_text="Null if it is wider than you see.")
    reason = TextOrNull(help_text="Null if it is wider than you see.")


class SilenceSerializer(MatchersSerializer):
    id = serializers.IntegerField(read_only=True)
    state = serializers.SerializerMethodField(help_text="`active`, `ended`, or `scheduled` for a later window.")
    starts_at = serializers.DateTimeField(required=False, help_text="Default: now. With `duration`, not in the past.")
    ends_at = serializers.DateTimeField(required=False)
    duration = serializers.CharField(required=False, write_only=True, help_text="Such as `2h`, instead of `ends_at`.")
    hours = HoursField(
        required=False,
        allow_null=True,
        help_text="To repeat it between its start and end: `days` (`sat,sun`), `from` and `to` (`02:00`), and `zone`.",
    )
    window = WindowSerializer(read_only=True, allow_null=True, help_text="When it is in force: now, or else next.")
    incident = NamedIncidentSerializer(read_only=True, allow_null=True, help_text="The one that its `group` names.")
    author = serializers.CharField(read_only=True)
    reason = serializers.CharField(max_length=LONGEST_REASON)

    def get_state(self, silence: Silence) -> str:
        return silence.state_at(timezone.now())

    def to_representation(self, silence: Any) -> dict[str, Any]:
        silence.window, silence.incident = silence.window_at(timezone.now()), self._incidents.get(silence.pk)
        return super().to_representation(silence)

    @cached_property
    def _incidents(self) -> dict[int, IncidentRecord]:
        """Looked up once for all that is shown: one silence, a page of them, or else every one."""
        viewer, shown = self.context["view"].viewer, self.root.instance
        if not isinstance(shown, list):
            shown = [shown] if isinstance(shown, Silence) else visible_silences(viewer).exclude(group="")
        return incidents_of_silences(shown, viewer)


def _warnings() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), read_only=True, help_text="Names that match nothing.")


class NewSilenceSerializer(SilenceSerializer):
    warnings = _warnings()


class CoveredSerializer(Answer):
    id = serializers.CharField()
    cluster = serializers.CharField()
    rule = serializers.CharField()
    severity = serializers.ChoiceField(SEVERITIES)
    kind = serializers.CharField()
    namespace = TextOrNull()
    name = serializers.CharField()
    summary = serializers.CharField()


class PreviewSerializer(Answer):
    count = serializers.IntegerField()
    findings = CoveredSerializer(many=True, help_text=f"The worst {MOST_PREVIEWED}.")
    warnings = _warnings()


class SilenceList(ListView):
    """Silences, newest first. No mail is sent for what one covers, until it ends."""

    serializer_class = SilenceSerializer
    parameters = ()

    def rows(self) -> QuerySet[Silence]:
        return visible_silences(self.viewer)

    @extend_schema(responses={201: NewSilenceSerializer})
    def post(self, request: Request) -> Response:
        """Start a silence. Each matcher that is given must match."""
        matchers, rest = SilenceSerializer(data=request.data).take_matchers()
        silence = draft_silence(self.viewer, matchers, timezone.now(), **rest)
        warnings = preview(self.viewer, matchers).warnings
        start_silence(silence)
        return Response({**self.get_serializer(silence).data, "warnings": warnings}, status.HTTP_201_CREATED)


class SilenceDetail(DetailView):
    """One silence."""

    serializer_class = SilenceSerializer
    parameters = ()

    def find(self, path: Mapping[str, str]) -> Silence | None:
        return visible_silences(self.viewer).filter(pk=path["id"]).first()

    @extend_schema(responses={204: None})
    def delete(self, request: Request, **path: int) -> Response:
        """End it now. What is still open is then mailed."""
        end_silence(get_object_or_404(visible_silences(self.viewer), pk=path["id"]), self.viewer, timezone.now())
        return Response(status=status.HTTP_204_NO_CONTENT)


class SilencePreview(ApiView):
    serializer_class = MatchersSerializer

    @extend_schema(responses=PreviewSerializer)
    def post(self, request: Request) -> Response:
        """The open findings that these matchers cover. It changes nothing."""
        matchers, _ = MatchersSerializer(data=request.data).take_matchers()
        covered = preview(self.viewer, matchers)
        findings = [asdict(finding) | {"cluster": cluster} for cluster, finding in covered.first]
        answer = {"count": covered.count, "findings": findings, "warnings": covered.warnings}
        return Response(PreviewSerializer(answer).data)
