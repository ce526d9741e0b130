"""Set a failing pod against the other pods of its revision."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from health.engine.context import Context, once_per_poll
from health.nodes.traits import trait_of_nodes
from health.objects.meta import Ref
from health.objects.pod import Pod

# A younger pod may only be Ready because its liveness probe has yet to give up.
_STEADY_AFTER = timedelta(minutes=5)
_Revision = tuple[Ref | None, str]


@dataclass(slots=True)
class _Siblings:
    # The nodes of those that are not Ready, and of those that are.
    failing: set[str] = field(default_factory=set)
    ready: set[str] = field(default_factory=set)
    # Whether one is Ready and has never been restarted.
    one_is_steady: bool = False
    contrasts: dict[int, str] = field(default_factory=dict)


def revision_mark(pod: Pod) -> _Revision:
    return pod.controller, pod.metadata.labels.get("controller-revision-hash", "")


def where_its_kind_fails(pod: Pod, context: Context, least: int) -> str:
    """By default it takes two nodes on either side, since any one differs from the others in something."""
    siblings = _siblings_of(pod, context)
    if pod.node not in siblings.failing:
        return ""
    if least not in siblings.contrasts:
        siblings.contrasts[least] = trait_of_nodes(siblings.failing, siblings.ready, context, least)
    return siblings.contrasts[least]


def contrast_evidence(pod: Pod, context: Context, least: int = 2) -> list[str]:
    where = where_its_kind_fails(pod, context, least)
    return [f"Its workload fails {where}."] if where else []


def has_steady_sibling(pod: Pod, context: Context) -> bool:
    """If so, the pod's settings are known to work."""
    return _siblings_of(pod, context).one_is_steady


def steady_pod_of_workload(pod: Pod, context: Context) -> Pod | None:
    """Of any revision."""
    known, owner = _steady_by_workload(context), context.snapshot.top_owner(pod)
    if owner and owner not in known:
        steady = (each for each in context.snapshot.pods_of(owner) if _is_steady(each, context))
        known[owner] = min(steady, key=lambda each: each.name, default=None)
    return known[owner] if owner else None


@once_per_poll
def _steady_by_workload(context: Context) -> dict[Ref, Pod | None]:
    return {}


def _is_steady(pod: Pod, context: Context) -> bool:
    return pod.is_settled and context.now - (pod.metadata.creation_timestamp or context.now) > _STEADY_AFTER


def _siblings_of(pod: Pod, context: Context) -> _Siblings:
    known, controller = _by_controller(context), pod.controller
    if controller is None or controller.kind == "Node":
        return _Siblings()
    if controller not in known:
        known[controller] = defaultdict(_Siblings)
        for each in context.snapshot.pods_of(controller):
            if each.node and not (each.is_finished or each.is_terminating):
                siblings = known[controller][revision_mark(each)]
                (siblings.ready if each.is_ready else siblings.failing).add(each.node)
                siblings.one_is_steady |= _is_steady(each, context)
    return known[controller][revision_mark(pod)]


@once_per_poll
def _by_controller(context: Context) -> dict[Ref, defaultdict[_Revision, _Siblings]]:
    return {}
