"""Which pods a rule judges, and what it found on them at the poll before."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TypeVar

from health.engine.context import Context, once_per_poll
from health.engine.thresholds import Thresholds
from health.findings import Finding
from health.objects.index import Computed, Subset
from health.objects.meta import object_key
from health.objects.pod import LAST_EXITS, UNREADY_PODS, Pod
from health.state.snapshot import Snapshot

L = TypeVar("L", bound=Thresholds)

UNREADY_ON_NODES = Subset(Pod, where=lambda pod: pod.spec.node_name, within=UNREADY_PODS)


def pods_to_judge(rule: str, context: Context, *groups: Iterable[str]) -> list[Pod]:
    """The pods with these keys, and those with an open finding, whose events may have expired."""
    keys = dict.fromkeys(object_key(finding.namespace, finding.name) for finding in context.earlier.all(rule))
    for group in groups:
        keys.update(dict.fromkeys(group))
    pods = context.snapshot.pods
    return [pods[key] for key in keys if key in pods]


def pod_in(finding: Finding, snapshot: Snapshot) -> Pod | None:
    return snapshot.pods.get(object_key(finding.namespace, finding.name))


def exited_lately(
    context: Context, of: type[L], window: Callable[[L], timedelta], exits: Computed[Pod, datetime] = LAST_EXITS
) -> list[str]:
    """Keys of the pods in which a container may have exited within the window, in any namespace and by any clock."""
    longest = max(window(context.thresholds(of, namespace)) for namespace in ("", *context.policy.namespaces))
    oldest = context.now - longest - _slowest_clock(context)
    return [key for key, exited_at in context.snapshot.indexed(exits).items() if exited_at >= oldest]


@once_per_poll
def _slowest_clock(context: Context) -> timedelta:
    return timedelta(seconds=-min([0, *[beat.skew_seconds for beat in context.snapshot.heartbeats.values()]]))


def earlier_on(rule: str, pod: Pod, context: Context) -> Finding | None:
    """The open finding, unless it was about an earlier pod of the same name."""
    of_rule = context.earlier.by_subject(rule)
    earlier = of_rule.get(pod.ref) if of_rule else None
    return earlier if earlier and earlier.facts.uid == pod.uid else None
