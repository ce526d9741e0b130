"""Check, preview, start and end silences."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

import msgspec
from django.conf import settings
from django.db import transaction

from alerts.coverage import covered_findings
from alerts.deciding.matching import Matchers, as_their_teams
from alerts.deciding.state import Alarm
from alerts.known_names import unknown_names
from alerts.models import Silence
from alerts.silenced_incidents import audited_as, described
from alerts.state.load_and_save import read_alarms
from health.findings import Finding
from health.text.words import format_duration, format_time, one_line, some_of
from health.util.durations import parse_duration
from store.accounts.viewer import COMMAND_LINE, Viewer, audit
from store.config.file import current_config
from store.config.hours import Hours
from store.config.route_checks import check_rule_pattern
from store.models.findings import FindingVersion
from store.queries.parameters import ParameterError
from store.queries.viewpoint import Viewpoint

LONGEST_SILENCE = timedelta(days=366)
LONGEST_NAME = 253
LONGEST_REASON = 500
MOST_LABELS = 10
MOST_PREVIEWED = 50
NAME_PATTERN = re.compile(r"[\w.:/*-]*", re.ASCII)
# A start of "now" is this old at most, by a slow form or another machine's clock.
_LATE_START = timedelta(minutes=5)
# Only those who see everything can read the audit log.
_AUDITOR = COMMAND_LINE
_LONGEST_HOURS = 300
_GROUP = re.compile(r"([0-9a-f]{20})?")


@dataclass(frozen=True, slots=True)
class Preview:
    """The open findings that a silence would cover."""

    count: int
    # With the name of each one's cluster, worst first.
    first: list[tuple[str, Finding]]
    # Why it may never cover anything, such as a mistyped name.
    warnings: Sequence[str] = ()


def draft_silence(
    viewer: Viewer,
    matchers: Matchers,
    now: datetime,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    duration: str = "",
    hours: Mapping[str, object] | None = None,
    reason: str = "",
) -> Silence:
    """Not yet saved. Raises `ParameterError`, which names the field at fault."""
    check_matchers(viewer, matchers)
    if settings.DEMO:
        raise ParameterError("cluster", "the demo mails nothing, so there is nothing to silence")
    timed = silence_times(now, starts_at, ends_at, duration, hours)
    if not (reason := one_line(reason, LONGEST_REASON)):
        raise ParameterError("reason", "say why, for whoever wonders where the mail went")
    times = {"starts_at": timed.starts_at, "ends_at": timed.ends_at, "hours": timed.hours}
    return Silence(**asdict(matchers), **times, author=viewer.name, reason=reason)


def silence_times(
    now: datetime,
    starts_at: datetime | None,
    ends_at: datetime | None,
    duration: str,
    hours: Mapping[str, object] | None,
) -> Silence:
    """A silence that has only its times."""
    starts_at, ends_at = _start_and_end(now, starts_at, ends_at, duration)
    if hours is None:
        return Silence(starts_at=starts_at, ends_at=ends_at)
    silence = Silence(starts_at=starts_at, ends_at=ends_at, hours=_checked_hours(hours, now))
    if silence.window_at(now) is None:
        problem = "it would end before its first window. This says how long it keeps repeating, such as 90d"
        raise ParameterError("duration" if duration else "ends_at", problem)
    return silence


def _checked_hours(given: Mapping[str, object], now: datetime) -> dict[str, object]:
    if len(str(given)) > _LONGEST_HOURS:
        raise ParameterError("hours", "it is too long; name each day once")
    try:
        hours: dict[str, object] = msgspec.to_builtins(msgspec.convert(given, Hours))
    except msgspec.ValidationError as error:
        raise ParameterError("hours", str(error)) from error
    fortnight = Silence(starts_at=now, ends_at=now + timedelta(days=14), hours=hours)
    if len(list(fortnight.windows(now))) == 1:
        raise ParameterError("hours", "that is the whole week; name the days, or the times of day")
    return hours


def _start_and_end(
    now: datetime, starts_at: datetime | None, ends_at: datetime | None, duration: str
) -> tuple[datetime, datetime]:
    if starts_at and starts_at - now > LONGEST_SILENCE:
        raise ParameterError("starts_at", "it must be within a year")
    # With an end, a past start changes nothing. With a duration, the silence would end later than was asked.
    if starts_at and duration and now - starts_at > _LATE_START:
        ago = format_duration(now - starts_at)
        raise ParameterError("starts_at", f"that is {ago} in the past; give none to start now")
    starts_at = max(starts_at or now, now)
    if bool(ends_at) == bool(duration):
        raise ParameterError("duration", "give either a duration or an end")
    try:
        ends_at = ends_at or starts_at + parse_duration(duration)
    except ValueError as error:
        raise ParameterError("duration", str(error)) from error
    if not timedelta() < ends_at - starts_at <= LONGEST_SILENCE:
        raise ParameterError("duration" if duration else "ends_at", "it must end after it starts, and within a year")
    return starts_at, ends_at


def check_matchers(viewer: Viewer, matchers: Matchers) -> None:
    scope = viewer.scope.in_cluster(matchers.cluster)
    depends_on_cluster = scope.places and not scope.has_namespace(matchers.namespace)
    if not matchers.cluster and (scope.clusters is not None or depends_on_cluster):
        raise ParameterError("cluster", "name one of your clusters")
    # A hidden cluster gets the same answer as one that doesn't exist.
    if matchers.cluster and not Viewpoint(viewer).narrowed_to(matchers.cluster).clusters:
        raise ParameterError("cluster", f"there is no cluster named {one_line(matchers.cluster, 100)!r}")
    if not scope.has_namespace(matchers.namespace):
        raise ParameterError("namespace", f"name one of your namespaces: {some_of(scope.namespaces or (), 20)}")
    if matchers == Matchers():
        raise ParameterError("cluster", "give a cluster or another matcher: this would silence everything")
    if len(matchers.labels) > MOST_LABELS or "" in matchers.labels:
        raise ParameterError("labels", f"give at most {MOST_LABELS}, each with a key")
    names = [(field, getattr(matchers, field)) for field in ("namespace", "name", "node", "rule")]
    for field, text in names + [("labels", part) for label in matchers.labels.items() for part in label]:
        if len(text) > LONGEST_NAME or not NAME_PATTERN.fullmatch(text):
            raise ParameterError(field, f"{one_line(text, 100)!r} is not a Kubernetes name, with or without `*`")
    if not _GROUP.fullmatch(matchers.group):
        raise ParameterError("group", "it must be the `group` of a finding or an incident")
    try:
        check_rule_pattern(matchers.rule or "*", current_config().all_rules)
    except ValueError as error:
        raise ParameterError("rule", str(error)) from error


def preview(viewer: Viewer, matchers: Matchers) -> Preview:
    check_matchers(viewer, matchers)
    viewpoint = Viewpoint(viewer, cluster_names=[matchers.cluster] if matchers.cluster else [])
    covered: list[tuple[str, Alarm]] = []
    for cluster in viewpoint.clusters.values():
        findings = viewpoint.open_findings().filter(cluster=cluster)
        backed = as_their_teams(read_alarms(findings.exclude(backed_by=""))) if matchers.namespace else []
        covered += [(cluster.name, each) for each in backed if matchers.cover(cluster.name, each)]
        covered += [(cluster.name, each) for each in covered_findings(findings, cluster.name, [matchers])]
    covered.sort(key=lambda pair: (-pair[1].severity.rank, pair[0], pair[1].ref))
    shown = viewpoint.rows(FindingVersion).in_bulk([alarm.version for _, alarm in covered[:MOST_PREVIEWED]])
    first = [
        (name, shown[each.version].as_finding()) for name, each in covered[:MOST_PREVIEWED] if each.version in shown
    ]
    return Preview(len(covered), first, [] if covered else unknown_names(viewpoint, matchers))


@transaction.atomic
def start_silence(silence: Silence) -> None:
    silence.save()
    every = f", on {silence.repeats}" if silence.repeats else ""
    detail = f"{described(silence, _AUDITOR)}{every}, until {format_time(silence.ends_at)}: {silence.reason}"
    audit(silence.author, "silence.create", audited_as(silence), detail)


@transaction.atomic
def end_silence(silence: Silence, viewer: Viewer, now: datetime) -> None:
    """What is still open is then mailed. Ending one that has ended does nothing."""
    if Silence.objects.filter(pk=silence.pk, is_cancelled=False, ends_at__gt=now).update(
        is_cancelled=True, ends_at=now
    ):
        audit(viewer.name, "silence.end", audited_as(silence), described(silence, _AUDITOR))
