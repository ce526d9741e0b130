"""Say that someone is on an incident, which stops its reminders, or take that back."""

from datetime import datetime

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from alerts.models import Acknowledgement, IncidentEvent, IncidentRecord, PartAcknowledgement
from alerts.models.handling import AnyAcknowledgement
from alerts.own_part import own_part
from health.text.words import one_line
from store.accounts.viewer import Viewer, audit
from store.queries.parameters import ParameterError

LONGEST_COMMENT = 500


class AlreadyAcknowledgedError(Exception):
    """It was acknowledged after the caller last looked."""

    def __init__(self, standing: AnyAcknowledgement) -> None:
        super().__init__(str(standing))
        self.standing = standing


@transaction.atomic
def acknowledge(
    incident: IncidentRecord, viewer: Viewer, now: datetime, comment: str = "", *, seen: str | None = None
) -> AnyAcknowledgement:
    """Of a shared incident, only the viewer's part.

    It takes the place of an earlier one. If `seen` is given, only of one by that author.
    """
    if incident.ended_at:
        raise ParameterError("incident", "it has already ended")
    comment = detail = one_line(comment, LONGEST_COMMENT)
    earlier = _standing(incident, seen)
    replaced = earlier.replaced if earlier else None
    if earlier and earlier.author != viewer.name:
        at = earlier.at.isoformat().replace("+00:00", "Z")
        replaced = {"author": earlier.author, "at": at, "comment": earlier.comment}
        detail = f"{comment} (taken over from {earlier.author})".strip()
    part = own_part(incident)
    fields = {"severity": incident.own_severity, "author": viewer.name, "at": now, "comment": comment}
    _delete_own(incident)
    table = PartAcknowledgement if incident.is_shared else Acknowledgement
    acknowledgement = table.objects.create(incident=incident, replaced=replaced, namespaces=part, **fields)
    audit(viewer.name, "incident.acknowledge", audited_as(incident), detail)
    event = {"at": now, "author": viewer.name, "text": detail, "namespaces": part}
    incident.events.create(kind=IncidentEvent.Kind.ACKNOWLEDGED, **event)
    return acknowledgement


@transaction.atomic
def withdraw_acknowledgement(incident: IncidentRecord, viewer: Viewer, *, seen: str | None = None) -> None:
    """`seen` is as for `acknowledge`."""
    earlier = _standing(incident, seen)
    if _delete_own(incident):
        whose = f"given by {earlier.author}" if earlier and earlier.author != viewer.name else ""
        audit(viewer.name, "incident.unacknowledge", audited_as(incident), whose)
        event = {"at": timezone.now(), "author": viewer.name, "text": whose, "namespaces": own_part(incident)}
        incident.events.create(kind=IncidentEvent.Kind.WITHDRAWN, **event)
    elif incident.acknowledged:
        raise PermissionDenied("That acknowledgement is for the whole incident, which reaches beyond your namespaces.")


def _delete_own(incident: IncidentRecord) -> int:
    """Also one that no longer counts. Whoever sees all namespaces leaves the teams theirs."""
    rows: list[AnyAcknowledgement] = list(Acknowledgement.objects.filter(incident=incident))
    rows = [each for each in rows if not incident.is_shared or incident.is_own(each.namespaces)]
    if incident.has_namespace:
        rows += [
            each for each in PartAcknowledgement.objects.filter(incident=incident) if incident.is_own(each.namespaces)
        ]
    return sum(each.delete()[0] for each in rows)


def _standing(incident: IncidentRecord, seen: str | None) -> AnyAcknowledgement | None:
    # Locked and read again, so that of two people who press at once, the second learns of the first.
    fresh = IncidentRecord.objects.select_for_update().only("severity").get(pk=incident.pk)
    if incident.is_shared:
        fresh.is_shared, fresh.has_namespace, fresh.own_severity = True, incident.has_namespace, incident.own_severity
    standing = fresh.own_acknowledgement
    if standing and seen not in (None, standing.author):
        raise AlreadyAcknowledgedError(standing)
    return standing


def audited_as(incident: IncidentRecord) -> str:
    return f"{incident.cluster.name}: {incident.title}"
