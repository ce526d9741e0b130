"""Which of an incident's alarms are whose to hear of."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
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
from health.findings import Finding, Severity
from health.objects.workloads import StatefulSet
from health.rules.catalogue import REPORTERS
from store.config.route_checks import TEAM
from store.config.routes import Route
from store.config.team_templates import for_teams

_Test = Callable[[Route, str, Finding, Mapping[str, str]], bool]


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

    def add(self, route: Route, alarms: list[Alarm], *, is_by_namespace: bool) -> None:
        self.alarms = list({each.id: self.board.alarms[each.id] for each in (*self.alarms, *alarms)}.values())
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
        for route, recipient, theirs, is_by_namespace in _deliveries(alarms, takes, board, terms):
            if recipient not in skipping:
                interest = found.get(recipient) or found.setdefault(recipient, Interest(board, incident, recipient))
                interest.add(route, theirs, is_by_namespace=is_by_namespace)
                yield interest

    own = dict.fromkeys(each.recipient for each in offer(audible))
    lost = {recipient: why for recipient in own if (why := _why_unreached(found[recipient], terms))}
    working_pagers = [found[each] for each in own if lost and each not in lost and each in terms.keeping_state]
    paged = {alarm.id for each in working_pagers for alarm in each.alarms}
    for recipient, why in lost.items():
        ids = {alarm.id for alarm in found[recipient].alarms}
        theirs = [alarm for alarm in audible if alarm.id in ids and team_of(alarm)]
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
    for _, recipient, theirs, _ in _deliveries(alarms, concerns, board, terms):
        found[recipient] += (board.alarms[each.id] for each in theirs)
    return found


def _of_unrouted_teams(alarms: list[Alarm], board: Board, terms: Terms) -> list[Alarm]:
    """Those that would reach nobody, as after a mistyped label."""
    if not any(each.team for route in terms.routes for each in route.exclusions):
        return []
    teams = {team for team in set(map(team_of, alarms)) if team and not any(r.provides_for(team) for r in terms.routes)}
    theirs = [alarm for alarm in alarms if team_of(alarm) in teams]
    taken = {alarm.id for _, _, matched, _ in _deliveries(theirs, concerns, board, terms) for alarm in matched}
    return [alarm for alarm in theirs if alarm.id not in taken]


def _deliveries(
    alarms: list[Alarm], test: _Test, board: Board, terms: Terms
) -> Iterator[tuple[Route, str, list[Alarm], bool]]:
    """A route, one of its recipients, the alarms for them, and whether they were chosen by namespace."""
    for route in terms.routes:
        matched = [a for a in alarms if test(route, board.cluster, a, board.namespace_labels.get(a.namespace, {}))]
        for template in route.recipients if matched else ():
            if TEAM not in template:
                yield route, template, matched, route.match.is_by_namespace
                continue
            by_team = defaultdict(list)
            for alarm in matched:
                by_team[team_of(alarm)].append(alarm)
            for team, theirs in by_team.items():
                yield from ((route, recipient, theirs, True) for recipient in for_teams(template, [team]))


def _why_unreached(interest: Interest, terms: Terms) -> str:
    """Empty unless it is a team's destination, and its message about this incident has failed."""
    notice = interest.incident.notices.get(interest.recipient)
    errors = [terms.undelivered[first] for first in notice.thread if first in terms.undelivered] if notice else []
    is_a_teams = errors and any(route.is_for_teams(interest.recipient) for route in interest.routes)
    return f"{interest.recipient}: {errors[0]}" if is_a_teams else ""
