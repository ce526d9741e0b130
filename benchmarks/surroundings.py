"""What a cluster has besides its nodes and workloads, in the proportions that they usually have."""

from collections.abc import Callable
from datetime import UTC, datetime
from math import ceil

from benchmarks.objects import (
    CLAIMING_WORKLOADS,
    PODS_PER_NODE,
    REPLICAS,
    WORKLOADS_PER_NAMESPACE,
    Json,
    claim_name,
    condition,
    deployment,
    managed_fields,
    metadata,
    place_of,
    pod_spec,
    uid,
)

WORKLOADS_PER_CRON_JOB = 10
# One in this many has a NetworkPolicy, an autoscaler and an Ingress.
WORKLOADS_PER_EXTRA = 4
# As if one workload in twenty were a StatefulSet with three revisions.
REVISIONS_PER_WORKLOAD = 3 / 20
DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "class-0"}


def namespace(number: int) -> Json:
    name, _ = place_of(number * WORKLOADS_PER_NAMESPACE)
    return {"metadata": metadata(name, labels={"pod-security.kubernetes.io/enforce": "baseline"})}


def service(workload: int) -> Json:
    place, name = place_of(workload)
    ports = [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": "http"}]
    return {"metadata": metadata(name, place), "spec": {"selector": {"app": name}, "ports": ports}}


def cron_job(number: int) -> Json:
    workload = number * WORKLOADS_PER_CRON_JOB
    place, name = place_of(workload)
    template = {"spec": pod_spec(workload) | {"restartPolicy": "Never"}}
    new_year = f"{datetime.now(UTC):%Y}-01-01T00:00:00Z"
    return {
        "metadata": metadata(f"{name}-report", place),
        "spec": {"schedule": "0 0 1 1 *", "timeZone": "Etc/UTC", "jobTemplate": {"spec": {"template": template}}},
        "status": {"lastScheduleTime": new_year, "lastSuccessfulTime": new_year},
    }


def revision(number: int) -> Json:
    workload = number // 3 * 20
    place, name = place_of(workload)
    data = {"spec": {"template": deployment(workload)["spec"]["template"]}}
    return {"metadata": metadata(f"{name}-db-{number}", place), "revision": number % 3 + 1, "data": data}


def claim(number: int) -> Json:
    workload = number // REPLICAS * CLAIMING_WORKLOADS
    name = claim_name(workload * REPLICAS + number % REPLICAS)
    spec = DISK | {"resources": {"requests": {"storage": "20Gi"}}, "volumeName": f"pvc-{uid(name)}"}
    return {"metadata": metadata(name, place_of(workload)[0]), "spec": spec, "status": {"phase": "Bound"}}


def volume(number: int) -> Json:
    bound = claim(number)
    name = bound["spec"]["volumeName"]
    spec = DISK | {
        "capacity": {"storage": "20Gi"},
        "claimRef": {key: bound["metadata"][key] for key in ("namespace", "name")},
        "csi": {"driver": "disk.csi.example", "volumeHandle": name},
    }
    return {"metadata": metadata(name), "spec": spec, "status": {"phase": "Bound"}}


def storage_class(number: int) -> Json:
    return {"metadata": metadata(f"class-{number}"), "provisioner": "disk.csi.example"}


def webhooks(number: int) -> Json:
    place, name = place_of(number)
    webhook = {
        "name": f"{name}.example.com",
        "clientConfig": {"service": {"namespace": place, "name": name}},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["*"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {"metadata": metadata(name), "webhooks": [webhook]}


def config_map(workload: int) -> Json:
    place, name = place_of(workload)
    return {"metadata": metadata(name, place, managedFields=[managed_fields("helm", {"f:data": {"f:LEVEL": {}}})])}


def service_account(workload: int) -> Json:
    place, name = place_of(workload)
    return {"metadata": metadata(name, place)}


def priority_class(number: int) -> Json:
    return {"metadata": metadata(f"class-{number}"), "value": 1000 * number}


def network_policy(number: int) -> Json:
    place, name = place_of(number * WORKLOADS_PER_EXTRA)
    allowed = {"from": [{"namespaceSelector": {}}], "ports": [{"port": "http"}]}
    return {
        "metadata": metadata(name, place),
        "spec": {"podSelector": {"matchLabels": {"app": name}}, "ingress": [allowed]},
    }


def autoscaler(number: int) -> Json:
    place, name = place_of(number * WORKLOADS_PER_EXTRA)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    status = {"currentReplicas": REPLICAS, "desiredReplicas": REPLICAS, "conditions": [condition("ScalingActive")]}
    return {"metadata": metadata(name, place), "spec": {"scaleTargetRef": target, "maxReplicas": 30}, "status": status}


def ingress(number: int) -> Json:
    place, name = place_of(number * WORKLOADS_PER_EXTRA)
    path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
    spec = {"rules": [{"host": f"{name}.example.com", "http": {"paths": [path]}}]}
    return {
        "metadata": metadata(name, place),
        "spec": spec,
        "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}},
    }


def makers(nodes: int) -> dict[str, tuple[int, Callable[[int], Json]]]:
    """As `benchmarks.objects.makers`."""
    workloads = nodes * PODS_PER_NODE // REPLICAS
    claims = ceil(workloads / CLAIMING_WORKLOADS) * REPLICAS
    return {
        "namespaces": (ceil(workloads / WORKLOADS_PER_NAMESPACE), namespace),
        "services": (workloads, service),
        "configmaps": (workloads, config_map),
        "serviceaccounts": (workloads, service_account),
        "priorityclasses": (3, priority_class),
        "networkpolicies": (workloads // WORKLOADS_PER_EXTRA, network_policy),
        "horizontalpodautoscalers": (workloads // WORKLOADS_PER_EXTRA, autoscaler),
        "ingresses": (workloads // WORKLOADS_PER_EXTRA, ingress),
        "cronjobs": (workloads // WORKLOADS_PER_CRON_JOB, cron_job),
        "controllerrevisions": (int(workloads * REVISIONS_PER_WORKLOAD), revision),
        "persistentvolumeclaims": (claims, claim),
        "persistentvolumes": (claims, volume),
        "storageclasses": (3, storage_class),
        "validatingwebhookconfigurations": (4, webhooks),
        "mutatingwebhookconfigurations": (4, webhooks),
    }
