"""A workload's latest rollout, set against the last revision that worked."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.json import encode

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.pod import Pod
from health.objects.workloads import StatefulSet, Workload
from health.pods.claims import is_multi_attach
from health.pods.displacement import scheduler_refusal
from health.pods.scale_ups import may_get_a_node
from health.pods.status import on_silent_node
from health.whatif.needs import port_bindings, untolerated
from health.wordings.node_errors import is_the_nodes_own
from health.wordings.pull_errors import read_pull_error, repository_of
from health.wordings.scheduler import read_refusal
from health.workloads.differences import Difference, differences
from health.workloads.owners import replicas_of
from health.workloads.pod_findings import findings_on
from health.workloads.revisions import Revision, revisions_of
from health.workloads.served_revisions import has_served, serves

_PLACING = {"resources", "placement", "ports", "volume", "container", "labels"}
_PULLING = {"image", "container", "pull-secrets", "account", "placement"}
# By cause of `pods-refused`. Any change may offend a policy or a webhook.
_REFUSED_FOR = {
    "pod-security": {"security", "container", "volume", "ports", "probe", "account"},
    "quota": {"resources", "container"},
    "limit-range": {"resources", "container"},
    "reference": {"account", "placement"},
}
_NOT_ABOUT_THE_TAG = ("denied", "rate-limit", "registry-dns", "registry-down", "tls")
_OF_ITS_SURROUNDINGS = ("too-many-connections", "read-only-database", "disk-full")


@dataclass(frozen=True, slots=True)
class Rollout:
    workload: Workload
    new: Revision
    older: list[Revision]
    # A later revision that gets no pod, because the controller keeps the failing ones of `new`.
    waiting: Revision | None
    # The revision to go back to: the last that was seen to serve. None also if the old pods fail too.
    good: Revision | None
    # The revision to compare with: `good`, or else the last that is not known to have failed.
    before: Revision | None
    # What differs from that, apart from a restart.
    changes: list[Difference]
    is_restart: bool
    # The findings on the new revision's pods.
    findings: list[Finding]

    @property
    def old_pods(self) -> list[Pod]:
        return [pod for revision in self.older for pod in revision.pods]

    @property
    def has_completed(self) -> bool:
        progress = self.workload.condition("Progressing")
        return progress is not None and progress.reason == "NewReplicaSetAvailable" and not self.old_pods

    @property
    def began_at(self) -> datetime | None:
        if not self.new.is_reused:
            return self.new.created_at
        return min(filter(None, (pod.metadata.creation_timestamp for pod in self.new.pods)), default=None)

    def could_cause(self, finding: Finding) -> bool:
        """Whether what changed bears on the fault. A new env variable fills no node, and stops no pull."""
        topics = {change.topic for change in self.changes}
        error = finding.facts.message
        if finding.facts.blames or finding.detail == "node":
            return False
        if finding.detail in _OF_ITS_SURROUNDINGS:
            return any(change.may_bring_a_host for change in self.changes)
        if read_pull_error(error).is_local if finding.cause == "image-pull" else is_the_nodes_own(error):
            return False
        if finding.trouble is Trouble.CANNOT_CREATE_PODS and finding.cause in _REFUSED_FOR:
            return bool(topics & _REFUSED_FOR[finding.cause])
        if finding.trouble is Trouble.LACKS_A_VOLUME:
            return "volume" in topics and finding.cause != "multi-attach"
        if finding.trouble is Trouble.PENDING:
            return bool(topics & (_PLACING if not finding.node else {"volume", "container", "account"}))
        if finding.cause in ("image-pull", "image-decryption"):
            if finding.detail in _NOT_ABOUT_THE_TAG:
                return any(change.topic in _PULLING and not _is_new_tag(change) for change in self.changes)
            return bool(topics & _PULLING)
        # It ran well until something that it calls went away. But with no readiness probe, any rollout completes.
        if self.has_completed and finding.detail in ("dependency", "dns"):
            return bool(topics & {"env", "command"})
        return not self.is_restart

    def brings(self, name: str) -> bool:
        """Whether the new template has that name in it, as of a Secret or a key, and the one before has not."""
        old = self.before.template if self.before else None
        return encode(name) in encode(self.new.template) and encode(name) not in encode(old)


def _is_new_tag(change: Difference) -> bool:
    return change.topic == "image" and repository_of(change.old or "") == repository_of(change.new or "")


def rollout_of(workload: Workload, context: Context) -> Rollout | None:
    """Pods that have ended, are leaving or are on a silent node say nothing about a revision, and are left out."""
    pods = [pod for pod in replicas_of(workload, context) if not (pod.is_finished or pod.is_terminating)]
    revisions = revisions_of(workload, context.snapshot, [pod for pod in pods if not on_silent_node(pod, context)])
    if not revisions:
        return None
    stuck = _stuck_revision(workload, revisions, context)
    new, waiting = (stuck, revisions[-1]) if stuck else (revisions[-1], None)
    # An undo gives an older revision a new number.
    place = revisions.index(new)
    older = revisions[:place] + [each for each in revisions[place + 1 :] if each.is_reused]
    good, before = _good_and_before(workload, new, older, revisions, context)
    found = differences(before.template, new.template) if before and before.template and new.template else []
    changes = [change for change in found if change.topic != "restart"]
    is_restart = bool(found) and not changes
    return Rollout(workload, new, older, waiting, good, before, changes, is_restart, findings_on(new.pods, context))


def keeps_failing_pods(workload: Workload) -> bool:
    """Whether its controller leaves a pod that is not Ready as it is when the template changes."""
    is_ordered = isinstance(workload, StatefulSet) and workload.spec.pod_management_policy != "Parallel"
    return is_ordered or workload.spec.update_strategy.type == "OnDelete"


def _stuck_revision(workload: Workload, revisions: list[Revision], context: Context) -> Revision | None:
    """The revision whose failing pods are still there although the template has changed again."""
    *older, latest = revisions
    has_not_begun = not latest.pods or (latest.is_reused and serves(latest, context))
    if not (has_not_begun and keeps_failing_pods(workload)):
        return None
    return next((each for each in reversed(older) if each.pods and not serves(each, context)), None)


def _good_and_before(
    workload: Workload, new: Revision, older: list[Revision], revisions: list[Revision], context: Context
) -> tuple[Revision | None, Revision | None]:
    if serving := next((each for each in reversed(older) if serves(each, context)), None):
        return serving, serving
    if any(each.pods for each in older):
        return None, None
    # After a rollback, the revision before is the one that was rolled back, so it is skipped.
    newest_first = reversed(older[:-1] if new.is_reused else older)
    records = [(each, has_served(workload, each, revisions, context)) for each in newest_first]
    good = next((each for each, served in records if served), None)
    if good or new.is_reused:
        return good, good
    return None, next((each for each, served in records if served is None), None)


def closed_gates(pod: Pod) -> list[str]:
    """The readiness gates that alone keep the pod from being Ready."""
    statuses = pod.status.container_statuses
    if not (pod.spec.readiness_gates and statuses) or pod.is_ready or not all(status.ready for status in statuses):
        return []
    gates = [gate.condition_type for gate in pod.spec.readiness_gates]
    return [gate for gate in gates if not ((condition := pod.condition(gate)) and condition.is_true)]


def is_crowded_out(pod: Pod, rollout: Rollout, context: Context) -> bool:
    """Whether this new pod may not run beside the old ones, which hold all of its nodes until it is Ready."""
    old, reasons = [each for each in rollout.old_pods if each.node], read_refusal(scheduler_refusal(pod)).reasons
    if rollout.workload.kind != "Deployment" or len(old) < rollout.workload.desired or not (old and reasons):
        return False
    selectors = (term.label_selector for term in pod.anti_affinity_terms)
    clashes = {
        "anti-affinity": any(each and each.matches(old[0].metadata.labels) for each in selectors),
        "host-port": not set(port_bindings(pod)).isdisjoint(port_bindings(old[0])),
    }
    # The scheduler doesn't say which taint, and a node that is down or starting has one.
    nodes = context.snapshot.nodes.values()
    clashes["taint"] = bool(nodes) and all(node.is_control_plane or not untolerated(pod, node) for node in nodes)
    is_all = all(clashes.get(each.kind) or each.kind == "labels" for each in reasons)
    return reasons[0].kind not in ("taint", "labels") and is_all and not may_get_a_node(pod, context)


def volume_holder(pod: Pod, rollout: Rollout, context: Context) -> Pod | None:
    """The old pod that has the volume which this new one can't attach, and that stays until this one is Ready."""
    if rollout.workload.kind != "Deployment" or pod.status.phase != "Pending" or not pod.claim_names:
        return None
    stuck = context.found.get(Trouble.LACKS_A_VOLUME, pod.ref)
    events = context.snapshot.events_about(pod)
    if not (stuck.cause == "multi-attach" if stuck else any(map(is_multi_attach, events))):
        return None
    sharing = (old for old in rollout.old_pods if set(old.claim_names) & set(pod.claim_names))
    return next((old for old in sharing if old.node and old.node != pod.node), None)
