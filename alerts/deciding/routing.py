"""Which routes get an alarm. Routes ask only a few things of it, so the alarms of a storm share few answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from alerts.deciding.matching import team_of
from alerts.deciding.state import Alarm, Board
from health.findings import Finding
from store.config.route_checks import TEAM
from store.config.routes import Route
from store.config.team_templates import for_teams

_Test = Callable[[Route, str, Finding, Mapping[str, str]], bool]


class Delivery(NamedTuple):
    route: Route
    recipient: str
    alarms: list[Alarm]
    # Whether they were chosen by their namespace or team.
    is_by_namespace: bool


class Router:
    """For one cycle."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        matches = (match for route in routes for match in (route.match, *route.exclusions))
        self._labels = sorted({key for match in matches for key in match.labels})
        self._known_places: dict[tuple[object, ...], list[int]] = {}
        self._recipients = cache(lambda place: routes[place].recipients)
        self._for_team = cache(lambda template, team: for_teams(template, [team]))
        self.leaves_out_teams = any(each.team for route in routes for each in route.exclusions)
        self.provides_for = cache(lambda team: any(route.provides_for(team) for route in routes))

    def deliveries(self, alarms: Iterable[Alarm], test: _Test, board: Board) -> Iterator[Delivery]:
        """In the order of the routes."""
        matched = defaultdict(list)
        for alarm in alarms:
            for place in self._places_of_routes(alarm, test, board):
                matched[place].append(alarm)
        for place in sorted(matched):
            route = self._routes[place]
            for template in self._recipients(place):
                if TEAM in template:
                    yield from self._to_each_team(route, template, matched[place])
                else:
                    yield Delivery(route, template, matched[place], route.match.is_by_namespace)

    def _places_of_routes(self, alarm: Alarm, test: _Test, board: Board) -> list[int]:
        """Of those for which it passes the test. `asked` must hold all that a route can ask of an alarm."""
        labels = map(alarm.labels.get, self._labels)
        asked = (test, board.cluster, alarm.namespace, alarm.team, alarm.rule, alarm.severity, *labels)
        if (places := self._known_places.get(asked)) is None:
            about = (board.cluster, alarm, board.namespace_labels.get(alarm.namespace, {}))
            places = [place for place, route in enumerate(self._routes) if test(route, *about)]
            self._known_places[asked] = places
        return places

    def _to_each_team(self, route: Route, template: str, alarms: list[Alarm]) -> Iterator[Delivery]:
        by_team = defaultdict(list)
        for alarm in alarms:
            by_team[team_of(alarm)].append(alarm)
        for team, theirs in by_team.items():
            yield from (Delivery(route, recipient, theirs, True) for recipient in self._for_team(template, team))
