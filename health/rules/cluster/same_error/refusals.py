"""Workloads whose pods one policy, webhook, Pod Security level or LimitRange refuses."""

from collections import defaultdict
from collections.abc import Iterator

from health.engine.context import Context
from health.engine.rule import Cause
from health.engine.troubles import Trouble
from health.objects.meta import Ref
from health.pods.explanation import Explanation
from health.pods.shared_failures import Failure
from health.rules.cluster.same_error.groups import Group, Source
from health.text.saying import say
from health.util import lazy_re as re
from health.workloads.refusals import Refusal, refusals

# What differs from pod to pod in one policy's answer: quoted values, paths and images, and numbers.
_PARTICULARS = re.compile(r'"[^"]*"|<[^>]*>|\S*/\S*|\d+')
_OF_THE_NAMESPACE = {"pod-security": "pod-security", "limit-range": "limit-range", "quota": "quota-scope"}


def _groups(context: Context) -> Iterator[Group]:
    alike: defaultdict[tuple[str, str], list[Failure]] = defaultdict(list)
    for refusal in refusals(context).values():
        subject, since, reason = refusal
        # A culprit has a finding of its own, and an invalid field is each template's own mistake.
        if not reason.culprit and reason.said and not reason.said.startswith("is invalid"):
            alike[_refuser_and_error(refusal)].append(Failure(subject, subject, "", since))
    for (name, error), failures in alike.items():
        yield Group(Ref("Refusal", "", name), failures, error)


def _refuser_and_error(refusal: Refusal) -> tuple[str, str]:
    subject, _, reason = refusal
    if reason.cause in _OF_THE_NAMESPACE:
        return _OF_THE_NAMESPACE[reason.cause], subject.namespace
    # One webhook may enforce many policies, so its answers must be alike too.
    own_names = rf"\b({re.escape(subject.name)}(-\w*)*|{re.escape(subject.namespace)})(?![\w-])"
    return reason.denied_by or "admission", re.sub(rf"(?<!-){own_names}", "", _PARTICULARS.sub("", reason.said))


def _explain(group: Group, context: Context) -> Explanation:
    first = refusals(context)[group.failures[0].workload]
    finding = context.found.get(Trouble.CANNOT_CREATE_PODS, first.ref)
    step = say("If they were let in before, see what has changed in what refuses them. For {it:kind}:", it=first.ref)
    return Explanation(
        why=say("can't create pods: {why}", why=first.reason.why),
        steps=[step, *finding.texts.remedy] if finding else (),
        evidence=[say("For {it:kind}, the API server says: {error}", it=first.ref, error=first.reason.quoted(900))],
    )


REFUSAL = Source(
    Cause(
        "One policy, webhook, Pod Security level or LimitRange refuses the pods of all of them.",
        "If they were let in before, see what has changed in what refuses them. Otherwise change their pod templates.",
        title="one refusal blocking several workloads",
    ),
    _groups,
    _explain,
    (Trouble.CANNOT_CREATE_PODS,),
)
