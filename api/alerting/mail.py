"""The outbox, as a log."""

from datetime import datetime

from django.db.models import QuerySet
from rest_framework import serializers

from alerts.filters import MessageFilter
from alerts.models import Message
from alerts.queries import visible_messages
from api.base import ListView
from api.resources.fields import Answer, TextOrNull


class MessageSerializer(Answer):
    message_id = serializers.CharField()
    kind = serializers.ChoiceField(Message.Kind.values)
    recipient = serializers.CharField(help_text="An address, or `webhook:` and a route's name.")
    cluster = TextOrNull(help_text="Null unless it is about exactly one.")
    subject = serializers.CharField()
    state = serializers.ChoiceField(Message.State.values)
    created_at = serializers.DateTimeField()
    attempts = serializers.IntegerField()
    attempted_at = serializers.DateTimeField(allow_null=True)
    due_at = serializers.SerializerMethodField(help_text="The next try or, if it is held, the time of the summary.")
    error = TextOrNull()

    def get_due_at(self, message: Message) -> datetime | None:
        return message.due_at if message.state in (Message.State.PENDING, Message.State.HELD) else None


class MessageList(ListView):
    """Each mail and webhook post, newest first: sent, pending, failed or held back."""

    serializer_class = MessageSerializer
    filterset_class = MessageFilter
    parameters = ()

    def rows(self) -> QuerySet[Message]:
        return visible_messages(self.viewer).defer("text")
