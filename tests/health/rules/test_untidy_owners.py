"""Owners whose pods come and go, or stand idle, in the normal course of things."""

import pytest

from tests.support.builders import ago, condition, findings_in, manifest, owned_by, snapshot_of
from tests.support.custom_builders import custom, instance, not_ready, of, with_conditions
from tests.support.pod_builders import LIVE_NODE

RUNNER = ("EphemeralRunner", "actions.github.com/v1alpha1")
NOTEBOOK = ("Notebook", "kubeflow.org/v1")
SPARK = ("SparkApplication", "sparkoperator.k8s.io/v1beta2")
RAY = ("RayCluster", "ray.io/v1")
MACHINE = ("VirtualMachineInstance", "kubevirt.io/v1")
REVISION = ("Revision", "serving.knative.dev/v1")
POD_SET = ("StrimziPodSet", "core.strimzi.io/v1beta2")
CLONE_SET = ("CloneSet", "apps.kruise.io/v1alpha1")
CONFIG = ("DeploymentConfig", "apps.openshift.io/v1")
CONTROLLER = ("ReplicationController", "v1")


def unready(name, owner, seconds, age=None, restart="Always", phase="Running", **metadata):
    status = {"phase": phase, "conditions": [condition("Ready", "False", seconds)]}
    metadata |= {"creationTimestamp": ago(age or seconds)}
    return instance(name, owner, status=status, spec={"restartPolicy": restart}, metadata=metadata)


def ended(name, owner, restart="Never"):
    return unready(name, owner, 3600, 7200, restart, "Succeeded")


def idle(kind, owner):
    return manifest(kind, "it", "shop", metadata=owner, spec={"replicas": 0})


QUIET = {
    "a CI runner that has done its job": [
        custom(RUNNER, "it", status={"phase": "Succeeded", "ready": False}),
        ended("it", of(RUNNER, "it")),
    ],
    "a notebook that was stopped for being idle": [
        custom(
            NOTEBOOK,
            "it",
            metadata={"annotations": {"kubeflow-resource-stopped": ago(3600)}},
            status=not_ready("containers with unready status: [it]", reason="ContainersNotReady"),
        ),
        idle("StatefulSet", of(NOTEBOOK, "it")),
    ],
    "a Spark driver and its executors": [
        custom(SPARK, "it", status={"applicationState": {"state": "RUNNING"}, "executorState": {"a": "FAILED"}}),
        instance("driver", of(SPARK, "it"), spec={"restartPolicy": "Never"}),
        ended("executor", owned_by("Pod", "driver")),
    ],
    "Ray workers that were just added": [
        custom(RAY, "it", status=with_conditions(condition("RayClusterSuspended", "False"), state="ready")),
        instance("head", of(RAY, "it")),
        *(unready(f"worker-{n}", of(RAY, "it"), 100) for n in range(4)),
    ],
    "a machine that was shut down from inside": [
        custom(
            MACHINE,
            "it",
            status=not_ready("Guest VM is not reported as running", 900, "GuestNotRunning") | {"phase": "Succeeded"},
        ),
        ended("launcher", of(MACHINE, "it")),
    ],
    "a Knative revision with no traffic": [
        custom(REVISION, "it", status=with_conditions(condition("Ready"), condition("Active", "False"))),
        custom(("PodAutoscaler", "autoscaling.internal.knative.dev/v1"), "it", status=not_ready(reason="NoTraffic")),
        idle("Deployment", of(REVISION, "it")),
    ],
    "a broker that is being rolled": [
        *(instance(f"broker-{n}", of(POD_SET, "it")) for n in range(2)),
        unready("broker-2", of(POD_SET, "it"), 100),
    ],
    "the only broker, just replaced": [custom(POD_SET, "it"), unready("broker-0", of(POD_SET, "it"), 30)],
    "a CloneSet in an update in place": [
        custom(CLONE_SET, "it", spec={"replicas": 5}),
        *(instance(f"it-{n}", of(CLONE_SET, "it")) for n in range(4)),
        unready("it-4", of(CLONE_SET, "it"), 40, 86400),
    ],
    "a CloneSet that was just scaled up": [
        custom(CLONE_SET, "it", spec={"replicas": 6}),
        instance("it-0", of(CLONE_SET, "it")),
        *(unready(f"new-{n}", of(CLONE_SET, "it"), 30) for n in range(2)),
    ],
    "a DeploymentConfig and its old deployers": [
        custom(CONFIG, "it", spec={"replicas": 1}, status=with_conditions(condition("Available"))),
        *(ended(f"it-{n}-deploy", of(CONTROLLER, f"it-{n}")) for n in (1, 2)),
        instance("it-2-a", of(CONTROLLER, "it-2")),
    ],
    "an idled DeploymentConfig": [
        custom(CONFIG, "it", spec={"replicas": 0}, status=with_conditions(condition("Available", "False"))),
        ended("it-1-deploy", of(CONTROLLER, "it-1")),
    ],
    "a pod that a shutdown left behind": [ended("old", of(POD_SET, "it"), "Always"), instance("a", of(POD_SET, "it"))],
}


@pytest.mark.parametrize("items", QUIET.values(), ids=QUIET)
def test_it_raises_no_alarm(items):
    findings = findings_in(snapshot_of(*LIVE_NODE, *items)).values()
    assert [each.summary for each in findings if each.severity.is_alarm] == []
