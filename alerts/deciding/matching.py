"""Which findings a route or a silence is about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec.structs import replace

from alerts.deciding.state import Notice
from health.findings import Finding, Severity
from store.config import AlertSettings
from store.config.route_checks import TEAM, fits
from store.config.routes import Match, Route
from store.config.team_templates import team_in

_F = TypeVar("_F", bound=Finding)


@dataclass(frozen=True, slots=True)
class Matchers:
    """A silence's. Each that is given must match. The names, the rule and the labels' values may hold `*`."""

    cluster: str = ""
    namespace: str = ""
    name: str = ""
    node: str = ""
    rule: str = ""
    severity: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    # One whole incident.
    group: str = ""

    def cover(self, cluster: str, finding: Finding) -> bool:
        return (
            self.cluster in ("", cluster)
            and self.group in ("", finding.group)
            and self.severity in ("", finding.severity)
            and fits(finding.namespace, self.namespace)
            and fits(finding.node, self.node)
            and fits(finding.rule, self.rule)
            and (fits(finding.name, self.name) or fits(finding.workload_name, self.name))
            and _has_labels(finding.labels, self.labels)
        )

    def cover_symptoms_of(self, cluster: str, root: Finding) -> bool:
        """Whoever silences a cause expects what it breaks. A silence of one pod or one severity means only that."""
        return not self.severity and root.kind != "Pod" and self.cover(cluster, root)


def is_silenced(silences: Iterable[Matchers], cluster: str, finding: Finding, roots: Sequence[Finding] = ()) -> bool:
    # Whoever may silence only their own namespace must not silence what its fault does to others.
    return any(
        silence.cover(cluster, finding) or any(silence.cover_symptoms_of(cluster, root) for root in roots)
        for silence in silences
        if fits(finding.namespace, silence.namespace)
    )


def all_routes(settings: AlertSettings, alert_to: Sequence[str]) -> list[Route]:
    everything = [Route("KUBEVITALS_ALERT_TO", to=tuple(alert_to))] if alert_to else []
    return [*everything, *settings.routes]


class Recipients:
    """All that some routes reach, whatever teams there are."""

    def __init__(self, routes: Iterable[Route], where: Callable[[str], bool] = bool) -> None:
        named = dict.fromkeys(each for route in routes for each in route.recipients if where(each))
        self.fixed = [each for each in named if TEAM not in each]
        self._templates = [each for each in named if TEAM in each]

    def __contains__(self, recipient: object) -> bool:
        return recipient in self.fixed or any(team_in(str(recipient), each) for each in self._templates)

    def include(self, recipient: str, notice: Notice) -> bool:
        """As `in`, but a template stands only for the teams that they were told of, not for its whole domain."""
        teams = notice.teams.values()
        return recipient in self.fixed or any(team_in(recipient, each) in teams for each in self._templates)

    def __bool__(self) -> bool:
        return bool(self.fixed or self._templates)


def team_of(finding: Finding) -> str:
    """A cluster-wide object is nobody's own, though `as_their_teams` adds a copy that is."""
    return finding.team if finding.namespace else ""


def as_their_teams(findings: Iterable[_F]) -> list[_F]:
    """A webhook is also the concern of the team whose Service backs it. Its routes and silences match this copy."""
    return [replace(each, namespace=each.backed_by) for each in findings if each.backed_by]


def with_teams_copies(findings: Sequence[_F]) -> list[_F]:
    return [*findings, *as_their_teams(findings)]


def as_if_nobodys(findings: Iterable[_F]) -> list[_F]:
    """The routes for what has no team match these copies."""
    return [replace(each, team="") for each in findings]


def takes(route: Route, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    about = (cluster, finding, namespace_labels)
    return matches(route.match, *about) and not is_excluded(route, *about)


def concerns(route: Route, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    """As `takes`, whatever severity its `match` asks for."""
    about = (cluster, finding, namespace_labels)
    return is_about(route.match, *about) and not is_excluded(route, *about)


def is_excluded(route: Route, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    return any(matches(each, cluster, finding, namespace_labels) for each in route.exclusions)


def matches(match: Match, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    if isinstance(match.severity, str):
        is_severe_enough = finding.severity.rank >= Severity(match.severity).rank
    else:
        is_severe_enough = not match.severity or finding.severity in match.severity
    return is_severe_enough and is_about(match, cluster, finding, namespace_labels)


def is_about(match: Match, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    """Whatever its severity."""
    return (
        fits(cluster, match.cluster)
        and fits(finding.namespace, match.namespace)
        and fits(finding.rule, match.rule)
        and fits(team_of(finding), match.team)
        and _has_labels(finding.labels, match.labels)
        and _has_labels(namespace_labels, match.namespace_labels)
    )


def _has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return not wanted or all(key in labels and fnmatchcase(labels[key], pattern) for key, pattern in wanted.items())
