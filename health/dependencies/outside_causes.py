"""Look beyond a failing pod for its cause. The three rules that find a program failing all do it in this one way."""

from collections.abc import Callable
from functools import wraps

from msgspec.structs import replace

from health.dependencies.blame import Blame
from health.dependencies.calls import services_named_by
from health.dependencies.cluster_dns import stopped_dns
from health.dependencies.complaints import Complaint, container_mark, last_words_of
from health.dependencies.config_edits import edited_config, edits_of
from health.dependencies.denied_calls import denied_call
from health.dependencies.full_volumes import full_volume
from health.dependencies.releases import release_behind
from health.dependencies.serving import serving_of
from health.dependencies.stopped_services import missing_service, once_it_is_back, stopped_service
from health.engine.context import Context
from health.engine.rule import Undecided, Verdict
from health.engine.troubles import Trouble
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.pod import Pod
from health.pods.candidates import earlier_on, pod_in
from health.pods.memo import once_per
from health.text.parts import NOTHING, Text
from health.text.saying import joined, listed, say

_Judge = Callable[[Pod, Context], Verdict | Undecided | None]
# Among causes that are equally sure, the first wins. A Service is missing only if no edit brought its name.
_SUSPECTS = (full_volume, stopped_dns, stopped_service, denied_call, edited_config)
PROGRAM_TROUBLES = (Trouble.CONTAINER_FAILS, Trouble.PROBE_FAILS, Trouble.PENDING)
_LOOK_FIRST = say("That is inferred. Its log should confirm it:")


def looking_outside(judge: _Judge, trouble: Trouble) -> _Judge:
    """For a verdict whose `Facts.program` names a container that runs its own program, and fails for all we know."""

    @wraps(judge)
    def judge_and_look(pod: Pod, context: Context) -> Verdict | Undecided | None:
        verdict = judge(pod, context)
        if not (isinstance(verdict, Verdict) and verdict.facts and verdict.facts.program):
            return verdict
        complaint = _complaint(pod, trouble, verdict.facts, context)
        blames = [blame for suspect in _SUSPECTS if (blame := suspect(complaint))]
        if not blames and (last := missing_service(complaint) or _mended_since(complaint, verdict.facts)):
            blames = [last]
        if blames:
            blames.sort(key=lambda blame: blame.certainty is not Certainty.SHOWN)
            return _blaming(verdict, verdict.facts, blames, complaint)
        if verdict.facts.log and complaint.earlier and complaint.earlier.facts.blames:
            # It fails on, though what that log complained of is mended. Forgetting the log has it read again.
            is_stale = verdict.facts.log == complaint.earlier.facts.log
            verdict = replace(verdict, facts=replace(verdict.facts, log=None)) if is_stale else verdict
        ruled_out = NOTHING if complaint.crash else _ruled_out(complaint, context)
        return replace(verdict, evidence=[*verdict.evidence, ruled_out]) if ruled_out else verdict

    return judge_and_look


def _complaint(pod: Pod, trouble: Trouble, facts: Facts, context: Context) -> Complaint:
    status = next(each for each in pod.all_statuses if each.name == facts.program)
    words = last_words_of(status.last_run, facts.log) if trouble is Trouble.CONTAINER_FAILS else ""
    return Complaint(pod, status, trouble, words, earlier_on(trouble, pod, context), context)


def complaint_in(finding: Finding, context: Context) -> Complaint | None:
    pod = pod_in(finding, context.snapshot)
    is_there = pod is not None and any(each.name == finding.facts.program for each in pod.all_statuses)
    return _complaint(pod, finding.trouble, finding.facts, context) if pod and is_there and finding.trouble else None


def _mended_since(complaint: Complaint, facts: Facts) -> Blame | None:
    """Until it fails again, its last failure is no sign of any other fault."""
    earlier, polled_at = complaint.earlier, complaint.context.snapshot.previous_poll_at
    if not (earlier and earlier.facts.blames and polled_at and complaint.failed_at <= polled_at):
        return None
    if earlier.facts.log != facts.log:
        return None
    why = say("that was put down to {it:kind}, which is no longer in its way", it=earlier.facts.blames)
    return Blame(
        earlier.facts.blames,
        earlier.certainty or Certainty.LIKELY,
        why,
        [once_it_is_back(complaint)],
        (),
        is_passing=True,
    )


def _blaming(verdict: Verdict, facts: Facts, blames: list[Blame], complaint: Complaint) -> Verdict:
    blame, *others = blames
    looks = [step for step in verdict.remedy if step.is_command]
    if blame.certainty is Certainty.SHOWN:
        rivals, remedy = [], [*blame.steps, *looks]
    else:
        release = release_behind(complaint)
        rivals = [*(other.why for other in others), *([release.described] if release else [])]
        remedy = [_LOOK_FIRST, *looks[:1], *blame.steps]
    has_alarmed = complaint.earlier is not None and complaint.earlier.severity.is_alarm
    return replace(
        verdict,
        severity=Severity.INFO if blame.is_passing and not has_alarmed else verdict.severity,
        certainty=blame.certainty,
        summary=say("{summary}; {why}", summary=verdict.summary, why=blame.why),
        evidence=[*(say("Another cause would fit too: {rival}.", rival=each) for each in rivals), *verdict.evidence],
        remedy=remedy,
        explained_by=[*blame.roots, *verdict.explained_by],
        facts=replace(facts, blames=blame.on),
    )


@once_per(container_mark)
def _ruled_out(complaint: Complaint, context: Context) -> Text:
    services = services_named_by(complaint, context)
    serving = [each for each in services if (state := serving_of(each, context)) and state.ready]
    edits = [edit for edit, _ in edits_of(complaint, context)]
    clauses = [
        say("what it calls has Ready pods ({it})", it=listed(serving, named="kind")) if serving else NOTHING,
        say("the last change to its ConfigMaps was at {at}", at=edits[0].at) if edits else NOTHING,
    ]
    return say("Looked at: {it}.", it=joined(clauses, "; ")) if any(clauses) else NOTHING
