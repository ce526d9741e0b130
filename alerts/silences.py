"""Check, preview, start and end silences."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction

from alerts.coverage import covered_findings
from alerts.deciding.matching import Matchers, as_their_teams
from alerts.deciding.state import Alarm
from alerts.known_names import unknown_names
from alerts.models import Silence
from alerts.state.load_and_save import read_alarms
from health.findings import Finding
from health.text.words import format_duration, format_time, one_line
from health.util.durations import parse_duration
from store.accounts.viewer import Viewer, audit
from store.config.file import current_config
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
    reason: str = "",
) -> Silence:
    """Not yet saved. Raises `ParameterError`, which names the field at fault."""
    check_matchers(viewer, matchers)
    if settings.DEMO:
        raise ParameterError("cluster", "the demo mails nothing, so there is nothing to silence")
    starts_at, ends_at = silence_window(now, starts_at, ends_at, duration)
    if not (reason := one_line(reason, LONGEST_REASON)):
        raise ParameterError("reason", "say why, for whoever wonders where the mail went")
    return Silence(**asdict(matchers), starts_at=starts_at, ends_at=ends_at, author=viewer.name, reason=reason)


def silence_window(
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
    if viewer.clusters is not None and not matchers.cluster:
        raise ParameterError("cluster", "name one of your clusters")
    if not viewer.scope.has_namespace(matchers.namespace):
        raise ParameterError("namespace", f"name one of your namespaces: {', '.join(viewer.namespace_patterns or ())}")
    # A hidden cluster gets the same answer as one that doesn't exist.
    if matchers.cluster and not Viewpoint(viewer).narrowed_to(matchers.cluster).clusters:
        raise ParameterError("cluster", f"there is no cluster named {one_line(matchers.cluster, 100)!r}")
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
    detail = f"{silence}, until {format_time(silence.ends_at)}: {silence.reason}"
    audit(silence.author, "silence.create", f"silence {silence.pk}", detail)


@transaction.atomic
def end_silence(silence: Silence, viewer: Viewer, now: datetime) -> None:
    """What is still open is then mailed. Ending one that has ended does nothing."""
    if Silence.objects.filter(pk=silence.pk, is_cancelled=False, ends_at__gt=now).update(
        is_cancelled=True, ends_at=now
    ):
        audit(viewer.name, "silence.end", f"silence {silence.pk}", str(silence))
