"""Send a test message the way that alerts go: through the outbox and its sender."""

import time
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone

from alerts.channels.catalogue import CHANNELS
from alerts.channels.sender import send_due
from alerts.deciding.matching import all_routes
from alerts.messages.letter import Letter
from alerts.messages.rendering import render
from alerts.models import Message
from health.errors import InputError
from health.text.words import one_line
from store.config import Config
from store.config.file import current_config
from store.config.team_templates import for_teams
from store.queries.teams import known_teams

PATIENCE_SECONDS = 20


def send_test(sender: str, recipients: Sequence[str] = (), team: str = "") -> list[Message]:
    """By default to everyone on any route. Returns the messages as they stand afterwards."""
    if settings.DEMO:
        raise InputError("the demo sends no mail")
    config = current_config()
    alerts, recipients = config.alerts, recipients or _recipients(config, team)
    if team and not recipients:
        raise InputError(f"no route is for the team {one_line(team, 70)!r}")
    if not recipients:
        raise InputError("there is nobody to mail: set KUBEVITALS_ALERT_TO, or add a route to kubevitals.yaml")
    introduction = f"This is a test, asked for by {sender}. Alerts will reach you the same way."
    letter = Letter(Message.Kind.TEST, "Test mail from kubevitals", introduction=introduction)
    posted = Message.objects.bulk_create([render(letter, recipient, timezone.now()) for recipient in recipients])
    messages = Message.objects.filter(pk__in=[message.pk for message in posted]).order_by("pk")
    pending, deadline = messages.filter(state=Message.State.PENDING), time.monotonic() + PATIENCE_SECONDS
    send_due(alerts, timezone.now)
    # A worker may be the one that is sending.
    while pending.filter(error="").exists() and time.monotonic() < deadline:
        time.sleep(0.2)
        send_due(alerts, timezone.now)
    # It is of no use later, so it doesn't wait behind mail that fails.
    pending.exclude(error="").update(state=Message.State.FAILED, attempted_at=timezone.now())
    return list(messages)


def _recipients(config: Config, team: str) -> list[str]:
    """Everyone, or only that team's own destinations."""
    teams = [team] if team else known_teams(config)
    found: list[str] = []
    for route in all_routes(config.alerts, settings.ALERT_TO):
        theirs = route.teams_among(teams)
        templates = [each for each in route.recipients if not team or (theirs and route.is_for_teams(each))]
        found += (recipient for template in templates for recipient in for_teams(template, theirs))
    return list(dict.fromkeys(found))


def outcome_of(message: Message) -> str:
    if message.state != Message.State.SENT:
        why = message.error or "It is still in the outbox"
        return f"{message.recipient}: not sent. {why[0].upper()}{why[1:]}"
    return f"{message.recipient}: {CHANNELS[message.channel].describe_success()}"
