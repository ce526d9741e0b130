"""The shape of `kubevitals.yaml`. Imports no Django, so that `kubevitals check` can use it."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta

from health.findings import Severity
from health.policy import Policy, Scope, Section

Name = Annotated[str, Meta(min_length=1, max_length=253)]


class Duration(timedelta):
    """Written as `45s`, `5m`, `4h` or `7d`."""

    __slots__ = ()


class ClusterConfig(Scope, frozen=True, kw_only=True):
    name: Name
    # Default: the name, if the kubeconfig has such a context.
    context: str = ""
    kubeconfig: str = ""
    in_cluster: bool = False
    # Needs `nodes/proxy`, which also lets its holder run commands in any container.
    kubelet_stats: bool = False


class Match(Section, frozen=True):
    """Each list that is given must match. Names may hold `*`."""

    cluster: str | tuple[str, ...] = ()
    namespace: str | tuple[str, ...] = ()
    rule: str | tuple[str, ...] = ()
    severity: Literal["warning", "critical"] | tuple[Severity, ...] = ()
    labels: dict[str, str] = {}


class Route(Section, frozen=True):
    name: Name
    match: Match = Match()
    to: str | tuple[str, ...] = ()
    webhook: str = ""


class AlertSettings(Section, frozen=True, kw_only=True):
    wait: Duration = Duration(seconds=30)
    resolve_after: Duration = Duration(seconds=60)
    routes: tuple[Route, ...] = ()


class Retention(Section, frozen=True):
    objects: Duration = Duration(days=7)
    findings: Duration = Duration(days=90)
    ledger: Duration = Duration(days=90)
    series: Duration = Duration(days=90)


class Config(Scope, frozen=True, kw_only=True):
    clusters: tuple[ClusterConfig, ...] = ()
    poll_interval: Duration = Duration(seconds=10)
    alerts: AlertSettings = AlertSettings()
    retention: Retention = Retention()

    def policy_for(self, cluster: str) -> Policy:
        return Policy(self, *(entry for entry in self.clusters if entry.name == cluster))
