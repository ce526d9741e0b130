"""What the outbox holds about one alert of a service that keeps state. All its messages have the same `alert_key`."""

from itertools import takewhile

from django.db.models import Exists, OuterRef, Q, QuerySet

from alerts.models import Message
from store.config.file import current_config

_LATER = Exists(
    Message.objects.filter(
        recipient=OuterRef("recipient"), alert_key=OuterRef("alert_key"), pk__gt=OuterRef("pk")
    ).exclude(kind=Message.Kind.ACKNOWLEDGED)
)
# A later message has taken this one's place. Sent now, it would reopen an alert, or end one that is open again.
SUPERSEDED = Q(~Q(alert_key=""), _LATER)


def messages_about(recipient: str, key: str) -> QuerySet[Message]:
    return Message.objects.filter(recipient=recipient, alert_key=key).order_by("pk")


def alarms_before(message: Message) -> list[str]:
    """The bodies that opened and updated its alert, oldest first. The key may have served an earlier incident."""
    if not message.alert_key:
        return []
    earlier = messages_about(message.recipient, message.alert_key).values_list("kind", "text")
    since_its_end = takewhile(lambda row: row[0] not in Message.ENDINGS, reversed(list(earlier)))
    return [text for kind, text in since_its_end if kind == Message.Kind.ALARM][::-1]


def is_free(recipient: str, key: str) -> bool:
    """Whether the service has no alert under this key, and nothing about one is still on its way."""
    last = messages_about(recipient, key).defer("text", "html").last()
    return last is None or (last.kind in Message.ENDINGS and last.state == Message.State.SENT and not last.is_refreshed)


def is_routed(recipient: str) -> bool:
    return any(route.reaches(recipient) for route in current_config().alerts.routes)


def alarms_of_other_routes(message: Message) -> list[str]:
    """The bodies that they sent under the same key. A route that is gone may be this one, by its former name."""
    alike = Message.objects.filter(alert_key=message.alert_key, channel=message.channel, kind=Message.Kind.ALARM)
    others = alike.exclude(alert_key="").exclude(recipient=message.recipient).values_list("recipient", "text")
    return [text for recipient, text in others if is_routed(recipient)]
