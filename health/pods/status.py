"""What the pod and workload rules all ask about a pod."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TypeVar

from health.engine.context import Context, once_per_poll
from health.engine.thresholds import Thresholds
from health.findings import Finding
from health.nodes.kubelet_liveness import is_silent
from health.objects.event import Event
from health.objects.pod import LAST_EXITS, Pod
from health.text.shortening import shortened
from health.text.words import count_of, format_time

L = TypeVar("L", bound=Thresholds)


def pods_to_judge(rule: str, context: Context, *groups: Iterable[str]) -> list[Pod]:
    """The pods with these keys, and those with an open finding, whose events may have expired."""
    keys = dict.fromkeys(finding.ref.key for finding in context.earlier.all(rule))
    for group in groups:
        keys.update(dict.fromkeys(group))
    pods = context.snapshot.pods
    return [pods[key] for key in keys if key in pods]


def exited_lately(context: Context, of: type[L], window: Callable[[L], timedelta]) -> list[str]:
    """Keys of the pods in which a container may have exited within the window, in any namespace and by any clock."""
    longest = max(window(context.thresholds(of, namespace)) for namespace in ("", *context.policy.namespaces))
    oldest = context.now - longest - _slowest_clock(context)
    return [key for key, exited_at in context.snapshot.indexed(LAST_EXITS).items() if exited_at >= oldest]


@once_per_poll
def _slowest_clock(context: Context) -> timedelta:
    return timedelta(seconds=-min([0, *[beat.skew_seconds for beat in context.snapshot.heartbeats.values()]]))


def on_silent_node(pod: Pod, context: Context) -> bool:
    """Whether the pod's kubelet has stopped reporting. If so, the pod's status is out of date."""
    silences, node = _silences(context), pod.spec.node_name
    if node not in silences:
        silences[node] = is_silent(node, context)
    return silences[node]


@once_per_poll
def _silences(context: Context) -> dict[str, bool]:
    return {}


def earlier_on(rule: str, pod: Pod, context: Context) -> Finding | None:
    """The open finding, unless it was about an earlier pod of the same name."""
    earlier = context.earlier.get(rule, pod.ref)
    return earlier if earlier and earlier.facts.uid == pod.uid else None


def server_time(pod: Pod, moment: datetime | None, context: Context) -> datetime | None:
    """A time from the pod's status, on the API server's clock."""
    return moment and context.snapshot.server_time(pod.node, moment)


def readiness_changed_at(pod: Pod, context: Context) -> datetime | None:
    ready = pod.condition("Ready")
    if ready is None:
        return None
    # When a kubelet stops reporting, the control plane marks its pods not ready, so the time needs no correcting.
    if not ready.is_true and on_silent_node(pod, context):
        return ready.last_transition_time
    return server_time(pod, ready.last_transition_time, context)


def latest_event(events: Iterable[Event], context: Context) -> Event | None:
    return max(events, key=lambda event: (context.snapshot.last_seen(event) or context.now, event.name), default=None)


def event_line(event: Event, context: Context) -> str:
    seen = context.snapshot.last_seen(event)
    when = f", last at {format_time(seen)}" if seen else ""
    message = shortened(event.message)
    return f"Event {event.reason} ({count_of(event.occurrences, 'time')}{when}): {message}"
