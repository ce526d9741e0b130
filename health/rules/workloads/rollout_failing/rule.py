"""`rollout-failing`."""

from collections.abc import Iterator

from health.engine.context import Context
from health.engine.rule import OTHER_OWNERS, UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.troubles import POD_TROUBLES, Layer, RootOfMost, Trouble, TroubleOf, shown
from health.facts import Facts
from health.findings import Finding, Severity, workload_key
from health.objects.meta import ref_from_tuple
from health.objects.owner import Owner
from health.objects.workloads import Workload
from health.pods.recovery import all_up_since
from health.rules.workloads.rollout_failing.bad_revision import bad_revision
from health.rules.workloads.rollout_failing.stalls import (
    RolloutFailingThresholds,
    closed_gate,
    deadlock,
    out_of_time,
    outdated_pods,
)
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.text.words import count_of
from health.workloads.long_running import LongRunning
from health.workloads.owners import other_workloads, owner_says, workload_at
from health.workloads.pod_findings import (
    last_words,
    summaries_of,
    troubles_in,
)
from health.workloads.rollouts import Rollout, rollout_of

_CAUSES = {
    "bad-revision": Cause(
        "The pods of the newest revision (version of the pod template) fail, where those of an earlier one did not.",
        "Go back with the `kubectl rollout undo` command that the finding gives, or correct what it lists as changed. "
        "An undo is given only to a revision whose pods were seen to serve. A StatefulSet's stuck pod must also be "
        "deleted after the undo.",
        title="failing rollout",
    ),
    "stalled": Cause(
        "The rollout has stopped moving: it is past its progress deadline, a readiness gate stays closed, the new pod "
        "needs a ReadWriteOnce volume or a node that an old pod keeps until the new one is Ready, or a StatefulSet "
        "keeps a failing pod of a template that has since been corrected.",
        "Remove what it waits for, as the finding says. An undo doesn't help: the next rollout would stop there too.",
        title="stalled rollout",
    ),
}
_MOST_CHANGES = 8


class _Facts(Facts, frozen=True):
    revision: str = ""


def _candidates(context: Context) -> list[Workload]:
    # A finding that has a root was carried over from an earlier poll. If that root is a rollout, the next line adds it.
    findings = [f for trouble in POD_TROUBLES for f in context.found.all(trouble) if not f.caused_by]
    findings += context.earlier.all(RolloutFailingThresholds.rule)
    troubled = list(map(ref_from_tuple, set(map(workload_key, findings))))
    built_in, others = _ROLLING.found(context, also=troubled), other_workloads(context, also=troubled)
    return built_in + [each for each in others if isinstance(each, Owner) and each.has_replica_sets]


def _may_be_rolling(workload: Workload) -> bool:
    wanted = max(workload.desired, workload.status.replicas)
    if workload.kind != "Deployment":
        return workload.available < wanted
    if workload.status.updated_replicas < wanted:
        return True
    progress = workload.condition("Progressing") if workload.available < wanted else None
    return workload.available < wanted and not (progress and progress.reason == "NewReplicaSetAvailable")


_ROLLING = LongRunning(where=_may_be_rolling)


def _judge(workload: Workload, context: Context) -> Verdict | Undecided | None:
    if not workload.desired or workload.is_terminating:
        return None
    if not context.snapshot.knows(workload.kind):
        return UNDECIDED
    rollout = rollout_of(workload, context)
    if rollout is None:
        return None
    limits = context.thresholds(RolloutFailingThresholds, workload.namespace)
    earlier = context.earlier.get(limits.rule, workload.ref)
    was_bad = bool(
        earlier and earlier.cause == "bad-revision" and earlier.facts_as(_Facts).revision == rollout.new.name
    )
    account = (
        deadlock(rollout, limits, context)
        or bad_revision(rollout, limits, context, was_bad=was_bad)
        or outdated_pods(rollout, context)
        or closed_gate(rollout, limits, context)
        or out_of_time(rollout, limits, context)
    )
    if account is None:
        # A failed pod's replacement has no finding until it has failed too.
        is_retrying = rollout.new.pods and not any(pod.is_ready for pod in rollout.new.pods)
        return UNDECIDED if was_bad and is_retrying and rollout.before and not rollout.findings else None
    new, findings = rollout.new, rollout.findings
    verb = "fails" if account.cause == "bad-revision" else "is stalled"
    copied = [line for each in findings[:1] for line in (*summaries_of([each]), *each.texts.evidence[:3])]
    return Verdict(
        cause=account.cause,
        certainty=account.certainty,
        severity=Severity.WARNING,
        since=min(filter(None, (account.since, *(each.since for each in findings))), default=None),
        summary=say("Rollout of {w:kind} ({new}) {verb}: {why}", w=workload, new=new.title, verb=verb, why=account.why),
        evidence=[
            *account.evidence,
            *_changes(rollout),
            *copied,
            last_words(new.pods, copied),
            _progress(rollout),
            owner_says(workload),
        ],
        remedy=account.steps,
        explained_by=[
            *shown(_held_with_others(rollout, account.cause)),
            RootOfMost(troubles_in(findings), below=Layer.WORKLOAD),
        ]
        if findings
        else [(Trouble.CANNOT_CREATE_PODS, workload.ref), (Trouble.SURPLUS, workload.ref)],
        owing_to=findings[0] if findings else None,
        workload=workload.ref,
        facts=_Facts(revision=new.name, up_since=all_up_since(findings)),
    )


def _held_with_others(rollout: Rollout, cause: str) -> list[TroubleOf]:
    """Its pods' wait for something that several workloads may share, such as a cloud's quota."""
    waits = [each for each in rollout.findings[:1] if each.trouble is Trouble.PENDING and each.facts.group_key]
    return troubles_in(waits) if cause == "stalled" else []


def _progress(rollout: Rollout) -> Text:
    return say(
        "The rollout {began}. Ready: {ready} of {new}, and {old}.",
        began=say("began at {at}", at=rollout.began_at) if rollout.began_at else "is under way",
        ready=sum(pod.is_ready for pod in rollout.new.pods),
        new=count_of(len(rollout.new.pods), "new pod"),
        old=count_of(sum(pod.is_ready for pod in rollout.old_pods), "old pod"),
    )


def _changes(rollout: Rollout) -> Iterator[Text]:
    before, changes = rollout.before, rollout.changes
    if before is None:
        yield say("Its old pods are not healthy either.") if rollout.old_pods else NOTHING
    elif rollout.is_restart:
        yield say("It is only a restart: nothing else differs from {r}.", r=before.title)
    elif not changes:
        yield say("It differs from {r} only in fields that are not compared here, such as annotations.", r=before.title)
    else:
        for change in changes[:_MOST_CHANGES]:
            yield say("Since {r}, {change}.", r=before.title, change=quote(rollout.workload, str(change), 900))
    if len(changes) > _MOST_CHANGES:
        yield say("And {more}.", more=count_of(len(changes) - _MOST_CHANGES, "more change"))
    if rollout.waiting:
        yield say("The controller keeps these pods, so {r} waits.", r=rollout.waiting.title)


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    workload = workload_at(finding.ref, context)
    rollout = rollout_of(workload, context) if workload else None
    if rollout is None:
        return []
    if _held_with_others(rollout, finding.cause):
        return []
    explained: list[TroubleOf] = [(trouble, pod.ref) for pod in rollout.new.pods for trouble in POD_TROUBLES]
    # Old pods that fail too are an outage of their own.
    is_to_blame = all(pod.is_ready for pod in rollout.old_pods)
    return [*explained, (Trouble.DOES_NOT_SERVE, finding.ref)] if is_to_blame else explained


ROLLOUT_FAILING = Rule[Workload](
    id=RolloutFailingThresholds.rule,
    kinds=("Deployment", "StatefulSet", "DaemonSet", OTHER_OWNERS),
    kinds_in_words="Deployment, StatefulSet, DaemonSet, and any other owner of ReplicaSets, such as an Argo Rollout",
    when="The pods of its newest revision fail where those before did not, or its rollout has stopped moving. With no "
    "old pod left, the failures must have begun soon after the rollout. It is never told to roll back if it was "
    "only restarted, if its old pods fail too, if this revision has started well before, or if the cause is a node or "
    "something that its pods need.",
    severity="warning",
    causes=_CAUSES,
    thresholds=RolloutFailingThresholds,
    facts=_Facts,
    needs=("Pod",),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.BAD_ROLLOUT,
    after=(*POD_TROUBLES, Trouble.BREAKS_ITS_PODS, Trouble.UNSTABLE, Trouble.SHARED_BY_FAILURES),
    explains=_explains,
    layer=Layer.WORKLOAD,
)
