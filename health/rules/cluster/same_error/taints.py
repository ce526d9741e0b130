"""Workloads that one taint keeps off the nodes. The nodes tell which, as the scheduler may not name it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from health.engine.commands import describe
from health.engine.context import Context
from health.engine.rule import Cause
from health.engine.troubles import Trouble
from health.findings import workload_key
from health.nodes.lifecycle import REMOVAL_TAINTS
from health.nodes.start_up_taints import remover_of
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.displacement import TAINTS_OF_TROUBLE, barring_alarm, displacing_alarms, scheduler_refusal
from health.pods.explanation import Explanation
from health.pods.memo import once_per
from health.pods.shared_failures import failure_of, pods_with_findings
from health.rules.cluster.same_error.groups import Group, Source
from health.text.saying import listed, quote, say
from health.whatif.needs import likeness, refusal, untolerated
from health.wordings.scheduler import read_refusal


def _groups(context: Context) -> Iterator[Group]:
    by_key, snapshot = defaultdict(list), context.snapshot
    displaced = displacing_alarms(context) if context.found.all(Trouble.PENDING) and snapshot.knows("Node") else {}
    for pod, finding in pods_with_findings(
        context, Trouble.PENDING, where=lambda each: each.detail == "taint" and not displaced.get(workload_key(each))
    ):
        if not pod.node and (pod.spec.priority or 0) >= 0 and (key := _lasting_taint(pod, context)):
            by_key[key].append(failure_of(pod, finding.since, context))
    for key, failures in by_key.items():
        # An autoscaler may yet add a node without it, which the pods' own findings allow for.
        yield Group(Ref("Taint", "", key), failures, is_public=True, is_lasting=False)


def _lasting_taint(pod: Pod, context: Context) -> str:
    if not context.snapshot.knows("Node"):
        return _named_by_the_scheduler(pod)
    return "" if barring_alarm(pod, context) else _only_obstacle(pod, context)


def _named_by_the_scheduler(pod: Pod) -> str:
    """If that one taint is all that it has against any node, those of the control plane apart."""
    reasons = read_refusal(scheduler_refusal(pod)).reasons
    of_workers = [each for each in reasons if not each.name.startswith("node-role.")] or reasons
    return of_workers[0].name if len(of_workers) == 1 and of_workers[0].kind == "taint" else ""


@once_per(likeness)
def _only_obstacle(pod: Pod, context: Context) -> str:
    """The key of the taint that alone keeps it off the most nodes. Empty if a node's passing state does too."""
    keys: Counter[str] = Counter()
    for node in context.snapshot.nodes.values():
        if not (taints := untolerated(pod, node)) or refusal(pod, replace(node, spec=replace(node.spec, taints=()))):
            continue
        if all(
            each.key.startswith(TAINTS_OF_TROUBLE) or each.key in REMOVAL_TAINTS or remover_of(each) for each in taints
        ):
            return ""
        if len({each.key for each in taints}) == 1:
            keys[taints[0].key] += 1
    return min(keys, key=lambda key: (key.startswith("node-role."), -keys[key], key), default="")


def _explain(group: Group, context: Context) -> Explanation:
    key, pod = group.shared.name, group.failures[0].pod
    nodes = sorted(Ref("Node", "", name) for name, node in context.snapshot.nodes.items() if node.taint(key))
    why = say("can't be scheduled: they don't tolerate taint {taint}", taint=quote(nodes[0] if nodes else pod, key))
    finding = context.found.get(Trouble.PENDING, pod)
    steps = finding.texts.remedy if finding else ()
    if not nodes:
        return Explanation(why=why, steps=steps)
    steps = (say("Find out who set the taint, and why:"), describe(nodes[0], context), *steps)
    return Explanation(why=why, steps=steps, evidence=[say("The taint is on {nodes}.", nodes=listed(nodes))])


TAINT = Source(
    Cause(
        "One taint keeps their pods off every node that would suit them. One that a node joins with is that "
        "node's finding.",
        "Find out who set the taint, and why. Then remove it, or have the pods that belong there tolerate it.",
        title="one taint blocking several workloads",
    ),
    _groups,
    _explain,
    (Trouble.PENDING,),
)
