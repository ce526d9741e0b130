"""Put messages in the outbox, within each recipient's hourly cap. The cap is for alarms, not for their endings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain

from django.db.models import Q, QuerySet

from alerts.channels.catalogue import CHANNELS
from alerts.deciding.matching import Recipients
from alerts.deciding.state import Entry, Reason
from alerts.messages.alert_keys import keys_of, keys_of_troubles, new_key
from alerts.messages.content import MOST_LINES, incident_letter, kind_of
from alerts.messages.hourly_cap import HOUR, HourlyCap
from alerts.messages.letter import Letter, Line
from alerts.messages.logs import with_logs
from alerts.messages.rendering import render
from alerts.messages.sources import Sources
from alerts.models import IncidentEvent, Message
from health.findings import Severity
from health.text.words import count_of
from store.bulk import batches
from store.config.routes import channel_of
from store.our_clock import still_waiting


def post(entries: Sequence[Entry], hourly_cap: int, now: datetime, wanting_logs: Recipients) -> None:
    """What is due together for one recipient shares a message, if their channel batches. Notes new threads."""
    unheard = _unheard_alarms({entry.recipient for entry in entries if kind_of(entry) != Message.Kind.ALARM})
    shared: defaultdict[tuple[str, Message.Kind, str, Message | None], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.reason is Reason.UNTOLD:
            _stop_refreshing(entry.recipient, keys_of(entry))
            continue
        channel = CHANNELS[channel_of(entry.recipient)]
        thread = entry.notice.thread[0] if channel.has_threads and entry.notice.thread else ""
        apart = thread if channel.batches else entry.incident.id
        # An ending that has to wait for its alarm takes no other ending along.
        shared[entry.recipient, kind_of(entry), apart, _awaited(entry, unheard)].append(entry)
    sources, cap = Sources(now), HourlyCap(hourly_cap, {recipient for recipient, *_ in shared}, now)
    troubles = keys_of_troubles((entry for entry in entries if _keeps_state(entry.recipient)), sources)
    events: list[IncidentEvent] = []
    for (recipient, _, _, awaited), together in shared.items():
        letter = incident_letter(together, sources)
        if all(wanting_logs.include(recipient, entry.notice) for entry in together):
            letter = with_logs(letter)
        if _keeps_state(recipient):
            messages = _for_each_alert(letter, together[0], troubles, now)
        else:
            messages = [_for_a_reader(letter, together, cap, now)]
        for message in messages:
            if awaited and awaited.state == Message.State.HELD:
                message.state, message.due_at = Message.State.HELD, awaited.due_at
            message.save()
            told = {"at": now, "kind": IncidentEvent.Kind.MESSAGE, "text": message.message_id}
            events += (IncidentEvent(incident_id=entry.incident.id, **told) for entry in together)
    IncidentEvent.objects.bulk_create(events, 1000)


def _keeps_state(recipient: str) -> bool:
    return CHANNELS[channel_of(recipient)].keeps_state


def _for_a_reader(letter: Letter, entries: list[Entry], cap: HourlyCap, now: datetime) -> Message:
    recipient = entries[0].recipient
    references = list(dict.fromkeys(earlier for entry in entries for earlier in entry.notice.thread))
    if letter.kind == Message.Kind.ALARM and CHANNELS[channel_of(recipient)].is_capped:
        message = cap.message_for(letter, recipient, references)
    else:
        message = render(letter, recipient, now, references)
    for entry in entries:
        entry.notice.thread = entry.notice.thread or [message.message_id]
    return message


def _for_each_alert(
    letter: Letter, entry: Entry, troubles: Mapping[tuple[str, str], str], now: datetime
) -> list[Message]:
    """An alarm opens an alert or updates the latest. An acknowledgement or an ending is for all of the incident's."""
    if entry.new_trouble:
        keys = [new_key(entry, troubles[entry.incident.id, entry.new_trouble.id])]
    else:
        keys = keys_of(entry)[-1:] if letter.kind == Message.Kind.ALARM else keys_of(entry)
    _stop_refreshing(entry.recipient, keys)
    messages = [render(letter, entry.recipient, now, entry.notice.thread, alert_key=key) for key in keys]
    if entry.new_trouble:
        entry.notice.thread = [*entry.notice.thread, messages[0].message_id]
    return messages


def _stop_refreshing(recipient: str, keys: list[str]) -> None:
    if CHANNELS[channel_of(recipient)].refresh_every:
        Message.objects.filter(alert_key__in=keys, recipient=recipient, is_refreshed=True).update(is_refreshed=False)


def overflow_due(now: datetime) -> QuerySet[Message]:
    return Message.objects.filter(state=Message.State.HELD).exclude(still_waiting("due_at", now, HOUR))


def summarize_overflow(now: datetime) -> None:
    for recipient in set(overflow_due(now).values_list("recipient", flat=True)):
        waiting = Message.objects.filter(state=Message.State.HELD, recipient=recipient)
        held = list(waiting.order_by("pk").only("subject", "severity", "cluster", "created_at"))
        # The critical ones and the latest matter most.
        shown = sorted(held, key=lambda message: (message.severity == Severity.CRITICAL, message.pk))[-MOST_LINES:]
        letter = Letter(
            kind=Message.Kind.SUMMARY,
            subject=f"Summary of {count_of(len(held), 'alert')} over your hourly cap: {shown[-1].subject}",
            clusters=frozenset(message.cluster for message in held),
            introduction="These were held back to keep your inbox usable, and may have ended since. Times are in UTC.",
            lines=[Line(f"{m.created_at:%H:%M}", m.subject) for m in sorted(shown, key=lambda message: message.pk)],
            left_out=len(held) - len(shown),
        )
        render(letter, recipient, now).save()
        for batch in batches(message.pk for message in held):
            Message.objects.filter(pk__in=batch).update(state=Message.State.SUMMARIZED)


def _unheard_alarms(recipients: set[str]) -> dict[str, Message]:
    """By Message-ID, those that are held or being retried, unless a follow-up has arrived in their place."""
    alarms = Message.objects.filter(recipient__in=recipients, kind=Message.Kind.ALARM).defer("text", "html")
    stuck = Q(state=Message.State.HELD) | Q(state=Message.State.PENDING, attempts__gt=0)
    unheard = {message.message_id: message for message in alarms.filter(stuck)}
    if unheard:
        later = alarms.filter(state=Message.State.SENT, pk__gt=min(message.pk for message in unheard.values()))
        for first in chain.from_iterable(later.values_list("references", flat=True)):
            unheard.pop(first, None)
    return unheard


def _awaited(entry: Entry, unheard: dict[str, Message]) -> Message | None:
    """The alarm that an ending must not overtake, if its recipient has heard nothing of the incident yet."""
    thread = entry.notice.thread
    is_untold = kind_of(entry) != Message.Kind.ALARM and thread and all(first in unheard for first in thread)
    return unheard[thread[0]] if is_untold else None
