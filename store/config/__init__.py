"""The shape of `kubevitals.yaml`. Imports no Django, so that `kubevitals check` can use it."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta

from health.engine.rule import Rule
from health.findings import Severity
from health.policy import Check, Policy, Scope, Section
from health.rules.catalogue import with_checks
from health.util.durations import Duration
from store.config.route_checks import as_tuple, check_address, check_link_template, check_secret_url

Name = Annotated[str, Meta(min_length=1, max_length=253)]


NamespaceName = Annotated[str, Meta(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
# Each costs a request for every kind.
MOST_WATCHED_NAMESPACES = 20


class LinkTemplate(Section, frozen=True):
    name: Name
    url: str
    # Only on the findings of these rules.
    rule: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_link_template(self.url)


class ClusterConfig(Scope, frozen=True, kw_only=True):
    name: Name
    # Default: the name, if the kubeconfig has such a context.
    context: str = ""
    kubeconfig: str = ""
    in_cluster: bool = False
    # Needs `nodes/proxy`, which also lets its holder run commands in any container.
    kubelet_stats: bool = False
    # Needs `pods/log`.
    logs: bool = False
    # They take the place of those with the same name for all clusters.
    links: tuple[LinkTemplate, ...] = ()
    # The only namespaces to read, for a kubeconfig that may read no others.
    watch_namespaces: Annotated[tuple[NamespaceName, ...], Meta(max_length=MOST_WATCHED_NAMESPACES)] = ()


class Match(Section, frozen=True):
    """Each list that is given must match. Names may hold `*`."""

    cluster: str | tuple[str, ...] = ()
    namespace: str | tuple[str, ...] = ()
    rule: str | tuple[str, ...] = ()
    # One word means that or worse; a list means exactly those.
    severity: Literal["warning", "critical"] | tuple[Severity, ...] = ()
    labels: dict[str, str] = {}
    namespace_labels: dict[str, str] = {}


# No cluster's name is empty.
NO_MATCH = Match(cluster=("",))


class PagerDuty(Section, frozen=True):
    routing_key: Annotated[str, Meta(min_length=1)]
    url: str = "https://events.pagerduty.com/v2/enqueue"

    def __post_init__(self) -> None:
        check_secret_url("url", self.url)


class Slack(Section, frozen=True):
    webhook: str = ""
    token: str = ""
    channel: str = ""
    # Where a token is used.
    url: str = "https://slack.com/api/chat.postMessage"

    def __post_init__(self) -> None:
        if bool(self.webhook) == bool(self.token) or (self.token and not self.channel):
            raise ValueError('give either `webhook`, or `token` and `channel`. Quote a channel: "#shop"')
        check_secret_url("webhook", self.webhook)
        check_secret_url("url", self.url)


class Route(Section, frozen=True):
    """Each field that is not in `_NO_CHANNELS` sets up the channel in `alerts/channels/<field>.py`."""

    name: Name
    match: Match = Match()
    to: str | tuple[str, ...] = ()
    webhook: str = ""
    # Whether `to` also gets the matching advice, once a day.
    digest: bool = False
    # Whether its messages quote the log of a crashed container.
    logs: bool = False
    # What any of these matches is left out.
    exclude: Match | tuple[Match, ...] = ()
    pagerduty: PagerDuty | None = None
    alertmanager: str | tuple[str, ...] = ()
    slack: Slack | None = None
    apprise: str | tuple[str, ...] = ()
    # Whether `to` also gets the Review page, on Mondays.
    review: bool = False

    def __post_init__(self) -> None:
        if self.review and (self.exclusions or self.match.labels or self.match.namespace_labels):
            raise ValueError(f"route {self.name!r}: a `review` can only be narrowed by `cluster` and `namespace`")
        keys = ("to",) if self.digest or self.review else ("to", *_CHANNEL_FIELDS)
        if not any(getattr(self, key) for key in keys):
            raise ValueError(f"route {self.name!r} needs {' or '.join(f'`{key}`' for key in keys)}")
        for address in as_tuple(self.to):
            check_address(address)
        check_secret_url("webhook", self.webhook)
        for url in as_tuple(self.alertmanager):
            check_secret_url("alertmanager", url)

    @property
    def recipients(self) -> list[str]:
        """Mail addresses, and `<channel>:<route>` for the other channels, whose real addresses are secrets."""
        return [*as_tuple(self.to), *self.targets]

    @property
    def targets(self) -> dict[str, Any]:
        """The settings of each recipient that is no mail address. Each URL of a list is a recipient of its own."""
        return {
            f"{name}:{self.name}{f' #{number}' if number > 1 else ''}": target
            for name in _CHANNEL_FIELDS
            for number, target in enumerate(as_tuple(getattr(self, name)), 1)
            if target
        }

    @property
    def exclusions(self) -> list[Match]:
        return [match for match in as_tuple(self.exclude) if match not in (Match(), NO_MATCH)]

    @property
    def reads_namespace_labels(self) -> bool:
        return any(match.namespace_labels for match in (self.match, *self.exclusions))


_NO_CHANNELS = ("name", "match", "exclude", "to", "digest", "logs", "review")
_CHANNEL_FIELDS = tuple(name for name in Route.__struct_fields__ if name not in _NO_CHANNELS)
CHANNEL_NAMES = ("mail", *_CHANNEL_FIELDS)


def channel_of(recipient: str) -> str:
    """The name of the channel that reaches one of `Route.recipients`."""
    name, colon, _ = recipient.partition(":")
    return name if colon and name in _CHANNEL_FIELDS else "mail"


class AlertSettings(Section, frozen=True, kw_only=True):
    wait: Duration = Duration(seconds=30)
    gather: Duration = Duration(seconds=12)
    fold_within: Duration = Duration(minutes=5)
    follow_up_after: Duration = Duration(minutes=5)
    # Zero for never.
    repeat_every: Duration = Duration(hours=4)
    resolve_after: Duration = Duration(seconds=60)
    hourly_cap: Annotated[int, Meta(ge=1)] = 20
    # In UTC.
    digest_hour: Annotated[int, Meta(ge=0, le=23)] = 8
    first_retry: Duration = Duration(seconds=5)
    longest_retry: Duration = Duration(minutes=2)
    give_up_after: Duration = Duration(days=3)
    watchdog_after: Duration = Duration(seconds=30)
    heartbeat_url: str = ""
    heartbeat_every: Duration = Duration(seconds=60)
    routes: tuple[Route, ...] = ()

    def __post_init__(self) -> None:
        check_secret_url("heartbeat_url", self.heartbeat_url)
        if not (self.first_retry and self.longest_retry and self.watchdog_after):
            raise ValueError("`first_retry`, `longest_retry` and `watchdog_after` must be longer than zero")


# A worker that is catching up learns of deleted objects from their closed versions, so they must last a while.
SHORTEST_RETENTION = timedelta(hours=1)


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
    links: tuple[LinkTemplate, ...] = ()

    @property
    def all_checks(self) -> list[Check]:
        return [check for scope in (self, *self.clusters) for check in scope.checks]

    @property
    def all_rules(self) -> dict[str, Rule[Any]]:
        """By id, with the checks of every cluster."""
        return with_checks(reversed(self.all_checks))

    def policy_for(self, cluster: str) -> Policy:
        own = next((entry for entry in self.clusters if entry.name == cluster), None)
        return Policy(self, own, watch_namespaces=own.watch_namespaces) if own else Policy(self)
