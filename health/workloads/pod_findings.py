"""What the findings on a workload's pods say about the workload as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from health.engine.context import Context, once_per_poll
from health.engine.troubles import POD_TROUBLES, Trouble, TroubleOf
from health.findings import Finding
from health.nodes.traits import Trait, shared_trait
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.siblings import revision_mark
from health.text.parts import NOTHING, Text
from health.text.saying import as_clause, as_sentence, is_quoted_in, quote, say, without_name
from health.wordings.crash_texts import failure_line


def pods_of(workload: Ref, context: Context) -> list[Pod]:
    """By name. In a dump without ReplicaSets, a Deployment's pods are known by their owner's name."""
    pods = context.snapshot.pods_of(workload)
    if not pods and workload.kind == "Deployment" and not context.snapshot.children_of(workload):
        pods = _pods_of_unread_replica_sets(context).get(workload, [])
    return sorted(pods, key=attrgetter("metadata.name"))


@once_per_poll
def _pods_of_unread_replica_sets(context: Context) -> dict[Ref, list[Pod]]:
    snapshot, pods = context.snapshot, defaultdict(list)
    for owner in snapshot.controllers():
        if owner.kind == "ReplicaSet" and snapshot.get(owner) is None:
            for pod in snapshot.pods_of(owner):
                pods[snapshot.top_owner(pod) or owner].append(pod)
    return pods


def findings_on(pods: Iterable[Pod], context: Context, troubles: Sequence[Trouble] = POD_TROUBLES) -> list[Finding]:
    """The most telling finding on each pod. Alarms come first, and among them the fault that most pods have."""
    tables = [table for trouble in troubles if (table := context.found.by_subject(trouble))]
    found = []
    for ref in [pod.ref for pod in pods] if tables else ():
        for table in tables:
            if ref in table:
                found.append(table[ref])
                break
    alike = Counter((finding.rule, finding.cause) for finding in found)
    return sorted(
        found, key=lambda f: (not f.severity.is_alarm, -alike[f.rule, f.cause], troubles.index(f.trouble), f.name)
    )


def troubles_in(findings: Iterable[Finding]) -> list[TroubleOf]:
    return [finding.trouble_of for finding in findings]


def in_its_words(finding: Finding) -> Text:
    """A pod's summary as a clause about its workload, without the pod's name."""
    return as_clause(without_name(finding.summary_text, finding.ref, "a pod"))


def summaries_of(findings: Iterable[Finding]) -> list[Text]:
    """As lines of evidence."""
    return [as_sentence(finding.summary_text) for finding in findings]


def last_words(pods: Iterable[Pod], unless_in: Iterable[Text] = ()) -> Text:
    """A line of evidence with the first termination message that a failed container left, if any did."""
    for pod in pods:
        for status in pod.all_statuses:
            if (run := status.last_run) and run.exit_code and run.output:
                words = failure_line(run.output) or run.output
                name, output = quote(pod, status.name), quote(pod, words)
                line = say("Container {name} ended with the message: {output}", name=name, output=output)
                return NOTHING if is_quoted_in(words, unless_in) else line
    return NOTHING


def where_it_fails(findings: Sequence[Finding], pods: Sequence[Pod], context: Context) -> Trait | None:
    """The one kind of node on which they fail, if pods of the same revision are Ready on the other kinds."""
    names = {finding.name for finding in findings}
    failing = [pod for pod in pods if pod.name in names]
    revisions = {revision_mark(pod) for pod in failing}
    healthy = [pod for pod in pods if pod.is_ready and pod.name not in names and revision_mark(pod) in revisions]
    # One node on either side differs from the others in something by mere chance.
    least = 1 if any(finding.detail == "architecture" for finding in findings) else 2
    return shared_trait({pod.node for pod in failing}, {pod.node for pod in healthy}, context, least)
