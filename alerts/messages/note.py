"""Send a note to those who were told of its incident."""

from django.conf import settings

from alerts.channels.catalogue import CHANNELS
from alerts.deciding.matching import Recipients, all_routes
from alerts.deciding.state import Notice
from alerts.messages.letter import Letter, Line, link
from alerts.messages.rendering import render
from alerts.models import IncidentEvent, IncidentRecord, Message
from health.text.words import one_line
from store.config.file import current_config
from store.config.routes import channel_of
from store.models import FindingVersion


def note_recipients(incident: IncidentRecord) -> dict[str, Notice]:
    """A pager is left out. It can only open or end an alert, and either would be untrue."""
    routes = all_routes(current_config().alerts, settings.ALERT_TO)
    readers = Recipients(routes, lambda each: not CHANNELS[channel_of(each)].keeps_state)
    return {recipient: notice for recipient, notice in incident.told.items() if readers.include(recipient, notice)}


def post_note(note: IncidentEvent) -> int:
    """Returns the number of messages."""
    # Not as its author sees it.
    incident = IncidentRecord.objects.select_related("cluster").get(pk=note.incident_id)
    told, cluster = note_recipients(incident), incident.cluster.name
    versions = FindingVersion.objects.filter(pk__in=[notice.version for notice in told.values()])
    titles, url = dict(versions.values_list("pk", "title")), link("incidents", incident.pk)
    data = {"id": incident.pk, "reason": "note", "cluster": cluster, "opened_at": incident.opened_at, "url": url}
    data |= {"finding": None, "related": 0, "note": {"author": note.author, "at": note.at, "text": note.text}}
    for recipient, notice in told.items():
        # Each knows the incident by what they were told of.
        title = f"{cluster}: {titles.get(notice.version, 'an incident')}"
        letter = Letter(
            kind=Message.Kind.NOTE,
            subject=f"Note on {one_line(title, 140)}: {one_line(note.text, 100)}",
            clusters=frozenset([cluster]),
            introduction=f"{note.author} wrote: {note.text}",
            incidents=[data | {"severity": notice.severity}],
            lines=[Line("incident", title, url)],
            places=frozenset((cluster, namespace) for namespace in notice.namespaces or ()),
        )
        message = render(letter, recipient, note.at, notice.thread)
        message.save()
        incident.events.create(at=note.at, kind=IncidentEvent.Kind.MESSAGE, text=message.message_id)
    return len(told)
