"""What keeps a volume from a pod that has a node, and the next step for each fault."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from health.engine.commands import describe, kubectl
from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble, TroubleOf, shown
from health.findings import Certainty
from health.nodes.kubelet_liveness import is_silent
from health.nodes.remedies import list_pods, mark_out_of_service
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import TERMINATING_PODS, Pod
from health.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from health.objects.volume_attachment import VolumeAttachment
from health.objects.workloads import Deployment, Workload
from health.pods.claims import claim_names_by_volume
from health.pods.displacement import alarms_on
from health.text.parts import Text
from health.text.saying import our_words, quote, say
from health.util import lazy_re as re
from health.whatif.needs import refusal
from health.wordings.lookups import LOOKUP_FAILED
from health.workloads.storage_drivers import driver_part
from health.workloads.way_back import use_recreate

_USED_BY = re.compile(r"already used by pod\(s\) ([a-z0-9.-]+(?:, [a-z0-9.-]+)*)")
# The first that matches an error gives its step.
_ATTACH_STEPS = {
    r"AttachmentLimit|max(imum)? .{0,30}(volumes|disks)|attach(ment)? limit|too many (volumes|disks)": (
        "The node has as many disks as its machine type allows. Cordon it and delete this pod, so that it moves."
    ),
    r"VolumeInUse|already attached|already being used|in use by|RESOURCE_IN_USE|attached to (another|a different)": (
        "The storage system has the disk attached to another machine. Find that machine there, and detach the disk "
        "only once you have confirmed that the machine is off or no longer writes to it."
    ),
    r"unauthorized|not authorized|AccessDenied|permission ?denied|forbidden|credentials|AuthorizationFailed": (
        "The storage system refuses the driver. Mend its credentials, or its cloud role's rights to the disk and key."
    ),
    r"ZoneMismatch|same (availability )?zone": "The disk is in another zone. Run the pod on a node in the disk's zone.",
    r"not ?found|does not exist": (
        "Check in the storage system that the disk and the machine still exist. Restore a deleted disk from a backup."
    ),
    r"": "Check that the storage driver's controller pod runs, and read the log of its csi-attacher container.",
}
_MOUNT_STEPS = {
    r"hostPath type check failed": "Create that path on the node, correct the hostPath, or keep the pod off this node.",
    r"fsck|bad magic|structure needs cleaning|can't read superblock": (
        "The file system is damaged. Take a snapshot of the disk first, then repair it with fsck while it is unmounted."
    ),
    r"helper program|unknown filesystem type|(executable file|command) not found": (
        "The node lacks the program that mounts this kind of volume. Install it, such as nfs-common or nfs-utils."
    ),
    r"access denied by server": "The NFS server refuses this node. Add the node's address to the export.",
    r"(nfs|cifs).*(no such file|does not exist)": "The server does not export that path. Correct the volume's path.",
    LOOKUP_FAILED: (
        "The node can't resolve the server's name. Nodes don't use the cluster's DNS, so give a name that they know."
    ),
    r"(nfs|cifs|iscsi).*(timed out|refused|no route|unreachable)": (
        "Check that the storage server is up, and that the node can reach its port (2049 for NFS)."
    ),
    r"permission ?denied|not permitted|unauthorized|applyFSGroup|read-only file system": (
        "Check the volume's credentials, and that its owner and export options allow the pod's fsGroup."
    ),
    r"wrong fs type|bad superblock|bad option": (
        "Check the volume's fsType and mount options against the disk. Don't format it: it may hold data."
    ),
    r"path .* does not exist": "Create or mount that path on the node, or correct the path in the PersistentVolume.",
    r"": "Read the log of the storage driver's pod on that node, and check that the node can reach the storage.",
}


class VolumeFault(NamedTuple):
    cause: str
    why: Text
    steps: Sequence[Text]
    evidence: Sequence[Text] = ()
    suspects: Sequence[TroubleOf] = ()
    may_be_slow: bool = True
    certainty: Certainty | None = None


def step_for(error: str, *, attaching: bool) -> Text:
    steps = _ATTACH_STEPS if attaching else _MOUNT_STEPS
    return our_words(next(step for words, step in steps.items() if re.search(words, error, re.I | re.DOTALL)))


@once_per_poll
def attachments_by_volume(context: Context) -> dict[str, list[VolumeAttachment]]:
    by_volume = defaultdict(list)
    for attachment in context.snapshot.all(VolumeAttachment).values():
        by_volume[attachment.spec.source.persistent_volume_name].append(attachment)
    return dict(by_volume)


def attached_nodes(claim: PersistentVolumeClaim, context: Context) -> list[str]:
    attachments = attachments_by_volume(context).get(claim.spec.volume_name, ())
    return sorted(each.spec.node_name for each in attachments if each.status.attached)


def held_elsewhere(
    pod: Pod, what: Text, claim: PersistentVolumeClaim | None, said: str, context: Context
) -> VolumeFault:
    """A volume that only one node can have is on another. `what` names it in a sentence."""
    nodes = [node for node in (attached_nodes(claim, context) if claim else ()) if node != pod.node]
    holder = _holder(pod, claim, nodes, said, context)
    node = holder.node if holder else min(nodes, default="")
    place = say("{node:node}", node=Ref("Node", "", node)) if node else "another node"
    held = say("held by {holder:pod name} on", holder=holder) if holder else "still attached to"
    why = say("Multi-Attach: {what} is {held} {place}", what=what, held=held, place=place)
    evidence = [say("A ReadWriteOnce volume can be attached to only one node at a time.")]
    if node and is_silent(node, context):
        steps = mark_out_of_service(node, context, known_off=False)
        roots = alarms_on([node], context, [Trouble.KUBELET_AWAY])
        return VolumeFault("multi-attach", why + say(", which is silent"), steps, evidence, roots)
    if holder is None:
        step = say(
            "See which node has it. Detach it there only once you have confirmed that the machine is off, or that "
            "nothing on it uses the volume:"
        )
        return VolumeFault("multi-attach", why, [step, kubectl(context, "get", "volumeattachments")], evidence)
    if holder.is_terminating:
        why += say(", which is terminating")
        step = say("It is freed once {pod:name} has stopped. Don't force that: it may still be writing.", pod=holder)
        return VolumeFault("multi-attach", why, [step], evidence, [(Trouble.LINGERING, holder.ref)])
    owner = context.snapshot.top_owner(pod)
    if not (owner and owner.kind == Deployment.kind and owner == context.snapshot.top_owner(holder)):
        steps = [say("Run both pods on one node, give each its own claim, or use a ReadWriteMany volume.")]
    elif holder.controller == pod.controller:
        steps = [
            say("Its replicas share one claim. Run one, give each a claim with a StatefulSet, or use ReadWriteMany.")
        ]
    else:
        why += say(", the old pod, which the rollout keeps until this one is Ready: a deadlock")
        step = say(
            "The old pod has to end first, which means a short outage. The Recreate strategy does so, "
            "now and in future:"
        )
        steps = [step, use_recreate(owner, context)]
    return VolumeFault("multi-attach", why, steps, evidence, may_be_slow=False)


def _holder(pod: Pod, claim: PersistentVolumeClaim | None, nodes: list[str], said: str, context: Context) -> Pod | None:
    snapshot, named, owner = context.snapshot, _USED_BY.search(said), context.snapshot.top_owner(pod)
    suspects = [snapshot.pods.get(f"{pod.namespace}/{name}") for name in (named[1].split(", ") if named else ())]
    suspects += [each for node in nodes for each in snapshot.pods_on(node)]
    if not nodes:
        suspects += [*(snapshot.pods_of(owner) if owner else ()), *snapshot.indexed(TERMINATING_PODS).values()]
    wanted = {claim.name} if claim else set(claim_names_by_volume(pod).values())
    holders = [
        each
        for each in suspects
        if each and each.namespace == pod.namespace and each.node not in ("", pod.node) and not each.is_finished
        if not wanted.isdisjoint(each.claim_names) and (each.status.phase != "Pending" or each.node in nodes)
    ]
    return min(holders, key=lambda each: (each.is_terminating, each.name), default=None)


def with_driver_down(
    fault: VolumeFault, pod: Pod, claim: PersistentVolumeClaim | None, context: Context
) -> VolumeFault:
    """Puts a failure to attach or mount down to the part of the driver that does that, if that part is down."""
    driver = _driver_of(claim, context) if claim else ""
    if fault.cause == "attach-failed":
        part = driver_part(driver, "attacher", context)
    else:
        part = driver_part(driver, "node plugin", context, pod.node)
    if part is None or part.works or (part.role == "node plugin" and not part.pods):
        return fault
    first = part.pods[0].ref if part.role == "node plugin" else part.workload.ref
    step = say("Start with {it:kind}: it seems to be the driver's {role}, and does not work.", it=first, role=part.role)
    steps = [step, describe(first, context), *fault.steps]
    return fault._replace(
        steps=steps, evidence=[part.introduction], suspects=shown(part.troubles), certainty=Certainty.LIKELY
    )


def _driver_of(claim: PersistentVolumeClaim, context: Context) -> str:
    if volume := context.snapshot.all(PersistentVolume).get(claim.spec.volume_name):
        return volume.spec.csi.driver if volume.spec.csi else ""
    storage_class = context.snapshot.all(StorageClass).get(claim.class_name or "")
    return storage_class.provisioner if storage_class else ""


def without_driver(pod: Pod, what: Text, driver: str, context: Context) -> VolumeFault:
    name, host = quote(pod, driver), pod.node_ref
    why = say("CSI driver {name}, which {what} needs, is not registered on that node", name=name, what=what)
    node, part = context.snapshot.nodes.get(pod.node), driver_part(driver, "node plugin", context, pod.node)
    if part and node:
        plugin, likely = part.workload, part.introduction
        if here := next(iter(part.pods), None):
            likely += say(
                " Its pod there, {it:name}, is {state}.", it=here, state="Ready" if here.is_ready else "not Ready"
            )
            step = say("See why that pod has not registered the driver; its registrar container's log says:")
            roots: list[TroubleOf] = [(Trouble.CONTAINER_DOWN, here.ref), *shown(part.troubles)]
            return VolumeFault("driver-missing", why, [step, describe(here.ref, context)], [likely], roots)
        if barred := _barred_from(node, plugin):
            step = say(
                "Change the tolerations or node selection of {it:kind} so that it runs on {n}.", it=plugin, n=host
            )
            likely += say(" It has no pod on {node}, because of: {barred}.", node=host, barred=barred)
            return VolumeFault("driver-missing", why, [step], [likely], may_be_slow=False)
    step = say(
        "Install the node plugin of {it} (a DaemonSet), or see why it has no working pod on {n}:", it=name, n=host
    )
    look = list_pods(node, context) if node else kubectl(context, "get", "daemonsets", "-A")
    return VolumeFault("driver-missing", why, [step, look])


def _barred_from(node: Node, daemon_set: Workload) -> str:
    """A cordon and Kubernetes' own taints don't count, since a DaemonSet's pods are given tolerations for them."""
    taints = tuple(taint for taint in node.spec.taints if not taint.key.startswith("node.kubernetes.io/"))
    as_it_counts = replace(node, spec=replace(node.spec, taints=taints, unschedulable=False))
    template = daemon_set.spec.template
    return refusal(Pod(daemon_set.metadata, template.spec), as_it_counts) if template else ""
