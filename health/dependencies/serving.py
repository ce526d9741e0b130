"""Whether a Service serves, and since when it does or doesn't."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from health.dependencies.complaints import NOTICED_AFTER
from health.dependencies.onsets import has_been_ready, may_have_failed_earlier, onset_of
from health.engine.context import Context
from health.engine.troubles import POD_TROUBLES, Shown, Trouble
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.service import Service, ServiceSpec
from health.objects.workloads import Workload
from health.pods.events import last_event
from health.pods.memo import once_per
from health.pods.status import on_silent_node, readiness_changed_at
from health.workloads.outage_timing import unavailable_since
from health.workloads.selector_misses import idle_workloads, labels_of

_MOST_PODS = 5
_AT_ONCE = timedelta(seconds=5)


class Serving(NamedTuple):
    """Of the pods behind a Service, or of the cluster's DNS."""

    pods: Sequence[Pod]
    ready: Sequence[Pod]
    workloads: list[Ref]
    # The troubles whose findings may report its outage.
    roots: Sequence[Shown]
    # When the first of the Ready ones became so, or else when the last one stopped. None if nothing says.
    since: datetime | None
    # False if it may have stopped earlier than that, because the pods that last served are gone or don't date it.
    is_exact: bool = True

    def lag(self, context: Context) -> timedelta:
        """How long it can have been away before `since`. A probe is slow to notice, but polls see an exit at once."""
        is_by_probe = any(each.state.running for pod in self.pods for each in pod.status.container_statuses)
        return NOTICED_AFTER if is_by_probe or not context.snapshot.previous_poll_at else _AT_ONCE


def _roots(pods: Sequence[Pod], workloads: Sequence[Ref]) -> list[Shown]:
    """The findings on pods stand in until the workload has one, and after."""
    troubles = (Trouble.DOES_NOT_SERVE, Trouble.CANNOT_CREATE_PODS)
    own = [Shown(trouble, workload) for trouble in troubles for workload in workloads]
    nodes = [Shown(Trouble.KUBELET_AWAY, pod.node_ref) for pod in pods if pod.node]
    return [*own, *nodes, *(Shown(trouble, pod.ref) for pod in pods for trouble in POD_TROUBLES)]


@once_per(lambda service: service.key)
def serving_of(service: Service, context: Context) -> Serving | None:
    """None if its pods can't be known."""
    snapshot = context.snapshot
    if not service.spec.selector or service.spec.type == "ExternalName" or not snapshot.knows("Pod"):
        return None
    if pods := list(snapshot.service_index.selected(service.namespace, service.spec.selector)):
        return serving_from(pods, [], context)
    if idle := idle_workloads(service, context):
        return serving_from([], idle, context)
    return _awaiting_a_label(service, context) or serving_from([], [], context)


def serving_at(ref: Ref, context: Context) -> Serving | None:
    """None also if it is no Service, or doesn't exist."""
    service = context.snapshot.get(ref)
    return serving_of(service, context) if isinstance(service, Service) else None


def _awaiting_a_label(service: Service, context: Context) -> Serving | None:
    """An operator gives a pod one more label once it runs, such as `role: primary`, and its Service selects that."""
    namespace, selector = service.namespace, service.spec.selector
    for label in selector if len(selector) > 1 else ():
        rest = {name: value for name, value in selector.items() if name != label}
        pods = list(context.snapshot.service_index.selected(namespace, rest))
        idle = [] if pods else idle_workloads(replace(service, spec=ServiceSpec(selector=rest)), context)
        has_it = [label in pod.metadata.labels for pod in pods] + [label in labels_of(each) for each in idle]
        if has_it and ("role" in label.lower() or not any(has_it)) and not any(pod.is_ready for pod in pods):
            return serving_from(pods, [each for each in idle if each.desired], context)
    return None


def serving_from(pods: Sequence[Pod], idle: Sequence[Workload], context: Context) -> Serving:
    """`idle` are the workloads that would serve it, and have no pod."""
    pods = sorted(pods, key=lambda pod: pod.name)
    owners = sorted({*filter(None, map(context.snapshot.top_owner, pods)), *(each.ref for each in idle)})
    roots = _roots(pods[:_MOST_PODS], owners)
    if ready := [pod for pod in pods if pod.is_serving and not on_silent_node(pod, context)]:
        changes = (readiness_changed_at(pod, context) for pod in ready)
        return Serving(pods, ready, owners, roots, min(filter(None, changes), default=None))
    served = [pod for pod in pods if pod.is_ready or has_been_ready(pod, context)]
    seen = [
        each.since for ref in owners if (each := context.earlier.get(Trouble.DOES_NOT_SERVE, ref)) and each.is_outage
    ]
    if served:
        last = max(filter(None, (onset_of(pod, context) for pod in served)), default=None)
        is_exact = bool(seen) or not all(map(may_have_failed_earlier, served))
        return Serving(pods, [], owners, roots, min(filter(None, (last, *seen)), default=None), is_exact)
    times = [*seen, *(onset_of(pod, context) for pod in pods), *(_stopped_at(ref, context) for ref in owners)]
    return Serving(pods, [], owners, roots, min(filter(None, times), default=None), is_exact=bool(seen))


def _stopped_at(ref: Ref, context: Context) -> datetime | None:
    workload = context.snapshot.get(ref)
    if not isinstance(workload, Workload):
        return None
    if workload.desired:
        return unavailable_since(workload)
    scaled = last_event(workload, context, "ScalingReplicaSet")
    departed = (each.at for key, each in context.snapshot.history.departures.items() if key.startswith(f"{ref.key}-"))
    return context.snapshot.last_seen(scaled) if scaled else max(departed, default=None)
