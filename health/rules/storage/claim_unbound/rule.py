"""`claim-unbound`."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, ClassVar, NamedTuple

from health.engine.commands import describe, kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Layer, Suspect, Trouble, TroubleOf, shown
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from health.pods.claims import held_up_by, pods_by_unbound_claim
from health.pods.displacement import scheduler_refusal
from health.pods.events import event_line, latest_event
from health.rules.storage.claim_unbound.static_volumes import Nearest, nearest_volume
from health.text.parts import NOTHING, Text
from health.text.saying import listed, our_words, quote, say
from health.util import lazy_re as re
from health.workloads.storage_drivers import driver_part


class _Thresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "claim-unbound"
    warning_after: Annotated[
        timedelta, "How long before a warning, if it can't mend itself. Slow provisioning is shown from then on."
    ] = timedelta(minutes=1)
    provisioning: Annotated[timedelta, "How long a provisioner may take before a warning."] = timedelta(minutes=5)


_CAUSES = {
    "class-missing": Cause(
        "Its storage class does not exist, or it names none and gets no default.",
        "Create the class, or create the claim again with one that exists.",
        title="claim without a storage class",
    ),
    "provisioning": Cause(
        "Its provisioner (the program that makes volumes for its class) fails or is silent, or there is none.",
        "Check that the provisioner runs, and act on the error that the finding quotes.",
        title="volume not provisioned",
    ),
    "volume-taken": Cause(
        "The volume that fits best is bound to or reserved for another claim, or the one that it names is gone.",
        "Add a volume. Free a Released one only if this claim may have its data.",
        title="volume taken or gone",
    ),
    "class-mismatch": Cause(
        "A free volume would do, but has another class.",
        "Give both the same class.",
        title="volume of another class",
    ),
    "capacity": Cause(
        "The best-fitting volume is too small.",
        "Add a larger volume, or ask for less.",
        title="volume too small",
    ),
    "access-mode": Cause(
        "The best-fitting volume lacks the access mode or volume mode that it asks for.",
        "Ask for a mode that the volume has, or add a volume that has this one.",
        title="volume without the mode asked for",
    ),
    "selector": Cause(
        "The best-fitting volume lacks a label that it selects.",
        "Label the volume, or add one.",
        title="volume without the selected label",
    ),
}
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_PROVISIONER = re.compile(r"""external provisioner ["']([^"']+)["']""")
_CLASS_NOT_FOUND = re.compile(r'storageclass\S* "[^"]+" not found', re.IGNORECASE)
_NO_VOLUME_TO_BIND = "didn't find available persistent volumes"
_NO_STORAGE_LEFT = "did not have enough free storage"
_PROVISIONING_STEPS = {
    r"unauthorized|not authorized|accessdenied|permission ?denied|forbidden|credentials|AuthorizationFailed": (
        "The storage system refuses the provisioner. Mend its credentials, or the rights of its cloud role."
    ),
    r"quota|LimitExceeded|ResourceExhausted|not (have )?enough|insufficient|no space": (
        "The storage system is out of room or quota. Free some or raise the quota, or ask for a smaller volume."
    ),
    r"not supported|unsupported|only support|InvalidArgument|invalid (option|parameter)": (
        "The provisioner can't make what is asked. Change the access mode, size or class parameter in its error."
    ),
    r"topology|accessibility": "Check that the driver's node plugin runs on the node, and the class allows its zone.",
}


class _Fault(NamedTuple):
    cause: str
    why: Text
    steps: Sequence[Text]
    evidence: Sequence[Text] = ()
    may_be_slow: bool = False
    group_key: str = ""
    roots: Sequence[Suspect] = ()
    certainty: Certainty | None = None


def _candidates(context: Context) -> list[PersistentVolumeClaim]:
    claims = context.snapshot.all(PersistentVolumeClaim)
    return [claims[ref.key] for ref in pods_by_unbound_claim(context)]


def _judge(claim: PersistentVolumeClaim, context: Context) -> Verdict | None:
    pods = pods_by_unbound_claim(context)[claim.ref]
    events = [each for each in context.snapshot.events_about(claim) if each.involved_object.uid in ("", claim.uid)]
    fault = _fault(claim, pods, events, context)
    if fault is None:
        return None
    limits = context.thresholds(_Thresholds, claim.namespace)
    first_pod = min(filter(None, (pod.metadata.creation_timestamp for pod in pods)), default=None)
    since = max(filter(None, (first_pod, claim.metadata.creation_timestamp)), default=context.now)
    if claim.metadata.annotations.selected_node:
        # Provisioning began only when the scheduler chose a node, which may be long after the pod was made.
        starts = [context.snapshot.first_seen(each) for each in events if "Provisioning" in each.reason]
        since = max(since, min(filter(None, starts), default=since))
    earlier = context.earlier.get(limits.rule, claim.ref)
    since = min(since, earlier.since) if earlier else since
    if fault.may_be_slow and context.now - since <= limits.warning_after:
        return None
    is_overdue = context.now - since > (limits.provisioning if fault.may_be_slow else limits.warning_after)
    owners = {context.snapshot.top_owner(pod) for pod in pods}
    said = latest_event([each for each in events if each.type == "Warning"] or events, context)
    waiting = listed(pods, 2, named="name")
    return Verdict(
        cause=fault.cause,
        severity=Severity.WARNING if is_overdue else Severity.INFO,
        certainty=fault.certainty,
        since=since,
        summary=say("{claim:Claim} has no volume: {why}. It holds up {pods}", claim=claim, why=fault.why, pods=waiting),
        evidence=[
            say("Waiting for it since {since}: {pods}.", since=since, pods=listed(pods)),
            *fault.evidence,
            event_line(said, context) if said else NOTHING,
        ],
        remedy=[*fault.steps, describe(claim.ref, context)],
        explained_by=fault.roots,
        workload=owners.pop() if len(owners) == 1 else None,
        facts=Facts(group_key=fault.group_key),
    )


def _fault(claim: PersistentVolumeClaim, pods: list[Pod], events: list[Event], context: Context) -> _Fault | None:
    snapshot, name = context.snapshot, claim.class_name
    storage_class = snapshot.all(StorageClass).get(name or "")
    if claim.spec.volume_name:
        return _of_named_volume(claim, context)
    refusals = " ".join(scheduler_refusal(pod) for pod in pods)
    if _waits_for_a_node(claim, storage_class, events, refusals):
        if placed := next((pod for pod in pods if pod.node), None):
            why = say(
                "its class waits for the scheduler, which {pod:pod name} bypasses by setting nodeName", pod=placed
            )
            return _Fault("provisioning", why, [say("Replace the pod's nodeName with a nodeSelector for that node.")])
        if _NO_VOLUME_TO_BIND not in refusals and _NO_STORAGE_LEFT not in refusals:
            return None
    if storage_class and storage_class.provisioner != _NO_PROVISIONER:
        return _of_provisioner(claim, storage_class.provisioner, events, refusals, context)
    nearest = nearest_volume(claim, context)
    if nearest and not nearest.lacks:
        # It is about to be bound, or the pod can't run where that volume is, which is the pod's finding.
        return None
    is_class_absent = storage_class is None and (
        not name or snapshot.knows(StorageClass.kind) or any(_CLASS_NOT_FOUND.search(each.message) for each in events)
    )
    if not storage_class and not is_class_absent and _NO_VOLUME_TO_BIND not in refusals:
        return _of_provisioner(claim, _provisioner_in(events), events, refusals, context)
    is_typo = is_class_absent and name and get_close_matches(name, snapshot.all(StorageClass), 1, 0.8)
    if nearest and not (is_typo and nearest.lacks[0].cause == "class-mismatch"):
        absent = say("No {it:storage class} exists.", it=_class_of(claim)) if name and is_class_absent else NOTHING
        return _of_nearest(nearest, absent)
    if is_class_absent:
        return _of_class(claim, context)
    none = "no free volume of it exists" if snapshot.knows(PersistentVolume.kind) else "no volume is bound to it"
    size, its = claim.spec.resources.requests.get("storage", "the size asked for"), _class_of(claim)
    step = say(
        "Create a PersistentVolume of {c:class} with {size}, or use a class that has a provisioner.", c=its, size=size
    )
    return _Fault("provisioning", say("{c:class} has no provisioner, and {none}", c=its, none=none), [step])


def _provisioner_in(events: list[Event]) -> str:
    return min((match[1] for each in events if (match := _PROVISIONER.search(each.message))), default="")


def _class_of(claim: PersistentVolumeClaim) -> Ref:
    return Ref(StorageClass.kind, "", claim.class_name or "")


def _waits_for_a_node(
    claim: PersistentVolumeClaim, storage_class: StorageClass | None, events: list[Event], refusals: str
) -> bool:
    """A WaitForFirstConsumer claim is Pending by design until the scheduler has chosen a node for its pod."""
    if claim.metadata.annotations.selected_node:
        return False
    if storage_class:
        return storage_class.volume_binding_mode == "WaitForFirstConsumer"
    reasons = {each.reason for each in events}
    if reasons & {"ProvisioningFailed", "ExternalProvisioning", "FailedBinding"}:
        return False
    return bool(reasons & {"WaitForFirstConsumer", "WaitForPodScheduled"}) or (
        bool(refusals.strip()) and "unbound" not in refusals
    )


def _of_named_volume(claim: PersistentVolumeClaim, context: Context) -> _Fault | None:
    if nearest := nearest_volume(claim, context):
        return _of_nearest(nearest) if nearest.lacks else None
    if not context.snapshot.knows(PersistentVolume.kind) and claim.status.phase != "Lost":
        return None
    why = say("it names {it:volume}, which does not exist", it=Ref(PersistentVolume.kind, "", claim.spec.volume_name))
    step = say(
        "Create that PersistentVolume, pointing at the disk that holds the data, or correct the claim's volumeName."
    )
    return _Fault("volume-taken", why, [step])


def _of_nearest(nearest: Nearest, evidence: Text = NOTHING) -> _Fault:
    volume, (first, *others) = nearest
    why = say("the nearest PersistentVolume, {volume}, {what}", volume=volume, what=first.what)
    also = [say("{volume:Volume} also {what}.", volume=volume, what=lack.what) for lack in others]
    return _Fault(first.cause, why, [step for lack in nearest.lacks for step in lack.steps], [*also, evidence])


def _of_class(claim: PersistentVolumeClaim, context: Context) -> _Fault:
    name, classes = claim.class_name, context.snapshot.all(StorageClass)
    defaults = [each.name for each in classes.values() if each.metadata.annotations.is_default_class == "true"]
    evidence = [say("The storage classes are: {all}.", all=listed(classes.values(), 10))] if classes else []
    best = classes.get(min(get_close_matches(name or "", classes, 1) or defaults or classes, default=""))
    other = say("storageClassName: {best}", best=best) if best else "a class that exists"
    again = say("create the claim again with {other}", other=other)
    if name:
        why = say("{it:its storage class} does not exist", it=_class_of(claim))
        why += say(" (the nearest that does is {best})", best=best) if best else NOTHING
        step = say("Create {it:kind}, or {again}. A claim's class can't be edited.", it=_class_of(claim), again=again)
    elif name == "":
        why = say('its storageClassName is "", which turns provisioning off, and no volume without a class was found')
        step = say("Create a PersistentVolume for it, or {again}.", again=again)
    elif defaults and best:
        why = say("it names no storage class, and was not given the default, {best}", best=best)
        step = say("Delete and {again}.", again=again)
    else:
        lacking = "there is no default" if context.snapshot.knows(StorageClass.kind) else "was given no default"
        why = say("it names no storage class, and {lacking}", lacking=lacking)
        step = say("Make a StorageClass the default (storageclass.kubernetes.io/is-default-class), or {a}.", a=again)
    steps = [step, kubectl(context, "get", "storageclass")]
    return _Fault("class-missing", why, steps, evidence, group_key="" if name == "" else f"class/{name or ''}")


def _of_provisioner(
    claim: PersistentVolumeClaim, name: str, events: list[Event], refusals: str, context: Context
) -> _Fault:
    """`name` is empty if the provisioner is not known."""
    provisioner = quote(claim, name) or say("of {it:class}", it=_class_of(claim))
    failures = [each for each in events if each.type == "Warning" and not _CLASS_NOT_FOUND.search(each.message)]
    failure, node = latest_event(failures, context), claim.metadata.annotations.selected_node
    chosen = Ref("Node", "", node)
    evidence = [say("The scheduler has chosen {node:node}, and waits for the volume.", node=chosen)] if node else []
    if (nearest := nearest_volume(claim, context)) and nearest.lacks and nearest.volume.status.phase != "Bound":
        what = nearest.lacks[0].what
        evidence.append(say("If it was meant to use {it:volume}: that {what}.", it=nearest.volume, what=what))
    # A class may name a built-in provisioner whose work a CSI driver has taken over. Its events name the driver.
    part = driver_part(_provisioner_in(events) or name, "provisioner", context)
    evidence += [part.introduction] if part else []
    if failure or _NO_STORAGE_LEFT in refusals:
        said = failure.message if failure else _NO_STORAGE_LEFT
        known = (our_words(step) for words, step in _PROVISIONING_STEPS.items() if re.search(words, said, re.I))
        step = say("Check that provisioner {it} reaches its storage system; its log has more.", it=provisioner)
        error = quote(failure, said, 140) if failure else "the nodes have not enough free storage"
        why = say("provisioner {it} fails: {error}", it=provisioner, error=error)
        return _Fault(
            "provisioning", why, [next(known, step)], evidence, may_be_slow=True, roots=part.troubles if part else ()
        )
    if _NO_VOLUME_TO_BIND in refusals:
        why = say("{it:class} can't provision one on any node that the pod may use", it=_class_of(claim))
        step = say("Widen the class's allowedTopologies, or add a node within them.")
        return _Fault("provisioning", why, [step], evidence)
    why = say("provisioner {it} has not made one", it=provisioner)
    step = say(
        "Check that provisioner {it} is installed and its controller pod runs, then read that pod's log.",
        it=provisioner,
    )
    key = f"provisioner/{name}" if name else f"provisioner/of class {claim.class_name}"
    steps = [step, kubectl(context, "get", "csidrivers")]
    silent = _Fault("provisioning", why, steps, evidence, may_be_slow=True, group_key=key, certainty=Certainty.UNKNOWN)
    if part is None or part.works:
        return silent
    state = "has no working pod" if part.workload.desired else "is scaled to zero"
    why += say(", and {it:kind}, which seems to run it, {state}", it=part.workload, state=state)
    steps = [
        say("Start with {it:kind}. The claim gets its volume once that runs.", it=part.workload),
        describe(part.workload.ref, context),
    ]
    return silent._replace(why=why, steps=steps, roots=shown(part.troubles), certainty=Certainty.LIKELY)


def _explains(finding: Finding, context: Context) -> Iterable[TroubleOf]:
    pods = pods_by_unbound_claim(context).get(finding.ref, ())
    return held_up_by(pods, context, Trouble.DOES_NOT_SERVE, Trouble.BAD_ROLLOUT)


CLAIM_UNBOUND = Rule[PersistentVolumeClaim](
    id=_Thresholds.rule,
    kinds=("PersistentVolumeClaim",),
    when="A pod waits for a claim that has no volume. A claim that no pod uses is not reported, nor is one that waits "
    "for its pod to get a node (`WaitForFirstConsumer`) while something else keeps the pod from one. Claims that lack "
    "the same class, or wait for the same silent provisioner, are one incident. If the provisioner's "
    "workload is down, that is their root.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    needs=("Pod", "PersistentVolumeClaim"),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.UNBOUND,
    explains=_explains,
    layer=Layer.DEPENDENCY,
)
