"""`node-failing-pods`: the node looks healthy, and breaks its pods."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from health.engine.commands import change_node, describe, kubectl
from health.engine.context import Context, once_per_poll
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.troubles import POD_TROUBLES, Layer, Shown, Trouble, TroubleOf
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.nodes.agents import agent_role
from health.nodes.remedies import list_pods, read_log, restart_runtime
from health.nodes.status import changed_at
from health.nodes.traits import shared_trait
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.displacement import alarms_on
from health.pods.shared_failures import (
    error_line,
    extent_of,
    findings_on,
    must_alarm,
    shared_since,
    workloads_line,
)
from health.pods.siblings import siblings_of
from health.rules.nodes.node_failing_pods.devices import devices_reset_at
from health.rules.nodes.node_failing_pods.faults import NodeFailingThresholds, NodeFault, node_faults
from health.text.parts import NOTHING, Text
from health.text.saying import listed, names_a, our_words, quote, say, with_aside
from health.text.words import some_of
from health.workloads.pod_findings import summaries_of

_CAUSES = {
    "addresses": Cause(
        "The network plugin (CNI) has no free IP address for new pods.",
        "Compare the size of its pod range or subnet with the pods that use it. If it is full, enlarge it. If it is "
        "not, addresses have leaked: release those of pods that are gone (with host-local, in /var/lib/cni/networks).",
        title="no free pod IP address",
    ),
    "network": Cause(
        "Its network plugin (CNI) can't set up or tear down pods' networks, its network agent fails, or its pods or "
        "pulls can't reach anything.",
        "Read the log of the network plugin's pod on it, and restart that pod: this also renews its credentials. "
        "Then check kube-proxy, and the node's routes and resolver.",
        title="pod network failing",
    ),
    "storage-driver": Cause(
        "A storage driver (CSI plugin) or a mount helper is missing or not working there.",
        "Get the storage driver's node plugin running on it, or install the tool that the error names.",
        title="storage driver missing or failing",
    ),
    "device": Cause(
        "Its devices, such as GPUs, are unhealthy, or their device plugin fails.",
        "Read the log of the device plugin's pod on it, and look for driver errors (Xid, for NVIDIA) in the kernel "
        "log. Restart the plugin; if the devices stay unhealthy, drain and reboot the node.",
        title="devices failing",
    ),
    "pids": Cause(
        "It can't start new processes or threads.",
        "Find the pod that leaks processes or threads, and set `podPidsLimit` in the kubelet's configuration.",
        title="unable to start processes",
    ),
    "memory": Cause(
        "The node itself runs out of memory, so the kernel kills containers or can't start them.",
        "Find the pods that use far more memory than they request, and raise their requests or limit them. Raising "
        "the limits of those that were killed won't help.",
        title="node out of memory",
    ),
    "cgroup": Cause(
        "It can't create cgroups, the kernel's groups that hold each pod's processes.",
        "If the error is about memory or space, the kernel has leaked cgroups: drain and reboot the node, and update "
        "its kernel. Otherwise check that systemd answers, and that kubelet and runtime use the same cgroup driver.",
        title="unable to create cgroups",
    ),
    "filesystem": Cause(
        "Its disk is full, read-only or failing, or it has run out of open files or inotify watches.",
        "Check free space and inodes where the kubelet and the runtime keep their data, its limits on open files and "
        "inotify, and the kernel log for disk errors.",
        title="file system full or failing",
    ),
    "runtime": Cause(
        "Its container runtime fails or times out when it starts or stops containers.",
        "See why its container runtime is failing. A slow disk is a common reason.",
        title="container runtime failing",
    ),
    "sandbox": Cause(
        "Its pods' sandboxes are killed again and again, and their containers with them.",
        "Check that the kubelet and the runtime use the same cgroup driver: `cgroupDriver: systemd` needs "
        "`SystemdCgroup = true` in containerd's config.toml. If they do, see what else stops sandboxes there.",
        title="pod sandboxes repeatedly killed",
        certainty=Certainty.LIKELY,
    ),
    "control-plane": Cause(
        "Most of the control plane's own pods on it fail together, or etcd and the API server do.",
        "Read etcd's log first, then the API server's: the others need those two. Then check the node's disk, memory, "
        "clock and certificates.",
        title="control plane pods failing together",
        certainty=Certainty.UNKNOWN,
    ),
    "version": Cause(
        "Pods fail on the nodes with one version of the kubelet, the runtime, the kernel or the OS image, and pods of "
        "the same revision are healthy on the others.",
        "Read a failing pod's log beside that version's release notes. To settle it, see whether a new pod of the same "
        "workload starts on a node with another version. If it does, take these nodes back to that one.",
        title="pods failing on one node version",
        certainty=Certainty.LIKELY,
    ),
    "unknown": Cause(
        "Several workloads fail on it and are healthy on other nodes, and their errors name no fault of the node.",
        "Check its network, disk, clock and load. To settle it, delete one failing pod: if its replacement works on "
        "another node, drain this one.",
        title="pods failing here, healthy elsewhere",
        certainty=Certainty.LIKELY,
    ),
}


class _Wording(NamedTuple):
    fault: str
    log: Literal["kubelet", "runtime", "kernel"]


_WORDINGS = {
    "addresses": _Wording("has no free IP address for pods", "runtime"),
    "network": _Wording("its pod network fails", "runtime"),
    "storage-driver": _Wording("can't mount volumes", "kubelet"),
    "device": _Wording("its devices fail", "kernel"),
    "pids": _Wording("can't start processes", "kernel"),
    "memory": _Wording("has run out of memory", "kernel"),
    "cgroup": _Wording("can't create cgroups", "kernel"),
    "filesystem": _Wording("its file system fails", "kernel"),
    "runtime": _Wording("its container runtime fails", "runtime"),
    "sandbox": _Wording("its pods' sandboxes are killed again and again", "runtime"),
    "control-plane": _Wording("the control plane's pods on it fail together", "kubelet"),
    "version": _Wording("pods fail on it that are healthy on other nodes", "kubelet"),
    "unknown": _Wording("pods fail on it that are healthy on other nodes", "kernel"),
}
# The causes that a node under pressure would have too.
_FROM_PRESSURE = ("pids", "memory", "filesystem", "runtime", "control-plane", "version", "unknown")
# A fault that begins this soon after the node became Ready may only be its agents starting.
_JUST_READY = timedelta(minutes=2)


class _Spread(NamedTuple):
    """All nodes with one fault."""

    nodes: int
    names: Text
    where: Text
    has_spare: bool
    # `where` gives a version, so the fault is not that of any one of them.
    follows_a_version: bool


def _candidates(context: Context) -> list[NodeFault]:
    faults, nodes = node_faults(context), context.snapshot.nodes
    ended = [f.name for f in context.earlier.all(NodeFailingThresholds.rule) if f.name not in faults]
    return [*faults.values(), *(NodeFault(nodes[name]) for name in ended if name in nodes)]


def _judge(fault: NodeFault, context: Context) -> Verdict | Undecided | None:
    node = fault.node
    if not fault.kind:
        is_unseen = not context.snapshot.knows("Event") and node.ready_status == "True"
        is_stuck = any(pod.status.phase == "Pending" for pod in context.snapshot.pods_on(node.name))
        return UNDECIDED if is_unseen and is_stuck else None
    spread, failures = _spreads(context)[fault.kind], fault.failures
    if _is_over(fault, context):
        extent = extent_of(failures)
        summary = say(
            "{node:Node} failed {extent}, now up again ({cause})", node=node, extent=extent, cause=fault.cause
        )
    else:
        extent = f": {extent_of(failures)} affected" if failures else ""
        summary = say("{node:Node} is Ready, but {what}{extent}", node=node, what=_what_fails(fault), extent=extent)
    if spread.follows_a_version:
        summary = say("Pods fail {where}. {summary}", where=spread.where, summary=summary)
    is_inferred = not (fault.pointing or fault.devices)
    away, steps = _keep_pods_away(fault, spread, context), _steps(fault, context)
    is_shown = not is_inferred and _CAUSES[fault.cause].certainty is Certainty.SHOWN
    return Verdict(
        cause=fault.cause,
        certainty=Certainty.LIKELY if is_inferred else None,
        severity=Severity.WARNING if _has_lasted(fault, context) else Severity.INFO,
        since=_since(fault, context),
        summary=summary if spread.follows_a_version else with_aside(summary, spread.where),
        evidence=list(_evidence(fault, spread, context)),
        remedy=[*away, *steps] if is_shown or spread.follows_a_version else [*steps, *away],
        explained_by=list(_suspects(fault, context)),
        facts=Facts(group_key=fault.kind),
    )


def _since(fault: NodeFault, context: Context) -> datetime | None:
    """A pod may have waited for longer than its oldest event that is left."""
    found = (context.found.get(trouble, failure.pod) for failure in fault.pointing for trouble in POD_TROUBLES)
    return min(filter(None, (fault.since, *(finding.since for finding in found if finding))), default=None)


def _what_fails(fault: NodeFault) -> Text:
    if driver := fault.kind.partition("/")[2]:
        return say("{driver:CSI driver} is not registered on it", driver=Ref("CSIDriver", "", driver))
    if fault.cause == "device" and fault.devices:
        return say("none of its {names} devices is healthy", names=quote(fault.node, some_of(fault.devices)))
    if fault.agent and not fault.pointing:
        if fault.cause == "device":
            return say("{agent:its device agent name} fails", agent=fault.agent.failure.workload)
        return say("{agent:its network agent name} fails", agent=fault.agent.failure.workload)
    if fault.pointing or fault.cause in ("unknown", "version"):
        return our_words(_WORDINGS[fault.cause].fault)
    part = fault.cause.replace("-", " ")
    return say("{fault}, and their errors suggest that it is its {part}", fault=_WORDINGS["unknown"].fault, part=part)


def _pods_of(fault: NodeFault, context: Context) -> list[Pod]:
    pods = context.snapshot.pods
    return [pods[key] for key in dict.fromkeys(failure.pod.key for failure in fault.failures) if key in pods]


def _is_over(fault: NodeFault, context: Context) -> bool:
    """Pods that crashed lately stay findings for a while, and so does their root."""
    pods = _pods_of(fault, context)
    is_up = bool(pods) and all(pod.is_serving for pod in pods)
    return is_up and not fault.devices and fault.cause != "memory"


def _has_lasted(fault: NodeFault, context: Context) -> bool:
    limits = context.thresholds(NodeFailingThresholds)
    earlier = context.earlier.get(limits.rule, fault.ref)
    if must_alarm(earlier, fault.failures, context):
        return True
    if fault.devices and not (fault.pointing or fault.agent or fault.contrasting):
        return _devices_have_lasted(fault, earlier, limits, context)
    since = shared_since(fault.pointing or fault.failures, 1 if fault.agent else limits.same_error)
    ready_at = changed_at(fault.node, fault.node.condition("Ready"), context)
    is_new = ready_at is not None and since - ready_at < _JUST_READY and fault.cause != "memory"
    may_be_starting = is_new or fault.cause == "storage-driver" or (fault.cause == "device" and not fault.pointing)
    return context.now - since > (limits.starting if may_be_starting else limits.warning_after)


def _devices_have_lasted(
    fault: NodeFault, earlier: Finding | None, limits: NodeFailingThresholds, context: Context
) -> bool:
    """A Node doesn't say since when its devices are unhealthy, and a cordoned one may be having its driver updated."""
    if fault.node.spec.unschedulable:
        return False
    since: datetime | None = context.now
    if earlier:
        since = earlier.since
    elif context.snapshot.previous_poll_at is None:
        since = devices_reset_at(fault.node, context)
    return since is None or context.now - since > limits.starting


@once_per_poll
def _spreads(context: Context) -> dict[str, _Spread]:
    faults, by_kind = node_faults(context), defaultdict(list)
    for fault in faults.values():
        by_kind[fault.kind].append(fault)
    has_spare = any(
        name not in faults
        and node.ready_status == "True"
        and not node.spec.unschedulable
        and not any(taint.key.startswith("node-role.kubernetes.io/") for taint in node.spec.taints)
        for name, node in context.snapshot.nodes.items()
    )
    return {kind: _spread(alike, context, has_spare=has_spare) for kind, alike in by_kind.items()}


def _spread(faults: list[NodeFault], context: Context, *, has_spare: bool) -> _Spread:
    sick = {fault.node.name for fault in faults}
    samples = {pod.controller: pod for fault in faults for pod in _pods_of(fault, context)}
    well = {node for pod in samples.values() for node in siblings_of(pod, context).healthy} - sick
    is_misbuilt = any(suspect.finding.detail == "architecture" for fault in faults for suspect in fault.contrasting)
    trait = shared_trait(sick, well, context, least=1 if is_misbuilt or faults[0].cause == "version" else 2)
    if not trait and len(sick) > 1 and faults[0].cause != "control-plane":
        # Nodes seldom break together by chance, so one healthy sibling will do. With none, compare all other nodes.
        ready = {name for name, node in context.snapshot.nodes.items() if node.ready_status == "True"}
        trait = shared_trait(sick, well or ready - sick, context, least=1 if well else 2)
        trait = trait if trait and trait.name == "version" else None
    where, follows_a_version = (trait.where, trait.name == "version") if trait else (NOTHING, False)
    return _Spread(len(sick), listed(fault.ref for fault in faults), where, has_spare, follows_a_version)


def _evidence(fault: NodeFault, spread: _Spread, context: Context) -> Iterator[Text]:
    for name, count in fault.devices.items():
        yield say(
            "Its capacity has {count} {name}, and 0 are allocatable: the device plugin reports none as healthy.",
            count=count,
            name=quote(fault.node, name),
        )
    if fault.agent:
        yield say("{fault}. That agent is healthy on other nodes.", fault=fault.agent.finding.summary_text)
    if fault.broken_agent:
        yield say("{agent:Its agent} is failing, which is the likely reason.", agent=fault.broken_agent)
    if told := next((failure for failure in fault.pointing if failure.error), None):
        yield error_line(told)
    elif fault.cause == "memory" and fault.pointing:
        yield say("The kernel killed containers because the node ran out of memory, not because of their own limits.")
    if fault.cause == "memory" and (oom_at := context.snapshot.history.of_node(fault.node.name).system_oom_at):
        yield say("The kubelet reported a SystemOOM at {at}.", at=oom_at)
    if stuck := _without_its_driver(fault, context):
        yield from (line for line in stuck.texts.evidence if names_a("DaemonSet", line))
    if fault.contrasting:
        failures = [suspect.failure for suspect in fault.contrasting]
        extent = extent_of(failures)
        yield say("For {pods} that failed here, pods of the same revision are healthy on other nodes.", pods=extent)
        yield from summaries_of(suspect.finding for suspect in fault.contrasting[:3])
        if said := next((each for each in failures if each.error and each.cause == fault.cause), None):
            yield say("From {pod:pod}: {error}", pod=said.pod, error=quote(said.pod, said.error))
    if fault.since:
        yield say("The first failure was at {at}. {affected}", at=fault.since, affected=workloads_line(fault.failures))
    if spread.nodes > 1:
        yield say("{count:,} nodes have this fault: {names}.", count=spread.nodes, names=spread.names)


def _without_its_driver(fault: NodeFault, context: Context) -> Finding | None:
    """The finding on a pod that lacks a storage driver here. It knows which DaemonSet should provide one."""
    return context.found.get(Trouble.LACKS_A_VOLUME, fault.pointing[0].pod) if "/" in fault.kind else None


def _keep_pods_away(fault: NodeFault, spread: _Spread, context: Context) -> list[Text]:
    if spread.follows_a_version:
        return [say("Hold back that version from further nodes. The fault follows it, and is no one machine's.")]
    if fault.cause == "control-plane":
        return []
    if fault.node.spec.unschedulable:
        return [say("It is cordoned already, so no new pod is sent there.")]
    if not spread.has_spare:
        return [say("Don't cordon it yet: no healthy worker node is left to take its pods.")]
    step = say("Cordon it, so that new pods go to other nodes. Pods that are on it stay until you delete them.")
    return [step, change_node(context, "cordon", fault.node.name)]


def _steps(fault: NodeFault, context: Context) -> Sequence[Text]:
    node, action = fault.node, _CAUSES[fault.cause].step
    if stuck := _without_its_driver(fault, context):
        return stuck.texts.remedy
    if any(suspect.finding.detail == "architecture" for suspect in fault.contrasting):
        return [say("Build the images for its architecture too, or taint it to keep the pods away that lack a build.")]
    if fault.cause == "runtime":
        return [action, *restart_runtime(node)]
    look = [list_pods(node, context)]
    if fault.cause == "version":
        look = [step for step in fault.contrasting[0].finding.texts.remedy if step.is_command][-1:]
    if agent := next((pod for pod in context.snapshot.pods_on(node.name) if _serves(pod, fault)), None):
        look = [kubectl(context, "logs", agent.name, "--all-containers", "--tail=100", namespace=agent.namespace)]
    elif fault.cause == "memory":
        look = [describe(node.ref, context)]
    return [action, *look, say("On the node:"), *read_log(node, _WORDINGS[fault.cause].log)]


def _serves(pod: Pod, fault: NodeFault) -> bool:
    if failing := fault.agent.pod if fault.agent else fault.broken_agent:
        return pod is failing
    role = "network" if fault.cause == "addresses" else fault.cause
    return role != "storage-driver" and agent_role(pod) == role and "kube-proxy" not in pod.name


def _suspects(fault: NodeFault, context: Context) -> Iterator[TroubleOf]:
    if fault.cause in _FROM_PRESSURE:
        yield Trouble.SHORT_OF_RESOURCES, fault.ref
    yield from alarms_on([fault.node.name], context, [Trouble.UNSTABLE])
    if fault.broken_agent:
        yield from (Shown(trouble, fault.broken_agent.ref) for trouble in POD_TROUBLES)


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    fault = node_faults(context).get(finding.name)
    if fault is None:
        return []
    refused = [(Trouble.EVICTED, failure.pod) for failure in fault.pointing if failure.cause == "device"]
    overbooked = alarms_on([finding.name], context, [Trouble.OVERCOMMITTED]) if fault.cause == "memory" else []
    return [*findings_on(fault.failures), *refused, *overbooked]


NODE_FAILING_PODS = Rule[NodeFault](
    id=NodeFailingThresholds.rule,
    kinds=("Node",),
    when="It is Ready, but pods of two workloads fail on it with the same error that points at the node, or pods of "
    "three fail in any way while their siblings (pods of the same revision) are healthy on other nodes. Also when none "
    "of its devices is healthy, it keeps refusing pods with a device plugin's error, or its network or device agent "
    "fails there and works elsewhere. Also when most of its control plane pods fail, or pods fail only on the nodes of "
    "its version. Nodes with the same fault are one incident. It stays open until the last of those pods is well.",
    severity="info; warning once it lasts, or a pod's finding is one",
    causes=_CAUSES,
    thresholds=NodeFailingThresholds,
    needs=("Node", "Pod"),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.BREAKS_ITS_PODS,
    after=(*POD_TROUBLES, Trouble.EVICTED, Trouble.OVERCOMMITTED, Trouble.UNSTABLE),
    explains=_explains,
    layer=Layer.NODE,
)
