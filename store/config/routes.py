"""A route: which alarms go where."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from health.findings import Severity
from health.policy import Section
from store.config.hours import Hours
from store.config.route_checks import TEAM, as_tuple, check_address, check_secret_url, fits
from store.config.team_templates import check_template, filled, team_in, texts_of

Name = Annotated[str, Meta(min_length=1, max_length=253)]


class Match(Section, frozen=True):
    """Each list that is given must match. Names may hold `*`."""

    cluster: str | tuple[str, ...] = ()
    namespace: str | tuple[str, ...] = ()
    rule: str | tuple[str, ...] = ()
    # One word means that or worse; a list means exactly those.
    severity: Literal["warning", "critical"] | tuple[Severity, ...] = ()
    labels: dict[str, str] = {}
    namespace_labels: dict[str, str] = {}
    team: str | tuple[str, ...] = ()

    @property
    def is_by_namespace(self) -> bool:
        return bool(self.namespace or self.namespace_labels or self.team)


# No cluster's name is empty.
NO_MATCH = Match(cluster=("",))
_EXCLUDING_NOTHING = (Match(), NO_MATCH)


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
    # Warnings wait for these.
    hours: Hours | None = None

    def __post_init__(self) -> None:
        if self.review and (self.exclusions or self.match.labels or self.match.namespace_labels):
            raise ValueError(f"route {self.name!r}: only `cluster`, `namespace` and `team` can narrow a `review`")
        keys = ("to",) if self.digest or self.review else ("to", *_CHANNEL_FIELDS)
        if not any(getattr(self, key) for key in keys):
            raise ValueError(f"route {self.name!r} needs {' or '.join(f'`{key}`' for key in keys)}")
        for address in as_tuple(self.to):
            check_address(filled(address, "team"))
        for name in ("to", *_CHANNEL_FIELDS):
            for target in filter(None, as_tuple(getattr(self, name))):
                _check_templates(name, target)
        check_secret_url("webhook", self.webhook)
        for url in as_tuple(self.alertmanager):
            check_secret_url("alertmanager", url)

    @property
    def recipients(self) -> list[str]:
        """Mail addresses, and `<channel>:<route>` for the other channels, whose real addresses are secrets.

        Those of which each team has its own still hold `{team}`.
        """
        return [*as_tuple(self.to), *self.targets]

    @property
    def targets(self) -> dict[str, Any]:
        """The settings of each recipient that is no mail address. Each URL of a list is a recipient of its own."""
        return {
            f"{name}:{self.name}{f' #{number}' if number > 1 else ''}{self._team_suffix(name, target)}": target
            for name in _CHANNEL_FIELDS
            for number, target in enumerate(as_tuple(getattr(self, name)), 1)
            if target
        }

    def _team_suffix(self, channel: str, target: object) -> str:
        # One Alertmanager serves all teams by an alert's label, so each team needs an alert of its own.
        is_each_teams = any(TEAM in text for text in texts_of(target)) or (
            channel == "alertmanager" and self.match.team
        )
        return f"/{TEAM}" if is_each_teams else ""

    def reaches(self, recipient: str) -> bool:
        return any(team_in(recipient, each) is not None for each in self.recipients)

    def target_of(self, recipient: str) -> Any:
        """Its settings, with its team's name filled in."""
        teams = ((target, team_in(recipient, each)) for each, target in self.targets.items())
        return next(filled(target, team) for target, team in teams if team is not None)

    def is_for_teams(self, recipient: str) -> bool:
        """Whether it gets only what has a team. `recipient` is one of `recipients`, or was made from one."""
        return any(team_in(recipient, each) for each in self.recipients) or TEAM in recipient or bool(self.match.team)

    @property
    def knows_of_teams(self) -> bool:
        return any(map(self.is_for_teams, self.recipients)) or any(each.team for each in self.exclusions)

    def teams_among(self, teams: Iterable[str]) -> list[str]:
        """Those of which it may take something."""
        left_out = [each.team for each in self.exclusions if each == Match(team=each.team)]
        return [
            team for team in teams if fits(team, self.match.team) and not any(fits(team, each) for each in left_out)
        ]

    def provides_for(self, team: str) -> bool:
        """Whether it chooses that team, or leaves it out on purpose: not merely as one of all teams."""
        left_out = (name for each in self.exclusions for name in as_tuple(each.team) if name != "*")
        return any(fits(team, name) for name in (*as_tuple(self.match.team), *left_out))

    @property
    def exclusions(self) -> list[Match]:
        return [match for match in as_tuple(self.exclude) if match not in _EXCLUDING_NOTHING]

    @property
    def reads_namespace_labels(self) -> bool:
        return any(match.namespace_labels for match in (self.match, *self.exclusions))


_NO_CHANNELS = ("name", "match", "exclude", "to", "digest", "logs", "review", "hours")
_CHANNEL_FIELDS = tuple(name for name in Route.__struct_fields__ if name not in _NO_CHANNELS)
CHANNEL_NAMES = ("mail", *_CHANNEL_FIELDS)


def _check_templates(key: str, target: object) -> None:
    if isinstance(target, Section):
        for name, text in asdict(target).items():
            check_template(name, text, is_address=name in ("url", "webhook"))
    else:
        check_template(key, str(target), is_address=True)


def channel_of(recipient: str) -> str:
    """The name of the channel that reaches one of `Route.recipients`."""
    name, colon, _ = recipient.partition(":")
    return name if colon and name in _CHANNEL_FIELDS else "mail"
