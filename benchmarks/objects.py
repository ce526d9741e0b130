"""Objects of realistic size and shape: a pod is about 8 KB as served."""

import hashlib
import json
from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from random import Random
from typing import Any

Json = dict[str, Any]

PODS_PER_NODE = 30
REPLICAS = 10
WORKLOADS_PER_NAMESPACE = 30
# The pods of one workload in so many each have a volume claim.
CLAIMING_WORKLOADS = 20
LONG_AGO = "2026-01-05T09:00:00Z"

_pod_managers: list[Json] = []


def stamp(seconds_ago: float = 0) -> str:
    return f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"


def digest(seed: object, length: int = 64) -> str:
    return hashlib.sha256(str(seed).encode()).hexdigest()[:length]


def uid(seed: object) -> str:
    text = digest(seed)
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:32]}"


def node_name(number: int) -> str:
    return f"node-{number:05}"


def metadata(name: str, namespace: str = "", **fields: object) -> Json:
    place = {"namespace": namespace} if namespace else {}
    return {"name": name, **place, "uid": uid(name), "resourceVersion": "1", "creationTimestamp": LONG_AGO, **fields}


def condition(kind: str, status: str = "True", at: str = LONG_AGO, **fields: str) -> Json:
    return {"type": kind, "status": status, "lastTransitionTime": at, **fields}


def managed_fields(manager: str, fields: Json, at: str = LONG_AGO) -> Json:
    """The API server's record of who set what, which is a third of a served object."""

    def names(value: object) -> Json:
        if isinstance(value, list):
            items = [item for item in value if isinstance(item, dict)]
            return {"k:" + json.dumps(dict([next(iter(item.items()))])): names(item) for item in items}
        return {f"f:{key}": names(item) for key, item in value.items()} if isinstance(value, dict) else {}

    return {"manager": manager, "operation": "Update", "time": at, "fieldsType": "FieldsV1", "fieldsV1": names(fields)}


def node(number: int) -> Json:
    name = node_name(number)
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "standard-16",
        "topology.kubernetes.io/zone": f"zone-{number % 3}",
    }
    pressures = [condition(kind, "False") for kind in ("MemoryPressure", "DiskPressure", "PIDPressure")]
    status = {
        "capacity": {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "200Gi", "pods": "110"},
        "allocatable": {"cpu": "15500m", "memory": "57Gi", "ephemeral-storage": "100Gi", "pods": "110"},
        "conditions": [
            *pressures,
            condition("Ready", reason="KubeletReady", message="kubelet is posting ready status"),
        ],
        "nodeInfo": {
            "bootID": uid(f"boot{number}"),
            "kubeletVersion": "v1.34.3" if number % 5 else "v1.33.6",
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.8.0-1041",
        },
        "images": [{"names": [f"registry.example/app@sha256:{digest(n)}"], "sizeBytes": 10**8} for n in range(25)],
    }
    return {"metadata": metadata(name, labels=labels), "spec": {}, "status": status}


def lease(number: int, renewed: str) -> Json:
    spec = {"holderIdentity": node_name(number), "leaseDurationSeconds": 40, "renewTime": renewed}
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name(number), "uid": uid(node_name(number))}
    managed = [managed_fields("kubelet", {"metadata": {"ownerReferences": [owner]}, "spec": spec}, renewed)]
    return {
        "metadata": metadata(node_name(number), "kube-node-lease", ownerReferences=[owner], managedFields=managed),
        "spec": spec,
    }


def place_of(workload: int) -> tuple[str, str]:
    return f"team-{workload // WORKLOADS_PER_NAMESPACE:03}", f"service-{workload:05}"


@lru_cache(maxsize=1)
def pod_spec(workload: int) -> Json:
    def container(name: str, variables: int, cpu: int) -> Json:
        probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10, "timeoutSeconds": 2}
        memory = f"{128 + 32 * (workload % 16)}Mi"
        return {
            "name": name,
            "image": f"registry.example/{name}:{digest(workload, 8)}",
            "env": [{"name": f"SETTING_{n}", "value": digest((workload, n), 24)} for n in range(variables)],
            "ports": [{"name": "http" if variables > 2 else "admin", "containerPort": 8080 + variables}],
            "resources": {"requests": {"cpu": f"{cpu}m", "memory": memory}, "limits": {"memory": memory}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/var/scratch"}],
            "livenessProbe": probe,
            "readinessProbe": probe,
        }

    waits = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    return {
        "containers": [container("app", 12, 100 + 10 * (workload % 20)), container("proxy", 2, 50)],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "tolerations": [{"key": f"node.kubernetes.io/{state}", **waits} for state in ("not-ready", "unreachable")],
        "terminationGracePeriodSeconds": 30,
    }


def claim_name(pod_number: int) -> str:
    return f"data-{pod_number}"


def pod(number: int, nodes: int, generation: int = 0) -> Json:
    """A later generation is the pod's replacement."""
    workload = number // REPLICAS
    namespace, service = place_of(workload)
    template_hash = digest(service, 10)
    name = f"{service}-{template_hash}-{digest((number, generation), 7)}"
    spec = pod_spec(workload)
    statuses = [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": f"registry.example/app@sha256:{digest(workload)}",
            "containerID": f"containerd://{digest((name, container['name']))}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": LONG_AGO}},
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
        }
        for container in spec["containers"]
    ]
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": LONG_AGO,
        "conditions": [condition(kind) for kind in kinds],
        "containerStatuses": statuses,
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{service}-{template_hash}", "controller": True}
    own = {
        "labels": {"app": service, "team": namespace, "pod-template-hash": template_hash},
        "annotations": {"checksum/config": digest(service), "prometheus.io/scrape": "true"},
        "ownerReferences": [owner | {"uid": uid(owner["name"])}],
    }
    # All pods set the same fields, and working this out is most of a pod's cost.
    if not _pod_managers:
        _pod_managers.append(managed_fields("kube-controller-manager", {"metadata": own, "spec": spec}))
        _pod_managers.append(managed_fields("kubelet", status))
    if workload % CLAIMING_WORKLOADS == 0:
        data = {"name": "data", "persistentVolumeClaim": {"claimName": claim_name(number)}}
        spec = spec | {"volumes": [*spec["volumes"], data]}
    return {
        "metadata": metadata(name, namespace, **own, managedFields=_pod_managers),
        "spec": spec | {"nodeName": node_name(number % nodes)},
        "status": status,
    }


def deployment(workload: int) -> Json:
    namespace, service = place_of(workload)
    template = {"metadata": {"labels": {"app": service}}, "spec": pod_spec(workload)}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": {"app": service}}, "template": template}
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas", "updatedReplicas"), REPLICAS)
    return {
        "metadata": metadata(service, namespace),
        "spec": spec,
        "status": counts
        | {"conditions": [condition("Available"), condition("Progressing", reason="NewReplicaSetAvailable")]},
    }


def replica_set(workload: int) -> Json:
    namespace, service = place_of(workload)
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": service, "uid": uid(service), "controller": True}
    return deployment(workload) | {
        "metadata": metadata(
            f"{service}-{digest(service, 10)}",
            namespace,
            ownerReferences=[owner],
            annotations={"deployment.kubernetes.io/revision": "1"},
        )
    }


def crashing(pod: Json, seconds_ago: float = 60, restarts: int = 12, said: str = "") -> Json:
    status, ended = pod["status"], stamp(seconds_ago)
    run = {"exitCode": 1, "reason": "Error", "startedAt": stamp(seconds_ago + 5), "finishedAt": ended}
    run |= {"message": said} if said else {}
    message = f"back-off 5m0s restarting failed container=app pod={pod['metadata']['name']}"
    status["containerStatuses"][0] |= {
        "ready": False,
        "started": False,
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}},
        "lastState": {"terminated": run},
    }
    status["conditions"][2:4] = [condition(kind, "False", ended) for kind in ("Ready", "ContainersReady")]
    return pod


def crashing_alone(pod: Json, error: str = "") -> Json:
    """At its own time, and with its own count of restarts. With `error`, its last log lines are its message."""
    name = pod["metadata"]["name"]
    chance = Random(name)
    seconds_ago = chance.randrange(10, 300)
    at = f"{stamp(seconds_ago)[:-1].replace('T', ' ')},{chance.randrange(1000):03}"
    said = error and f"{at} INFO starting on {name}\n{at} INFO reading /etc/app/config.yaml\n{at} ERROR {error}"
    return crashing(pod, seconds_ago, chance.randrange(8, 40), said)


def unavailable(workload: Json) -> Json:
    return workload | {"status": {"replicas": REPLICAS, "updatedReplicas": REPLICAS}}


def calling(workload: Json) -> Json:
    """Its template names the first workload's Service."""
    namespace, name = place_of(0)
    variable = {"name": "DATABASE_URL", "value": f"postgres://app@{name}.{namespace}.svc:80/shop"}
    caller = deepcopy(workload)
    caller["spec"]["template"]["spec"]["containers"][0]["env"].append(variable)
    return caller


def makers(nodes: int) -> dict[str, tuple[int, Callable[[int], Json]]]:
    """For each resource, how many objects a cluster of this size has, and how to make one."""
    pods = nodes * PODS_PER_NODE
    return {
        "nodes": (nodes, node),
        "pods": (pods, lambda number: pod(number, nodes)),
        "deployments": (pods // REPLICAS, deployment),
        "replicasets": (pods // REPLICAS, replica_set),
    }
