"""Two bad images in a row under the real controllers. Then the advice is run, and the cluster must be well again."""

import contextlib
import shlex
import subprocess

import pytest

from health.engine.diagnosis import diagnose
from health.engine.finding_index import FindingIndex
from health.policy import Policy
from health.state.absorb import absorb
from health.state.snapshot import Snapshot
from store.polls.memory import PollMemory
from store.polls.observation import LastPoll
from tests.support.control_plane import ApiError
from tests.support.lab import Lab, pods_path, stamp
from tests.support.pod_builders import waiting
from tests.support.processes import eventually, program
from workers.session import Session
from workers.targets import Target

APPS = "/apis/apps/v1/namespaces/default"
NO_SURGE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
# The resource, its spec, and how many pods it has on the two nodes.
WORKLOADS = {
    "recreate": ("deployments", {"replicas": 2, "strategy": {"type": "Recreate"}}, 2),
    "no-surge": ("deployments", {"replicas": 1, "strategy": NO_SURGE}, 1),
    "no-surge-pair": ("deployments", {"replicas": 2, "strategy": NO_SURGE}, 2),
    "stateful": ("statefulsets", {"replicas": 1}, 1),
    "stateful-pair": ("statefulsets", {"replicas": 2}, 2),
    "parallel": ("statefulsets", {"replicas": 1, "podManagementPolicy": "Parallel"}, 1),
    "daemon": ("daemonsets", {}, 2),
    "daemon-at-once": ("daemonsets", {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}, 2),
}
# An ordered StatefulSet keeps its failing pod, whatever its template says next.
KEEP_THEIR_POD = ("stateful", "stateful-pair")
KEEP_A_GOOD_POD = ("no-surge-pair", "stateful-pair", "daemon")


def template(name, tag):
    containers = [{"name": "app", "image": f"registry.example/{name}:{tag}"}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}}


def tag_of(pod):
    return pod["spec"]["containers"][0]["image"].rpartition(":")[2]


class Watcher:
    def __init__(self, api):
        self.session, self.snapshot, self.cursors, self.memory = Session(), Snapshot("lab"), {}, PollMemory()
        self.target = Target("lab", "lab", str(api.kubeconfig))

    def failing_rollouts(self):
        seen = self.session.observe(self.target, self.snapshot, LastPoll(cursors=self.cursors, memory=self.memory))
        seen.lay_over(self.snapshot)
        absorb(self.snapshot, seen.updates, seen.server_time)
        self.cursors.update(seen.cursors)
        self.memory.shapes = seen.shapes
        findings = diagnose(self.snapshot, seen.server_time, Policy()).findings
        self.snapshot.findings = FindingIndex(findings)
        return {each.name: each for each in findings if (each.rule, each.cause) == ("rollout-failing", "bad-revision")}


@pytest.fixture
def cluster(own_control_plane):
    lab = Lab(own_control_plane)
    for name in ("worker-1", "worker-2"):
        lab.add_node(name)
    lab.api.start_controllers("deployment,replicaset,statefulset,daemonset")
    lab.api.start_scheduler()
    yield lab
    lab.close()


@pytest.fixture
def watchers(cluster):
    """One polls from the start. The other first looks when all is broken, as `check` does."""
    both = Watcher(cluster.api), Watcher(cluster.api)
    yield both
    for watcher in both:
        watcher.session.close()


def play_kubelet(lab):
    """Only the tag `good` exists. Returns the tags of the pods that it has already dealt with, by workload."""
    tags = {name: [] for name in WORKLOADS}
    for pod in lab.api.get(pods_path("default"))["items"]:
        with contextlib.suppress(ApiError):
            if "deletionTimestamp" in pod["metadata"]:
                lab.remove_pod(pod)
            elif "containerStatuses" in pod["status"]:
                tags[pod["metadata"]["labels"]["app"]].append(tag_of(pod))
            elif "nodeName" in pod["spec"]:
                lab.set_status(pod, **({} if tag_of(pod) == "good" else not_pulled()))
    return tags


def not_pulled():
    status = {"name": "app", "image": "app", "ready": False, "state": waiting("ErrImagePull", "manifest unknown")}
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": stamp(-120)}
    return {"phase": "Pending", "conditions": [unready], "containerStatuses": [status]}


def settle(lab, tag_by_workload):
    def expected(name, tag):
        count = WORKLOADS[name][2]
        return sorted(["good", tag] if name in KEEP_A_GOOD_POD else [tag] * count)

    wanted = {name: expected(name, tag) for name, tag in tag_by_workload.items()}
    eventually(lambda: {name: sorted(tags) for name, tags in play_kubelet(lab).items()} == wanted, 90, f"pods {wanted}")


def roll_out(lab, tag):
    for name, (resource, _, _) in WORKLOADS.items():
        lab.api.patch(f"{APPS}/{resource}/{name}", {"spec": {"template": template(name, tag)}})


def undo_targets(findings):
    return {
        name: [command.rpartition("=")[2] for command in finding.commands if "rollout undo" in command]
        for name, finding in findings.items()
    }


def test_the_advice_brings_each_kind_of_workload_back(cluster, watchers):
    api, (watcher, latecomer) = cluster.api, watchers
    for name, (resource, spec, _) in WORKLOADS.items():
        selector = {"matchLabels": {"app": name}}
        body = {"metadata": {"name": name}, "spec": {"selector": selector, "template": template(name, "good"), **spec}}
        api.create(f"{APPS}/{resource}", body)
    settle(cluster, dict.fromkeys(WORKLOADS, "good"))
    assert watcher.failing_rollouts() == {}

    roll_out(cluster, "bad")
    settle(cluster, dict.fromkeys(WORKLOADS, "bad"))
    assert undo_targets(watcher.failing_rollouts()) == {name: ["1"] for name in WORKLOADS}

    roll_out(cluster, "worse")
    settle(cluster, {name: "bad" if name in KEEP_THEIR_POD else "worse" for name in WORKLOADS})
    findings, late_findings = watcher.failing_rollouts(), latecomer.failing_rollouts()
    assert undo_targets(findings) == {name: ["1"] for name in WORKLOADS}
    assert set(KEEP_A_GOOD_POD) <= late_findings.keys()
    for name, targets in undo_targets(late_findings).items():
        assert targets == ["1"] or (not targets and "No earlier revision is known" in late_findings[name].remedy)

    for command in (command for finding in findings.values() for command in finding.commands):
        kubectl = [program("kubectl"), f"--kubeconfig={api.kubeconfig}", *shlex.split(command)[1:]]
        # Deleting a pod waits for its kubelet.
        with subprocess.Popen(kubectl, stdout=subprocess.DEVNULL) as process:
            eventually(lambda: play_kubelet(cluster) and process.poll() is not None)
        assert process.returncode == 0 or " describe " in command
    settle(cluster, dict.fromkeys(WORKLOADS, "good"))
    assert watcher.failing_rollouts() == {}
