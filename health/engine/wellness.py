"""What the present state of a finding's object says about its trouble."""

from collections.abc import Collection
from datetime import datetime, timedelta

from health.engine.context import Context
from health.engine.endings import Ending
from health.engine.troubles import Trouble
from health.findings import Finding
from health.nodes.kubelet_liveness import is_silent
from health.objects.cron_job import CronJob
from health.objects.custom_kinds import as_owner, is_custom
from health.objects.custom_resource import CUSTOM_BY_NAME, CustomResource
from health.objects.kinds import SPECS
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.owner import Owner
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.storage import PersistentVolumeClaim
from health.objects.workloads import DaemonSet, Job, Workload
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.rules.catalogue import RULES
from health.workloads.custom_status import Ailment, Standing, standing_of
from health.workloads.job_runs import completion_of, failure_of, last_success
from health.workloads.owners import replicas_of, workload_at
from health.workloads.pod_findings import pods_of

# These are of an object that is only named in an error, and need never have existed.
_NEED_NO_OBJECT = (Trouble.MISSING, Trouble.USED_UP)
_BETWEEN_PODS = timedelta(minutes=2)


def _if_well(is_well: object) -> Ending:
    return Ending.RECOVERED if is_well else Ending.UNCONFIRMED


class Wellness:
    """Of one poll."""

    def __init__(self, context: Context) -> None:
        self._context, self._snapshot = context, context.snapshot
        # A storm ends the findings of many pods of one workload at once.
        self._of_workloads: dict[Ref, Ending] = {}
        self._newest_working: dict[Ref, datetime | None] = {}

    def of(self, finding: Finding) -> Ending | None:
        """`UNCONFIRMED` if it is not well now, and None if the object has no state that could tell."""
        subject = self._snapshot.get(finding.ref)
        if finding.rule in self._context.policy.checks:
            return Ending.DELETED if subject is None else Ending.RECOVERED
        if finding.trouble in _NEED_NO_OBJECT:
            return None
        if isinstance(subject, CustomResource) and isinstance(how := standing_of(subject), Ailment) and how.is_over:
            return Ending.EXPIRED
        if (is_mended := RULES[finding.rule].is_mended(finding, self._context)) is not None:
            return _if_well(is_mended)
        if finding.kind == Pod.kind:
            return self._of_pod(finding, subject if isinstance(subject, Pod) else None)
        # An owner such as `StatefulSet.apps.kruise.io` has findings without being read.
        was_read = is_custom(finding.kind) and finding.ref != finding.workload
        if self._is_gone(finding.ref) or (was_read and subject is None):
            return Ending.DELETED
        match subject:
            case Node() if subject.ready_status != "True" or is_silent(subject.name, self._context):
                return Ending.UNCONFIRMED
            case Node():
                # Such a node was Ready all along.
                return None if finding.trouble is Trouble.BREAKS_ITS_PODS else Ending.RECOVERED
            case PersistentVolumeClaim():
                return _if_well(subject.status.phase == "Bound")
            case Service():
                return _if_well(self._snapshot.service_index.served_ports(subject))
            case CustomResource() if subject.replicas == 0:
                return Ending.SCALED_TO_ZERO
            case CustomResource() if standing_of(subject) is Standing.AT_REST:
                return Ending.SUSPENDED
            case Workload() | CronJob():
                return self._of_owner(subject.ref, finding)
        return self._of_owner(finding.ref, finding) if finding.ref == finding.workload else None

    def is_shown_to_work(self, root: Finding, symptoms: Collection[Finding], has_one_recovered: bool) -> bool:
        """For a root whose own state can't tell.

        A Secret or a quota matters only to what it held up. A registry, a webhook or a node may still be broken for
        others, so a pod that needed it must have started.
        """
        if root.kind == Node.kind:
            pods = list(self._snapshot.pods_on(root.name))
        elif not symptoms:
            return root.ref == self._context.cluster or self._snapshot.get(root.ref) is not None
        elif root.ref == self._context.cluster or root.namespace:
            return has_one_recovered
        else:
            pods = [pod for ref in {each.workload or each.ref for each in symptoms} for pod in self._pods_behind(ref)]
        return any(self._has_started_since(pod, root.since) for pod in pods)

    def _has_started_since(self, pod: Pod, moment: datetime) -> bool:
        """A short run can succeed without ever being Ready."""
        ends = [status.state.terminated.finished_at for status in pod.all_statuses if status.state.terminated]
        times = [readiness_changed_at(pod, self._context), *(server_time(pod, end, self._context) for end in ends)]
        return self._works(pod) and any(time and time > moment for time in times)

    def _pods_behind(self, ref: Ref) -> list[Pod]:
        pod = self._snapshot.get(ref)
        return [pod] if isinstance(pod, Pod) else pods_of(ref, self._context)

    def _is_gone(self, ref: Ref) -> bool:
        obj = self._snapshot.get(ref)
        return obj.is_terminating if obj else ref.kind in SPECS and self._snapshot.knows(ref.kind)

    def _works(self, pod: Pod) -> bool:
        is_serving = pod.is_serving and not on_silent_node(pod, self._context)
        return is_serving or pod.status.phase == "Succeeded"

    def _of_pod(self, finding: Finding, pod: Pod | None) -> Ending:
        # The trouble is that the pod would not go, so its going is the recovery.
        if finding.trouble is Trouble.LINGERING:
            return _if_well(not (pod and pod.is_terminating))
        if pod and not pod.is_terminating and pod.status.phase != "Failed":
            return _if_well(self._works(pod))
        if finding.workload is None:
            has_failed = finding.is_past_event or (pod and not pod.is_terminating)
            return Ending.EXPIRED if has_failed else Ending.DELETED
        # A pod that has gone is well only through its workload.
        ending = self._of_owner(finding.workload, finding)
        if finding.workload.kind != DaemonSet.kind or ending not in (Ending.RECOVERED, Ending.UNCONFIRMED):
            return ending
        # A DaemonSet's pod serves its own node alone.
        if finding.node and self._is_gone(Ref(Node.kind, "", finding.node)):
            return Ending.DELETED
        successors = [each for each in self._snapshot.pods_on(finding.node) if each.controller == finding.workload]
        return Ending.RECOVERED if any(map(self._works, successors)) else ending

    def _of_owner(self, ref: Ref, finding: Finding) -> Ending:
        owner = self._snapshot.get(ref)
        if self._is_gone(ref):
            return Ending.DELETED
        if isinstance(owner, Job) and failure_of(owner):
            return Ending.EXPIRED
        if isinstance(owner, Job):
            return _if_well(completion_of(owner) or self._has_run_again(ref, finding))
        if isinstance(owner, CronJob):
            succeeded_at = last_success(ref, self._context)
            is_well = (succeeded_at and succeeded_at >= finding.since) or self._has_run_again(ref, finding)
            return Ending.SUSPENDED if owner.spec.suspend and not is_well else _if_well(is_well)
        if ref not in self._of_workloads:
            self._of_workloads[ref] = self._of_replicas(ref)
        is_open = self._of_workloads[ref] is Ending.UNCONFIRMED
        return Ending.DELETED if is_open and self._has_vanished(ref, finding) else self._of_workloads[ref]

    def _has_vanished(self, owner: Ref, finding: Finding) -> bool:
        """For an owner of another kind. If that is not read, it may only be between two pods, so it is given time."""
        snapshot, now = self._snapshot, self._context.now
        if owner.kind in SPECS or self._resource_of(owner):
            return False
        if any(not each.is_terminating for each in snapshot.children_of(owner)):
            return False
        _, ended_at = snapshot.unconfirmed.get(finding.id, (finding, now))
        return snapshot.reads_owners_like(owner) or now - ended_at >= _BETWEEN_PODS

    def _resource_of(self, owner: Ref) -> CustomResource | None:
        """By name, since no pod may be left to give its group."""
        for each in self._snapshot.indexed(CUSTOM_BY_NAME).get(owner.name, {}).values():
            if as_owner(each.kind) == owner.kind and each.namespace in ("", owner.namespace):
                return each
        return None

    def _of_replicas(self, ref: Ref) -> Ending:
        """An owner that we don't read is judged by its pods alone."""
        owner = workload_at(ref, self._context)
        everyone = replicas_of(owner, self._context) if owner else pods_of(ref, self._context)
        pods = [pod for pod in everyone if not pod.is_terminating and pod.status.phase != "Failed"]
        resource = None if ref.kind in SPECS else self._resource_of(ref)
        if resource and resource.is_terminating:
            return Ending.DELETED
        if owner is None and resource and (resource.replicas == 0 or resource.is_paused):
            return Ending.SCALED_TO_ZERO if resource.replicas == 0 else Ending.SUSPENDED
        if owner is None:
            return _if_well(pods and all(map(self._works, pods)))
        if not owner.desired:
            if isinstance(owner, Owner) and not owner.resource and not pods:
                # Its pods are going, and only their end will tell whether others follow.
                is_empty = any(not each.is_terminating for each in self._snapshot.children_of(ref))
                return Ending.SCALED_TO_ZERO if is_empty and owner.has_replica_sets else Ending.UNCONFIRMED
            if isinstance(owner, Owner) and not owner.has_replica_sets and owner.spec.paused:
                return Ending.SUSPENDED
            return Ending.SCALED_TO_ZERO
        # A DaemonSet's pod is not missed on a node that is away.
        away = [pod for pod in pods if on_silent_node(pod, self._context)] if isinstance(owner, DaemonSet) else []
        is_full = owner.available > 0 and owner.available + len(away) >= owner.desired
        return _if_well(is_full and sum(map(self._works, pods)) == len(pods) - len(away))

    def _has_run_again(self, owner: Ref, finding: Finding) -> bool:
        if owner not in self._newest_working:
            made = (pod.metadata.creation_timestamp for pod in pods_of(owner, self._context) if self._works(pod))
            self._newest_working[owner] = max(filter(None, made), default=None)
        made_at = self._newest_working[owner]
        return made_at is not None and made_at > finding.since
