"""Pods that a real API server refuses to its real controllers, each beside a namespace where nothing is wrong."""

from datetime import UTC, datetime, timedelta

import pytest

from health.engine.diagnosis import diagnose
from health.policy import Policy
from store.config import Config
from tests.support.control_plane import ControlPlane
from tests.support.processes import eventually, free_port
from workers.reading.live import read_cluster

pytestmark = pytest.mark.one_database


def deploy(api, namespace, name, replicas=1, **spec):
    container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}
    body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    api.create(f"/apis/apps/v1/namespaces/{namespace}/deployments", {"metadata": {"name": name}, "spec": body})


def add_webhook(api, namespace, policy):
    hook = {
        "name": f"{namespace}.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}/"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    } | {"failurePolicy": policy, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    api.create(path, {"metadata": {"name": namespace}, "webhooks": [hook]})


def cause_trouble(api):
    for name in ("quota", "roomy", "strict", "hooked", "lenient", "classes", "limits"):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"} if name == "strict" else {}
        api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    add_webhook(api, "hooked", "Fail")
    add_webhook(api, "lenient", "Ignore")
    ceiling = {"limits": [{"type": "Pod", "min": {"cpu": "500m"}}]}
    api.create("/api/v1/namespaces/limits/limitranges", {"metadata": {"name": "floor"}, "spec": ceiling})
    for name, cpu in (("quota", "50m"), ("roomy", "1")):
        path = f"/api/v1/namespaces/{name}/resourcequotas"
        api.create(path, {"metadata": {"name": "compute"}, "spec": {"hard": {"requests.cpu": cpu}}})
        eventually(lambda path=path: api.get(f"{path}/compute")["status"].get("used"))
    for namespace in ("quota", "roomy", "strict", "hooked", "lenient", "limits", "classes"):
        for name in ("web", "cart"):
            deploy(api, namespace, name, **({"priorityClassName": "absent"} if namespace == "classes" else {}))

    def has_settled():
        sets = api.get("/apis/apps/v1/replicasets")["items"]
        tried = [each for each in sets if each["status"].get("replicas") or each["status"].get("conditions")]
        return len(tried) == 14 and all(p["status"].get("conditions") for p in api.get("/api/v1/pods")["items"])

    eventually(has_settled)


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    api = ControlPlane(tmp_path_factory.mktemp("refusals"))
    try:
        api.start()
        api.start_controllers("deployment,replicaset,resourcequota")
        api.start_scheduler()
        cause_trouble(api)
        snapshot, _ = read_cluster(str(api.kubeconfig), None, Config())
    finally:
        api.stop()
    return {each.id: each for each in diagnose(snapshot, datetime.now(UTC) + timedelta(minutes=6), Policy()).findings}


@pytest.mark.parametrize(
    ("namespace", "cause", "root"),
    [
        ("quota", "quota", ("quota-exhausted", "refusing", "compute")),
        ("hooked", "webhook", ("webhook-failing", "unreachable", "hooked.example.com")),
        ("classes", "reference", ("reference-missing", "priority-class", "absent")),
        ("strict", "pod-security", ("same-error", "refusal", "pod-security")),
        ("limits", "limit-range", ("same-error", "refusal", "limit-range")),
    ],
)
def test_each_refusal_has_its_cause_and_a_shared_one_is_one_incident(findings, namespace, cause, root):
    own = [each for each in findings.values() if each.namespace == namespace and each.severity.is_alarm]
    refused = [each for each in own if each.rule == "pods-refused"]
    roots = {
        (found.rule, found.cause, found.name) if (found := findings.get(each.caused_by)) else None for each in refused
    }

    assert sorted((each.name, each.cause) for each in refused) == [("cart", cause), ("web", cause)]
    assert roots == {root}
    assert len({each.group for each in own}) == 1


def test_a_quota_with_room_and_a_webhook_that_is_ignored_raise_nothing(findings):
    rules = ("pods-refused", "quota-exhausted", "webhook-failing", "control-plane-stalled")
    blamed = {each.namespace or each.name for each in findings.values() if each.rule in rules}

    assert blamed == {"quota", "hooked", "hooked.example.com", "classes", "strict", "limits"}
