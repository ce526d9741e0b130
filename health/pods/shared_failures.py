"""What a shared cause asks about a failing pod: whose it is, and since when it fails."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from health.dependencies.onsets import onset_of
from health.engine.context import Context
from health.engine.troubles import POD_TROUBLES, Trouble, TroubleOf
from health.findings import Finding
from health.nodes.kubelet_liveness import silent_nodes
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.candidates import pod_in
from health.text.parts import Text
from health.text.saying import listed, quote, say
from health.text.words import count_of
from health.util import lazy_re as re

_SANDBOX_ID = re.compile(r"\b(?<!sha256:)[0-9a-f]{64}\b")


class Failure(NamedTuple):
    pod: Ref
    workload: Ref
    node: str
    since: datetime
    # What the error says is wrong, in the terms of the rule that asks. Empty if it doesn't say.
    cause: str = ""
    error: str = ""


def failure_of(pod: Pod, since: datetime, context: Context, cause: str = "", error: str = "") -> Failure:
    """A pod with no workload counts as a workload of its own."""
    return Failure(pod.ref, context.snapshot.top_owner(pod) or pod.ref, pod.node, since, cause, error)


def pods_with_findings(
    context: Context, *troubles: Trouble, where: Callable[[Finding], object]
) -> Iterator[tuple[Pod, Finding]]:
    """Those whose status is up to date."""
    silent, snapshot = silent_nodes(context), context.snapshot
    for trouble in troubles:
        for finding in [each for each in context.found.all(trouble) if each.node not in silent and where(each)]:
            if (pod := pod_in(finding, snapshot)) and pod.spec.node_name not in silent:
                yield pod, finding


def failing_since(pod: Pod, finding: Finding, context: Context) -> datetime:
    """A crash loop's finding may date only from its last exit."""
    onset = onset_of(pod, context) if finding.trouble is Trouble.CONTAINER_FAILS else None
    return min(finding.since, onset or finding.since)


def has_alarm(pod: Ref, context: Context) -> bool:
    return any((found := context.found.get(trouble, pod)) and found.severity.is_alarm for trouble in POD_TROUBLES)


def must_alarm(earlier: Finding | None, failures: Iterable[Failure], context: Context) -> bool:
    """A root stays an alarm, and is one as soon as a symptom is: otherwise the mail would name the symptom."""
    return bool(earlier and earlier.severity.is_alarm) or any(has_alarm(each.pod, context) for each in failures)


def workloads_in(failures: Iterable[Failure]) -> set[Ref]:
    return {failure.workload for failure in failures}


def shared_since(failures: Iterable[Failure], workloads: int) -> datetime:
    """When that many workloads had begun to fail, or all of them if there are fewer."""
    firsts: dict[Ref, datetime] = {}
    for failure in sorted(failures, key=lambda each: each.since):
        firsts.setdefault(failure.workload, failure.since)
    return list(firsts.values())[: max(workloads, 1)][-1]


def extent_of(failures: Collection[Failure]) -> str:
    pods = {failure.pod for failure in failures}
    return f"{count_of(len(pods), 'pod')} of {count_of(len(workloads_in(failures)), 'workload')}"


def workloads_line(failures: Collection[Failure]) -> Text:
    return say("Affected: {workloads}.", workloads=listed(workloads_in(failures), 8, "kind"))


def error_line(failure: Failure) -> Text:
    # Each try has a new sandbox id, which would reword the finding at every poll.
    error = quote(failure.pod, _SANDBOX_ID.sub("…", failure.error))
    return say("For {pod:pod}, the kubelet reports: {error}", pod=failure.pod, error=error)


def findings_on(failures: Iterable[Failure]) -> list[TroubleOf]:
    """For `Rule.explains`."""
    return [(trouble, pod) for pod in dict.fromkeys(failure.pod for failure in failures) for trouble in POD_TROUBLES]
