"""Each pod's replacement, as its owner would make it and the API server would change or refuse it."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from health.objects.admission import LimitRange, PriorityClass, ServiceAccount
from health.objects.config_map import ConfigMap
from health.objects.control_plane import MutatingWebhookConfiguration, Namespace
from health.objects.meta import KubeObject, Ref, object_key
from health.objects.pod import Pod
from health.objects.quota import ResourceQuota
from health.objects.storage import PersistentVolumeClaim
from health.objects.workloads import StatefulSet
from health.state.snapshot import Snapshot
from health.whatif.admission import limit_ranges, pod_security
from health.whatif.admission.quotas import lacking
from health.whatif.admission.webhooks import Fault, PodWebhook, fault_of, pod_webhooks
from health.whatif.common import by_namespace, is_read
from health.whatif.needs import NAMESPACE_NAME, likeness
from health.whatif.templating import Remake, Templates, required_config_maps, templates_of, volumes_of
from health.workloads.departures import revision_name

# Each namespace or cluster has these. Where one is not seen, nor would the others of its kind be.
_ALWAYS_THERE = {
    ServiceAccount.kind: "default",
    ConfigMap.kind: "kube-root-ca.crt",
    PriorityClass.kind: "system-node-critical",
}
_READ_OWNERS = ("ReplicaSet", "StatefulSet", "Job")


class Successor(NamedTuple):
    # It keeps the old pod's name, node and status.
    pod: Pod
    # Why it would not be created, or could not start.
    refusal: str
    doubts: list[str]


class _Plan(NamedTuple):
    """What replicas share."""

    # The first of them. It is kept, so that the ids in its `likeness` stay its own.
    pod: Pod
    templates: Templates
    labels: dict[str, str]
    changes: dict[str, Any]
    refusal: str
    doubts: list[str]


class Successors:
    """`going` are the nodes that go. Webhooks belong to no namespace, so not every reader is told their names."""

    def __init__(self, snapshot: Snapshot, going: Collection[str], *, names_webhooks: bool = True) -> None:
        self._snapshot, self._names_webhooks = snapshot, names_webhooks
        self._webhooks: list[tuple[PodWebhook, Fault | None]] = []
        self._plans: dict[tuple[object, ...], _Plan] = {}
        self._ranges, self._quotas = (
            by_namespace(each for _, each in sorted(snapshot.all(LimitRange).items())),
            by_namespace(each for _, each in sorted(snapshot.all(ResourceQuota).items())),
        )
        self.without(going)

    def without(self, going: Collection[str]) -> None:
        """From now on, these are the nodes that go."""
        webhooks = [(hook, fault_of(hook, self._snapshot, going)) for hook in pod_webhooks(self._snapshot)]
        if webhooks != self._webhooks:
            self._webhooks, self._plans = webhooks, {}

    def of(self, pod: Pod) -> Successor:
        key = (*likeness(pod), pod.metadata.generation > 1, pod.metadata.annotations.limit_ranger)
        plan = self._plans.get(key) or self._plans.setdefault(key, self._plan(pod))
        owner = self._snapshot.get(pod.controller) if pod.is_stateful and pod.controller else None
        own_claims = owner.claims_of(pod.name) if isinstance(owner, StatefulSet) else []
        volumes = volumes_of(pod, plan.templates, own_claims)
        new = _changed(pod, plan.labels, plan.changes | ({"volumes": volumes} if volumes != pod.spec.volumes else {}))
        refusal, doubts = plan.refusal, plan.doubts
        for name in new.claim_names:
            claim = self._snapshot.all(PersistentVolumeClaim).get(object_key(pod.namespace, name))
            if claim and claim.is_terminating and name in own_claims:
                doubts = [*doubts, f"its claim {name} is being deleted, so it would get a new, empty one"]
            elif claim and claim.is_terminating:
                refusal = refusal or f"its claim {name} is being deleted"
            elif not claim and name not in pod.claim_names and is_read(self._snapshot, PersistentVolumeClaim.kind):
                refusal = refusal or f"its claim {name} does not exist"
        return Successor(new, refusal, doubts)

    def _plan(self, pod: Pod) -> _Plan:
        snapshot, templates = self._snapshot, templates_of(pod, self._snapshot)
        ranges = self._ranges[pod.namespace]
        labels = Remake(pod, templates, None, is_mutated=False).labels()
        namespace_labels = {NAMESPACE_NAME: pod.namespace, **snapshot.labels_of_namespace(pod.namespace)}
        hooks = [(hook, fault) for hook, fault in self._webhooks if hook.sees(labels, namespace_labels)]
        is_mutated = any(h.is_mutating for h, _ in hooks) or not is_read(snapshot, MutatingWebhookConfiguration.kind)
        defaults = limit_ranges.defaults_of(ranges) if is_read(snapshot, LimitRange.kind) else None
        changes = Remake(pod, templates, defaults, is_mutated).changes()
        changes |= self._priority(pod, templates, changes.get("priority_class_name", pod.spec.priority_class_name))
        new = _changed(pod, labels, changes)

        doubts = list(self._doubts_about_template(pod, templates))
        if limit_ranges.disagree(ranges):
            doubts.append("its namespace's LimitRanges give different defaults, and any may apply")
        refusals = [*self._absences(new, templates), self._refusal(new, templates, namespace_labels)]
        if templates.new and is_mutated and not templates.old:
            doubts.append("what has been edited in its template can't be told from what a webhook changes")
        elif templates.new and defaults and not is_mutated:
            # What else the old pod has may be from a resize or a webhook that has gone, or from a policy that remains.
            as_written = Remake(pod, templates._replace(old=None), defaults, is_mutated).changes()
            bare = _changed(pod, labels, as_written | self._priority(pod, templates, new.spec.priority_class_name))
            why = refusals[-1] if bare is new else self._refusal(bare, templates, namespace_labels)
            if why := why or lacking(bare, self._quotas[pod.namespace]):
                doubts.append(f"no webhook adds what the old pod has beyond its template, and without that {why}")
        for hook, fault in hooks:
            name = hook.called(by_name=self._names_webhooks)
            if fault:
                (refusals if fault.is_sure else doubts).append(f"{name} {fault.what}")
            elif self._is_untried(hook, pod):
                doubts.append(f"{name} is newer than its pods, and may refuse it")
        return _Plan(pod, templates, labels, changes, next(filter(None, refusals), ""), list(dict.fromkeys(doubts)))

    def _refusal(self, new: Pod, templates: Templates, namespace_labels: dict[str, str]) -> str:
        why = limit_ranges.refusal(new, self._ranges[new.namespace])
        if why or not self._snapshot.knows(Namespace.kind):
            return why
        volumes = templates.new.spec.volumes if templates.new else ()
        spec = new.spec if templates.old == templates.new else replace(new.spec, volumes=())
        return pod_security.refusal(spec, volumes, namespace_labels, self._snapshot.server_version)

    def _is_untried(self, hook: PodWebhook, pod: Pod) -> bool:
        made = (each.metadata.creation_timestamp for each in self._siblings(pod))
        return hook.since is not None and all(at < hook.since for at in made if at)

    def _siblings(self, pod: Pod) -> list[Pod]:
        """Itself too."""
        return self._snapshot.pods_of(pod.controller or pod.ref)

    def _priority(self, pod: Pod, templates: Templates, name: str) -> dict[str, Any]:
        """A template that names no class gets the default of the day."""
        classes = self._snapshot.all(PriorityClass)
        if classes and templates.new and not templates.new.spec.priority_class_name and name not in classes:
            defaults = [each for each in classes.values() if each.global_default]
            name = min(defaults, key=lambda each: each.value).name if defaults else ""
        priority = classes[name].value if name in classes else pod.spec.priority
        is_same = (name, priority) == (pod.spec.priority_class_name, pod.spec.priority)
        return {} if is_same else {"priority_class_name": name, "priority": priority}

    def _doubts_about_template(self, pod: Pod, templates: Templates) -> Iterator[str]:
        if pod.controller and pod.controller.kind not in _READ_OWNERS:
            yield f"how its {pod.full_controller_kind} would make a new pod is not known"
        if templates.new and (node := templates.new.spec.node_name):
            yield f"its template names the node {node}"
        if revision := templates.revision:
            if templates.new is None:
                yield f"it would be made from revision {revision}, which was not read"
            elif not any(each.is_ready and revision_name(each) == revision for each in self._siblings(pod)):
                yield f"it would be made from revision {revision}, of which no pod is Ready"

    def _absences(self, new: Pod, templates: Templates) -> Iterator[str]:
        snapshot = self._snapshot
        holders: list[KubeObject | None] = [snapshot.all(Namespace).get(new.namespace)]
        holders += [snapshot.get(new.controller)] if new.controller else []
        yield from (f"its {each.kind} is being deleted" for each in holders if each and each.is_terminating)
        for ref in references_of(new, templates):
            if snapshot.knows(ref.kind) and snapshot.get(witness_for(ref)) and not snapshot.get(ref):
                yield f"its {ref.kind} {ref.name} does not exist"


def references_of(new: Pod, templates: Templates) -> Iterator[Ref]:
    """What it can't be created or start without, and that may have been deleted since the old pod began."""
    yield Ref(ServiceAccount.kind, new.namespace, new.spec.service_account_name)
    if name := new.spec.priority_class_name:
        yield Ref(PriorityClass.kind, "", name)
    for name in required_config_maps(templates.new.spec) if templates.new else ():
        yield Ref(ConfigMap.kind, new.namespace, name)


def witness_for(ref: Ref) -> Ref:
    return ref._replace(name=_ALWAYS_THERE[ref.kind])


def _changed(pod: Pod, labels: dict[str, str], changes: dict[str, Any]) -> Pod:
    if not changes and labels == pod.metadata.labels:
        return pod
    return Pod(replace(pod.metadata, labels=labels), replace(pod.spec, **changes), pod.status)
