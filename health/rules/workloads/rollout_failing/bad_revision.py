"""Whether a revision fails where the one before would not. Only then can an undo help."""

from datetime import datetime, timedelta

from health.dependencies.config_edits import Edit, edits_read_by, is_part_of, well_since, with_unknown_edits
from health.dependencies.onsets import GOOD_RUN, has_been_ready, onset_of
from health.dependencies.outside_causes import complaint_in
from health.engine.context import Context
from health.engine.troubles import Trouble
from health.findings import Certainty, Finding
from health.objects.pod import Pod
from health.rules.workloads.rollout_failing.stalls import Account, RolloutFailingThresholds
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say, with_aside
from health.workloads.outage_timing import unavailable_since, was_never_available
from health.workloads.pod_findings import in_its_words, where_it_fails
from health.workloads.rollouts import Rollout
from health.workloads.served_revisions import healthy_pods
from health.workloads.way_back import comparison, way_back

# A pod that is made this long after a finished rollout began replaces one that the rollout made.
_REPLACES_AFTER = timedelta(minutes=5)
# What the program needs is away. That may be new with this revision, or just be checked only at the start.
_FROM_ELSEWHERE = ("dependency", "dns", "credentials", "tls")
_MAY_BE_EDITED = "It also reads {it}, whose edits are not known. If the error is about a setting, check that first."


def bad_revision(
    rollout: Rollout, limits: RolloutFailingThresholds, context: Context, *, was_bad: bool
) -> Account | None:
    if rollout.before is None:
        return None
    new, pods = rollout.new, {pod.name: pod for pod in rollout.new.pods}
    alarms = [each for each in rollout.findings if each.severity.is_alarm]
    if not (rollout.before.pods or was_bad):
        alarming = (pods[each.name] for each in alarms)
        if not any(_is_soon(onset_of(pod, context), rollout, limits) for pod in alarming):
            return None
    blamed = [each for each in alarms if _could_be_its_doing(each, rollout, context)]
    if not (was_bad or rollout.old_pods):
        blamed = [each for each in blamed if not _has_started_well(pods[each.name], each, rollout, context)]
    if not blamed:
        return None
    failing = sorted((pods[each.name] for each in blamed), key=lambda pod: pod.name)
    trait = where_it_fails(blamed, new.pods, context)
    if len(failing) < len(healthy_pods(new, context)) and not (trait and trait.name == "architecture"):
        return None
    since = min(filter(None, (onset_of(pod, context) for pod in failing)), default=None)
    if not rollout.before.pods and not was_bad:
        is_soon = _is_soon(since, rollout, limits)
        if not is_soon or (not rollout.good and was_never_available(rollout.workload, list(new.pods), context)):
            return None
    first = blamed[0]
    why = with_aside(in_its_words(first), trait.where if trait else NOTHING)
    if fields := {quote(rollout.workload, change.field) for change in rollout.changes}:
        why += say("; changed: {fields}", fields=listed(fields, 3))
    back = way_back(rollout, failing, context) if rollout.changes or rollout.waiting else comparison(rollout, context)
    doubt = _about_its_config(rollout, failing[0], context) if first.facts.program else NOTHING
    steps, mending = [doubt, *back], first.texts.remedy
    # An error from the kubelet or the scheduler is about the template itself.
    is_compared = bool(rollout.before.pods) and not (doubt or _is_from_elsewhere(first, rollout, context))
    if is_compared or not (first.facts.program or first.cause in ("oom-killed", "recurring")):
        return Account("bad-revision", since, why, [*steps, say("To mend it instead:"), *mending], (), Certainty.SHOWN)
    look = [say("The timing points at this revision. See whether the error fits what changed:")]
    look += [step for step in mending if step.is_command][:1]
    advice = [step for step in mending if not step.is_command] if first.certainty is Certainty.SHOWN else []
    instead = [say("To mend it instead:"), *advice] if advice else []
    return Account("bad-revision", since, why, [*look, *steps, *instead], (), Certainty.LIKELY)


def _is_soon(since: datetime | None, rollout: Rollout, limits: RolloutFailingThresholds) -> bool:
    return bool(since and rollout.began_at and since - rollout.began_at <= limits.soon_after)


def _could_be_its_doing(finding: Finding, rollout: Rollout, context: Context) -> bool:
    """Not if a node, or an address that other workloads fail on too, accounts for it."""
    others = context.found.accounting_for(finding.trouble_of)
    elsewhere = [Trouble.BREAKS_ITS_PODS, Trouble.UNSTABLE]
    elsewhere += [Trouble.SHARED_BY_FAILURES] if finding.facts.program else []
    return rollout.could_cause(finding) and not any(each.trouble in elsewhere for each in others)


def _is_from_elsewhere(finding: Finding, rollout: Rollout, context: Context) -> bool:
    complaint = complaint_in(finding, context) if finding.detail == "permission" else None
    if complaint and complaint.crash and complaint.crash.denied == "request":
        return not any(change.topic == "account" for change in rollout.changes)
    return finding.detail in _FROM_ELSEWHERE


def _has_started_well(pod: Pod, finding: Finding, rollout: Rollout, context: Context) -> bool:
    """If this revision did, and now can't, something else has changed. One that dies after a while may leak."""
    runs = [status.last_run for status in pod.all_statuses if status.name == finding.facts.container]
    lasts = any(
        run and run.started_at and run.finished_at and run.finished_at - run.started_at >= GOOD_RUN for run in runs
    )
    if (lasts and finding.detail not in _FROM_ELSEWHERE) or finding.cause == "oom-killed":
        return False
    created, began, lost_at = pod.metadata.creation_timestamp, rollout.began_at, unavailable_since(rollout.workload)
    is_late = bool(created and began and created - began > _REPLACES_AFTER)
    was_available = not (lost_at and began and lost_at - began <= _REPLACES_AFTER)
    return has_been_ready(pod, context) or (is_late and was_available and rollout.has_completed)


def _untried_edit(rollout: Rollout, pod: Pod, context: Context) -> Edit | None:
    """Of a ConfigMap that both revisions read, and that no pod has started well on. The old one may fail on it too."""
    template, began = rollout.before.template if rollout.before else None, rollout.began_at
    starts = well_since(rollout.workload.ref, context)
    for edit, _ in edits_read_by(template.spec.all_containers if template else (), pod, context)[:1]:
        is_with_it = began and is_part_of(edit, began, rollout.workload)
        if edit.at != edit.config_map.metadata.creation_timestamp and (
            is_with_it or edit.at > max(starts or [edit.at])
        ):
            return edit
    return None


def _about_its_config(rollout: Rollout, pod: Pod, context: Context) -> Text:
    """Old pods that still run prove little if they read their settings before those were changed."""
    if (edit := _untried_edit(rollout, pod, context)) is None:
        unknown = with_unknown_edits(rollout.before.template if rollout.before else None, pod.namespace, context)
        return say(_MAY_BE_EDITED, it=listed(unknown, 3, "kind")) if unknown else NOTHING
    if rollout.began_at and is_part_of(edit, rollout.began_at, rollout.workload):
        return say(
            "{edit}, along with this release. An undo doesn't put that back, so revert both in the tool that "
            "applied them.",
            edit=edit.described,
        )
    return say(
        "{edit}, and no pod has started well since. If the error is about a setting, revert that: an undo doesn't.",
        edit=edit.described,
    )
