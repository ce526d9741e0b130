"""Find what keeps a pod from starting: terminating pods in its way, or a node in trouble."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Shown, Trouble, TroubleOf
from health.findings import Finding, workload_key
from health.nodes.kubelet_liveness import is_silent
from health.objects.index import Index, Subset
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import TERMINATING_PODS, Pod
from health.pods.memo import once_per
from health.pods.requests import footprint
from health.util.quantity import amounts_of
from health.whatif.needs import likeness, refusal
from health.wordings.scheduler import read_refusal

_NODE_TROUBLES = (Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF, Trouble.SHORT_OF_RESOURCES)
TAINTS_OF_TROUBLE = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
# Limits the work when a whole zone is down.
MOST_TROUBLED_NODES = 50
# The scheduler and quotas ignore finished pods.
_LEAVING = Subset(Pod, where=lambda pod: not pod.is_finished, within=TERMINATING_PODS)
_LEAVING_BY_CONTROLLER = Index(Pod, keys=lambda pod: (pod.controller,), within=_LEAVING)
_LEAVING_BY_NODE = Index(Pod, keys=lambda pod: (pod.spec.node_name,), within=_LEAVING)


@once_per_poll
def terminating_by_workload(context: Context) -> dict[Ref, list[Pod]]:
    """Terminating pods that still use resources."""
    groups: defaultdict[Ref, list[Pod]] = defaultdict(list)
    for pods in context.snapshot.indexed(_LEAVING_BY_CONTROLLER).values():
        if owner := context.snapshot.top_owner(next(iter(pods.values()))):
            groups[owner] += pods.values()
    return dict(groups)


def alarms_on(nodes: Iterable[str], context: Context, troubles: Iterable[Trouble] = _NODE_TROUBLES) -> list[TroubleOf]:
    """These troubles of the nodes, if they are alarms. A planned removal is not, so it is no other finding's root."""
    tables = [table for each in troubles if (table := context.found.by_subject(each))]
    found = (table.get(Ref("Node", "", node)) for node in (sorted(set(nodes)) if tables else ()) for table in tables)
    return [finding.trouble_of for finding in found if finding and finding.severity.is_alarm]


@once_per_poll
def displacing_alarms(context: Context) -> dict[Ref, list[TroubleOf]]:
    """For each workload, an alarm on a node that its pods are leaving or were evicted from."""
    nodes: defaultdict[Ref, set[str]] = defaultdict(set)
    for owner, pods in terminating_by_workload(context).items():
        nodes[owner].update([pod.spec.node_name for pod in pods])
    for eviction in context.snapshot.ledger.entries():
        if eviction.workload_kind:
            nodes[workload_key(eviction)].add(eviction.node)
    alarms = {name: alarms_on([name], context)[:1] for name in set().union(*nodes.values())}
    return {owner: next(filter(None, map(alarms.get, sorted(names))), []) for owner, names in nodes.items()}


def barring_alarm(pod: Pod, context: Context) -> list[TroubleOf]:
    """The alarm on a node where this unscheduled pod could run, if the node's problem had not tainted it."""
    if not _troubled_nodes(context):
        return []
    said, created = read_refusal(scheduler_refusal(pod)), pod.metadata.creation_timestamp
    # If other nodes are too full for the pod, that is a separate problem, so no node's alarm is blamed.
    if not said.gives("taint") or said.lacks_a_request:
        return []
    for alarm in _alarms_where_it_could_run(pod, context):
        # An alarm can't explain a pod that was already waiting when it began. A shutdown taint can, because it is added
        # some time after the node went down.
        if alarm.trouble is Trouble.MARKED_AS_OFF or created is None or created >= alarm.since:
            return [alarm.trouble_of]
        # With no node to run on, it waits for this one whichever came first, as CoreDNS does in a new cluster.
        if alarm.detail == "no-network" and not _has_a_ready_node(context):
            return [Shown(*alarm.trouble_of)]
    return []


@once_per_poll
def _has_a_ready_node(context: Context) -> bool:
    return any(node.ready_status == "True" for node in context.snapshot.nodes.values())


@once_per(likeness)
def _alarms_where_it_could_run(pod: Pod, context: Context) -> list[Finding]:
    return [alarm for alarm, mended in _troubled_nodes(context) if not refusal(pod, mended)]


@once_per_poll
def _troubled_nodes(context: Context) -> list[tuple[Finding, Node]]:
    """Each node alarm, with a copy of its node that lacks the taints which Kubernetes or the cloud added."""
    troubled = []
    for node in context.snapshot.nodes.values():
        own_taints = tuple(taint for taint in node.spec.taints if not taint.key.startswith(TAINTS_OF_TROUBLE))
        if own_taints != node.spec.taints and (alarms := alarms_on([node.name], context)):
            mended = replace(node, spec=replace(node.spec, taints=own_taints))
            troubled.append((context.found.accounting_for(alarms[0])[0], mended))
    return sorted(troubled, key=lambda pair: pair[1].name)[:MOST_TROUBLED_NODES]


def scheduler_refusal(pod: Pod) -> str:
    scheduled = pod.condition("PodScheduled")
    return scheduled.message if scheduled and not scheduled.is_true else ""


def terminating_in_the_way(pod: Pod, context: Context) -> list[Pod]:
    """The terminating pods that an unscheduled pod waits for."""
    if not (by_node := _terminating_by_node(context)):
        return []
    if nominated := pod.status.nominated_node_name:
        return by_node.get(nominated, [])
    return _work_out_blockers(pod, context)


@once_per_poll
def _terminating_by_node(context: Context) -> dict[str, list[Pod]]:
    """Terminating pods by node, for the nodes that could take a new pod once those are gone."""
    groups, nodes = context.snapshot.indexed(_LEAVING_BY_NODE), context.snapshot.nodes
    return {
        name: list(groups[name].values())
        for name in sorted(groups)
        if name in nodes and not nodes[name].spec.unschedulable and not is_silent(name, context)
    }


# Replicas are alike, so one answer serves them all.
@once_per(lambda pod: (pod.controller or pod.ref, scheduler_refusal(pod)))
def _work_out_blockers(pod: Pod, context: Context) -> list[Pod]:
    by_node, nodes = _terminating_by_node(context), context.snapshot.nodes
    said = read_refusal(scheduler_refusal(pod))
    siblings = terminating_by_workload(context).get(context.snapshot.top_owner(pod) or pod.ref, [])
    siblings = [sibling for sibling in siblings if sibling.node in by_node and not refusal(pod, nodes[sibling.node])]
    if said.gives("resource"):
        for name in dict.fromkeys([*sorted(sibling.node for sibling in siblings), *by_node]):
            if _fits_only_without_terminating(pod, nodes[name], context) and not refusal(pod, nodes[name]):
                return [sibling for sibling in siblings if sibling.node == name] or by_node[name]
    return siblings if said.gives("anti-affinity", "either-affinity", "host-port") else []


def _fits_only_without_terminating(pod: Pod, node: Node, context: Context) -> bool:
    load, allocatable = context.snapshot.load_on(node.name), amounts_of(node.status.allocatable)
    lacking = {
        resource: amount + load.requests.get(resource, 0) - allocatable.get(resource, 0)
        for resource, amount in {**footprint(pod).requests, "pods": 1}.items()
        if amount
    }
    return max(lacking.values()) > 0 and all(n <= load.terminating.get(name, 0) for name, n in lacking.items())
