"""Read a cluster's board from the database, and write back only what a decision changed."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache

import msgspec
from django.db.models import Max, Q, QuerySet
from msgspec.structs import asdict, astuple, replace

from alerts.deciding.state import Acknowledged, Alarm, AlarmEnd, Board, Incident, Member, Standing
from alerts.models import (
    Acknowledgement,
    Bookmark,
    FormerMember,
    IncidentRecord,
    MemberRecord,
    Message,
    PartAcknowledgement,
)
from alerts.state.due_clusters import Look
from alerts.state.earlier_incidents import earlier_incidents
from alerts.state.outages import groups_that_took_over, outages_during
from health.engine.endings import Ending
from health.engine.troubles import Trouble
from health.facts import NO_FACTS, Facts
from health.findings import Severity
from health.objects.meta import Ref
from health.rules.catalogue import REPORTERS
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from store.bulk import batches, insert_rows
from store.labels import labels_from_text
from store.models import Cluster, FindingVersion, OtherVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.our_clock import steady_offset

OBJECT_COLUMNS = ("kind", "namespace", "name", "node", "workload_kind", "workload_name")
PLAIN_COLUMNS = (
    "rule",
    "cause",
    "since",
    "is_past_event",
    "is_outage",
    "title",
    "caused_by",
    "group",
    "backed_by",
    "team",
    *OBJECT_COLUMNS,
)
_ABOUT_DOWNTIME = {REPORTERS[trouble].id for trouble in (Trouble.DOES_NOT_SERVE, Trouble.KUBELET_AWAY)}


class StoredBoard:
    def __init__(self, look: Look, now: datetime) -> None:
        self.look = look
        self._members = MemberRecord.objects.filter(cluster=look.cluster_id)
        self._incidents = IncidentRecord.objects.filter(cluster=look.cluster_id, ended_at=None)
        self._members_before = {row[0]: row for row in self._members.values_list(*Member.__struct_fields__)}
        members = {finding_id: Member(*row) for finding_id, row in self._members_before.items()}
        incidents = msgspec.convert(list(self._incidents.values(*Incident.__struct_fields__)), list[Incident])
        self._incidents_before = {incident.id: msgspec.json.encode(incident) for incident in incidents}
        self.board = Board(
            cluster=look.name,
            polled_at=look.polled_at,
            alarms=self._alarms(members),
            members=members,
            incidents={incident.id: incident for incident in incidents},
            findings_changed_at=look.findings_changed_at,
            clock_offset=steady_offset(look.clock_offset_seconds),
            acknowledged={pk: each for pk, each in look.acknowledged.items() if pk in self._incidents_before},
        )

        if look.bookmark is None:
            # A cluster that is watched again may still have the alarms of the incidents that ended with its removal.
            earlier = IncidentRecord.objects.filter(cluster=look.cluster_id, standing=Standing.CLUSTER_REMOVED)
            self.board.stints_from = earlier.aggregate(at=Max("closed_at"))["at"] or self.board.stints_from
        self.board.ends = self._ends()
        groups = {alarm.group for alarm in self.board.alarms.values() if alarm.severity.is_alarm}
        going_on = {each.group for each in incidents if each.key and not each.rootless_since}
        self.board.earlier = earlier_incidents(groups - going_on, now)
        ending = (
            each for each in incidents if each.quiet_since or each.rootless_since or each.finding_id in self.board.ends
        )
        if stints := [stint for incident in ending for stint in incident.stints]:
            self.board.outages = outages_during(stints, look.cluster_id)
            self.board.took_over_from = groups_that_took_over(self.board.outages.keys(), look.cluster_id)

    def _ends(self) -> dict[str, AlarmEnd]:
        alarms, ends = self.board.alarms, {}
        # A lead is no member any more if other alarms have kept its incident open for long after it.
        leads = {each.finding_id for each in self.board.incidents.values()}
        leads |= {notice.finding_id for each in self.board.incidents.values() for notice in each.notices.values()}
        gone = [
            each for each in leads.union(self.board.members) if each not in alarms or not alarms[each].severity.is_alarm
        ]
        for batch in batches(gone):
            versions = FindingVersion.objects.filter(CURRENT, cluster=self.look.cluster_id, finding_id__in=batch)
            rows = versions.values_list("finding_id", "ending", "resolved_at", "rule", "title", *OBJECT_COLUMNS)
            for finding_id, ending, at, rule, title, kind, namespace, name, _, workload_kind, workload_name in rows:
                subject = (workload_kind or kind, namespace, workload_name or name)
                how = Ending(ending) if at else Ending.LOWERED
                ends[finding_id] = AlarmEnd(how, at, subject, title, rule in _ABOUT_DOWNTIME)
        return ends

    def save(self, now: datetime) -> None:
        board, cluster_id = self.board, self.look.cluster_id
        changed = [m for m in board.members.values() if astuple(m) != self._members_before.get(m.finding_id)]
        outdated = self._members_before.keys() - (board.members.keys() - {member.finding_id for member in changed})
        for batch in batches(outdated):
            self._members.filter(finding_id__in=batch).delete()
        for batch in batches(self._incidents_before.keys() - board.incidents.keys()):
            IncidentRecord.objects.filter(pk__in=batch).delete()
        records = [
            IncidentRecord.of(each, cluster_id)
            for each in board.incidents.values()
            if msgspec.json.encode(each) != self._incidents_before.get(each.id)
        ]
        columns = Incident.__struct_fields__[1:]
        IncidentRecord.objects.bulk_create(
            records, 500, update_conflicts=True, unique_fields=["id"], update_fields=columns
        )
        for pk, kept in board.acknowledged.items():
            for spent in (each for each in self.look.acknowledged.get(pk, ()) if each not in kept):
                Acknowledgement.objects.filter(_is_stored(spent), incident=pk).delete()
                PartAcknowledgement.objects.filter(_is_stored(spent), incident=pk).delete()
        _keep_as_former(self._leavers(outdated))
        insert_rows(MemberRecord, map(asdict, changed), cluster_id=cluster_id)
        Bookmark(
            cluster_id=cluster_id,
            decided_at=now,
            findings_changed_at=self.look.findings_changed_at,
            basis=self.look.basis,
            wake_at=board.wake_at,
            wake_at_poll=board.wake_at_poll,
            has_blind_incident=any(i.rule == CLUSTER_BLIND.id and not i.ended_at for i in board.incidents.values()),
        ).save()

    def _leavers(self, finding_ids: Iterable[str]) -> Iterator[Member]:
        """As they were before. One that moved to a better root was never really part of an incident that goes on."""
        for finding_id in finding_ids:
            before, after = Member(*self._members_before[finding_id]), self.board.members.get(finding_id)
            incident = self.board.incidents.get(before.incident_id or "")
            if incident and (incident.ended_at or after is None):
                yield before

    def _alarms(self, members: dict[str, Member]) -> dict[str, Alarm]:
        seen_until = self.look.bookmark.findings_changed_at if self.look.bookmark else None
        current = FindingVersion.objects.filter(CURRENT, OPEN, cluster=self.look.cluster_id)
        alarming = current.filter(severity_rank__gt=Severity.INFO.rank)
        alarms = {alarm.id: alarm for alarm in read_alarms(alarming, seen_until)}
        untold = [
            m.event_version
            for m in members.values()
            if m.event_version and not m.gone_at and m.finding_id not in alarms
        ]
        for batch in batches(untold):
            ended = {alarm.id: alarm for alarm in read_alarms(FindingVersion.objects.filter(pk__in=batch))}
            last = FindingVersion.objects.filter(CURRENT, cluster=self.look.cluster_id, finding_id__in=ended)
            well = set(last.filter(ending=Ending.RECOVERED).values_list("finding_id", flat=True))
            alarms |= {pk: replace(alarm, has_recovered=pk in well) for pk, alarm in ended.items()}
        asked: set[str | None] = {None, ""}
        while roots := {alarm.caused_by for alarm in alarms.values()} - alarms.keys() - asked:
            asked |= roots
            for ids in batches(roots):
                alarms |= {root.id: root for root in read_alarms(current.filter(finding_id__in=ids))}
        return alarms


def _is_stored(given: Acknowledged) -> Q:
    return Q(at=given.at) & (Q(namespaces=given.namespaces) if given.namespaces else Q(namespaces__isnull=True))


def read_alarms(versions: QuerySet[FindingVersion], seen_until: datetime | None = None) -> Iterator[Alarm]:
    """A finding that was open at `seen_until`, yet is new as an alarm, was info before. It begins with this version."""
    labels_of = cache(labels_from_text)
    facts = ("facts__group_key", "facts__down", "facts__has_chain")
    rows = versions.values_list(
        "pk", "finding_id", "severity", "label_text", "opened_at", "valid_from", *facts, *PLAIN_COLUMNS
    )
    for pk, finding_id, severity, label_text, opened_at, valid_from, group_key, down, has_chain, *values in rows:
        yield Alarm(
            version=pk,
            id=finding_id,
            severity=Severity(severity),
            labels=labels_of(label_text),
            summary="",
            began_at=valid_from if seen_until and opened_at <= seen_until else opened_at,
            facts=_facts_from(group_key, down, has_chain) if group_key or down or has_chain else NO_FACTS,
            **dict(zip(PLAIN_COLUMNS, values, strict=True)),
        )


def _facts_from(group_key: object, down: list[list[str]] | None, has_chain: object) -> Facts:
    return Facts(group_key=str(group_key or ""), down=tuple(map(Ref._make, down or ())), has_chain=bool(has_chain))


def namespace_labels_of(cluster_id: int) -> dict[str, dict[str, str]]:
    namespaces = OtherVersion.objects.filter(CURRENT, cluster=cluster_id, kind="Namespace")
    return {name: labels_from_text(text) for name, text in namespaces.values_list("name", "label_text")}


def _keep_as_former(members: Iterable[Member | MemberRecord]) -> None:
    rows = [
        FormerMember(incident_id=m.incident_id, finding_id=m.finding_id, joined_at=m.waiting_since) for m in members
    ]
    FormerMember.objects.bulk_create(rows, 1000, ignore_conflicts=True)


def abandon(cluster_id: int, now: datetime) -> None:
    """Nothing is known of a removed cluster's troubles any more, so nothing is said."""
    open_incidents = IncidentRecord.objects.filter(cluster=cluster_id, ended_at=None)
    open_incidents.update(ended_at=now, closed_at=now, standing=Standing.CLUSTER_REMOVED)
    members = MemberRecord.objects.filter(cluster=cluster_id)
    _keep_as_former(members.exclude(incident=None))
    members.delete()
    Message.objects.filter(is_refreshed=True, cluster=Cluster.objects.get(pk=cluster_id).name).update(
        is_refreshed=False
    )
    Bookmark.objects.filter(cluster=cluster_id).delete()
