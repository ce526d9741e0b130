"""A name keeps meaning one cluster, whatever happens to its kubeconfig, and whichever workers run."""

import subprocess

import pytest

from tests.support.instance import QUICK
from tests.support.processes import eventually, program


@pytest.fixture
def kubectl(lab, own_control_plane, tmp_path):
    """On a file whose current context `a` has a finding, and whose context `b` is an empty cluster."""
    lab.add_node("tainted")
    lab.taint("tainted", {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"})
    path = tmp_path / "both.conf"

    def kubectl(*arguments):
        subprocess.run([program("kubectl"), "--kubeconfig", path, "config", *arguments], check=True)

    for name, api in (("a", lab.api), ("b", own_control_plane)):
        kubectl("set-cluster", name, f"--server={api.url}", f"--certificate-authority={api.folder}/ca.crt")
        kubectl("set-credentials", name, f"--token={api.tokens['admin']}")
        kubectl("set-context", name, f"--cluster={name}", f"--user={name}")
    kubectl("use-context", "a")
    kubectl.path = str(path)
    return kubectl


def cluster(instance, name):
    return instance.get(f"/api/v1/clusters/{name}/").json()


def wait_for_polls(instance, name, count=2):
    """How the cluster was shown meanwhile."""
    seen = []
    eventually(lambda: seen.append(cluster(instance, name)) or len({each["as_of"] for each in seen}) > count)
    return {each["sight"] for each in seen}


def test_use_context_moves_nothing_and_another_cluster_is_read_only_once_accepted(install, kubectl):
    instance = install(QUICK | {"clusters": [{"name": "staging", "kubeconfig": kubectl.path}]})
    first = instance.run()
    [finding] = eventually(lambda: instance.results("findings", rule="shutdown-taint"))
    alarms = instance.alarms()

    kubectl("use-context", "b")
    wait_for_polls(instance, "staging")
    first.stop()
    instance.run()
    wait_for_polls(instance, "staging")
    assert instance.alarms(state="all") == alarms
    assert "through the context a" in instance.call("doctor", "clusters").stdout
    assert "nothing to accept" in instance.call("cluster", "accept", "staging").stderr

    kubectl("set-context", "a", "--cluster=b", "--user=b")
    eventually(lambda: instance.alarms() == alarms | {("cluster-blind", "staging"): "another-cluster"})
    assert [cluster(instance, "staging")[key] for key in ("sight", "nodes")] == ["stale", 1]
    assert "cluster accept staging" in " ".join(instance.call("doctor", "clusters").stdout.split())

    kubectl("set-context", "a", "--cluster=a", "--user=a")
    eventually(lambda: instance.alarms() == alarms)
    kubectl("set-context", "a", "--cluster=b", "--user=b")
    eventually(lambda: instance.alarms() != alarms)
    assert instance.call("cluster", "accept", "staging").returncode == 0
    eventually(lambda: cluster(instance, "staging")["health"] == "healthy")
    assert instance.get(f"/api/v1/findings/{finding['id']}/").json()["ending"] == "cluster-replaced"
    assert instance.results("findings", rule="cluster-blind", state="all")[0]["ending"] == "cluster-replaced"
    assert instance.results("gaps")[0]["reason"] == "rebuilt"


def test_a_worker_that_lacks_a_cluster_neither_holds_nor_drops_it(install, kubectl):
    instance = install(QUICK, KUBECONFIG=kubectl.path)
    instance.run("--context", "a")
    having = instance.start("worker", "--context", "a", "--context", "b")
    eventually(lambda: cluster(instance, "b").get("sight") == "live")
    eventually(lambda: "This worker's configuration lacks b" in instance.logs())

    assert wait_for_polls(instance, "b", 5) == {"live"}
    assert "Some workers lack b" in instance.call("doctor", "polls").stdout

    having.stop()
    wait_for_polls(instance, "a")
    assert cluster(instance, "b")["sight"] != "removed"
    having = instance.start("worker", "--context", "a", "--context", "b")
    assert "removed" not in wait_for_polls(instance, "b")

    having.kill()
    eventually(lambda: "No running worker has b" in instance.call("doctor", "polls").stdout)
    wait_for_polls(instance, "a")
    assert cluster(instance, "b")["sight"] != "removed"


def test_run_goes_on_watching_the_earlier_context_until_its_incident_ends(install, kubectl, lab):
    instance = install(QUICK, KUBECONFIG=kubectl.path)
    first = instance.run()
    eventually(lambda: instance.results("incidents"))
    first.stop()

    kubectl("use-context", "b")
    instance.run()
    eventually(lambda: cluster(instance, "b").get("sight") == "live")
    assert wait_for_polls(instance, "a") == {"live"}
    assert "Still watching a until" in instance.logs()
    assert "cluster a" in instance.call("doctor", "clusters").stdout

    lab.taint("tainted")
    eventually(lambda: [each["name"] for each in instance.results("clusters") if each["sight"] != "removed"] == ["b"])
