"""What the findings on a workload's pods say about the workload as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from health.engine.context import Context, once_per_poll
from health.engine.troubles import POD_TROUBLES, Trouble, TroubleOf
from health.findings import Finding
from health.nodes.traits import trait_of_nodes
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.pods.events import latest_event
from health.pods.siblings import revision_mark
from health.text.parts import Text
from health.text.shortening import shortened


def pods_of(workload: Ref, context: Context) -> list[Pod]:
    """By name. In a dump without ReplicaSets, a Deployment's pods are known by their owner's name."""
    pods = list(context.snapshot.pods_of(workload))
    if not pods and workload.kind == "Deployment" and not context.snapshot.children_of(workload):
        pods = _pods_of_unread_replica_sets(context).get(workload, [])
    return sorted(pods, key=lambda pod: pod.name)


@once_per_poll
def _pods_of_unread_replica_sets(context: Context) -> dict[Ref, list[Pod]]:
    snapshot, pods = context.snapshot, defaultdict(list)
    for owner in snapshot.controllers():
        if owner.kind == "ReplicaSet" and snapshot.get(owner) is None:
            for pod in snapshot.pods_of(owner):
                pods[snapshot.top_owner(pod) or owner].append(pod)
    return pods


def troubles_of(pods: Iterable[Pod], context: Context, troubles: Sequence[Trouble] = POD_TROUBLES) -> list[Finding]:
    """The most telling finding on each pod. Alarms come first, and among them the fault that most pods have."""
    found = []
    for ref in [pod.ref for pod in pods]:
        for trouble in troubles:
            if finding := context.found.get(trouble, ref):
                found.append(finding)
                break
    alike = Counter((finding.rule, finding.cause) for finding in found)
    return sorted(
        found, key=lambda f: (not f.severity.is_alarm, -alike[f.rule, f.cause], troubles.index(f.trouble), f.name)
    )


def keys_of(findings: Iterable[Finding]) -> list[TroubleOf]:
    return [finding.trouble_of for finding in findings]


def in_its_words(finding: Finding) -> str:
    """A pod's summary as a clause about its workload, without the pod's name."""
    key = finding.ref.key
    text = finding.summary.replace(f" of pod {key}", "").replace(f"Pod {key}", "a pod").replace(f"pod {key}", "a pod")
    return text[:1].lower() + text[1:]


def steps_of(finding: Finding) -> list[Text]:
    return list(finding.texts.remedy)


def last_words(pods: Iterable[Pod]) -> list[str]:
    """A line of evidence with the first termination message that a failed container left, if any did."""
    for pod in pods:
        for status in pod.all_statuses:
            if (run := status.last_run) and run.exit_code and run.output:
                return [f"Container {status.name} ended with the message: {shortened(run.output)}"]
    return []


def creation_refusal(workload: Workload, context: Context) -> str:
    """What its controller was told when it last failed to create a pod."""
    if failure := workload.condition("ReplicaFailure"):
        return failure.message if failure.is_true else ""
    events = [event for event in context.snapshot.events_about(workload) if event.reason.endswith("Create")]
    event = latest_event(events, context)
    return event.message if event and event.reason == "FailedCreate" else ""


def where_it_fails(troubles: Sequence[Finding], pods: Sequence[Pod], context: Context) -> str:
    """The kind of node that the failures keep to, while pods of the same revision are Ready on all other kinds."""
    names = {finding.name for finding in troubles}
    failing = [pod for pod in pods if pod.name in names]
    revisions = {revision_mark(pod) for pod in failing}
    healthy = [pod for pod in pods if pod.is_ready and pod.name not in names and revision_mark(pod) in revisions]
    # One node on either side differs from the others in something by mere chance.
    least = 1 if any(finding.detail == "architecture" for finding in troubles) else 2
    return trait_of_nodes({pod.node for pod in failing}, {pod.node for pod in healthy}, context, least)
