"""Follow each group of findings through time.

`health` says which findings are one incident now. Here an incident keeps its identity while those come and go, so that
people hear of it once, and hear of its end.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from hashlib import blake2b

from msgspec.structs import replace

from alerts.deciding.extent import beginning_of, follow_groups, hand_over, is_lasting, outages_of, stints_held
from alerts.deciding.recurrence import held_open_for, note_return, recall
from alerts.deciding.state import Alarm, Board, Incident, Member, Notice, Standing, worst
from health.engine.grouping import subject_of
from health.findings import Severity
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from store.config import AlertSettings
from store.our_clock import timer_start

# The ledger may still correct an eviction's time by a little. A later time is another eviction of that name.
SAME_EVENT = timedelta(seconds=60)


def regroup(board: Board, settings: AlertSettings, now: datetime) -> None:
    _forget_the_recovered(board, settings, now)
    alarms = sorted((alarm for alarm in board.alarms.values() if alarm.severity.is_alarm), key=board.precedence)
    index = _IncidentIndex(board, now)
    # By the id of each incident that an alarm has left, where that went.
    left_for: dict[str, str] = {}
    # Announced incidents whose alarms now have a root in another incident. They may be merged into it.
    pulled_to: defaultdict[str, set[str]] = defaultdict(set)
    for alarm in alarms:
        member = _enrol(board, alarm, now)
        if member.gone_at:
            continue
        current = board.incidents.get(member.incident_id or "")
        if current is None or not current.notices:
            member.incident_id = index.find(alarm)
            if current and current.id != member.incident_id:
                left_for.setdefault(current.id, member.incident_id)
        elif not (roots := board.roots_of(alarm)):
            pulled_to[current.id].add(current.id)
        elif index.of_member(roots[0]) != current.id:
            pulled_to[current.id].add(index.find(alarm))
    _fold(board, pulled_to, settings, now)
    _drop_empty_incidents(board, left_for, now)
    by_incident = board.alarms_by_incident()
    follow_groups(board, by_incident, now)
    for incident_id, live in by_incident.items():
        _describe(board, board.incidents[incident_id], live, now)


class _IncidentIndex:
    def __init__(self, board: Board, now: datetime) -> None:
        self.board, self.now = board, now
        self.by_group = {each.group: each.id for each in board.incidents.values() if each.key}
        # An announced incident keeps its alarms when their root recovers, though they are then of another group.
        live = board.alarms_by_incident().items()
        self.by_kept_group = {
            alarm.group: incident_id
            for incident_id, alarms in live
            for alarm in alarms
            if board.incidents[incident_id].notices and not (alarm.caused_by or alarm.is_past_event)
        }
        # So does a workload that is still down when what took it down is back, though its own alarm opens only then.
        held = stints_held(board)
        self.by_outage = {group: held[old][0].id for group, old in board.took_over_from.items() if old in held}
        self.by_outage |= {
            group: incident.id
            for group, (incident, _) in held.items()
            if group != incident.group and is_lasting(board.outages.get(group, ()))
        }

    def of_member(self, alarm: Alarm) -> str | None:
        member = self.board.members.get(alarm.id)
        return member.incident_id if member else None

    def find(self, alarm: Alarm) -> str:
        """The incident that one of its roots is in already, or else that of its group, which is opened if need be."""
        roots = self.board.roots_of(alarm)
        if found := next(filter(None, map(self.of_member, roots)), None):
            return found
        top = roots[-1] if roots else alarm
        key = subject_of(top)
        # Only an alarm that did not come from a diagnosis has no group.
        group = top.group or key
        if group not in self.by_group:
            kept = self.by_kept_group.get(group) or (self.by_outage.get(group) if top.workload == top.ref else None)
            # The added-up downtime of what keeps coming back is critical before its root has cleared.
            is_news = alarm.severity is Severity.CRITICAL and not (kept and self.board.incidents[kept].longest_gap)
            if top.workload and kept and not is_news:
                return kept
            new_id = blake2b(f"{self.board.cluster} {key} {self.now}".encode(), digest_size=10).hexdigest()
            opened_at = self.board.members[alarm.id].waiting_since
            incident = self.board.incidents[new_id] = Incident(
                new_id, key, opened_at, alarm.id, alarm.rule, alarm.title, alarm.severity, group=group
            )
            recall(incident, self.board.earlier.get(group, ()))
            self.by_group[group] = new_id
        return self.by_group[group]


def _forget_the_recovered(board: Board, settings: AlertSettings, now: datetime) -> None:
    """An alarm that has stayed away is news if it comes back, even while others keep its old incident open."""
    for member in list(board.members.values()):
        alarm, incident = board.alarms.get(member.finding_id), board.incidents.get(member.incident_id or "")
        is_open = alarm is not None and alarm.severity.is_alarm
        if not is_open:
            member.gone_at = member.gone_at or now
        if member.is_event:
            is_spent = incident is None and not is_open
        else:
            is_held_by_others = incident is not None and incident.quiet_since is None
            is_spent = is_held_by_others and now - (member.gone_at or now) > settings.resolve_after
        if is_spent:
            del board.members[member.finding_id]
    for incident in board.incidents.values():
        since = incident.rootless_since
        root_away_for = max(settings.resolve_after, held_open_for(incident.longest_gap))
        if incident.notices and not any(notice.lasting for notice in incident.notices.values()):
            root_away_for = max(root_away_for, settings.follow_up_after)
        if incident.quiet_since is None and since and now - since > root_away_for:
            # While what it took down is not back, a root that fails again is the same trouble.
            earlier = (each for each in outages_of(incident, board) if each.lost_at - board.clock_offset < since)
            incident.key = incident.key if is_lasting(earlier) else ""


def _enrol(board: Board, alarm: Alarm, now: datetime) -> Member:
    member, began_at = board.members.get(alarm.id), timer_start(alarm.began_at, now)
    if member is None or (member.event_at and (not alarm.is_past_event or alarm.since - member.event_at > SAME_EVENT)):
        member = board.members[alarm.id] = Member(alarm.id, None, began_at)
    elif member.gone_at and not member.is_event:
        # An incident that is held open for its own returns must not take in what now fails for another reason.
        if member.incident_id and board.incidents[member.incident_id].longest_gap:
            member.incident_id = None
        member.gone_at, member.waiting_since = None, began_at
    if alarm.is_past_event and not member.is_event:
        member.event_version, member.event_at = alarm.version, alarm.since
    if alarm.severity is Severity.CRITICAL and not member.has_been_critical:
        member.has_been_critical = True
        incident = board.incidents.get(member.incident_id or "")
        # It got worse after its root recovered, so it is news: a node that is back with its out-of-service taint on.
        if incident and incident.key != subject_of(alarm) and not board.roots_of(alarm):
            root = board.alarms.get(incident.finding_id)
            has_failed_again = root is not None and root.severity.is_alarm and root.since > alarm.since
            if not has_failed_again:
                member.incident_id, member.waiting_since = None, now
    return member


def _fold(board: Board, pulled_to: dict[str, set[str]], settings: AlertSettings, now: datetime) -> None:
    """Merge an announced incident that turns out to be all symptoms of one root into that root's incident.

    Not if it is much older: a node that died last week must not keep today's zone outage from being mailed.
    """
    moved: dict[str, str] = {}
    for source_id, targets in pulled_to.items():
        source, target = board.incidents[source_id], board.incidents[_followed(moved, min(targets))]
        if len(targets) > 1 or target is source or _head_start(board, source, target) > settings.fold_within:
            continue
        for recipient, notice in source.notices.items():
            kept = target.notices.get(recipient) or replace(notice, is_inherited=True, workload_count=0)
            target.notices[recipient] = _joined(notice, kept)
        source.standing, source.ended_at, source.closed_at, source.notices = Standing.FOLDED, now, now, {}
        hand_over(source, target, board, now)
        moved[source.id] = target.id
    for member in board.members.values():
        if member.incident_id in moved:
            member.incident_id = _followed(moved, member.incident_id)


def _head_start(board: Board, source: Incident, target: Incident) -> timedelta:
    """A root that is only recognised late, as by a rule that an upgrade brought, counts from when it began."""
    symptom = board.alarms.get(source.finding_id)
    by_opening = target.opened_at - source.opened_at
    if symptom and (above := board.roots_of(symptom)):
        return min(by_opening, above[-1].since - symptom.since)
    return by_opening


def _followed(moved: dict[str, str], incident_id: str) -> str:
    while incident_id in moved:
        incident_id = moved[incident_id]
    return incident_id


def _joined(folded: Notice, kept: Notice) -> Notice:
    return replace(
        kept,
        at=max(folded.at, kept.at),
        severity=max(folded.severity, kept.severity, key=lambda severity: severity.rank),
        routes=sorted({*folded.routes, *kept.routes}),
        lasting=folded.lasting or kept.lasting,
        workload_count=folded.workload_count + kept.workload_count,
        down=None if folded.down is None or kept.down is None else sorted({*folded.down, *kept.down}),
        thread=list(dict.fromkeys(kept.thread + folded.thread)),
        namespaces=folded.namespaces and kept.namespaces and sorted({*folded.namespaces, *kept.namespaces}),
        teams=folded.teams | kept.teams,
        stands_in_for=sorted({*folded.stands_in_for, *kept.stands_in_for}),
    )


def _drop_empty_incidents(board: Board, left_for: dict[str, str], now: datetime) -> None:
    """Those whose alarms all moved elsewhere before anyone was told."""
    inhabited = {member.incident_id for member in board.members.values()}
    for incident in list(board.incidents.values()):
        if incident.id not in inhabited and not incident.notices and incident.ended_at is None:
            del board.incidents[incident.id]
            if target := board.incidents.get(left_for.get(incident.id, "")):
                hand_over(incident, target, board, now)


def _describe(board: Board, incident: Incident, live: list[Alarm], now: datetime) -> None:
    awaits_recovery = any(notice.lasting for notice in incident.notices.values())
    holding = [alarm for alarm in live if not (awaits_recovery and alarm.is_past_event)]
    if holding:
        note_return(incident, now)
    incident.quiet_since = None if holding else incident.quiet_since or now
    if not holding:
        cause = board.ends.get(incident.finding_id) or board.alarms.get(incident.finding_id)
        incident.title = cause.title if cause else incident.title
        return
    is_rooted = any(subject_of(link) == incident.key for alarm in holding for link in (alarm, *board.roots_of(alarm)))
    incident.rootless_since = None if is_rooted else incident.rootless_since or now
    if incident.notices and all(alarm.is_past_event for alarm in holding):
        # They are over, though a route's hours may keep them here all night. A later one is news to the others.
        incident.rootless_since = max(board.members[alarm.id].waiting_since for alarm in holding)
    if worst(live) is Severity.CRITICAL and not incident.critical_at:
        is_new = not incident.alarm_count
        incident.critical_at = incident.opened_at if is_new else now
    incident.severity, incident.alarm_count = worst(live), len(live)
    # Its title says what is wrong now. But a root that has recovered stays its cause, and names it again at its end.
    lead, named_by = board.lead_of(live), board.members.get(incident.finding_id)
    incident.title = lead.title
    # An eviction gives way to a trouble that lasts. A node that was deleted is still why its workloads are down.
    is_passing = named_by is not None and named_by.is_event and not _is_of_a_node(incident, board)
    if (named_by.gone_at is None or is_passing) if named_by else is_rooted:
        incident.finding_id, incident.rule, incident.team = lead.id, lead.rule, lead.team
        offset = timedelta() if lead.rule == CLUSTER_BLIND.id else board.clock_offset
        incident.began_at = beginning_of(incident.opened_at, lead.since - offset)
    elif cause := board.ends.get(incident.finding_id):
        # What a cause has left behind for another team doesn't make it theirs.
        incident.team = lead.team if lead.namespace == cause.subject[1] else incident.team


def _is_of_a_node(incident: Incident, board: Board) -> bool:
    return incident.finding_id in board.alarms and board.alarms[incident.finding_id].kind == "Node"
