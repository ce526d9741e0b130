"""End the alerts that an incident left open in pagers because nothing had recovered."""

from datetime import datetime, timedelta

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Concat

from alerts.acknowledgements import audited_as
from alerts.deciding.matching import Recipients
from alerts.deciding.state import Entry, Incident, Reason
from alerts.deciding.timing import Terms
from alerts.messages.outbox import post
from alerts.models import IncidentRecord
from health.engine.endings import Ending
from store.accounts.viewer import Viewer, audit
from store.config.file import current_config
from store.models import Cluster, FindingVersion, WorkloadVersion
from store.models.versions import CURRENT
from store.queries.parameters import ParameterError

# An eviction stays a finding for two hours at most.
_WATCHED_FOR = timedelta(days=1)


@transaction.atomic
def close_alerts(record: IncidentRecord, viewer: Viewer, now: datetime) -> None:
    """On someone's word."""
    if record.is_shared:
        raise PermissionDenied("This incident reaches beyond your namespaces. Resolve your own alert in your pager.")
    closed = _end_alerts(record, Ending(record.ending) or Ending.EXPIRED, now)
    if not closed:
        raise ParameterError("incident", "it has left no alert open")
    audit(viewer.name, "incident.close", audited_as(record), ", ".join(closed))


def has_mended_incidents(terms: Terms) -> bool:
    return bool(terms.keeping_state) and _left_open(terms.now).exists() and _mended(terms.now).exists()


def resolve_mended_incidents(terms: Terms) -> None:
    for record in _mended(terms.now).select_related("cluster"):
        _end_alerts(record, Ending.RECOVERED, terms.now)


def _mended(now: datetime) -> QuerySet[IncidentRecord]:
    """Their lead has since been seen well, as an evicted pod is through its workload, or its Job has completed."""
    lead = FindingVersion.objects.filter(CURRENT, cluster=OuterRef("cluster"), finding_id=OuterRef("finding_id"))
    # A Job is deleted before it is run again, and its finding ends with that.
    job = Concat(Value("Job/"), OuterRef("namespace"), Value("/"), OuterRef("workload_name"), output_field=TextField())
    runs = WorkloadVersion.objects.filter(cluster=OuterRef("cluster"), key=job, valid_from__gt=OuterRef("opened_at"))
    outcome = Subquery(runs.exclude(outcome="").order_by("-valid_from").values("outcome")[:1])
    is_well = Q(ending=Ending.RECOVERED) | Q(workload_kind="Job", outcome="Complete")
    recovered = lead.alias(outcome=outcome).filter(is_well, resolved_at__isnull=False)
    # The same finding on a cluster that has taken the name says nothing of the one before.
    return _left_open(now).exclude(ending=Ending.CLUSTER_REPLACED).filter(Exists(recovered))


def _left_open(now: datetime) -> QuerySet[IncidentRecord]:
    # Naming the clusters lets the database use its index on (cluster, ended_at).
    lately = IncidentRecord.objects.filter(cluster__in=Cluster.objects.all(), ended_at__gt=now - _WATCHED_FOR)
    return lately.exclude(left_open=[])


def _end_alerts(record: IncidentRecord, ending: Ending, now: datetime) -> list[str]:
    """Returns the recipients that had one."""
    # Locked and read again, so that of two people who press at once, only one closes them.
    row = IncidentRecord.objects.select_for_update().filter(pk=record.pk)
    incident = msgspec.convert(row.values(*Incident.__struct_fields__).get(), Incident)
    reason = Reason.CLOSED if ending else Reason.RESOLVED
    entries = [
        Entry(recipient, reason, record.cluster.name, incident, notice, notice.version, ending=ending)
        for recipient, notice in incident.notices.items()
        if recipient in incident.left_open
    ]
    post(entries, current_config().alerts.hourly_cap, now, wanting_logs=Recipients(()))
    row.update(left_open=[])
    return incident.left_open
