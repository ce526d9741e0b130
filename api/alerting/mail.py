"""The outbox, as a log."""

from datetime import datetime

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from alerts.failed_messages import send_again
from alerts.filters import MessageFilter
from alerts.models import Message
from alerts.queries import visible_messages
from api.base import ApiView, ListView
from api.resources.fields import Answer, TextOrNull
from store.queries.parameters import ParameterError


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
    id = serializers.IntegerField()

    def get_due_at(self, message: Message) -> datetime | None:
        return message.due_at if message.state in (Message.State.PENDING, Message.State.HELD) else None


class MessageList(ListView):
    """Each mail and webhook post, newest first: sent, pending, failed or held back."""

    serializer_class = MessageSerializer
    filterset_class = MessageFilter
    parameters = ()

    def rows(self) -> QuerySet[Message]:
        return visible_messages(self.viewer).defer("text")


class MailRetry(ApiView):
    serializer_class = MessageSerializer

    @extend_schema(request=None)
    def post(self, request: Request, id: int) -> Response:
        """Put a failed message back in the outbox."""
        chosen = visible_messages(self.viewer).filter(pk=id)
        state = get_object_or_404(chosen).state
        if not send_again(chosen, self.viewer, timezone.now()):
            if state == Message.State.FAILED:
                raise ParameterError("id", "a later message about the same alert has taken its place")
            raise ParameterError("id", f"the message is {state}, and only a failed one can be sent again")
        return Response(self.get_serializer(chosen.get()).data)
