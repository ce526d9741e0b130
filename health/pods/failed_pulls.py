"""Pulls that fail, by registry, and whether the registry or one node is to blame."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble
from health.objects.pod import Pod
from health.pods.memo import once_per
from health.pods.shared_failures import Failure, failure_of, pods_with_findings
from health.pods.status import server_time
from health.util import lazy_re as re
from health.wordings.pull_errors import PullError, read_pull_error, registry_of, repository_of

# These can also come from one node's own resolver, route or trusted certificates.
_ON_THE_WAY = ("registry-dns", "registry-down", "tls")
_PULLED = re.compile(r'Successfully pulled image "([^"]+)"')
# A pull that was under way when the trouble began may still end well.
_UNDER_WAY = timedelta(seconds=30)


class FailedPull(NamedTuple):
    pod: Pod
    image: str
    error: PullError
    # Its cause is the error's detail.
    failure: Failure


class GoodPull(NamedTuple):
    pod: Pod
    at: datetime


@once_per_poll
def failed_pulls(context: Context) -> dict[str, list[FailedPull]]:
    """By registry, the oldest first."""
    pulls = defaultdict(list)
    for pod, finding in pods_with_findings(context, Trouble.CONTAINER_FAILS, where=lambda f: f.cause == "image-pull"):
        image, message = pod.container(finding.facts.container).image, finding.facts.message
        error = read_pull_error(message, image)
        # The finding's detail was read from the whole message, of which it keeps only a part.
        failure = failure_of(pod, finding.since, context, finding.detail or error.detail or "", message)
        pulls[registry_of(image)].append(FailedPull(pod, image, error, failure))
    return {host: sorted(each, key=lambda pull: (pull.failure.since, pull.pod.key)) for host, each in pulls.items()}


def good_pulls(host: str, since: datetime, context: Context) -> list[GoodPull]:
    return [pull for pull in _good_pulls(context).get(host, ()) if pull.at > since + _UNDER_WAY]


@once_per_poll
def _good_pulls(context: Context) -> dict[str, list[GoodPull]]:
    snapshot, pulls = context.snapshot, defaultdict(list)
    for event in snapshot.events_with_reason("Pulled"):
        pod, at = snapshot.pods.get(event.about.key), snapshot.last_seen(event)
        if pod and at and (pulled := _PULLED.match(event.message)):
            pulls[registry_of(pulled[1])].append(GoodPull(pod, at))
    return pulls


@once_per_poll
def pulls_that_blame_a_node(context: Context) -> list[Failure]:
    """Where only one node can't reach a registry, while others pull from it or this one reaches no other either."""
    alone = defaultdict(list)
    for host, pulls in failed_pulls(context).items():
        unreached = [pull for pull in pulls if pull.failure.cause in _ON_THE_WAY]
        nodes = {pull.pod.node for pull in unreached}
        if len(nodes) == 1 and not any(pull.error.is_server_error for pull in unreached):
            alone[nodes.pop()].append((host, unreached))
    return [
        pull.failure
        for node, hosts in alone.items()
        for host, pulls in hosts
        if _works_elsewhere(host, pulls, context) or (len(hosts) > 1 and _all_known(pulls, context))
        for pull in pulls
    ]


def _works_elsewhere(host: str, pulls: list[FailedPull], context: Context) -> bool:
    node, since = pulls[0].pod.node, pulls[0].failure.since
    if any(pull.pod.node != node for pull in good_pulls(host, since, context)):
        return True
    return any(
        not any("already present" in event.message for event in context.snapshot.events_about(pod))
        for pull in {pull.failure.workload: pull for pull in pulls}.values()
        for pod, started in _runs_of(pull, context)
        if pod.node != node and started and started > since and pod.controller == pull.pod.controller
    )


def _all_known(pulls: list[FailedPull], context: Context) -> bool:
    """Two mistyped hosts on one node are not that node's fault."""
    return all(was_pulled_before(pull, context) for pull in pulls)


@once_per(lambda pull: (pull.failure.workload, pull.image))
def was_pulled_before(pull: FailedPull, context: Context) -> bool:
    """Whether its workload has run an image from the same repository, which shows that the name is not mistyped."""
    return next(_runs_of(pull, context), None) is not None


def _runs_of(pull: FailedPull, context: Context) -> Iterator[tuple[Pod, datetime | None]]:
    """The pods of its workload that have run an image of that repository, each with the time that it started."""
    repository = repository_of(pull.image)
    for pod in context.snapshot.pods_of(pull.failure.workload):
        for status in pod.all_statuses:
            is_same = repository_of(pod.container(status.name).image) == repository
            if is_same and (status.state.running or status.last_run):
                yield pod, None if status.restart_count else server_time(pod, status.running_since, context)
