"""Teams that the routes would not reach."""

from collections.abc import Collection, Iterator, Sequence

from health.text.words import some_of
from store.config.route_checks import TEAM, fits
from store.config.routes import Route
from store.config.secrets import unreadable_secrets
from store.config.team_templates import filled, texts_of
from store.config.warnings import ConfigWarning

_MOST_NAMED = 10


def team_warnings(routes: Sequence[Route], cluster: str, teams: Collection[str], label: str) -> list[ConfigWarning]:
    """`teams` are the values of `label` on that cluster's Namespaces."""
    routes = [route for route in routes if fits(cluster, route.match.cluster)]
    if not any(route.knows_of_teams for route in routes):
        return []
    if not teams:
        problem = f"Routes go by team, but no Namespace of {cluster} has the label `{label}`."
        return [ConfigWarning(problem, f"Run `kubectl label namespace NAME {label}=TEAM`, or set `team_label`.")]
    warnings = [warning for route in routes for warning in _of_secrets(route, route.teams_among(sorted(teams)))]
    unrouted = set(teams).difference(*(route.teams_among(teams) for route in routes))
    if unrouted := {team for team in unrouted if not any(route.provides_for(team) for route in routes)}:
        problem = f"No route takes the alarms of {_named(unrouted)}."
        warnings.append(ConfigWarning(problem, 'Add a route for it, or one with `match: {team: "*"}`.'))
    return warnings


def _of_secrets(route: Route, teams: list[str]) -> Iterator[ConfigWarning]:
    for recipient, target in route.targets.items():
        own = [text for text in texts_of(target) if TEAM in text]
        problems = {team: each for team in teams for text in own for each in unreadable_secrets(filled(text, team))}
        if problems:
            name = recipient.removesuffix(f"/{TEAM}")
            yield ConfigWarning(
                f"{name} has no destination for {_named(problems)}: {problems[min(problems)]}.",
                "Add it, or `exclude` the team from the route. Until then, routes for what has no team are told.",
            )


def _named(teams: Collection[str]) -> str:
    return f"the team{'s' if len(teams) > 1 else ''} {some_of(teams, _MOST_NAMED)}"
