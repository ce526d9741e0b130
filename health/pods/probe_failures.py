"""Failed probes, counted from `Unhealthy` events."""

from datetime import datetime, timedelta

from msgspec import Struct

from health.objects.container import Probe
from health.objects.event import Event
from health.objects.pod import Pod
from health.state.snapshot import Snapshot
from health.text.words import one_line
from health.util import lazy_re as re

_FAILURE = re.compile(r"(Liveness|Readiness|Startup) probe (?:failed|errored)")
# Longer than a delayed first write, and shorter than an event's life.
REWRITTEN_AFTER = timedelta(minutes=30)


class ProbeFailure(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    node: str
    container: str
    probe: str
    count: int
    at: datetime
    message: str
    workload_kind: str
    workload_name: str


def failed_probe(event: Event) -> str | None:
    """`liveness`, `readiness` or `startup`, if the event reports one failing."""
    match = _FAILURE.search(event.message) if event.reason == "Unhealthy" else None
    return match[1].lower() if match else None


def new_probe_failures(
    old: Event | None, event: Event, pod: Pod | None, snapshot: Snapshot, now: datetime, *, first_poll: bool
) -> ProbeFailure | None:
    """The failures that this version of an event adds to the one seen before. `pod` may have just gone."""
    probe = failed_probe(event)
    if probe is None:
        return None
    count = event.occurrences - (old.occurrences if old else 0)
    created, first_seen = event.metadata.creation_timestamp, snapshot.first_seen(event)
    # The kubelet writes an expired event again with its running count, of which we have had all but the last.
    if old is None and not first_poll and created and first_seen and created - first_seen > REWRITTEN_AFTER:
        count = 1
    if count <= 0:
        return None
    workload = snapshot.top_owner(pod) if pod else snapshot.top_owner_by_name(event.about)
    return ProbeFailure(
        namespace=event.about.namespace,
        name=event.about.name,
        uid=event.involved_object.uid,
        node=event.reporting_node or (pod.node if pod else ""),
        container=event.container,
        probe=probe,
        count=count,
        at=snapshot.last_seen(event) or now,
        message=one_line(event.message, 500),
        workload_kind=workload.kind if workload else "",
        workload_name=workload.name if workload else "",
    )


def budget_of(probe: Probe) -> int:
    """The seconds from a container's start until the probe gives up, if it never passes."""
    return probe.initial_delay_seconds + probe.period_seconds * probe.failure_threshold
