"""The objects that pods need and that are not there. Only errors tell: no Secret is ever read."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.objects.event import Event
from health.objects.index import Subset
from health.objects.meta import Ref
from health.objects.pod import UNREADY_PODS, Pod
from health.objects.workloads import Workload
from health.pods.claims import has_not_begun
from health.pods.displacement import scheduler_refusal
from health.pods.events import last_event, latest_event
from health.pods.status import on_silent_node
from health.util import lazy_re as re
from health.wordings.pull_errors import read_pull_error
from health.wordings.refusals import absent_object
from health.workloads.outage_timing import pod_down_since
from health.workloads.refusals import refusals

_KINDS = {"secret": "Secret", "configmap": "ConfigMap", "persistentvolumeclaim": "PersistentVolumeClaim"}
# Without `?a`, IGNORECASE also takes some letters beyond ASCII, and such a word is not in `_KINDS`.
_NOT_FOUND = re.compile(r'(?<![\w.])(?a:(secret|configmap|persistentvolumeclaim))s? "([^"]+)" not found', re.IGNORECASE)
# A CSI driver's Secret need not be in the pod's namespace.
_ELSEWHERE = re.compile(r"secret \S+ in the namespace (\S+)")
_NO_ENV_KEY = re.compile(r"couldn't find key (\S+) in (?a:(Secret|ConfigMap)) \S+/(\S+)", re.IGNORECASE)
_NO_FILE_KEY = re.compile(r"references non-existent (secret|config) key: ([\w.-]+)")
_VOLUME = re.compile(r'for volume "([^"]+)"')
_NO_PULL_SECRETS = re.compile(r"Unable to retrieve some image pull secrets \(([^)]*)\)")
_SET_UP_FAILURES = ("FailedMount", "FailedCreatePodSandBox")
# The kubelet repeats an error every two minutes, but writes only one of a pod's events in five. One that was never
# repeated is outdated in half the time.
_OUTDATED = timedelta(minutes=20)


class Need(NamedTuple):
    """A pod, or a workload whose pods are refused, that is held up by an absent object."""

    absent: Ref
    # The key that is missing, if the object itself is there.
    key: str
    said: str
    since: datetime
    # The pod itself if it has no owner.
    workload: Ref
    pod: Pod | None = None
    # The registry denies the pull, and this is only the likely reason.
    is_pull_secret: bool = False


class _Lack(NamedTuple):
    absent: Ref
    key: str
    said: str
    is_pull_secret: bool = False


def _may_lack_something(pod: Pod) -> bool:
    if not pod.node:
        return bool(_named_in(scheduler_refusal(pod), pod.namespace))
    waits = [status.state.waiting for status in pod.all_statuses]
    return any(wait and wait.reason != "CrashLoopBackOff" for wait in waits)


_MAY_LACK_SOMETHING = Subset(Pod, where=_may_lack_something, within=UNREADY_PODS)


@once_per_poll
def needs_by_object(context: Context) -> dict[Ref, list[Need]]:
    """The oldest need of each comes first."""
    needs = [
        Need(each.reason.culprit, "", each.reason.said, each.since, each.ref)
        for each in refusals(context).values()
        if each.reason.cause == "reference" and each.reason.culprit
    ]
    for pod in context.snapshot.indexed(_MAY_LACK_SOMETHING).values():
        for lack in _lacks_of(pod, context):
            owner = context.snapshot.top_owner(pod) or pod.ref
            since = _since(pod, lack, context)
            needs.append(Need(lack.absent, lack.key, lack.said, since, owner, pod, lack.is_pull_secret))
    by_object = defaultdict(list)
    for need in sorted(needs, key=lambda each: (each.since, each.workload, each.said)):
        by_object[need.absent].append(need)
    return dict(by_object)


def _lacks_of(pod: Pod, context: Context) -> Iterator[_Lack]:
    if not pod.node:
        # The scheduler's answer stays on the pod for a moment after the claim is made.
        yield from _still_absent(scheduler_refusal(pod), pod, context)
        return
    if on_silent_node(pod, context):
        return
    waits = [status.state.waiting for status in pod.all_statuses if status.state.waiting]
    for wait in waits:
        if wait.reason in ("CreateContainerConfigError", "RunContainerError"):
            yield from _named_in(wait.message, pod.namespace)
    if has_not_begun(pod):
        for event in _set_up_failures(pod, context):
            yield from _still_absent(event.message, pod, context)
            yield from _keys_of_volume(event.message, pod, context)
    elif pod.spec.image_pull_secrets and any("ImagePull" in wait.reason for wait in waits):
        yield from _pull_secrets(pod, context)


def _still_absent(message: str, pod: Pod, context: Context) -> list[_Lack]:
    return [each for each in _named_in(message, pod.namespace) if not context.snapshot.get(each.absent)]


@lru_cache(maxsize=1024)
def _named_in(message: str, own_namespace: str) -> tuple[_Lack, ...]:
    namespace = elsewhere[1] if (elsewhere := _ELSEWHERE.search(message)) else own_namespace
    lacks = [(Ref(_KINDS[kind.lower()], namespace, name), "") for kind, name in _NOT_FOUND.findall(message)]
    lacks += [(Ref(_KINDS[kind.lower()], namespace, name), key) for key, kind, name in _NO_ENV_KEY.findall(message)]
    lacks += [(absent, "")] if (absent := absent_object(message, namespace)) else []
    return tuple(_Lack(absent, key, message) for absent, key in lacks)


def _set_up_failures(pod: Pod, context: Context) -> list[Event]:
    """The latest error of each volume and of the sandbox, unless the kubelet has got further since."""
    snapshot = context.snapshot
    latest: dict[str, tuple[datetime, Event]] = {}
    events = [(snapshot.last_seen(each) or context.now, each.name, each) for each in snapshot.events_about(pod)]
    for at, _, event in sorted(events, key=lambda each: each[:2]):
        if event.reason in ("Pulling", "Pulled", "FailedCreatePodSandBox"):
            latest = {}
        if event.reason in _SET_UP_FAILURES:
            volume = _VOLUME.search(event.message)
            latest[volume[1] if volume else ""] = (at, event)
    newest = max((at for at, _ in latest.values()), default=context.now)
    return [event for at, event in latest.values() if newest - at <= _OUTDATED / (2 if event.occurrences == 1 else 1)]


def _keys_of_volume(message: str, pod: Pod, context: Context) -> Iterator[_Lack]:
    """The error names only the volume, and only the pod's template says which object that is."""
    lacking, named = _NO_FILE_KEY.search(message), _VOLUME.search(message)
    if not (lacking and named and pod.controller):
        return
    owner = context.snapshot.get(pod.controller) or context.snapshot.get(context.snapshot.top_owner(pod) or pod.ref)
    for volume in owner.spec.template.spec.volumes if isinstance(owner, Workload) and owner.spec.template else ():
        if volume.name == named[1] and volume.secret:
            yield _Lack(Ref("Secret", pod.namespace, volume.secret.secret_name), lacking[2], message)
        elif volume.name == named[1] and volume.config_map:
            yield _Lack(Ref("ConfigMap", pod.namespace, volume.config_map.name), lacking[2], message)


def _pull_secrets(pod: Pod, context: Context) -> Iterator[_Lack]:
    """Many pods name one that is missing and need none. It matters only if a pull is denied and no other is left."""
    events, warning = context.snapshot.events_about(pod), last_event(pod, context, "FailedToRetrieveImagePullSecret")
    listed = _NO_PULL_SECRETS.search(warning.message) if warning else None
    if not listed or not {each.name for each in pod.spec.image_pull_secrets} <= set(listed[1].split(", ")):
        return
    errors = [status.state.waiting.message for status in pod.all_statuses if status.state.waiting]
    if pull := latest_event([each for each in events if each.message.startswith("Failed to pull")], context):
        errors.append(pull.message)
    if next(filter(None, (read_pull_error(error).detail for error in errors)), None) == "denied":
        for name in listed[1].split(", "):
            yield _Lack(Ref("Secret", pod.namespace, name), "", listed.string, is_pull_secret=True)


def _since(pod: Pod, lack: _Lack, context: Context) -> datetime:
    """The first such error, which can be long after the pod was made: it may have waited for a node or an image."""
    firsts = [context.snapshot.first_seen(e) for e in context.snapshot.events_about(pod) if lack.said in e.message]
    scheduled = pod.condition("PodScheduled")
    marks = [pod_down_since(pod, context), scheduled.last_transition_time if scheduled else None]
    return max(filter(None, (*marks, min(filter(None, firsts), default=None))), default=context.now)
