"""What pages and the API show of alerting. A viewer who is limited to some clusters or namespaces sees no others."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from django.conf import settings
from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet, Subquery

from alerts.channels.alert_history import SUPERSEDED
from alerts.channels.catalogue import CHANNELS
from alerts.coverage import silenced_groups
from alerts.deciding.state import Standing, Stint
from alerts.liveness.last_cycle import stalled_since
from alerts.models import IncidentRecord, MemberRecord, Message, PartAcknowledgement, Silence
from alerts.models.handling import AnyAcknowledgement
from alerts.models.silences import silences_in_force
from alerts.scope import incidents_of
from health.downtime.wording import Lack
from store.accounts.viewer import Viewer
from store.config.file import current_config
from store.models import DowntimeSpell, FindingVersion
from store.queries.downtime import lacks_by_incident
from store.queries.viewpoint import Viewpoint
from store.scope.grants import Scope
from store.upkeep.writing import WriteFault, write_fault

_UNFOLDED = ~Q(standing=Standing.FOLDED)
FAILURE_SHOWN_FOR = timedelta(days=1)


@dataclass(slots=True)
class _FailingChannel:
    """Mail as a whole, or another channel of one route."""

    title: str
    latest: Message
    count: int = 0


@dataclass(frozen=True, slots=True)
class AlertingTrouble:
    """What keeps alerts from going out as they should."""

    stalled_since: datetime | None
    channels: Sequence[_FailingChannel]
    # Why work has stalled, if it is not for want of workers.
    write_fault: WriteFault | None


@dataclass(frozen=True, slots=True)
class Handling:
    """What people have done about an open incident."""

    acknowledgement: AnyAcknowledgement | None
    is_silenced: bool


def visible_incidents(viewpoint: Viewpoint) -> QuerySet[IncidentRecord]:
    incidents = incidents_of(viewpoint).select_related("cluster", "acknowledgement")
    incidents = incidents.prefetch_related("part_acknowledgements")
    if viewpoint.at:
        incidents = incidents.filter(opened_at__lte=viewpoint.at)
    return incidents.defer("notices", "former_notices", "episodes").order_by("-opened_at", "id")


def visible_messages(viewer: Viewer) -> QuerySet[Message]:
    messages, scope = Message.objects.defer("html").order_by("-pk"), viewer.scope
    is_in_its_places = Q() if scope.is_everything or settings.DEMO else Q(places__in=_places_within(scope))
    return messages.filter(_within(scope) | is_in_its_places)


def _places_within(scope: Scope) -> list[str]:
    """Of the few different sets of places that messages are about, those that lie wholly in the scope."""
    sets = Message.objects.exclude(places="").values_list("places", flat=True).distinct()
    return [each for each in sets if all(scope.has_place(*line.rsplit("/", 1)) for line in each.split("\n"))]


def visible_silences(viewer: Viewer) -> QuerySet[Silence]:
    return Silence.objects.filter(_within(viewer.scope)).order_by("-pk")


def incident_of(finding: FindingVersion, viewer: Viewer) -> IncidentRecord | None:
    member = MemberRecord.objects.filter(cluster=finding.cluster_id, finding_id=finding.finding_id)
    incidents = visible_incidents(Viewpoint(viewer)).defer(None)
    return incidents.select_related("acknowledgement").filter(pk__in=member.values("incident")).first()


def incidents_by_group(viewpoint: Viewpoint) -> dict[str, str]:
    """The id of the incident that each group's alarms are in."""
    incidents, at = visible_incidents(viewpoint), viewpoint.at
    stints = _stints_of(incidents.filter(Q(closed_at=None) | Q(closed_at__gt=at) if at else Q(ended_at=None)))
    return {stint.group: pk for pk, stint in stints if (stint.has(at) if at else stint.until is None)}


def lacks_of_incidents(viewpoint: Viewpoint) -> Mapping[str, list[Lack]]:
    """By any incident's id, the workloads that it has down or short."""
    # Only the spells are limited to the viewer. Finding the incidents that they may see would cost far more.
    return lacks_by_incident(viewpoint, incidents_by_group(viewpoint.of_all_namespaces))


def incidents_of_spells(viewpoint: Viewpoint, spells: Collection[DowntimeSpell]) -> dict[int, str]:
    """By each spell's primary key, the id of the incident that it belongs to."""
    blamed = [(spell.pk, spell.group, spell.blamed_at) for spell in spells if spell.blamed_at]
    if not blamed:
        return {}
    is_late_enough = Q(closed_at=None) | Q(closed_at__gte=min(at for *_, at in blamed))
    theirs = visible_incidents(viewpoint).filter(is_late_enough, _having_had({each[1] for each in blamed}), _UNFOLDED)
    # Newest first, and a spell is the latest incident's that had its group by then.
    stints = _stints_of(theirs)
    return {
        spell: pk for pk, stint in stints[::-1] for spell, group, at in blamed if stint.group == group and stint.has(at)
    }


def folded_into(incident: IncidentRecord, viewpoint: Viewpoint) -> IncidentRecord | None:
    """The incident that took over its alarms, and with them its impact."""
    if incident.standing != Standing.FOLDED or not incident.stints:
        return None
    its_own = _having_had(stint["group"] for stint in incident.stints)
    was_open = Q(closed_at=None) | Q(closed_at__gte=incident.closed_at), Q(opened_at__lte=incident.closed_at)
    return visible_incidents(viewpoint).filter(its_own, _UNFOLDED, *was_open).first()


def _stints_of(incidents: QuerySet[IncidentRecord]) -> list[tuple[str, Stint]]:
    """Each with its incident's id."""
    rows = incidents.values_list("pk", "stints")
    return [(pk, stint) for pk, stored in rows for stint in msgspec.convert(stored, list[Stint])]


def _having_had(groups: Iterable[str]) -> Q:
    return Q(*(("stints__icontains", group) for group in groups), _connector=Q.OR)


def visible_ids(viewpoint: Viewpoint, finding_ids: list[str]) -> list[str]:
    if viewpoint.viewer.namespaces is None:
        return finding_ids
    visible = set(
        viewpoint.rows(FindingVersion).filter(finding_id__in=finding_ids).values_list("finding_id", flat=True)
    )
    return [each for each in finding_ids if each in visible]


def member_ids(incident: IncidentRecord, most: int) -> list[str]:
    """The alarms of an open incident, or all that an ended one ever had. The first to join comes first."""
    if incident.ended_at:
        members = incident.former_members.order_by("joined_at", "finding_id")
        # One that ended under release 0.1 has kept only its leading finding.
        return list(members.values_list("finding_id", flat=True)[:most]) or [incident.finding_id]
    # A past event counts as gone once it is mailed, but it is still what the incident is about.
    live = incident.members.filter(Q(gone_at=None) | ~Q(event_version=None)).order_by("waiting_since", "finding_id")
    return list(live.values_list("finding_id", flat=True)[:most])


def handling_by_group(viewpoint: Viewpoint) -> dict[str, Handling]:
    """The open incidents that someone has seen to. Empty for the past, as neither mark has a history."""
    if viewpoint.at or settings.DEMO:
        return {}
    acknowledged, silenced = _acknowledged_groups(viewpoint), set[str]()
    if silences := [silence.matchers for silence in silences_in_force(viewpoint.moment)]:
        for cluster in viewpoint.clusters.values():
            silenced |= silenced_groups(viewpoint.open_findings().filter(cluster=cluster), cluster.name, silences)
    return {group: Handling(acknowledged.get(group), group in silenced) for group in silenced | acknowledged.keys()}


def _acknowledged_groups(viewpoint: Viewpoint) -> dict[str, AnyAcknowledgement]:
    has_any = Q(acknowledgement__isnull=False) | Q(pk__in=PartAcknowledgement.objects.values("incident"))
    taken = visible_incidents(viewpoint).filter(has_any, ended_at=None)
    given = {incident: each for incident in taken if (each := incident.acknowledged)}
    if not given:
        return {}
    # An incident outlasts its root while symptoms remain, and those are then in groups of their own.
    members = MemberRecord.objects.filter(incident__in=list(given), gone_at=None)
    tops = viewpoint.open_findings().filter(caused_by="", finding_id__in=members.values("finding_id"))
    its_incident = Subquery(members.filter(finding_id=OuterRef("finding_id")).values("incident")[:1])
    by_id = {incident.pk: each for incident, each in given.items()}
    left_behind = {group: by_id[pk] for group, pk in tops.values_list("group", its_incident) if pk in by_id}
    return left_behind | {incident.group: each for incident, each in given.items() if incident.key}


def first_mail_states(incidents: Iterable[IncidentRecord], viewer: Viewer) -> dict[str, list[str]]:
    """By incident, what became of the first message to each of its recipients. A team is told only of its own."""
    firsts = {
        incident.pk: [notice.thread[0] for notice in incident.told.values() if notice.thread] for incident in incidents
    }
    messages = Message.objects.all() if viewer.namespaces is None else visible_messages(viewer)
    messages = messages.filter(message_id__in={first for each in firsts.values() for first in each})
    states = dict(messages.values_list("message_id", "state"))
    return {pk: sorted({states[first] for first in each if first in states}) for pk, each in firsts.items()}


def trouble_for(viewer: Viewer, now: datetime) -> AlertingTrouble | None:
    if settings.DEMO:
        return None
    retrying = Q(state=Message.State.PENDING) & ~Q(error="")
    undelivered = visible_messages(viewer).defer("text").filter(retrying | is_given_up(now))
    groups = list(undelivered.order_by().values_list("recipient").annotate(Max("pk"), Count("pk")))
    latest = undelivered.in_bulk([pk for _, pk, _ in groups])
    channels: dict[str, _FailingChannel] = {}
    for recipient, pk, count in sorted(groups, key=lambda group: -group[1]):
        if message := latest.get(pk):
            title = CHANNELS[message.channel].title.format(route=recipient.partition(":")[2])
            channels.setdefault(title, _FailingChannel(title, message)).count += count
    failing, since = list(channels.values()), stalled_since(current_config().alerts, now)
    if not (failing or since):
        return None
    return AlertingTrouble(
        stalled_since=since,
        channels=failing,
        write_fault=write_fault(is_stalled=True) if since else None,
    )


def is_given_up(now: datetime) -> Q:
    """Failed messages that still need someone. A later one that arrives makes up for a test, but not for an alarm.

    In a pager, the latest message about an alert is all that counts.
    """
    later = Message.objects.filter(
        recipient=OuterRef("recipient"), created_at__gte=OuterRef("created_at"), state=Message.State.SENT
    )
    failed = Q(state=Message.State.FAILED, is_dismissed=False, attempted_at__gt=now - FAILURE_SHOWN_FOR)
    return failed & ~Q(Exists(later), kind=Message.Kind.TEST) & ~SUPERSEDED


def _within(scope: Scope) -> Q:
    """For messages and silences, which name their cluster."""
    in_clusters = Q() if scope.clusters is None else Q(cluster__in=scope.clusters - {""})
    return Q(pk__in=[]) if settings.DEMO else scope.covering(by_cluster_name=True) & in_clusters
