"""Give each incident its true beginning and end, and move what was known of downtime into the one ledger.

Three records told of it: an ended incident's impact, the workloads' versions, and the alarms. Where they overlap, the
first of these counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import migrations, models
from django.db.models import F, Q

_LONGEST_PROLOGUE = timedelta(hours=1)
# A cluster's id, and an object's kind, namespace and name.
Subject = tuple[int, str, str, str]
# Its subject, start, end and other columns.
Told = tuple[Subject, datetime, datetime, dict[str, Any]]


def _date_incidents(apps: Any, _: object) -> None:
    incidents, findings = (
        apps.get_model(*name).objects for name in (("alerts", "IncidentRecord"), ("store", "FindingVersion"))
    )
    next_of_group: dict[str, datetime] = {}
    for incident in list(incidents.select_related("cluster").defer("notices", "impact").order_by("-opened_at")):
        opened_at, group = incident.opened_at, incident.group or incident.pk
        lead = findings.filter(Q(valid_to=None) | Q(valid_to__gt=opened_at), finding_id=incident.finding_id)
        since = lead.order_by("valid_from").values_list("since", flat=True).first()
        began_at = (
            min(since - timedelta(seconds=incident.cluster.clock_offset_seconds), opened_at) if since else opened_at
        )
        stint = {"group": group, "since": opened_at.isoformat()}
        if group in next_of_group:
            stint["until"] = next_of_group[group].isoformat()
        next_of_group[group] = opened_at
        incidents.filter(pk=incident.pk).update(
            began_at=max(began_at, opened_at - _LONGEST_PROLOGUE),
            ended_at=incident.ended_at and max(incident.quiet_since or incident.ended_at, opened_at),
            closed_at=incident.ended_at,
            stints=[stint],
        )


def _fill_ledger(apps: Any, _: object) -> None:
    table, rows = apps.get_model("store", "DowntimeSpell"), []
    taken: defaultdict[Subject, list[tuple[datetime, datetime]]] = defaultdict(list)
    for subject, start, end, columns in (*_of_impacts(apps), *_of_alarms(apps)):
        cluster_id, *names = subject
        for first, last in _untaken(start, end, taken[subject]):
            taken[subject].append((first, last))
            rows.append(
                table(
                    cluster_id=cluster_id,
                    key="/".join(filter(None, names)),
                    **dict(zip(("kind", "namespace", "name"), names, strict=True)),
                    start=first.timestamp(),
                    end=last.timestamp(),
                    outage=first,
                    is_watched=True,
                    recorded_at=first,
                    closed_at=last,
                    **columns,
                )
            )
    table.objects.bulk_create(rows, 500)


def _of_impacts(apps: Any) -> Iterator[Told]:
    incidents = apps.get_model("alerts", "IncidentRecord").objects.filter(impact__isnull=False)
    for incident in incidents.exclude(standing="folded").defer("notices").order_by("opened_at"):
        blame = {"group": incident.group or incident.pk, "blamed_at": incident.opened_at}
        for loss in incident.impact:
            subject = (incident.cluster_id, loss["kind"], loss["namespace"], loss["name"])
            for spell in loss["spells"]:
                start, end = (datetime.fromisoformat(spell[name]).astimezone(UTC) for name in ("start", "end"))
                yield subject, start, end, blame | {name: spell[name] for name in ("available", "desired")}


def _of_alarms(apps: Any) -> Iterator[Told]:
    """The versions of what an alarm was about, and then the alarm's own time."""
    findings, workloads, nodes, pods = (
        apps.get_model("store", f"{name}Version").objects for name in ("Finding", "Workload", "Node", "Pod")
    )
    last_polls = dict(apps.get_model("store", "Cluster").objects.values_list("pk", "polled_at"))
    alarms = findings.filter(
        rule__in=("workload-unavailable", "node-down"), resolved_at=None, severity__in=("warning", "critical")
    )
    for alarm in alarms.filter(is_past_event=False).defer("evidence", "remedy", "facts").order_by("valid_from"):
        subject = (alarm.cluster_id, alarm.kind, alarm.namespace, alarm.name)
        start, end = alarm.valid_from, alarm.valid_to or last_polls[alarm.cluster_id] or alarm.valid_from
        blame = {"group": alarm.group, "blamed_at": start}
        during = Q(Q(valid_to=None) | Q(valid_to__gt=start), cluster=alarm.cluster_id, valid_from__lte=end)
        if alarm.rule == "node-down":
            pool = (
                nodes.filter(cluster=alarm.cluster_id, key=f"Node/{alarm.name}").values_list("pool", flat=True).last()
            )
            tenants = set(pods.filter(during, node=alarm.name).values_list("namespace", flat=True))
            blame |= {"node": alarm.name, "pool": pool or "", "tenants": f",{','.join(sorted(tenants))},"}
        else:
            short = workloads.filter(during, key="/".join(subject[1:]), available__lt=F("desired"))
            for first, last, available, desired in short.values_list("valid_from", "valid_to", "available", "desired"):
                yield subject, first, min(last or end, end), blame | {"available": available, "desired": desired}
        if alarm.cause != "degraded":
            yield subject, start, end, blame | {"available": 0, "desired": 1}


def _untaken(start: datetime, end: datetime, taken: list[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
    parts = []
    for first, last in sorted(each for each in taken if each[0] < end and each[1] > start):
        parts.append((start, first))
        start = last
    return [(first, last) for first, last in (*parts, (start, end)) if first < last]


class Migration(migrations.Migration):
    dependencies = [("alerts", "0011_critical_at"), ("store", "0019_downtime")]

    operations = [
        migrations.AddField(model_name="incidentrecord", name="began_at", field=models.DateTimeField(null=True)),
        migrations.AddField(model_name="incidentrecord", name="closed_at", field=models.DateTimeField(null=True)),
        migrations.AddField(
            model_name="incidentrecord", name="stints", field=models.JSONField(db_default=[], default=list)
        ),
        migrations.RunPython(_date_incidents),
        migrations.RunPython(_fill_ledger),
    ]
