"""Hold back the alarms that are over a recipient's hourly cap."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from alerts.messages.letter import Letter
from alerts.messages.rendering import render
from alerts.models import Message
from health.findings import Severity
from health.text.words import format_time
from store.bulk import batches

HOUR = timedelta(hours=1)


class HourlyCap:
    """For the messages of one decision."""

    def __init__(self, most: int, recipients: Collection[str], now: datetime) -> None:
        self._most, self._now = most, now
        # Critical mail is counted apart, so that a run of warnings can't hold back a dead node. Oldest first.
        self._times: defaultdict[str, defaultdict[bool, list[datetime]]] = defaultdict(lambda: defaultdict(list))
        recent = Message.objects.filter(created_at__gt=now - HOUR, created_at__lte=now).order_by("pk")
        recent = recent.filter(kind__in=[Message.Kind.ALARM, Message.Kind.SUMMARY])
        recent = recent.exclude(state__in=[Message.State.HELD, Message.State.SUMMARIZED])
        for batch in batches(recipients):
            rows = recent.filter(recipient__in=batch).values_list("recipient", "kind", "severity", "created_at")
            for recipient, kind, severity, at in rows:
                if kind == Message.Kind.SUMMARY:
                    # It starts a new hour, or each mail that turned an hour old would let another summary through.
                    self._times[recipient].clear()
                else:
                    self._times[recipient][severity == Severity.CRITICAL].append(at)

    def message_for(self, letter: Letter, recipient: str, references: Sequence[str]) -> Message:
        """Not yet saved, but counted."""
        is_critical = letter.severity is Severity.CRITICAL
        times = self._times[recipient][is_critical]
        room_at = min(times[-self._most :], default=self._now) + HOUR
        footnote = ""
        if len(times) == self._most - 1:
            footnote = (
                f"This reaches your cap of {self._most} an hour for {'critical' if is_critical else 'non-critical'} "
                f"messages. Any more alarms of that kind before {format_time(room_at)} will come then, in one summary."
            )
        message = render(replace(letter, footnote=footnote), recipient, self._now, references)
        if len(times) >= self._most:
            message.state, message.due_at = Message.State.HELD, room_at
        else:
            times.append(self._now)
        return message
