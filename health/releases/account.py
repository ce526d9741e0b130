"""Why a release fails or waits, whether that is the release's own doing, and what to do."""

from collections.abc import Sequence
from datetime import timedelta
from enum import StrEnum

from msgspec import Struct

from health.dependencies.calls import UNANSWERED, called_by
from health.engine.context import Context
from health.engine.grouping import roots_of
from health.engine.troubles import POD_TROUBLES, Trouble
from health.findings import Certainty, Finding
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.text.parts import Text
from health.text.words import some_of
from health.util import lazy_re as re
from health.wordings.scale_ups import Outlook
from health.workloads.revisions import Revision
from health.workloads.rollouts import Rollout
from health.workloads.served_revisions import healthy_pods
from health.workloads.way_back import undo_command, way_back

# Of a first revision: after so long, it is no release any more.
_NEW_FOR = timedelta(minutes=30)
# Roots that a template can bring on itself, such as by naming a Secret that doesn't exist.
_MAY_BE_ITS_OWN = (Trouble.MISSING, Trouble.UNBOUND, Trouble.USED_UP, Trouble.SHARED_BY_FAILURES)
# These can be the template's mistake, or the other end's outage.
_EITHER_END = (*UNANSWERED, "credentials", "tls", "denied", "registry-dns", "registry-down", "rate-limit")
# A restart is how such an image is released.
_MOVING_TAG = re.compile(r"(:latest|(^|/)[^:/]+)$")


class Fault(StrEnum):
    """Whose it is."""

    RELEASE = "release"
    ELSEWHERE = "elsewhere"
    UNKNOWN = "unknown"


class Account(Struct, frozen=True):
    # From the release's symptom to its root.
    chain: Sequence[Finding]
    # The one that says most.
    lead: Finding
    fault: Fault
    # Of whose fault it is.
    certainty: Certainty
    steps: Sequence[Text]
    # It is among the steps too.
    undo: str | None = None
    # What the release has changed, in a few words. Empty if that is not known.
    changed: str = ""


def account_of(symptom: Finding, workload: Workload, rollout: Rollout | None, context: Context) -> Account:
    about_the_whole = (Trouble.BAD_ROLLOUT, Trouble.DOES_NOT_SERVE)
    roots = roots_of(symptom, context.found.by_id)
    chain = [symptom, *(each for each in roots if each.ref != workload.ref or each.trouble not in about_the_whole)]
    root, bad = chain[-1], context.found.get(Trouble.BAD_ROLLOUT, workload.ref)
    bad = bad if bad and bad.cause == "bad-revision" else None
    fault = _fault_in(chain, workload, rollout, context, is_bad_revision=bad is not None)
    lead, steps, is_shown = root, root.texts.remedy, symptom.certainty is Certainty.SHOWN
    if rollout and rollout.waiting and (stall := context.found.get(Trouble.BAD_ROLLOUT, workload.ref)):
        # A pod of an earlier revision is in the way. Unless the new one mends its fault, an undo is among the steps.
        is_mended = stall.cause == "stalled" or rollout.waiting is rollout.good
        lead, steps, is_shown = stall, stall.texts.remedy, True
        fault = Fault.ELSEWHERE if is_mended else Fault.UNKNOWN
    elif fault is Fault.ELSEWHERE:
        # What the release is cleared of only by its template may still have come with it, in a Secret or an image.
        is_by_template = symptom.facts.program or root.trouble is Trouble.MISSING
        is_shown = is_shown if symptom.facts.blames else not is_by_template
    elif fault is Fault.RELEASE and bad and root.trouble is not Trouble.MISSING:
        lead, steps, is_shown = bad, bad.texts.remedy, bad.certainty is Certainty.SHOWN
    elif fault is Fault.RELEASE and rollout and rollout.before:
        # A policy or a webhook may be as new as the release, and the old pods may have been evicted too.
        is_shown = (
            is_shown and not symptom.facts.program and root.cause not in ("policy", "webhook", "other", "storage-limit")
        )
        steps = _with_way_back(steps, rollout, context)
    undo = undo_command(rollout, rollout.good, context) if rollout and rollout.good else None
    certainty = Certainty.UNKNOWN if fault is Fault.UNKNOWN else Certainty.SHOWN if is_shown else Certainty.LIKELY
    is_offered = undo is not None and fault is Fault.RELEASE and any(step.plain == undo.plain for step in steps)
    return Account(chain, lead, fault, certainty, steps, undo.plain if undo and is_offered else None, _changed(rollout))


def _changed(rollout: Rollout | None) -> str:
    if rollout is None or rollout.waiting:
        return ""
    return "nothing but the restart time" if rollout.is_restart else some_of({each.field for each in rollout.changes})


def _fault_in(
    chain: Sequence[Finding], workload: Workload, rollout: Rollout | None, context: Context, *, is_bad_revision: bool
) -> Fault:
    symptom, root = chain[0], chain[-1]
    if rollout and _is_newly_called(symptom.facts.blames, rollout, context):
        return Fault.UNKNOWN
    if symptom.facts.blames or symptom.detail == Outlook.COMING or any(_is_outside(each, workload) for each in chain):
        return Fault.ELSEWHERE
    if rollout is None or not rollout.older:
        return Fault.RELEASE if _is_a_first_try(workload, context) and _is_its_own(symptom) else Fault.UNKNOWN
    if rollout.waiting or rollout.before is None or symptom.trouble is Trouble.BAD_ROLLOUT:
        return Fault.UNKNOWN
    if root.trouble is Trouble.MISSING:
        names_a_key = root.cause == "key" and any(each.topic in ("env", "volume") for each in rollout.changes)
        if names_a_key or rollout.brings(root.name):
            return Fault.RELEASE
        # A chart may well have taken the key out in the same release.
        return Fault.UNKNOWN if root.cause == "key" and not rollout.is_restart else Fault.ELSEWHERE
    if not rollout.could_cause(symptom):
        return Fault.ELSEWHERE if _is_cleared(symptom, rollout) else Fault.UNKNOWN
    if symptom.detail in UNANSWERED and not any(each.may_bring_a_host for each in rollout.changes):
        # The other end, or the cluster's DNS, may be down where it can't be seen.
        return Fault.UNKNOWN
    return Fault.RELEASE if is_bad_revision or _fails_from_its_start(symptom, rollout, context) else Fault.UNKNOWN


def _is_newly_called(blamed: Ref | None, rollout: Rollout, context: Context) -> bool:
    """The Service may be down, or its name may be the release's mistake."""

    def calls_it(revision: Revision) -> bool:
        containers = revision.template.spec.all_containers if revision.template else ()
        return any(each.ref == blamed for each in called_by(containers, rollout.workload.namespace, context.snapshot))

    return rollout.before is not None and calls_it(rollout.new) and not calls_it(rollout.before)


def _fails_from_its_start(symptom: Finding, rollout: Rollout, context: Context) -> bool:
    """For where `rollout-failing` has no failing pod, or no old one to compare it with, as after Recreate."""
    if symptom.trouble is Trouble.CANNOT_CREATE_PODS:
        return not rollout.has_completed
    is_new = context.now - (rollout.began_at or context.now) < _NEW_FOR
    if symptom.trouble is Trouble.EVICTED:
        return is_new and symptom.cause == "storage-limit"
    return is_new and _is_its_own(symptom) and not healthy_pods(rollout.new, context)


def _is_cleared(symptom: Finding, rollout: Rollout) -> bool:
    """A new image may be large, hang in an init container, or fill its node. Some fields are not compared at all."""
    if rollout.is_restart:
        containers = rollout.new.template.spec.all_containers if rollout.new.template else ()
        return not (symptom.facts.program and any(_MOVING_TAG.search(each.image) for each in containers))
    return bool(rollout.changes) and symptom.cause != "not-starting" and symptom.detail != "node"


def _is_outside(finding: Finding, workload: Workload) -> bool:
    if finding.trouble is Trouble.SHARED_BY_FAILURES:
        return finding.cause == "address"
    if finding.kind == Pod.kind and finding.trouble in POD_TROUBLES:
        return finding.trouble is Trouble.LINGERING or finding.workload not in (workload.ref, workload.controller)
    return finding.kind != Pod.kind and finding.ref != workload.ref and finding.trouble not in _MAY_BE_ITS_OWN


def _is_a_first_try(workload: Workload, context: Context) -> bool:
    return context.now - (workload.metadata.creation_timestamp or context.now) < _NEW_FOR


def _is_its_own(symptom: Finding) -> bool:
    """With no earlier revision to compare with."""
    if symptom.trouble is Trouble.PENDING:
        return symptom.facts.is_lasting
    return symptom.severity.is_alarm and symptom.detail not in _EITHER_END and symptom.cause != "deadline"


def _with_way_back(steps: Sequence[Text], rollout: Rollout, context: Context) -> list[Text]:
    back = list(way_back(rollout, [pod for pod in rollout.new.pods if not pod.is_ready], context))
    known = {step.plain for step in steps}
    return [*steps, *(step for step in back if step.plain not in known)]
