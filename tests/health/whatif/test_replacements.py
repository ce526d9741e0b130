"""The new pod is judged, not the old one. Each case runs on a snapshot, and on the part of it that the store loads."""

from datetime import timedelta

import pytest
from django.utils import timezone

from health.state.absence import Absence
from health.whatif.disruption import drain, node_loss
from store.queries.whatif import predict_drain, predict_node_loss
from tests.accounts.people import browser_of, person
from tests.support.builders import ago, condition, manifest, merged, node, owned_by, pod, snapshot_of
from tests.support.fleet import viewpoint
from tests.support.placement import avoiding, beside, needing
from tests.support.pod_builders import cases
from tests.support.random_clusters import RESTRICTED
from tests.support.storage_builders import claim, using, volume
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

NODES = [node(f"worker-{number}") for number in (1, 2, 3)]
ALWAYS_THERE = [
    manifest("ServiceAccount", "default", "shop"),
    manifest("ConfigMap", "kube-root-ca.crt", "shop"),
    manifest("PriorityClass", "system-node-critical", value=2_000_001_000),
]
NOT_READY = {"status": {"conditions": [condition("Ready", "False")]}}
GPU = {"nvidia.com/gpu": "1"}


def replicas(template=None, running=None, app="web", on=(1, 2), **fields):
    """`running` is what the pods have instead of their template's spec."""
    labels, spec = {"app": app}, needing() | (template or {})
    metadata = owned_by("ReplicaSet", app) | {"labels": labels}
    pods = [
        merged(pod(f"{app}-{n}", node=f"worker-{place}", metadata=metadata, spec=spec | (running or {})), fields)
        for n, place in enumerate(on, 1)
    ]
    made = {"replicas": len(on), "template": {"metadata": {"labels": labels}, "spec": spec}}
    return [*pods, manifest("ReplicaSet", app, "shop", metadata=owned_by("Deployment", app), spec=made)]


def stateful(new, strategy, on=(1, 2), updated=(), revisions=True, **spec):
    """Its pods are of the revision `old`, except for the ordinals in `updated`."""
    pods = [
        pod(f"db-{n}", node=f"worker-{place}", spec=new if n in updated else needing(cpu="1"), metadata=metadata)
        for n, place in enumerate(on)
        for metadata in [
            owned_by("StatefulSet", "db") | {"labels": {"controller-revision-hash": "new" if n in updated else "old"}}
        ]
    ]
    spec |= {"replicas": len(on), "template": {"spec": new}, "updateStrategy": strategy}
    owner = manifest("StatefulSet", "db", "shop", spec=spec, status={"currentRevision": "old", "updateRevision": "new"})
    old = manifest("ControllerRevision", "old", "shop", data={"spec": {"template": {"spec": needing(cpu="1")}}})
    return [*pods, owner, *[old] * revisions]


def budget(allowed, selector=None, name="all", **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": 1 + allowed, "desiredHealthy": 1}
    return manifest("PodDisruptionBudget", name, "shop", spec={"selector": selector or {}, **spec}, status=status)


def quota(name, hard, used, **spec):
    return manifest("ResourceQuota", "quota", "shop", spec=spec, status={"hard": {name: hard}, "used": {name: used}})


def limit_range(name="limits", **item):
    return manifest("LimitRange", name, "shop", spec={"limits": [{"type": "Container", **item}]})


def enforcing(level):
    return manifest("Namespace", "shop", metadata={"labels": {"pod-security.kubernetes.io/enforce": level}})


def with_sidecar(cpu="0", **fields):
    proxy = {"name": "proxy", "resources": {"requests": {"cpu": cpu}}, **fields}
    return {"containers": [*needing()["containers"], proxy]}


def webhook(kind="Validating", age=10**6, served_from="worker-2", **fields):
    service = {"service": {"namespace": "policy", "name": "guard"}}
    hook = {"name": "guard.example", "rules": rules_for("pods"), "clientConfig": service} | fields
    metadata = owned_by("DaemonSet", "guard") | {"labels": {"app": "guard"}}
    return [
        manifest(f"{kind}WebhookConfiguration", "guard", metadata={"creationTimestamp": ago(age)}, webhooks=[hook]),
        manifest("Service", "guard", "policy", spec={"selector": {"app": "guard"}}),
        *([pod("guard", "policy", served_from, metadata=metadata)] if served_from else []),
    ]


def rules_for(resource, **fields):
    return [{"operations": ["CREATE"], "apiGroups": [""], "resources": [resource], **fields}]


def daemon(api_version):
    [owner] = owned_by("DaemonSet", "agent")["ownerReferences"]
    return pod("agent", metadata={"ownerReferences": [owner | {"apiVersion": api_version}]})


def reading_settings(**reference):
    return {"volumes": [{"name": "settings", "configMap": {"name": "settings", **reference}}]}


ON_DELETE, HUGE = {"type": "OnDelete"}, needing(cpu="64")
HARDENED = {"containers": [needing()["containers"][0] | {"securityContext": RESTRICTED}]}
EDITED = manifest("ReplicaSet", "web", "shop", metadata={"generation": 2}, spec={"template": {"spec": HUGE}})
DEFAULTED = {"metadata": {"annotations": {"kubernetes.io/limit-ranger": "LimitRanger plugin set: memory request"}}}
FROM_A_CLASS = {"extendedResourceClaimStatus": {"requestMappings": [{"resourceName": "nvidia.com/gpu"}]}}
DOOMED_CLAIM = claim(phase="Bound", volumeName="disk-1", metadata={"deletionTimestamp": ago(5)})
# The items, then the verdict, the list that has the first pod, and some of its reason.
NEW_PODS = {
    "nothing in the way": (replicas(), "safe moved"),
    "a quota wants a request": (
        [*replicas(), quota("requests.memory", "8Gi", "0")],
        "not-safe refused does not set requests.memory",
    ),
    "a LimitRange gives that request": (
        [*replicas(), quota("requests.memory", "8Gi", "0"), limit_range(defaultRequest={"memory": "1Gi"})],
        "safe moved",
    ),
    "the LimitRange that gave it has gone": (
        [*replicas(running=needing(memory="1Gi"), **DEFAULTED), quota("requests.memory", "8Gi", "2Gi")],
        "not-safe refused does not set requests.memory",
    ),
    "a quota that is just full": ([*replicas(needing(cpu="500m")), quota("requests.cpu", "1", "1")], "safe moved"),
    "a quota that is overdrawn": (
        [*replicas(needing(cpu="500m")), quota("requests.cpu", "999m", "1")],
        "not-safe refused requests.cpu is limited to 999m",
    ),
    "a quota of another scope": ([*replicas(), quota("pods", "0", "0", scopes=["NotBestEffort"])], "safe moved"),
    "a quota of its scope": ([*replicas(), quota("pods", "1", "2", scopes=["BestEffort"])], "not-safe refused"),
    "a default request that fits nowhere": (
        [*replicas(), limit_range(defaultRequest={"cpu": "4"})],
        "not-safe unschedulable too little cpu",
    ),
    "a LimitRange's floor": (
        [*replicas(needing(cpu="99m")), limit_range(min={"cpu": "100m"})],
        "not-safe refused at least 100m of cpu",
    ),
    "LimitRanges that disagree": (
        [*replicas(), limit_range(defaultRequest={"cpu": "1"}), limit_range("more", defaultRequest={"cpu": "2"})],
        "unknown uncertain different defaults",
    ),
    "a level that it fails": ([*replicas(), enforcing("restricted")], "not-safe refused level restricted"),
    "a level that it meets": ([*replicas(), enforcing("baseline")], "safe moved"),
    "a level that its injected sidecar fails": (
        [*replicas(running=with_sidecar(securityContext={"privileged": True})), enforcing("baseline")],
        "not-safe refused is privileged",
    ),
    "a level that it met by a webhook that has gone": (
        [*replicas(running=HARDENED), enforcing("restricted")],
        "unknown uncertain level restricted",
    ),
    "a level that it meets by a webhook": (
        [*replicas(running=HARDENED), enforcing("restricted"), *webhook("Mutating")],
        "safe moved",
    ),
    "a level that its template meets": ([*replicas(HARDENED), enforcing("restricted")], "safe moved"),
    "a quota wants a request that only the old pod has": (
        [*replicas(running=needing(memory="1Gi")), quota("requests.memory", "8Gi", "2Gi")],
        "unknown uncertain does not set requests.memory",
    ),
    "a ReplicaSet that was edited, beside a webhook": (
        [*replicas(needing(cpu="1"))[:-1], EDITED, *webhook("Mutating")],
        "unknown uncertain edited in its template",
    ),
    "an injected sidecar takes room": (replicas(running=with_sidecar("3501m")), "not-safe unschedulable"),
    "a pod that was shrunk in place": (
        replicas(HUGE, needing(cpu="1"), metadata={"generation": 2}),
        "not-safe unschedulable",
    ),
    "a pod that a webhook shrank": ([*replicas(HUGE, needing(cpu="1")), *webhook("Mutating")], "safe moved"),
    "a deleted ServiceAccount": (replicas({"serviceAccountName": "web"}), "not-safe refused ServiceAccount web"),
    "a ServiceAccount": (
        [*replicas({"serviceAccountName": "web"}), manifest("ServiceAccount", "web", "shop")],
        "safe moved",
    ),
    "a deleted PriorityClass": (replicas({"priorityClassName": "high"}), "not-safe refused PriorityClass high"),
    "a deleted default PriorityClass": (replicas(running={"priorityClassName": "usual"}), "safe moved"),
    "a deleted ConfigMap": (replicas(reading_settings()), "not-safe refused ConfigMap settings"),
    "a ConfigMap": ([*replicas(reading_settings()), manifest("ConfigMap", "settings", "shop")], "safe moved"),
    "an optional ConfigMap": (replicas(reading_settings(optional=True)), "safe moved"),
    "a claim that is being deleted": (
        [*replicas(using()), DOOMED_CLAIM, volume(accessModes=["ReadWriteMany"])],
        "not-safe refused claim data is being deleted",
    ),
    "a webhook that works": ([*replicas(), *webhook()], "safe moved"),
    "a webhook with no pod": ([*replicas(), *webhook(served_from="")], "not-safe refused guard.example has no Ready"),
    "the same, failing open": ([*replicas(), *webhook(served_from="", failurePolicy="Ignore")], "safe moved"),
    "the same, for other pods": (
        [*replicas(), *webhook(served_from="", objectSelector={"matchLabels": {"app": "other"}})],
        "safe moved",
    ),
    "the same, for pods and their subresources": (
        [*replicas(), *webhook(served_from="", rules=rules_for("pods/*"))],
        "not-safe refused",
    ),
    "the same, for what is in no namespace": (
        [*replicas(), *webhook(served_from="", rules=rules_for("*", scope="Cluster"))],
        "safe moved",
    ),
    "a gate that was lifted from the old pod": (
        replicas({"schedulingGates": [{"name": "example.com/queue"}]}, {"schedulingGates": []}),
        "unknown uncertain scheduling gates",
    ),
    "a webhook on this node alone": ([*replicas(), *webhook(served_from="worker-1")], "unknown uncertain another node"),
    "a webhook that no pod has passed": ([*replicas(), *webhook(age=60)], "unknown uncertain newer than its pods"),
    "an operator's pod": (replicas(metadata=owned_by("Cluster", "pg")), "unknown uncertain its Cluster"),
    "a GPU from a DeviceClass": (replicas(needing(**GPU), status=FROM_A_CLASS), "unknown uncertain DeviceClass"),
}
DRAINS = {
    "OnDelete, now too large": (stateful(HUGE, ON_DELETE), "not-safe unschedulable would request 64 cpu"),
    "OnDelete, never tried": (stateful(needing(cpu="2"), ON_DELETE), "unknown uncertain of which no pod is Ready"),
    "OnDelete, tried by another pod": (stateful(needing(cpu="2"), ON_DELETE, updated=[1]), "safe moved"),
    "OnDelete, with a claim that is not there": (
        stateful(needing() | using(), ON_DELETE),
        "not-safe refused claim data",
    ),
    "below the partition": (stateful(HUGE, {"rollingUpdate": {"partition": 1}}), "safe moved"),
    "the same, with no revisions read": (
        stateful(HUGE, {"rollingUpdate": {"partition": 1}}, revisions=False),
        "safe moved",
    ),
    "at the partition": (stateful(HUGE, {"rollingUpdate": {"partition": 1}}, on=(2, 1)), "not-safe unschedulable"),
    "a full count of pod objects": ([*replicas(), quota("count/pods", "2", "2")], "safe moved"),
    "a budget that other pods meet": (
        [*replicas(on=[1]), *replicas(app="other", on=(2, 3)), budget(2)],
        "not-safe workloads_at_zero",
    ),
    "a shared budget that lets one go at a time": (
        [*replicas(on=(1, 1)), *replicas(app="other", on=(2, 3)), budget(1)],
        "safe moved",
    ),
    "two budgets": ([*replicas(), budget(1), budget(1, name="more")], "not-safe blocked several budgets"),
    "an unhealthy pod": (
        [*replicas(**NOT_READY), merged(budget(0), {"status": {"currentHealthy": 0}})],
        "not-safe blocked",
    ),
    "the same, always allowed": (
        [
            *replicas(**NOT_READY),
            merged(budget(0, unhealthyPodEvictionPolicy="AlwaysAllow"), {"status": {"currentHealthy": 0}}),
        ],
        "safe moved",
    ),
    "a custom DaemonSet's pod": ([daemon("apps.kruise.io/v1alpha1"), budget(0)], "not-safe blocked"),
    "the same, with room in its budget": ([daemon("apps.kruise.io/v1alpha1"), budget(1)], "safe"),
    "a DaemonSet's pod": ([daemon("apps/v1"), budget(0)], "safe"),
    "a pod that a finalizer holds": (
        [pod("held", metadata={"finalizers": ["example.com/hold"], "deletionTimestamp": ago(600)})],
        "unknown uncertain example.com/hold",
    ),
    "the Job controller's finalizer": (
        replicas(metadata={"finalizers": ["batch.kubernetes.io/job-tracking"]}),
        "safe moved",
    ),
    "a webhook for evictions with no pod": (
        [*replicas(), *webhook(served_from="", rules=rules_for("pods/eviction"))],
        "unknown uncertain its eviction must pass the admission webhook guard.example",
    ),
    "a webhook for evictions that works": ([*replicas(), *webhook(rules=rules_for("pods/eviction"))], "safe moved"),
    "a bare pod needs no room": ([pod("bare", spec=HUGE)], "safe-with-losses lost"),
    "pods that fit only if packed well": (
        [*replicas(needing(cpu="2500m"), app="large", on=[1]), *replicas(needing(cpu="1500m"), on=(1, 1))],
        "not-safe uncertain lucky order",
    ),
    "a budget holds the pod that the first replacement waits for": (
        [*replicas(beside("web"), on=(1, 1)), budget(1)],
        "unknown uncertain lucky order",
    ),
    "pods that keep apart, with a node each": (replicas(avoiding("web")), "safe moved"),
}
LOSSES = {
    "a Terminating pod is still an object": ([*replicas(), quota("count/pods", "2", "2")], "not-safe refused"),
    "but stops counting as a pod": ([*replicas(), quota("pods", "2", "2")], "safe moved"),
}
QUESTIONS = {f"drain: {name}": (drain, predict_drain, *case) for name, case in (NEW_PODS | DRAINS).items()}
QUESTIONS |= {f"loss: {name}": (node_loss, predict_node_loss, *case) for name, case in (NEW_PODS | LOSSES).items()}


@pytest.mark.parametrize(("predict", "from_store", "items", "expected"), **cases(QUESTIONS))
def test_the_answer(predict, from_store, items, expected):
    everything = [*NODES, *ALWAYS_THERE, *items]
    store_poll(*everything)
    verdict, listed, why = (*expected.split(" ", 2), "", "")[:3]

    answer = predict(snapshot_of(*everything), ["worker-1"])

    assert answer.verdict == verdict
    assert not listed or why in str(getattr(answer, listed)[0])
    assert from_store(viewpoint(), ["worker-1"]) == answer


@pytest.mark.parametrize("path", ["/api/v1/whatif/drain/?node=worker-1", "/nodes/prod/worker-1/?what_if=drain"])
def test_a_team_learns_that_a_webhook_keeps_its_pod_out_but_not_whose_it_is(path):
    store_poll(*NODES, *replicas(), *webhook(served_from=""))

    text = browser_of(person("ada", namespaces=["shop"])).get(path).text

    assert "an admission webhook has no Ready pod" in text
    assert "guard" not in text


def test_a_team_learns_that_the_drain_may_hang_but_not_on_whose_webhook():
    store_poll(*NODES, *replicas(), *webhook(served_from="", rules=rules_for("pods/eviction")))

    answer = browser_of(person("ada", namespaces=["shop"])).get("/api/v1/whatif/drain/?node=worker-1")

    assert answer.json()["summary"].startswith("Can't tell whether the drain would finish")
    assert "guard" not in answer.text


def test_an_ordered_pod_waits_for_an_earlier_one_that_fits_nowhere():
    items = stateful(needing(cpu="1"), {"rollingUpdate": {"partition": 3}}, on=(1, 1, 2))
    items[0] = merged(items[0], {"spec": using()})
    pinned = volume(nodeAffinity={"required": {"nodeSelectorTerms": [{}]}})

    answer = drain(snapshot_of(*NODES, *items, claim(volumeName="disk-1"), pinned), ["worker-1"])

    assert [[each.name for each in some] for some in (answer.unschedulable, answer.hanging)] == [["db-0"], ["db-1"]]


@pytest.mark.parametrize("predict", [drain, node_loss])
@pytest.mark.parametrize("kind", ["LimitRange", "ResourceQuota", "Namespace", "ReplicaSet"])
def test_nothing_is_safe_while_a_kind_that_decides_it_is_not_read(predict, kind):
    snapshot = snapshot_of(*NODES, *replicas())
    snapshot.missing, snapshot.absences = {kind: "forbidden"}, {kind: Absence.FORBIDDEN}

    assert predict(snapshot, ["worker-1"]).summary.endswith(f"but {kind}s were not read.")


@pytest.mark.parametrize(("absent", "verdict"), [([], "safe"), (["ServiceAccount", "PriorityClass"], "unknown")])
def test_only_a_dump_of_every_kind_shows_that_there_is_no_limit_range(absent, verdict):
    snapshot = snapshot_of(*NODES, *replicas())
    snapshot.absences = dict.fromkeys(["LimitRange", *absent], Absence.NOT_IN_INPUT)
    snapshot.missing = dict.fromkeys(snapshot.absences, "not in the input")

    assert drain(snapshot, ["worker-1"]).verdict == verdict


def test_what_an_older_release_stored_is_neither_safe_nor_refused():
    """It kept no security context, no quota's scope, and no PriorityClass."""
    earlier, cursors = timezone.now() - timedelta(seconds=20), {"Pod": "1"}
    items = [*NODES, *replicas(), enforcing("restricted"), quota("pods", "0", "0")]
    store_poll(*items, at=earlier, cursors=cursors)
    store_poll(*items, *ALWAYS_THERE, cursors=cursors)

    then, now = (predict_drain(viewpoint(at=at), ["worker-1"]) for at in (earlier, None))

    assert (then.verdict, now.verdict) == ("unknown", "not-safe")


@pytest.mark.parametrize(
    ("annotation", "value", "is_mentioned"),
    [
        ("karpenter.sh/do-not-disrupt", "true", True),
        ("karpenter.sh/do-not-disrupt", "false", False),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", True),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true", False),
    ],
)
def test_a_pod_that_autoscalers_leave_alone_is_mentioned(annotation, value, is_mentioned):
    answer = drain(snapshot_of(*NODES, *replicas(metadata={"annotations": {annotation: value}})), ["worker-1"])

    assert answer.verdict == "safe"
    assert any(annotation in note and "shop/web-1" in note for note in answer.notes) == is_mentioned
