"""What an object's own address adds to its entry in a list."""

from datetime import datetime
from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from api.resources.fields import Answer
from store.models import ObjectVersion
from store.queries.object_history import events_about, state_changes


class EventSerializer(Answer):
    type = serializers.CharField()
    reason = serializers.CharField()
    message = serializers.CharField()
    count = serializers.IntegerField(source="occurrences")
    first_seen = serializers.DateTimeField(allow_null=True)
    last_seen = serializers.DateTimeField(allow_null=True)


class StateChangeSerializer(Answer):
    at = serializers.DateTimeField()
    state = serializers.CharField()


class ObjectDetail(Answer):
    gone_at = serializers.SerializerMethodField(help_text="Set if it was deleted. The rest is then its last state.")
    object = serializers.SerializerMethodField(help_text="The fields that kubevitals keeps, in Kubernetes' shape.")
    events = serializers.SerializerMethodField(help_text="Its recent events, oldest first, expired ones included.")

    def get_gone_at(self, version: ObjectVersion) -> datetime | None:
        return version.valid_to if self.viewpoint.has_gone(version) else None

    def get_object(self, version: ObjectVersion) -> dict[str, Any]:
        return msgspec.json.decode(version.body, type=dict[str, Any])

    @extend_schema_field(EventSerializer(many=True))
    def get_events(self, version: ObjectVersion) -> Any:
        return EventSerializer(events_about(self.viewpoint, version.ref), many=True).data


class DetailWithTimeline(ObjectDetail):
    timeline = serializers.SerializerMethodField(help_text="When it was first seen in each state, oldest first.")

    @extend_schema_field(StateChangeSerializer(many=True))
    def get_timeline(self, version: ObjectVersion) -> Any:
        return StateChangeSerializer(state_changes(self.viewpoint, version.ref), many=True).data
