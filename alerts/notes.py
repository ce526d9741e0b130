"""Notes on an incident: writing one, sending it on, and who may read it."""

from datetime import datetime

from django.db import transaction

from alerts.acknowledgements import audited_as
from alerts.messages.note import post_note
from alerts.models import IncidentEvent, IncidentRecord
from alerts.own_part import own_part
from health.text.words import one_line
from store.accounts.viewer import Viewer, audit
from store.queries.parameters import ParameterError

LONGEST_NOTE = 2000


@transaction.atomic
def add_note(
    incident: IncidentRecord, viewer: Viewer, now: datetime, text: str, *, notify: bool = False
) -> tuple[IncidentEvent, int]:
    """For its timeline. It may have ended. Also returns how many messages it is sent in."""
    if not (text := one_line(text, LONGEST_NOTE + 1)) or len(text) > LONGEST_NOTE:
        raise ParameterError("text", f"a note has from 1 to {LONGEST_NOTE:,} characters")
    audit(viewer.name, "incident.note", audited_as(incident), f"{text} (sent on)" if notify else text)
    fields = {"at": now, "author": viewer.name, "text": text, "namespaces": own_part(incident), "notify": notify}
    note = incident.events.create(kind=IncidentEvent.Kind.NOTE, **fields)
    return note, post_note(note) if notify else 0


def may_read(event: IncidentEvent, incident: IncidentRecord) -> bool:
    """Whether the viewer that the incident was loaded for is shown its text."""
    return not incident.is_shared or event.notify or incident.is_own(event.namespaces)
