"""From a real control plane, through a real worker, to the API and a real mail server."""

import re
import subprocess

import pytest

from tests.support.alerting import text_of
from tests.support.instance import QUICK
from tests.support.lab import NODES, Lab, pods_path, stamp
from tests.support.processes import eventually, program
from tests.workers.test_refusals import deploy

SECRET = "hunter2-in-env"
TROUBLE = {
    ("node-down", "dying"): "lease-stale",
    ("pod-stuck-terminating", "held"): "finalizer",
    ("node-overcommitted", "crowded"): "requests",
    ("shutdown-taint", "tainted"): "node-alive",
}


@pytest.fixture
def lab(own_control_plane):
    """The node controller is left out, so that Kubernetes says Ready however slow this machine is."""
    own_control_plane.start_controllers("*,-node-lifecycle-controller")
    own_control_plane.start_scheduler()
    lab = Lab(own_control_plane)
    yield lab
    lab.close()


def container(cpu):
    resources = {"requests": {"cpu": cpu}}
    return {
        "name": "app",
        "image": "registry.example/app:1",
        "resources": resources,
        "env": [{"name": "KEY", "value": SECRET}],
    }


def stored_bytes(instance):
    if url := instance.environment.get("DATABASE_URL"):
        return subprocess.run([program("pg_dump"), url], capture_output=True, check=True).stdout
    return b"".join(path.read_bytes() for path in (instance.folder / "data").glob("*.sqlite3*"))


@pytest.mark.parametrize("stack", ["sqlite-and-folder", "postgres-and-redis"])
def test_trouble_is_flagged_mailed_and_resolved(stack, request, install, lab, mail):
    servers = {}
    if stack == "postgres-and-redis":
        database, broker = request.getfixturevalue("postgres").new_database(), request.getfixturevalue("redis").url
        servers = {"DATABASE_URL": database, "REDIS_URL": broker}
    for name in ("dying", "crowded", "tainted"):
        lab.add_node(name)
    lab.add_node("slow-clock", skew=-600)
    lab.add_node("fast-clock", skew=600)
    for node in ("slow-clock", "fast-clock"):
        lab.add_pod(f"on-{node}", node, spec={"containers": [container("100m")]})
    instance = install(
        QUICK, KUBECONFIG=lab.api.kubeconfig, EMAIL_URL=mail.url, KUBEVITALS_ALERT_TO="oncall@example.com", **servers
    )
    instance.run()
    eventually(lambda: len(instance.results("nodes")) == 5)
    assert instance.alarms() == {}

    del lab.alive["dying"]
    held = lab.add_pod("held", "crowded", metadata={"finalizers": ["example.com/backup"]})
    stopped = {"name": "app", "image": "app", "state": {"terminated": {"exitCode": 0}}}
    lab.set_status(held, phase="Succeeded", containerStatuses=[stopped])
    lab.delete_pod(held)
    greedy = lab.add_pod("greedy", "crowded", spec={"containers": [container("4")]})
    lab.taint("tainted", {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"})
    brief = lab.add_pod("brief", "crowded")
    lab.evict(brief)
    lab.remove_pod(brief)

    eventually(lambda: instance.alarms() == TROUBLE, what=TROUBLE)
    assert lab.api.get(f"{NODES}/dying")["status"]["conditions"][0]["status"] == "True"

    def mailed(resolved):
        messages = [message for message in mail.messages if ("Resolved" in message["Subject"]) == resolved]
        return " ".join(message.get_body(("plain",)).get_content() for message in messages)

    eventually(lambda: all(name in mailed(resolved=False) for _, name in TROUBLE), what="the alarm mail")
    assert mailed(resolved=True) == ""

    lab.alive["dying"] = 0
    lab.api.patch(pods_path("default", "held"), {"metadata": {"finalizers": None}})
    lab.remove_pod(greedy)
    lab.taint("tainted")

    eventually(lambda: instance.alarms() == {}, what="all to resolve")
    eventually(lambda: all(name in mailed(resolved=True) for _, name in TROUBLE), what="the resolved mail")
    assert instance.alarms(state="all").keys() == TROUBLE.keys()
    assert [(e["name"], e["cause"], e["cluster"]) for e in instance.results("evictions")] == [("brief", "api", "lab")]
    assert {message["To"] for message in mail.messages} == {"oncall@example.com"}
    stored = stored_bytes(instance)
    assert b"on-slow-clock" in stored
    assert SECRET.encode() not in stored
    assert "Traceback" not in instance.logs()


PLANTED = [
    "config {User:app Passwd:planted-1 Net:tcp}",
    r'{"msg":"sent {\"token\":\"planted-2\"}"}',
    "postgres://app:planted/3@db:5432/shop",
    "https://planted-4@git.example/shop",
    "SIGNING_KEY=planted-5",
    "https://s3.example/a?X-Amz-Signature=planted-6",
]


def crash_a_new_deployment(lab, name, namespace):
    """Returns its path."""
    lab.add_namespace(namespace)
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container("10m")]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
    lab.api.create(path, {"metadata": {"name": name}, "spec": spec})
    pod = new_pod_of(lab, name, namespace)
    run = {"exitCode": 1, "reason": "Error", "message": "\n".join(PLANTED), "finishedAt": stamp()}
    waiting = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": run}}
    status = {"name": "app", "image": "app", "ready": False, "restartCount": 5, **waiting}
    lab.set_status(pod, conditions=[{"type": "Ready", "status": "False"}], containerStatuses=[status])
    about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    failure = {"reason": "Unhealthy", "message": "Readiness probe failed: amqp://app:planted-7@mq", "type": "Warning"}
    lab.api.create(
        f"/api/v1/namespaces/{namespace}/events",
        {"metadata": {"name": name}, "involvedObject": about, "lastTimestamp": stamp(), **failure},
    )
    return f"{path}/{name}"


def new_pod_of(lab, name, namespace):
    def scheduled():
        pods = lab.api.get(pods_path(namespace), labelSelector=f"app={name}")["items"]
        return next((pod for pod in pods if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending"), None)

    return eventually(scheduled, what=f"a pod of {name}")


def test_only_what_is_seen_well_is_resolved_and_no_secret_gets_out(install, lab, mail):
    lab.add_node("worker")
    paths = {name: crash_a_new_deployment(lab, name, "shop") for name in ("mended", "parked", "dropped")}
    crash_a_new_deployment(lab, "unwatched", "pay")
    # With no kubelet, a deleted pod stays.
    config = QUICK | {"rules": {"pod-stuck-terminating": {"enabled": False}}}
    instance = install(config, KUBECONFIG=lab.api.kubeconfig, EMAIL_URL=mail.url, KUBEVITALS_ALERT_TO="a@example.com")
    instance.run()

    def mailed(start):
        messages = [message for message in mail.messages if message["Subject"].startswith(start)]
        return " ".join(message.get_body(("plain",)).get_content() for message in messages)

    eventually(lambda: all(name in mailed("[WARNING]") for name in (*paths, "unwatched")), what="the alarm mail")
    checked = instance.call("check", "-o", "json").stdout
    lab.api.patch(paths["parked"], {"spec": {"replicas": 0}})
    lab.api.delete(paths["dropped"])
    instance.configure(config | {"clusters": [{"name": "lab", "watch_namespaces": ["shop"]}]})
    lab.remove_pod(lab.api.get(pods_path("shop"), labelSelector="app=mended")["items"][0])

    def endings():
        ended = instance.results("incidents", state="ended")
        return {re.search(r"mended|parked|dropped|unwatched", each["title"])[0]: each["ending"] for each in ended}

    closed = {"parked": "scaled-to-zero", "dropped": "deleted", "unwatched": "out-of-scope"}
    eventually(lambda: endings() == closed, what=closed)
    assert mailed("Resolved") == ""
    lab.set_status(new_pod_of(lab, "mended", "shop"))

    eventually(lambda: "mended" in mailed("Resolved"), what="the resolved mail")
    assert endings() == closed | {"mended": None}
    for told in (checked, mailed("[WARNING]"), stored_bytes(instance).decode(errors="replace")):
        assert "postgres://app:***@db:5432" in told
        assert "planted" not in told
    assert b"amqp://app:***@mq" in stored_bytes(instance)


def crash(lab, pod):
    run = {"exitCode": 1, "reason": "Error", "startedAt": stamp(-1), "finishedAt": stamp()}
    status = {
        "name": "app",
        "image": "app:1",
        "ready": False,
        "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": run},
    }
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": stamp()}
    lab.set_status(pod, conditions=[unready], containerStatuses=[status])


def test_a_database_and_its_caller_are_one_incident_and_no_value_is_stored(install, lab, mail):
    lab.add_node("worker")
    lab.taint("worker")
    env = [{"name": "DSN", "value": f"postgres://app:{SECRET}@db.data/shop"}]
    for namespace, name in (("data", "db"), ("shop", "cart")):
        lab.add_namespace(namespace)
        deploy(lab.api, namespace, name, containers=[{"name": "app", "image": "app:1", "env": env}])
    eventually(lambda: len(lab.api.get("/api/v1/pods", fieldSelector="spec.nodeName=worker")["items"]) == 2)
    pods = [lab.set_status(pod) for pod in lab.api.get("/api/v1/pods")["items"]]
    service = {"metadata": {"name": "db"}, "spec": {"selector": {"app": "db"}, "ports": [{"port": 5432}]}}
    lab.api.create("/api/v1/namespaces/data/services", service)
    instance = install(QUICK, KUBECONFIG=lab.api.kubeconfig, EMAIL_URL=mail.url, KUBEVITALS_ALERT_TO="a@example.com")
    instance.run()
    eventually(lambda: len(instance.results("pods")) == 2)

    for pod in pods:
        crash(lab, pod)

    eventually(lambda: len({each["group"] for each in instance.results("findings", rule="container-failing")}) == 1)
    eventually(lambda: any("Chain: Deployment data/db → Deployment shop/cart" in text_of(m) for m in mail.messages))
    callers = instance.get("/api/v1/workloads/lab/deployment/data/db/").json()["called_by"]
    assert [each["workload"]["name"] for each in callers] == ["cart"]
    assert SECRET.encode() not in stored_bytes(instance)
