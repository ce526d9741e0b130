"""From a real control plane, through a real worker, to the API and a real mail server."""

import subprocess

import pytest

from tests.support.instance import QUICK
from tests.support.lab import NODES, Lab, pods_path
from tests.support.processes import eventually, program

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
