"""Compare a failing pod with its siblings: the pods of the same controller and revision.

Pods of another revision prove nothing, as they may do well only because they are different.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import cached_property

from health.engine.context import Context
from health.nodes.traits import Trait, shared_trait
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.memo import once_per
from health.pods.shared_failures import has_alarm
from health.pods.status import on_silent_node
from health.text.parts import NOTHING, Text
from health.text.saying import say

# A younger pod may only be Ready because its liveness probe has yet to give up.
_STEADY_AFTER = timedelta(minutes=5)
_REVISION_LABEL = "controller-revision-hash"


class Siblings:
    """Those that are on a node, are not terminating, and whose status is up to date."""

    def __init__(self, context: Context) -> None:
        self.pods: list[Pod] = []
        self._context = context
        self._traits: dict[int, Trait | None] = {}

    @cached_property
    def one_is_steady(self) -> bool:
        """If so, their settings are known to work."""
        return any(_is_steady(pod, self._context) for pod in self.pods)

    @cached_property
    def failing(self) -> Counter[str]:
        """How many have an alarm, by node. Ask for this and `healthy` only after the pod rules have run."""
        return Counter(pod.node for pod in self.pods if self._fails(pod))

    @cached_property
    def healthy(self) -> Counter[str]:
        return Counter(pod.node for pod in self.pods if pod.is_ready and not self._fails(pod))

    def _fails(self, pod: Pod) -> bool:
        return not pod.is_settled and has_alarm(pod.ref, self._context)

    @cached_property
    def _ready_on(self) -> set[str]:
        return {pod.node for pod in self.pods if pod.is_ready}

    @cached_property
    def _unready_on(self) -> set[str]:
        return {pod.node for pod in self.pods if not (pod.is_ready or pod.is_finished)}

    def trait_where_unready(self, node: str, least: int) -> Trait | None:
        """What sets `node`, and the others where they are not Ready, apart from the nodes where they are."""
        if not self._ready_on or node not in self._unready_on:
            return None
        if least not in self._traits:
            self._traits[least] = shared_trait(self._unready_on, self._ready_on, self._context, least)
        return self._traits[least]


def revision_mark(pod: Pod) -> tuple[Ref | None, str]:
    return pod.controller, pod.metadata.labels.get(_REVISION_LABEL, "")


def siblings_of(pod: Pod, context: Context) -> Siblings:
    """The pod itself is among them. Static pods have none: they share their Node as an owner, and are not alike."""
    mark = revision_mark(pod)
    return _by_revision(mark[0], context)[mark[1]]


@once_per()
def _by_revision(controller: Ref | None, context: Context) -> defaultdict[str, Siblings]:
    groups: defaultdict[str, Siblings] = defaultdict(lambda: Siblings(context))
    for each in context.snapshot.children_of(controller) if controller and controller.kind != "Node" else ():
        if isinstance(each, Pod) and each.node and not (each.is_terminating or on_silent_node(each, context)):
            groups[each.metadata.labels.get(_REVISION_LABEL, "")].pods.append(each)
    return groups


def contrast_line(pod: Pod, context: Context, least: int = 2) -> Text:
    trait = siblings_of(pod, context).trait_where_unready(pod.node, least)
    return say("Its workload fails {where}.", where=trait.where) if trait else NOTHING


@once_per()
def steady_pod_of(workload: Ref, context: Context) -> Pod | None:
    """Of any revision."""
    steady = (each for each in context.snapshot.pods_of(workload) if _is_steady(each, context))
    return min(steady, key=lambda each: each.name, default=None)


def _is_steady(pod: Pod, context: Context) -> bool:
    return pod.is_settled and context.now - (pod.metadata.creation_timestamp or context.now) > _STEADY_AFTER
