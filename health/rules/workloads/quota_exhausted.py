"""`quota-exhausted`."""

from datetime import datetime
from typing import ClassVar

from health.engine.commands import describe, edit
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.troubles import REPORTING_LAG, Layer, Trouble, TroubleOf
from health.facts import Facts
from health.findings import Certainty, Finding, Severity
from health.objects.meta import Ref
from health.objects.quota import ResourceQuota
from health.pods.displacement import terminating_by_workload
from health.pods.requests import load_of
from health.text.parts import Text
from health.text.saying import joined, listed, quote, say
from health.util import lazy_re as re
from health.workloads.quota_shortages import (
    Shortage,
    as_it_stands,
    is_made_up_by,
    lacking,
    shortages_in,
    used_up,
)
from health.workloads.refusals import RETRY, Refusal, RefusalThresholds, refusals_by_culprit, workloads_named


class _Thresholds(RefusalThresholds, frozen=True):
    rule: ClassVar[str] = "quota-exhausted"


_CAUSES = {
    "refusing": Cause(
        "It refuses a workload's pods: it has no room for them, or needs a request or limit that they don't set.",
        "Raise it, or free some of it. For pods that lack a request or limit, set one.",
        title="quota refusing pods",
    ),
    "full": Cause(
        "No refusal is on record, but it is used up for something that a workload here lacks: pods, a Service, a "
        "claim, a Secret or a ConfigMap.",
        "If that object was meant to exist, raise the quota and apply the object again.",
        title="quota full",
        certainty=Certainty.LIKELY,
        severity="info",
    ),
}
_UNSET = re.compile(r"must specify (.*)")


class _Facts(Facts, frozen=True):
    # Whether terminating pods hold the room that is lacking.
    filled: bool = False


def _candidates(context: Context) -> list[Ref]:
    refusing = [culprit for culprit in refusals_by_culprit(context) if culprit.kind == ResourceQuota.kind]
    return list(dict.fromkeys([*refusing, *(quota.ref for quota in context.snapshot.all(ResourceQuota).values())]))


def _judge(subject: Ref, context: Context) -> Verdict | None:
    quota = context.snapshot.all(ResourceQuota).get(subject.key)
    if refused := refusals_by_culprit(context).get(subject):
        return _refusing(subject, quota, refused, context)
    for shortage, kind in used_up(quota) if quota else ():
        if workloads := lacking(kind, subject.namespace, context):
            full = say("{quota:Quota} is full for {what}", quota=subject, what=shortage.described(subject))
            missing = say("a {kind} is missing for {whom}", kind=kind, whom=workloads_named(workloads))
            line = say("No refusal is on record, but the quota lets no further {k} in that counts against it.", k=kind)
            return Verdict(
                cause="full",
                severity=Severity.INFO,
                summary=joined([full, missing], ", and "),
                evidence=[line],
                remedy=[say("See what uses it up:"), describe(subject, context), _CAUSES["full"].step],
                facts=_Facts(group_key=subject.key),
            )
    return None


def _refusing(subject: Ref, quota: ResourceQuota | None, refused: list[Refusal], context: Context) -> Verdict:
    since = refused[0].since
    severity = context.thresholds(_Thresholds, subject.namespace).severity(subject, since, context)
    whose = say("the pods of {whom}", whom=workloads_named([each.ref for each in refused]))
    # For each resource, the largest pod that was refused.
    asked = sorted(each for refusal in refused for each in shortages_in(refusal.reason.said))
    then = list({each.name: each for each in asked}.values())
    current = [as_it_stands(quota, each.name, each.requested) for each in then] if quota and quota.status.hard else then
    short = [each for each in current if each and each.used + each.requested > each.hard]
    evidence = [say("Refusing since {since}: {error}", since=since, error=refused[0].reason.quoted())]
    if short:
        names = listed(each.described(subject) for each in short)
        what = say("has no room in {names} for {whose}", names=names, whose=whose)
        steps = _to_make_room(subject, short, context)
    elif unset := next(filter(None, (_UNSET.search(each.reason.said) for each in refused)), None):
        resources = re.sub(r" for: [^;]*", "", unset[1]).replace("; ", ",").split(",")
        names = listed(quote(subject, each) for each in resources)
        what = say("refuses {whose}, which don't set {names}", whose=whose, names=names)
        steps = [
            say("Set {n} for every container, init containers too, or add a LimitRange that gives defaults.", n=names)
        ]
    elif then:
        names = listed(quote(subject, each.name) for each in then)
        what = say("refused {whose} for lack of {names}, and has room now", whose=whose, names=names)
        steps = [say("Wait for the next try, or bring it on by changing an annotation of the pods' direct owner.")]
    else:
        what = say("refuses {whose} until its usage has been counted", whose=whose)
        steps = [say("Check that the controller manager runs, and that every API of the cluster answers it.")]
    if quota is None and context.snapshot.knows(ResourceQuota.kind):
        evidence.append(say("It is not in this namespace now: it was deleted, or is OpenShift's ClusterResourceQuota."))
    filled_by = _filled_by(subject.namespace, short or then, since, context)
    return Verdict(
        cause="refusing",
        severity=severity,
        since=since,
        summary=say("{quota:Quota} {what}", quota=subject, what=what),
        evidence=evidence,
        remedy=[*steps, RETRY],
        explained_by=filled_by,
        workload=refused[0].ref if len(refused) == 1 else None,
        # The key keeps the incident the same as workloads come and go.
        facts=_Facts(group_key=subject.key, filled=bool(filled_by)),
    )


def _to_make_room(subject: Ref, short: list[Shortage], context: Context) -> list[Text]:
    asks = listed(quote(subject, f"{each.name} {each.shown(each.requested)}") for each in short)
    hard = listed(quote(subject, f"{each.name}={each.shown(each.used + each.requested)}") for each in short)
    return [
        say(
            "Each new pod needs {asks}. Free that much in the namespace, or ask for less. See what is used:", asks=asks
        ),
        describe(subject, context),
        say("Or raise the quota, if its owner agrees. One more pod takes about {hard}:", hard=hard),
        edit(subject, context),
    ]


def _filled_by(namespace: str, short: list[Shortage], since: datetime, context: Context) -> list[TroubleOf]:
    """The workloads whose terminating pods hold the room that is lacking, and did so from the start."""
    found: list[TroubleOf] = []
    for workload, leaving in terminating_by_workload(context).items() if short else ():
        surplus = context.found.get(Trouble.SURPLUS, workload) if workload.namespace == namespace else None
        if surplus and surplus.since <= since + REPORTING_LAG:
            held = load_of(leaving)
            if all(is_made_up_by(each, held.requests, held.limits) for each in short):
                found.append((Trouble.SURPLUS, workload))
    return found


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    workloads = [each.ref for each in refusals_by_culprit(context).get(finding.ref, ())]
    explained: list[TroubleOf] = [(Trouble.CANNOT_CREATE_PODS, workload) for workload in workloads]
    if not finding.facts_as(_Facts).filled:
        # Their terminating pods are not what is in the way.
        surpluses = [context.found.get(Trouble.SURPLUS, workload) for workload in workloads]
        explained += [each.trouble_of for each in surpluses if each and each.cause == "blocks-quota"]
    return explained


QUOTA_EXHAUSTED = Rule[Ref](
    id=_Thresholds.rule,
    kinds=("ResourceQuota",),
    when="A quota refuses pods, or is full for something that a workload in its namespace lacks. A full quota that "
    "keeps nothing out is not reported. If terminating pods hold the room, `terminating-surplus` is its root.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    facts=_Facts,
    candidates=_candidates,
    judge=_judge,
    reports=Trouble.USED_UP,
    after=(Trouble.SURPLUS,),
    explains=_explains,
    layer=Layer.DEPENDENCY,
)
