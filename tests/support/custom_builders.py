"""Custom resources, and the pods that they own."""

from tests.support.builders import ago, condition, manifest, merged
from tests.support.pod_builders import exited, pod_with, running, waiting

DATABASE = ("Cluster", "postgresql.cnpg.io/v1")
ROLLOUT = ("Rollout", "argoproj.io/v1alpha1")


def custom(kind, name, namespace="shop", **fields):
    """`kind` is a kind with its API version."""
    return manifest(kind[0], name, namespace, apiVersion=kind[1], **fields)


def with_conditions(*conditions, **status):
    return {"conditions": list(conditions), **status}


def not_ready(message="", since=600, reason="Failed", **fields):
    return with_conditions(condition("Ready", "False", since, reason=reason, message=message), **fields)


def of(kind, name):
    return {"ownerReferences": [{"kind": kind[0], "apiVersion": kind[1], "name": name, "controller": True}]}


def instance(name, owner, *, down_for=None, **fields):
    """A pod that serves, or that has been crashing for so many seconds."""
    state = pod_with(running())
    if down_for is not None:
        state = pod_with(waiting("CrashLoopBackOff"), exited(20), restarts=6, unready_for=down_for)
    return merged(merged(state, {"metadata": {"name": name, "uid": f"uid-{name}", **owner}}), fields)


def replica_set_of(owner, name, revision, *, image="app:1", up=0, down=0, age=86400):
    """With its pods."""
    containers = [{"name": "app", "image": image}]
    metadata = owner | {"creationTimestamp": ago(age), "annotations": {"rollout.argoproj.io/revision": str(revision)}}
    template = {"metadata": {"labels": {"rollouts-pod-template-hash": name}}, "spec": {"containers": containers}}
    spec, status = {"replicas": up + down, "template": template}, {"availableReplicas": up}
    pods = [
        instance(
            f"{name}-{index}",
            of(("ReplicaSet", "apps/v1"), name),
            down_for=None if index < up else min(age, 900),
            metadata={"creationTimestamp": ago(age)},
            spec={"containers": containers},
        )
        for index in range(up + down)
    ]
    return manifest("ReplicaSet", name, "shop", metadata=metadata, spec=spec, status=status), *pods
