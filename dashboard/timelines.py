"""What happened to a finding, a pod or a node, newest first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from dashboard.page_context import Visit
from dashboard.tones import state_of
from health.objects.meta import Ref
from health.text.parts import NOTHING, Text
from health.text.saying import our_words, quote, say
from store.models import EvictionRecord, FindingVersion, PodVersion
from store.queries.object_history import events_about

MOST_ENTRIES = 50
_LONGEST_DETAIL = 600


class Entry(NamedTuple):
    at: datetime
    tone: str
    title: str
    detail: Text = NOTHING
    # Rewinds to it.
    url: str = ""


def newest_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.at)[::-1][:MOST_ENTRIES]


def finding_entries(visit: Visit, versions: Sequence[FindingVersion]) -> Iterator[Entry]:
    """`versions` are oldest first. One that only brings new evidence is no entry."""
    before = None
    for version in versions:
        url = visit.links.to_page("finding", version.finding_id, at=version.valid_from)
        if version.ending:
            yield Entry(version.valid_from, "neutral", "Closed", our_words(version.why_it_ended))
        elif version.resolved_at:
            yield Entry(
                max(version.resolved_at, before.valid_from if before else version.resolved_at), "healthy", "Resolved"
            )
        elif before is None or before.resolved_at:
            verb = "Opened" if version.opened_at == version.valid_from else "Open"
            title = f"{verb} as {version.severity}: {version.cause}"
            yield Entry(version.valid_from, version.severity, title, version.summary_text, url)
        elif (before.cause, before.severity) != (version.cause, version.severity):
            verb = "Still" if before.severity == version.severity else "Became"
            title = f"{verb} {version.severity}: {version.cause}"
            yield Entry(version.valid_from, version.severity, title, version.summary_text, url)
        before = version


def pod_entries(visit: Visit, versions: Sequence[PodVersion]) -> Iterator[Entry]:
    """`versions` are oldest first, and can be of several pods that had the name one after another."""
    for before, version, after in zip([None, *versions], versions, [*versions[1:], None], strict=False):
        if before is None or before.uid != version.uid:
            before = None
            if version.created_at:
                yield Entry(version.created_at, "neutral", "Created", say("UID {uid}", uid=version.uid))
        url = visit.links.to_object(version.cluster_id, *version.ref, at=version.valid_from)
        tone, state = state_of(version)
        if before and before.restarts < version.restarts:
            yield Entry(version.valid_from, "warning", "Restarted", say("{count} in all", count=version.restarts), url)
        if before is None or state_of(before) != (tone, state):
            yield Entry(version.valid_from, tone, state if before else f"First seen: {state}", url=url)
        if version.valid_to and visit.viewpoint.has_gone(version) and (after is None or after.uid != version.uid):
            yield Entry(version.valid_to, "neutral", "Removed from the cluster")


def eviction_entries(evictions: Iterable[EvictionRecord]) -> Iterator[Entry]:
    for each in evictions:
        said = quote(Ref("Pod", each.namespace, each.name), each.message, _LONGEST_DETAIL)
        yield Entry(each.at, "warning", f"Evicted: {each.cause}", said)


def event_entries(visit: Visit, about: Ref) -> Iterator[Entry]:
    for event in events_about(visit.viewpoint, about):
        times = f" \N{MULTIPLICATION SIGN}{event.occurrences}" if event.occurrences > 1 else ""
        tone = "warning" if event.type == "Warning" else "neutral"
        title = f"{'Warning' if event.type == 'Warning' else 'Event'}: {event.reason}{times}"
        yield Entry(event.last_seen or visit.now, tone, title, quote(event, event.message, _LONGEST_DETAIL))
