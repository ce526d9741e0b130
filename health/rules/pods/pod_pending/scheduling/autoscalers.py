"""Whether an autoscaler may add a node for a pod."""

from health.engine.context import Context, once_per_poll
from health.objects.event import Event
from health.objects.pod import Pod
from health.objects.workloads import Deployment
from health.pods.events import latest_event

# The cluster autoscaler's and Karpenter's events about a pod.
_ADDING = ("TriggeredScaleUp", "Nominated")
_REFUSING = "NotTriggerScaleUp"
_CLOUDS = ("aws:", "gce:", "azure:", "digitalocean:", "oci", "linode:", "hcloud:")


def autoscaler_event(pod: Pod, context: Context) -> Event | None:
    events = context.snapshot.events_about(pod)
    return latest_event(
        [e for e in events if e.reason in (*_ADDING, _REFUSING, "FailedScaleUp") or _is_karpenters(e)], context
    )


def may_get_a_node(pod: Pod, context: Context) -> bool:
    event = autoscaler_event(pod, context)
    return event.reason in _ADDING if event else _has_autoscaler(context)


def _is_karpenters(event: Event) -> bool:
    return event.reason == "FailedScheduling" and "karpenter" in (event.source.component, event.reporting_component)


@once_per_poll
def _has_autoscaler(context: Context) -> bool:
    """A managed cluster's autoscaler shows only in its events, so without events any cloud may have one."""
    snapshot = context.snapshot
    clouds = () if snapshot.knows("Event") else _CLOUDS
    return (
        any(snapshot.events_with_reason(reason) for reason in (*_ADDING, _REFUSING))
        or any(
            "karpenter.sh/nodepool" in n.metadata.labels or n.spec.provider_id.startswith(clouds)
            for n in snapshot.nodes.values()
        )
        or any("cluster-autoscaler" in key or "karpenter" in key for key in snapshot.all(Deployment))
    )
