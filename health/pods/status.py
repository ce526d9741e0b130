"""What the pod and workload rules all ask about a pod."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import lru_cache, wraps
from typing import TypeVar

from health.engine.rule import Context, Thresholds
from health.findings import Finding
from health.nodes.kubelet_liveness import is_silent
from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.pod import LAST_EXITS, Pod
from health.remedy import Command
from health.text.words import count_of, format_time, one_line

T = TypeVar("T")
L = TypeVar("L", bound=Thresholds)
Root = tuple[str, Ref]


def once_per_poll(work_out: Callable[[Context], T]) -> Callable[[Context], T]:
    @wraps(work_out)
    def remembered(context: Context) -> T:
        results: dict[object, T] = context._worked_out
        if work_out not in results:
            results[work_out] = work_out(context)
        return results[work_out]

    return remembered


def pods_to_judge(rule: str, context: Context, *groups: Iterable[str]) -> list[Pod]:
    """The pods with these keys, and those with an open finding, whose events may have expired."""
    keys = dict.fromkeys(finding.ref.key for finding in context.all_earlier(rule))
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
    earlier = context.earlier(rule, pod.ref)
    return earlier if earlier and earlier.facts.get("uid") == pod.uid else None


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


@lru_cache(maxsize=8192)
def shortened(message: str, limit: int = 400) -> str:
    """A message fit to be quoted: the middle of a long one is cut out.

    Runtime errors put their cause last, so the end matters most.
    """
    line = one_line(message, len(message) + 1)
    return line if len(line) <= limit else f"{line[: limit // 3]} … {line[-2 * limit // 3 :]}"


def describe(subject: Ref, context: Context) -> Command:
    return context.kubectl("describe", subject.kind.lower(), subject.name, namespace=subject.namespace)


def logs(pod: Pod, container: str, context: Context, *, previous: bool = False) -> Command:
    which = ("--previous",) if previous else ()
    return context.kubectl("logs", pod.name, "-c", container, *which, "--tail=100", namespace=pod.namespace)
