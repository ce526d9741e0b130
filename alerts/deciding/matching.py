"""Which findings a route or a silence is about."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec.structs import replace

from health.findings import Finding, Severity
from store.config import AlertSettings, Match, Route
from store.config.route_checks import as_tuple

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
            and _fits(finding.namespace, self.namespace)
            and _fits(finding.node, self.node)
            and _fits(finding.rule, self.rule)
            and (_fits(finding.name, self.name) or _fits(finding.workload_name, self.name))
            and _has_labels(finding.labels, self.labels)
        )

    def cover_symptoms_of(self, cluster: str, root: Finding) -> bool:
        """Whoever silences a cause expects what it breaks. A silence of one pod or one severity means only that."""
        return not self.severity and root.kind != "Pod" and self.cover(cluster, root)


def is_silenced(silences: Iterable[Matchers], cluster: str, finding: Finding, roots: Sequence[Finding] = ()) -> bool:
    return any(
        silence.cover(cluster, finding)
        # Whoever may silence only their own namespace must not silence what its fault does to others.
        or (_fits(finding.namespace, silence.namespace) and any(silence.cover_symptoms_of(cluster, r) for r in roots))
        for silence in silences
    )


def all_routes(settings: AlertSettings, alert_to: Sequence[str]) -> list[Route]:
    everything = [Route("KUBEVITALS_ALERT_TO", to=tuple(alert_to))] if alert_to else []
    return [*everything, *settings.routes]


def all_recipients(routes: Iterable[Route]) -> list[str]:
    return list(dict.fromkeys(recipient for route in routes for recipient in route.recipients))


def as_their_teams(findings: Iterable[_F]) -> list[_F]:
    """A webhook is also the concern of the team whose Service backs it. Its routes and silences match this copy."""
    return [replace(each, namespace=each.backed_by) for each in findings if each.backed_by]


def takes(route: Route, cluster: str, finding: Finding, namespace_labels: Mapping[str, str]) -> bool:
    about = (cluster, finding, namespace_labels)
    return matches(route.match, *about) and not is_excluded(route, *about)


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
        _fits(cluster, match.cluster)
        and _fits(finding.namespace, match.namespace)
        and _fits(finding.rule, match.rule)
        and _has_labels(finding.labels, match.labels)
        and _has_labels(namespace_labels, match.namespace_labels)
    )


def _fits(value: str, patterns: str | tuple[str, ...]) -> bool:
    return not patterns or (bool(value) and any(fnmatchcase(value, pattern) for pattern in as_tuple(patterns)))


def _has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return not wanted or all(key in labels and fnmatchcase(labels[key], pattern) for key, pattern in wanted.items())
