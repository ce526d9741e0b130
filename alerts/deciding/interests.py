"""Which of an incident's alarms are whose to hear of."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from alerts.deciding.matching import (
    as_if_nobodys,
    concerns,
    is_silenced,
    takes,
    team_of,
    with_teams_copies,
)
from alerts.deciding.state import Alarm, Board, Incident
from alerts.deciding.timing import Terms
from health.engine.troubles import Trouble
from health.findings import Severity
from health.objects.workloads import StatefulSet
from health.rules.catalogue import REPORTERS
from store.config.routes import Route


@dataclass(slots=True)
class Interest:
    """The part of an incident that one recipient's routes match."""

    board: Board
    incident: Incident
    recipient: str
    alarms: list[Alarm] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    # If all its routes choose by namespace or team, the namespaces of its alarms.
    namespaces: list[str] | None = field(default_factory=list)
    # By team, why it could not be told, so that this recipient is told in its place.
    unreached: dict[str, str] = field(default_factory=dict)
    ids: set[str] = field(default_factory=set)

    def add(self, route: Route, alarms: list[Alarm], *, is_by_namespace: bool) -> None:
        new = dict.fromkeys([each.id for each in alarms if each.id not in self.ids])
        self.alarms += map(self.board.alarms.__getitem__, new)
        self.ids.update(new)
        self.routes.append(route)
        if is_by_namespace and self.namespaces is not None:
            self.namespaces = sorted({*self.namespaces, *(each.namespace for each in alarms)})
        else:
            self.namespaces = None

    @property
    def route_names(self) -> list[str]:
        return list(dict.fromkeys(route.name for route in self.routes))

    @property
    def teams(self) -> dict[str, str]:
        """By namespace."""
        return teams_in(self.alarms)

    def takes_warnings_at(self, now: datetime) -> datetime:
        """`now`, or when the hours of one of its routes next begin."""
        return min(route.hours.next_from(now) if route.hours else now for route in self.routes)


def teams_in(alarms: Iterable[Alarm]) -> dict[str, str]:
    return {alarm.namespace or alarm.backed_by: alarm.team for alarm in alarms}


def is_left_behind(alarm: Alarm) -> bool:
    """A pod that has been replaced but can't finish terminating, as on a dead node. A StatefulSet waits for its pod."""
    is_replaced = alarm.workload_kind not in ("", StatefulSet.kind)
    return alarm.rule == REPORTERS[Trouble.LINGERING].id and bool(alarm.caused_by) and is_replaced


def audible_among(live: list[Alarm], board: Board, terms: Terms) -> list[Alarm]:
    alarms = with_teams_copies(live)
    if not terms.silences:
        return alarms
    return [each for each in alarms if not is_silenced(terms.silences, board.cluster, each, board.roots_of(each))]


def interests_in(incident: Incident, audible: list[Alarm], board: Board, terms: Terms) -> list[Interest]:
    """By recipient and not by route, so that someone on two routes gets one mail."""
    found: dict[str, Interest] = {}

    def offer(alarms: list[Alarm], skipping: Container[str] = ()) -> Iterator[Interest]:
        for route, recipient, theirs, is_by_namespace in terms.router.deliveries(alarms, takes, board):
            if recipient not in skipping:
                interest = found.get(recipient) or found.setdefault(recipient, Interest(board, incident, recipient))
                interest.add(route, theirs, is_by_namespace=is_by_namespace)
                yield interest

    own = dict.fromkeys(each.recipient for each in offer(audible))
    lost = {recipient: why for recipient in own if (why := _why_unreached(found[recipient], terms))}
    working_pagers = [found[each] for each in own if lost and each not in lost and each in terms.keeping_state]
    paged = {alarm.id for each in working_pagers for alarm in each.alarms}
    # Of the two copies of an alarm, only one has a team.
    of_teams = {alarm.id: (place, alarm) for place, alarm in enumerate(audible if lost else ()) if team_of(alarm)}
    for recipient, why in lost.items():
        ids = found[recipient].ids
        theirs = [alarm for _, alarm in sorted(of_teams[each] for each in ids if each in of_teams)]
        # A missing Slack channel wakes nobody else if the team's own pager has gone off.
        grave = {alarm.id for alarm in theirs if alarm.severity is Severity.CRITICAL}
        is_awake = recipient not in terms.keeping_state and bool(paged & ids) and grave <= paged
        for stand_in in offer(as_if_nobodys(theirs), terms.keeping_state if is_awake else ()):
            stand_in.unreached |= {alarm.team: why for alarm in theirs if stand_in.recipient != recipient}
    unrouted = _of_unrouted_teams(audible, board, terms)
    for stand_in in offer(as_if_nobodys(unrouted)):
        stand_in.unreached |= {alarm.team: "No route takes its alarms." for alarm in unrouted}
    return list(found.values())


def concerned_with(live: list[Alarm], board: Board, terms: Terms) -> dict[str, list[Alarm]]:
    """By recipient, those that their routes are about, even if silenced or not grave enough for them."""
    alarms = with_teams_copies(live)
    alarms += as_if_nobodys(_of_unrouted_teams(alarms, board, terms))
    found: defaultdict[str, list[Alarm]] = defaultdict(list)
    for _, recipient, theirs, _ in terms.router.deliveries(alarms, concerns, board):
        found[recipient] += (board.alarms[each.id] for each in theirs)
    return found


def _of_unrouted_teams(alarms: list[Alarm], board: Board, terms: Terms) -> list[Alarm]:
    """Those that would reach nobody, as after a mistyped label."""
    if not terms.router.leaves_out_teams:
        return []
    teams = {team for team in set(map(team_of, alarms)) if team and not terms.router.provides_for(team)}
    theirs = [alarm for alarm in alarms if team_of(alarm) in teams] if teams else []
    taken = {alarm.id for each in terms.router.deliveries(theirs, concerns, board) for alarm in each.alarms}
    return [alarm for alarm in theirs if alarm.id not in taken]


def _why_unreached(interest: Interest, terms: Terms) -> str:
    """Empty unless it is a team's destination, and its message about this incident has failed."""
    notice = interest.incident.notices.get(interest.recipient)
    errors = [terms.undelivered[first] for first in notice.thread if first in terms.undelivered] if notice else []
    is_a_teams = errors and any(route.is_for_teams(interest.recipient) for route in interest.routes)
    return f"{interest.recipient}: {errors[0]}" if is_a_teams else ""
