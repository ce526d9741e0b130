"""Close, on someone's word, the alerts that an incident left open in pagers because nothing recovered."""

from datetime import datetime

import msgspec
from django.db import transaction

from alerts.acknowledgements import audited_as, check_own
from alerts.deciding.state import Entry, Incident, Reason
from alerts.messages.outbox import post
from alerts.models import IncidentRecord
from health.incidents._endings import Ending
from store.accounts.viewer import Viewer, audit
from store.config.file import current_config
from store.queries.parameters import ParameterError


@transaction.atomic
def close_alerts(record: IncidentRecord, viewer: Viewer, now: datetime) -> None:
    check_own(record)
    # Locked and read again, so that of two people who press at once, only one closes them.
    row = IncidentRecord.objects.select_for_update().filter(pk=record.pk)
    incident = msgspec.convert(row.values(*Incident.__struct_fields__).get(), Incident)
    if not incident.left_open:
        raise ParameterError("incident", "it has left no alert open")
    ending, cluster = Ending(incident.ending) or Ending.EXPIRED, record.cluster.name
    entries = [
        Entry(recipient, Reason.CLOSED, cluster, incident, notice, notice.version, ending=ending)
        for recipient, notice in incident.notices.items()
        if recipient in incident.left_open
    ]
    post(entries, current_config().alerts.hourly_cap, now, wanting_logs=())
    row.update(left_open=[])
    audit(viewer.name, "incident.close", audited_as(record), ", ".join(incident.left_open))
