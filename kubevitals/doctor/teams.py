"""Hold the routes against the teams that a cluster's Namespaces name."""

from collections.abc import Sequence

from health.objects.control_plane import NAMESPACE
from health.text.words import count_of
from kubevitals.doctor.results import Result, ok, warning
from store.config.routes import Route
from store.config.team_warnings import team_warnings
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.list_pages import list_pages
from workers.targets import Target


def check_teams(connection: Connection, target: Target, routes: Sequence[Route], label: str) -> list[Result]:
    if not any(route.knows_of_teams for route in routes):
        return []
    unknown = "Routes go by team, but Namespaces are not read here, so nothing has a team"
    if target.namespaces:
        return [warning(f"{unknown}.", "Route by `namespace`, or remove `watch_namespaces`.")]
    try:
        labels = [each.metadata.labels for page in list_pages(connection, NAMESPACE) for each in page.objects]
    except ClusterError as error:
        return [warning(f"{unknown}: {error}", "Let this user list namespaces.")]
    teams = {each.get(label, "") for each in labels} - {""}
    warnings = [warning(*each) for each in team_warnings(routes, target.name, teams, label)]
    return warnings or [ok(f"Its Namespaces name {count_of(len(teams), 'team')}, and each has a route.")]
