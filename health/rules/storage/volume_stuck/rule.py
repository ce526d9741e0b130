"""`volume-stuck`."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from health.engine.commands import describe
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, TroubleOf
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.event import Event
from health.objects.meta import KubeObject, Ref
from health.objects.pod import Pod
from health.objects.storage import PersistentVolumeClaim
from health.pods.candidates import UNREADY_ON_NODES, earlier_on, pod_in
from health.pods.claims import (
    claim_names_by_volume,
    claims_of,
    has_not_begun,
    held_up_by,
    is_multi_attach,
    is_unbound,
)
from health.pods.displacement import alarms_on
from health.pods.events import event_line, last_event
from health.pods.status import on_silent_node
from health.rules.storage.volume_stuck.faults import (
    VolumeFault,
    attached_nodes,
    attachments_by_volume,
    held_elsewhere,
    step_for,
    with_driver_down,
    without_driver,
)
from health.text.parts import Text
from health.text.saying import quote, say
from health.util import lazy_re as re


class _Thresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "volume-stuck"
    shown_after: Annotated[
        timedelta, "How long a pod may wait before it is shown. What can't mend itself is then a warning."
    ] = timedelta(minutes=1)
    warning_after: Annotated[timedelta, "How long attaching and mounting may take before a warning."] = timedelta(
        minutes=5
    )


_CAUSES = {
    "multi-attach": Cause(
        "Its volume can be on only one node, and is on another. A rolling update can wait on itself this way for ever.",
        "End the pod that holds it; for a rollout, use the Recreate strategy. If the holder's node is silent, confirm "
        "that the machine is off before you free the volume.",
        title="volume held by another node",
    ),
    "driver-missing": Cause(
        "The volume's CSI driver (the plugin that connects its kind of storage) is not registered on the node.",
        "Get the driver's DaemonSet running on that node.",
        title="storage driver missing on its node",
    ),
    "attach-failed": Cause(
        "The storage system does not attach the disk to the node.",
        "The finding quotes the error and gives the step for it, such as for a disk in use or a node's disk limit.",
        title="volume not attached",
    ),
    "mount-failed": Cause(
        "The node can't mount the volume.",
        "The finding quotes the error and gives the step for it, such as for an NFS export or a damaged file system.",
        title="volume not mounted",
    ),
}
_FAILURES = ("FailedAttachVolume", "FailedMount", "FailedMapVolume")
# The kubelet gets to these only once every volume is mounted.
_LATER_STEPS = ("Pulling", "Pulled", "FailedCreatePodSandBox", "FailedCreatePodContainer", "SandboxChanged")
_VOLUME = re.compile(r'for volume "([^"]+)"|unmounted volumes=\[([^\] ]+)')
_NO_DRIVER = re.compile(r"driver name (\S+) not found in the list of registered|does not contain driver ([\w.-]+\w)")
# Volumes that the kubelet fills from the API server are no storage.
_FROM_THE_API = re.compile(
    r'(secret|configmap)s? ("[^"]*" )?not found|non-existent (secret|config) key|(secret|configmap|object) cache'
    r'|object "[^"]*"/"[^"]*" not registered|failed to fetch token|for volume "kube-api-access|error processing PVC',
    re.IGNORECASE,
)
# It follows every other error, and adds nothing to them.
_GAVE_UP = re.compile(r"Unable to (attach or )?mount volumes")
# `mount` adds this to its errors. Left in, it would be kept as the end of a shortened message, after a second cut.
_MOUNTS_HINT = "dmesg(1) may have more information"


class _Error(NamedTuple):
    cause: str
    message: str
    # The name of the PersistentVolume, or the pod's own name for the volume.
    volume: str
    evidence: Text
    # The object that reported it.
    source: KubeObject


def _judge(pod: Pod, context: Context) -> Verdict | Undecided | None:
    limits, since = context.thresholds(_Thresholds, pod.namespace), _placed_at(pod)
    if since is None or context.now - since <= limits.shown_after or not has_not_begun(pod):
        return None
    claims, events = claims_of(pod, context), context.snapshot.events_about(pod)
    if on_silent_node(pod, context) or any(map(is_unbound, claims)):
        return None
    if (step := last_event(pod, context, *_FAILURES, *_LATER_STEPS)) and step.reason in _LATER_STEPS:
        return None
    errors = [*_in_events(pod, claims, events, context), *_in_attachments(pod, claims, context)]
    if not errors:
        # Events expire after an hour, and some of these are written only once.
        return UNDECIDED if earlier_on(limits.rule, pod, context) and not events else None
    error = min(errors, key=lambda each: (bool(_GAVE_UP.match(each.message)), list(_CAUSES).index(each.cause)))
    fault = _fault(pod, error, claims, context)
    is_overdue = not fault.may_be_slow or context.now - since > limits.warning_after
    return Verdict(
        cause=fault.cause,
        severity=Severity.WARNING if is_overdue else Severity.INFO,
        certainty=fault.certainty,
        since=since,
        summary=say("{pod:Pod} can't start on {node}: {why}", pod=pod, node=pod.node_ref, why=fault.why),
        evidence=[say("Waiting since {since}.", since=since), error.evidence, *fault.evidence],
        remedy=[*fault.steps, describe(pod.ref, context)],
        node=pod.node,
        explained_by=[*fault.suspects, *alarms_on([pod.node], context, [Trouble.KUBELET_AWAY])],
        facts=Facts(uid=pod.uid, group_key=_driver_in(error.message)),
    )


def _placed_at(pod: Pod) -> datetime | None:
    scheduled = pod.condition("PodScheduled")
    bound_at = scheduled.last_transition_time if scheduled and scheduled.is_true else None
    return max(filter(None, (bound_at, pod.metadata.creation_timestamp)), default=None)


def _in_events(
    pod: Pod, claims: list[PersistentVolumeClaim], events: list[Event], context: Context
) -> Iterator[_Error]:
    attached = {claim.spec.volume_name for claim in claims if pod.node in attached_nodes(claim, context)}
    lacks_reference = any(event.reason in _FAILURES and _FROM_THE_API.search(event.message) for event in events)
    newest_first = sorted(events, key=lambda e: (context.snapshot.last_seen(e) or context.now, e.name), reverse=True)
    for event in newest_first:
        message, named = event.message, _VOLUME.search(event.message)
        volume = (named[1] or named[2]) if named else ""
        if event.reason == "SuccessfulAttachVolume":
            attached.add(volume)
        is_attaching = event.reason == "FailedAttachVolume"
        if event.reason not in _FAILURES or _FROM_THE_API.search(message) or (is_attaching and volume in attached):
            continue
        if _GAVE_UP.match(message) and (lacks_reference or volume not in claim_names_by_volume(pod)):
            continue
        cause = "multi-attach" if is_multi_attach(event) else _cause_of(message, attaching=is_attaching)
        yield _Error(cause, message, volume, event_line(event, context), event)
        # This volume got as far as this error, so an older one from attaching it is over.
        attached.add(volume)


def _in_attachments(pod: Pod, claims: list[PersistentVolumeClaim], context: Context) -> Iterator[_Error]:
    for claim in claims:
        volume = claim.spec.volume_name
        here = [each for each in attachments_by_volume(context).get(volume, ()) if each.spec.node_name == pod.node]
        for attachment in here:
            if not attachment.status.attached and (error := attachment.status.attach_error):
                line = say("{it:kind} says: {error}", it=attachment, error=quote(attachment, error.message))
                yield _Error(_cause_of(error.message, attaching=True), error.message, volume, line, attachment)
        is_exclusive = set(claim.spec.access_modes) in ({"ReadWriteOnce"}, {"ReadWriteOncePod"})
        if not here and is_exclusive and (nodes := attached_nodes(claim, context)):
            disk, there, wanted = Ref("PersistentVolume", "", volume), Ref("Node", "", nodes[0]), pod.node_ref
            line = say("{disk:Volume} is attached to {there}, not to {wanted}.", disk=disk, there=there, wanted=wanted)
            yield _Error("multi-attach", "", volume, line, claim)


def _cause_of(message: str, *, attaching: bool) -> str:
    return "driver-missing" if _driver_in(message) else "attach-failed" if attaching else "mount-failed"


def _driver_in(message: str) -> str:
    match = _NO_DRIVER.search(message)
    return (match[1] or match[2]) if match else ""


def _fault(pod: Pod, error: _Error, claims: list[PersistentVolumeClaim], context: Context) -> VolumeFault:
    names = claim_names_by_volume(pod)
    name = next((each.name for each in claims if each.spec.volume_name == error.volume), names.get(error.volume))
    if name is None and len(names) == 1 and not claims and error.volume.startswith("pvc-"):
        (name,) = names.values()
    if name:
        what = say("the volume of {claim:claim name}", claim=Ref(PersistentVolumeClaim.kind, pod.namespace, name))
    else:
        what = say("volume {name}", name=quote(error.source, error.volume)) if error.volume else say("its volume")
    claim = next((each for each in claims if each.name == name), None)
    if error.cause == "multi-attach":
        return held_elsewhere(pod, what, claim, error.message, context)
    if error.cause == "driver-missing":
        return without_driver(pod, what, _driver_in(error.message), context)
    is_attaching = error.cause == "attach-failed"
    said = quote(error.source, (error.message.partition('" : ')[2] or error.message).partition(_MOUNTS_HINT)[0], 150)
    why = say("{what} can't be {done}: {said}", what=what, done="attached" if is_attaching else "mounted", said=said)
    certainty = Certainty.UNKNOWN if _GAVE_UP.match(error.message) else None
    fault = VolumeFault(error.cause, why, [step_for(error.message, attaching=is_attaching)], certainty=certainty)
    return with_driver_down(fault, pod, claim, context)


def _explains(finding: Finding, context: Context) -> Iterable[TroubleOf]:
    pod = pod_in(finding, context.snapshot)
    return held_up_by([pod] if pod else [], context, Trouble.DOES_NOT_SERVE)


VOLUME_STUCK = Rule[Pod](
    id=_Thresholds.rule,
    kinds=("Pod",),
    when="A pod has a node, and one of its volumes is not attached or mounted there. A missing Secret or ConfigMap is "
    "not reported here. Pods that lack the same driver are one incident. If the driver's attacher, or its pod on that "
    "node, is down, that is their root.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    needs=("Pod",),
    candidates=lambda context: [
        pod for pod in context.snapshot.indexed(UNREADY_ON_NODES).values() if pod.status.phase == "Pending"
    ],
    judge=_judge,
    reports=Trouble.LACKS_A_VOLUME,
    after=(Trouble.KUBELET_AWAY,),
    explains=_explains,
)
