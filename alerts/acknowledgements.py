"""Say that someone is on an incident, which stops its reminders, or take that back."""

from datetime import datetime

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from alerts.models import Acknowledgement, IncidentEvent, IncidentRecord
from health.text.words import one_line
from store.accounts.viewer import Viewer, audit
from store.queries.parameters import ParameterError

LONGEST_COMMENT = 500
LONGEST_NOTE = 2000


class AlreadyAcknowledgedError(Exception):
    """It was acknowledged after the caller last looked."""

    def __init__(self, standing: Acknowledgement) -> None:
        super().__init__(str(standing))
        self.standing = standing


@transaction.atomic
def acknowledge(
    incident: IncidentRecord, viewer: Viewer, now: datetime, comment: str = "", *, seen: str | None = None
) -> Acknowledgement:
    """It takes the place of an earlier one. If `seen` is given, only of one by that author."""
    check_own(incident)
    if incident.ended_at:
        raise ParameterError("incident", "it has already ended")
    comment = detail = one_line(comment, LONGEST_COMMENT)
    earlier = _standing(incident, seen)
    replaced = earlier.replaced if earlier else None
    if earlier and earlier.author != viewer.name:
        at = earlier.at.isoformat().replace("+00:00", "Z")
        replaced = {"author": earlier.author, "at": at, "comment": earlier.comment}
        detail = f"{comment} (taken over from {earlier.author})".strip()
    fields = {"severity": incident.severity, "author": viewer.name, "at": now, "comment": comment, "replaced": replaced}
    acknowledgement, _ = Acknowledgement.objects.update_or_create(incident=incident, defaults=fields)
    audit(viewer.name, "incident.acknowledge", audited_as(incident), detail)
    incident.events.create(at=now, kind=IncidentEvent.Kind.ACKNOWLEDGED, author=viewer.name, text=detail)
    return acknowledgement


@transaction.atomic
def withdraw_acknowledgement(incident: IncidentRecord, viewer: Viewer, *, seen: str | None = None) -> None:
    """`seen` is as for `acknowledge`."""
    check_own(incident)
    earlier = _standing(incident, seen)
    if Acknowledgement.objects.filter(incident=incident).delete()[0]:
        whose = f"given by {earlier.author}" if earlier and earlier.author != viewer.name else ""
        audit(viewer.name, "incident.unacknowledge", audited_as(incident), whose)
        incident.events.create(at=timezone.now(), kind=IncidentEvent.Kind.WITHDRAWN, author=viewer.name, text=whose)


@transaction.atomic
def add_note(incident: IncidentRecord, viewer: Viewer, now: datetime, text: str) -> IncidentEvent:
    """For its timeline. It may have ended."""
    check_own(incident)
    if not (text := one_line(text, LONGEST_NOTE + 1)) or len(text) > LONGEST_NOTE:
        raise ParameterError("text", f"a note has from 1 to {LONGEST_NOTE:,} characters")
    audit(viewer.name, "incident.note", audited_as(incident), text)
    return incident.events.create(at=now, kind=IncidentEvent.Kind.NOTE, author=viewer.name, text=text)


def check_own(incident: IncidentRecord) -> None:
    if incident.is_shared:
        raise PermissionDenied("This incident reaches beyond your namespaces. You can silence your part of it.")


def _standing(incident: IncidentRecord, seen: str | None) -> Acknowledgement | None:
    # Locked and read again, so that of two people who press at once, the second learns of the first.
    standing = IncidentRecord.objects.select_for_update().only("severity").get(pk=incident.pk).acknowledged
    if standing and seen not in (None, standing.author):
        raise AlreadyAcknowledgedError(standing)
    return standing


def audited_as(incident: IncidentRecord) -> str:
    return f"{incident.cluster.name}: {incident.title}"
