"""What a Service that selects no pod was probably meant to select."""

from collections import defaultdict
from collections.abc import Mapping
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.workloads import Workload
from health.text.parts import NOTHING, Text
from health.text.saying import joined, quote, say
from health.workloads.long_running import LONG_RUNNING, long_running

# Sets of labels, for each Service. It limits the work in a namespace with thousands of workloads.
_MOST_COMPARED = 100
_ALIKE = 0.7


class NearMiss(NamedTuple):
    pod: Pod
    # Each label of the selector that the pod lacks, and what it has instead.
    wanted: Text
    has: Text


def idle_workloads(service: Service, context: Context) -> list[Workload]:
    """Those with no available pod, whose pods it would select."""
    selector, by_label = service.spec.selector, _idle_by_label(context)
    fewest = min((by_label.get((service.namespace, *label), []) for label in selector.items()), key=len)
    return [each for each in fewest if selector.items() <= labels_of(each).items()]


def labels_of(workload: Workload) -> Mapping[str, str]:
    template, selector = workload.spec.template, workload.spec.selector
    return (template.metadata.labels if template else {}) or (selector.match_labels if selector else {})


@once_per_poll
def _idle_by_label(context: Context) -> dict[tuple[str, str, str], list[Workload]]:
    by_label = defaultdict(list)
    for workload in long_running(context):
        if not (workload.available and workload.desired):
            for name, value in labels_of(workload).items():
                by_label[workload.namespace, name, value].append(workload)
    return dict(by_label)


def near_miss(service: Service, former_selector: Mapping[str, str], context: Context) -> NearMiss | None:
    """The pods that it selected before, or those that lack only one label, or its namesake workload's."""
    snapshot, namespace, selector = context.snapshot, service.namespace, service.spec.selector
    index = snapshot.service_index
    if pod := next(index.selected(namespace, former_selector), None):
        return _miss(service, pod)
    label_sets = index.label_sets(namespace)
    # A set that lacks only one label has one of the two rarest.
    rarest = sorted((index.sets_with(namespace, *label) for label in selector.items()), key=len)[:2]
    pools = rarest if len(selector) > 1 else [label_sets.keys()]
    pods = [next(iter(label_sets[labels].values())) for pool in pools for labels in islice(pool, _MOST_COMPARED)]
    scored = [(score, pod) for pod in pods if (score := _likeness(selector, pod.metadata.labels))]
    for kind in LONG_RUNNING:
        if namesake := snapshot.all(kind).get(service.key):
            scored += [(3, pod) for pod in snapshot.pods_of(namesake.ref) if not pod.is_finished]
    best = max(scored, key=lambda pair: (pair[0], pair[1].name), default=None)
    return _miss(service, best[1]) if best else None


def _likeness(selector: Mapping[str, str], labels: Mapping[str, str]) -> float:
    """Zero if these are just some other pods."""
    lacking = selector.items() - labels.items()
    if len(lacking) != 1:
        return 0
    ((name, value),) = lacking
    has = labels.get(name, "")
    ratio = 1.0 if value in labels.values() else SequenceMatcher(None, value, has).ratio()
    is_alike = ratio >= _ALIKE or bool(has and (has in value or value in has))
    return 1 + ratio if is_alike or len(selector) > 1 else 0


def _miss(service: Service, pod: Pod) -> NearMiss:
    labels = pod.metadata.labels
    lacking = sorted(service.spec.selector.items() - labels.items())
    has = []
    for name, value in lacking:
        other = name if name in labels else next((key for key in sorted(labels) if labels[key] == value), None)
        label = quote(pod, f"{other}={labels[other]}") if other else NOTHING
        has.append(label or say("no label {name}", name=quote(service, name)))
    return NearMiss(pod, joined(quote(service, f"{name}={value}") for name, value in lacking), joined(has))
