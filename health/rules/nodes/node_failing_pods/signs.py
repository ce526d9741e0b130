"""The failures that may be a node's doing: their error points at it, or their siblings do well elsewhere."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from health.engine.context import Context
from health.engine.troubles import POD_TROUBLES, Trouble
from health.findings import Finding
from health.nodes.reboots import last_reboot
from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.pod import UNREADY_PODS, Pod
from health.pods.claims import has_not_begun
from health.pods.events import last_event, latest_event
from health.pods.failed_pulls import pulls_that_blame_a_node
from health.pods.own_faults import OWN_FAULTS
from health.pods.shared_failures import Failure, failing_since, failure_of, pods_with_findings
from health.pods.status import on_silent_node, server_time
from health.wordings import node_errors
from health.wordings.pull_errors import read_pull_error

_SET_UP_ERRORS = (
    "FailedCreatePodSandBox",
    "FailedCreatePodContainer",
    "NetworkNotReady",
    "FailedPrepareDynamicResources",
    "FailedMount",
)
# The kubelet takes these steps only once the pod is set up.
_AFTER_SET_UP = ("Pulling", "Pulled", "Created", "Started")
_VOLUME_ERRORS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
# A reboot replaces each sandbox once.
_SANDBOXES_KILLED = 3
_LATELY = timedelta(minutes=20)
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "openshift-kube-scheduler")


class Suspect(NamedTuple):
    """A failing pod. The failure's cause is only what the program's own words hint at."""

    pod: Pod
    finding: Finding
    failure: Failure


def pointing_failures(context: Context) -> dict[str, list[Failure]]:
    """By node, one for each pod. A missing driver's name follows the cause, as in `storage-driver/NAME`."""
    pulls = (failure._replace(cause="network") for failure in pulls_that_blame_a_node(context))
    by_pod = {
        failure.pod: failure
        for failure in (
            *pulls,
            *_in_control_plane(context),
            *_in_sandboxes(context),
            *_in_set_up(context),
            *_in_findings(context),
        )
    }
    by_node = defaultdict(list)
    for failure in sorted(by_pod.values(), key=lambda each: (each.since, each.pod)):
        by_node[failure.node].append(failure)
    return by_node


def _is_unexplained(finding: Finding) -> bool:
    """It is on a node, and is not put down to something that it needs."""
    return finding.node != "" and not finding.facts.blames


def _in_control_plane(context: Context) -> Iterator[Failure]:
    by_node: defaultdict[str, dict[str, Failure]] = defaultdict(dict)
    for pod, finding in pods_with_findings(
        context, Trouble.PROBE_FAILS, Trouble.CONTAINER_FAILS, where=lambda each: each.name.startswith(_CONTROL_PLANE)
    ):
        if pod.is_mirror and finding.severity.is_alarm and finding.cause != "image-pull":
            by_node[pod.node][pod.name] = failure_of(
                pod, failing_since(pod, finding, context), context, "control-plane"
            )
    for node, failures in by_node.items():
        earlier = context.earlier.get(Trouble.BREAKS_ITS_PODS, Ref("Node", "", node))
        # The other two both exit when a slow API server costs them their Leases.
        is_core = all(any(name.startswith(part) for name in failures) for part in ("etcd", "kube-apiserver"))
        if is_core or len(failures) >= 3 or (earlier and earlier.cause == "control-plane"):
            yield from failures.values()


def _in_sandboxes(context: Context) -> Iterator[Failure]:
    """Pods whose containers run, and are stopped because their sandbox has died under them."""
    snapshot = context.snapshot
    for event in snapshot.events_with_reason("SandboxChanged"):
        finding = context.found.get(Trouble.CONTAINER_FAILS, event.about)
        pod, first, last = snapshot.pods.get(event.about.key), snapshot.first_seen(event), snapshot.last_seen(event)
        if not (pod and finding and first and last) or finding.cause not in ("crash-loop", "recurring"):
            continue
        reboot = last_reboot(pod.node, context)
        goes_on = context.now - last <= _LATELY and not (reboot and reboot.is_near(last))
        if goes_on and event.occurrences >= _SANDBOXES_KILLED and event in snapshot.events_about(pod):
            yield failure_of(pod, first, context, "sandbox", event.message)


def _in_set_up(context: Context) -> Iterator[Failure]:
    """Read from events, as a pod that is not set up has no finding in its first minute."""
    snapshot = context.snapshot
    for key in {event.about.key for reason in _SET_UP_ERRORS for event in snapshot.events_with_reason(reason)}:
        pod = snapshot.indexed(UNREADY_PODS).get(key)
        if pod is None or on_silent_node(pod, context) or not (errors := _set_up_errors(pod, context)):
            continue
        last = latest_event(errors, context)
        own = context.found.get(Trouble.CONTAINER_FAILS, pod.ref)
        if last and (cause := _cause_in(last)) and not (own and own.cause == "memory-limit-too-low"):
            firsts = [snapshot.first_seen(event) for event in errors if _cause_in(event)]
            yield failure_of(pod, min(filter(None, firsts), default=context.now), context, cause, last.message)


def _set_up_errors(pod: Pod, context: Context) -> list[Event]:
    """Those that the pod has not got past."""
    snapshot, statuses = context.snapshot, pod.all_statuses
    ended = [server_time(pod, status.last_run.finished_at, context) for status in statuses if status.last_run]
    if any(status.state.running for status in statuses) or not (ended or has_not_begun(pod)):
        return []
    events = snapshot.events_about(pod)
    steps = [snapshot.last_seen(event) for event in events if event.reason in _AFTER_SET_UP]
    passed_at = max(filter(None, (*ended, *steps)), default=None)
    errors = [event for event in events if event.reason in _SET_UP_ERRORS]
    return [event for event in errors if not passed_at or (snapshot.last_seen(event) or passed_at) > passed_at]


def _cause_in(event: Event) -> str:
    is_mount = event.reason == "FailedMount"
    return (node_errors.cause_in_mount_error if is_mount else node_errors.cause_in_error)(event.message)


def _in_findings(context: Context) -> Iterator[Failure]:
    troubles = (Trouble.CONTAINER_FAILS, Trouble.LACKS_A_VOLUME, Trouble.LINGERING)
    for pod, finding in pods_with_findings(
        context, *troubles, where=lambda each: each.cause != "crash-loop" and _is_unexplained(each)
    ):
        cause, error = _pointed_at(pod, finding, context)
        if cause:
            yield failure_of(pod, finding.since, context, cause, error)


def _pointed_at(pod: Pod, finding: Finding, context: Context) -> tuple[str, str]:
    error = finding.facts.message
    if finding.cause == "driver-missing":
        return f"storage-driver/{finding.facts.group_key}", _last_said(pod, _VOLUME_ERRORS, context)
    if finding.trouble is Trouble.LINGERING and finding.cause in ("network", "runtime"):
        return finding.cause, _last_said(pod, ("FailedKillPod",), context)
    if finding.cause in ("oom-killed", "recurring"):
        return "memory" if finding.detail == "node" else "", ""
    if finding.cause == "image-pull":
        return read_pull_error(error, pod.container(finding.facts.container).image).node_fault, error
    is_start_error = finding.cause == "start-error" and finding.detail is None
    return node_errors.cause_in_start_error(error) if is_start_error else "", error


def _last_said(pod: Pod, reasons: tuple[str, ...], context: Context) -> str:
    event = last_event(pod, context, *reasons)
    return event.message if event else ""


def troubled_pods(context: Context) -> dict[str, list[tuple[Pod, Finding]]]:
    """By node, each with its most telling finding."""
    firsts: dict[str, tuple[Pod, Finding]] = {}
    for pod, finding in pods_with_findings(context, *POD_TROUBLES, where=_is_unexplained):
        before = firsts.get(key := pod.key)
        if before is None or finding.severity.rank > before[1].severity.rank:
            firsts[key] = pod, finding
    by_node = defaultdict(list)
    for key in sorted(firsts):
        by_node[firsts[key][0].node].append(firsts[key])
    return by_node


def could_be_the_nodes(pod: Pod, finding: Finding, context: Context) -> bool:
    if finding.detail == "architecture":
        return True
    if not OWN_FAULTS.isdisjoint((finding.cause, finding.detail)):
        return False
    if finding.trouble is not Trouble.PENDING:
        return not node_errors.is_the_pods_own(finding.facts.message)
    # A volume that the node fails to mount has a finding of its own. What is left is a missing Secret or claim.
    is_held_up = context.found.get(Trouble.CONTAINER_FAILS, pod.ref) or _last_said(pod, _VOLUME_ERRORS, context)
    return not is_held_up and not node_errors.is_the_pods_own(_last_said(pod, _SET_UP_ERRORS, context))


def as_suspect(pod: Pod, finding: Finding, context: Context) -> Suspect:
    outputs = [run.output for status in pod.all_statuses if (run := status.last_run) and run.exit_code and run.output]
    said = next(iter(outputs), "") or _last_said(pod, ("Unhealthy",), context)
    hint = "storage-driver" if finding.trouble is Trouble.LACKS_A_VOLUME else node_errors.hint_in_output(said)
    return Suspect(pod, finding, failure_of(pod, failing_since(pod, finding, context), context, hint, said))
