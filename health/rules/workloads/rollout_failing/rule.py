"""`rollout-failing`."""

from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.troubles import POD_TROUBLES, Layer, RootOfMost, Trouble, TroubleOf
from health.facts import Facts
from health.findings import Finding, Severity
from health.objects.workloads import DaemonSet, Deployment, StatefulSet, Workload
from health.pods.recovery import all_up_since
from health.rules.workloads.rollout_failing.stalls import (
    Account,
    RolloutFailingThresholds,
    closed_gate,
    deadlock,
    out_of_time,
)
from health.text.words import count_of, format_time, some_of
from health.workloads.outage_timing import pod_down_since, was_never_available
from health.workloads.pod_findings import in_its_words, keys_of, last_words, steps_of, where_it_fails
from health.workloads.rollouts import Rollout, rollout_of
from health.workloads.served_revisions import healthy_pods
from health.workloads.way_back import comparison, way_back

_CAUSES = {
    "bad-revision": Cause(
        "warning",
        "The pods of the newest revision (version of the pod template) fail, where those of an earlier one did not.",
        "Go back with the `kubectl rollout undo` command that the finding gives, or correct what it lists as changed. "
        "An undo is given only to a revision whose pods were seen to serve. A StatefulSet's stuck pod must also be "
        "deleted after the undo.",
    ),
    "stalled": Cause(
        "warning",
        "The rollout has stopped moving: it is past its progress deadline, a readiness gate stays closed, or the new "
        "pod needs a ReadWriteOnce volume that the old pod keeps until the new one is Ready.",
        "Remove what it waits for, as the finding says. An undo is no cure: the next rollout would stop there too.",
    ),
}
_MOST_CHANGES = 8


class _Facts(Facts, frozen=True):
    revision: str = ""


def _candidates(context: Context) -> list[Workload]:
    snapshot = context.snapshot
    # Those with a root already are from an earlier poll. If that was a rollout, it has an earlier finding too.
    findings = [f for rule in POD_TROUBLES for f in context.found.all(rule) if not f.caused_by]
    findings += context.earlier.all(RolloutFailingThresholds.rule)
    troubled = {(f.workload_kind, f.namespace, f.workload_name) for f in findings}
    workloads: list[Workload] = [
        *snapshot.all(Deployment).values(),
        *snapshot.all(StatefulSet).values(),
        *snapshot.all(DaemonSet).values(),
    ]
    return [each for each in workloads if _may_be_rolling(each) or (troubled and each.ref in troubled)]


def _may_be_rolling(workload: Workload) -> bool:
    wanted = max(workload.desired, workload.status.replicas)
    if workload.kind != "Deployment":
        return workload.available < wanted
    if workload.status.updated_replicas < wanted:
        return True
    progress = workload.condition("Progressing") if workload.available < wanted else None
    return workload.available < wanted and not (progress and progress.reason == "NewReplicaSetAvailable")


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
        or _bad_revision(rollout, limits, context, was_bad=was_bad)
        or closed_gate(rollout, limits, context)
        or out_of_time(rollout, limits, context)
    )
    if account is None:
        # A failed pod's replacement has no finding until it has failed too.
        is_retrying = rollout.new.pods and not any(pod.is_ready for pod in rollout.new.pods)
        return UNDECIDED if was_bad and is_retrying and rollout.before and not rollout.troubles else None
    new, troubles = rollout.new, rollout.troubles
    verb = "fails" if account.cause == "bad-revision" else "is stalled"
    began = f"began at {format_time(rollout.began_at)}" if rollout.began_at else "is under way"
    old = sum(pod.is_ready for pod in rollout.old_pods)
    return Verdict(
        cause=account.cause,
        severity=Severity.WARNING,
        since=min(filter(None, (account.since, *(trouble.since for trouble in troubles))), default=None),
        summary=f"Rollout of {workload.kind} {workload.key} ({new.title}) {verb}: {account.why}",
        evidence=[
            *account.evidence,
            *_changes(rollout),
            *([f"The controller keeps these pods, so {rollout.waiting.title} waits."] if rollout.waiting else []),
            *(line for trouble in troubles[:1] for line in (f"{trouble.summary}.", *trouble.evidence[:3])),
            *(line for line in last_words(new.pods) if not _is_said(line, troubles[:1])),
            f"The rollout {began}. Ready: {sum(pod.is_ready for pod in new.pods)} of "
            f"{count_of(len(new.pods), 'new pod')}, and {count_of(old, 'old pod')}.",
        ],
        remedy=account.steps,
        explained_by=[RootOfMost(keys_of(troubles), below=Layer.WORKLOAD)]
        if troubles
        else [(Trouble.CANNOT_CREATE_PODS, workload.ref), (Trouble.SURPLUS, workload.ref)],
        workload=workload.ref,
        facts=_Facts(revision=new.name, up_since=all_up_since(troubles)),
    )


def _is_said(line: str, troubles: list[Finding]) -> bool:
    message = line.partition(": ")[2]
    return any(message in said for trouble in troubles for said in (trouble.summary, *trouble.evidence[:3]))


def _changes(rollout: Rollout) -> list[str]:
    if rollout.before is None:
        return ["Its old pods are not healthy either."] if rollout.old_pods else []
    title, changes = rollout.before.title, rollout.changes
    if rollout.is_restart:
        return [f"It is only a restart: nothing else differs from {title}."]
    if not changes:
        return [f"It differs from {title} only in fields that are not compared here, such as annotations."]
    more = [f"And {count_of(len(changes) - _MOST_CHANGES, 'more change')}."] if len(changes) > _MOST_CHANGES else []
    return [*(f"Since {title}, {change}." for change in changes[:_MOST_CHANGES]), *more]


def _bad_revision(
    rollout: Rollout, limits: RolloutFailingThresholds, context: Context, *, was_bad: bool
) -> Account | None:
    new = rollout.new
    blamed = [trouble for trouble in rollout.troubles if trouble.severity.is_alarm and rollout.could_cause(trouble)]
    if rollout.before is None or not blamed:
        return None
    names = {trouble.name for trouble in blamed}
    failing = [pod for pod in new.pods if pod.name in names]
    where = where_it_fails(blamed, new.pods, context)
    if len(failing) < len(healthy_pods(new, context)) and "architecture" not in where:
        return None
    since = min(filter(None, (pod_down_since(pod, context) for pod in failing)), default=None)
    if not rollout.before.pods and not was_bad:
        is_soon = since and rollout.began_at and since - rollout.began_at <= limits.soon_after
        if not is_soon or (not rollout.good and was_never_available(rollout.workload, list(new.pods), context)):
            return None
    why = in_its_words(blamed[0]) + (f" ({where})" if where else "")
    if fields := dict.fromkeys(change.field for change in rollout.changes):
        why += f"; changed: {some_of(fields, 3)}"
    steps = way_back(rollout, failing, context) if rollout.changes or rollout.waiting else comparison(rollout, context)
    return Account("bad-revision", since, why, [*steps, "To mend it instead:", *steps_of(blamed[0])])


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    workload = context.snapshot.get(finding.ref)
    rollout = rollout_of(workload, context) if isinstance(workload, Workload) else None
    if rollout is None:
        return []
    claims: list[TroubleOf] = [(trouble, pod.ref) for pod in rollout.new.pods for trouble in POD_TROUBLES]
    # Old pods that fail too are an outage of their own.
    is_to_blame = all(pod.is_ready for pod in rollout.old_pods)
    return [*claims, (Trouble.DOES_NOT_SERVE, finding.ref)] if is_to_blame else claims


ROLLOUT_FAILING = Rule[Workload](
    id=RolloutFailingThresholds.rule,
    applies_to="Deployment, StatefulSet, DaemonSet",
    when="The pods of its newest revision fail where those before did not, or its rollout has stopped moving. With no "
    "old pod left, the failures must have begun soon after the rollout. A workload that was only restarted, or whose "
    "old pods fail too, is never told to roll back.",
    causes=_CAUSES,
    thresholds=RolloutFailingThresholds,
    facts=_Facts,
    needs=("Pod",),
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.BAD_ROLLOUT,
    after=POD_TROUBLES,
    explains=_explains,
    layer=Layer.WORKLOAD,
)
