"""Autoscalers, APIServices, deleted namespaces and Ingresses, and the workloads behind them."""

from tests.support.builders import ago, condition, manifest, merged, owned_by, pod
from tests.support.pod_builders import exited, pod_with, waiting

API_DOWN = (
    "the HPA was unable to compute the replica count: failed to get cpu utilization: unable to fetch metrics from "
    "resource metrics API: the server is currently unable to handle the request (get pods.metrics.k8s.io)"
)
METRICS = "v1beta1.metrics.k8s.io"


def workload(name="web", namespace="shop", *, down_for=None, kind="Deployment", containers=None, **pod_fields):
    """With its one pod, which crashes if `down_for` gives the seconds."""
    labels, is_up = {"app": name}, down_for is None
    containers = containers or [{"name": "app", "image": "registry.example/app:1"}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    available = condition("Available") if is_up else condition("Available", "False", down_for)
    status = {"replicas": 1, "availableReplicas": int(is_up), "conditions": [available]}
    status |= {"desiredNumberScheduled": 1, "numberAvailable": int(is_up)}
    one = pod() if is_up else pod_with(waiting("CrashLoopBackOff"), exited(20), restarts=6, unready_for=down_for)
    metadata = {"name": f"{name}-1", "namespace": namespace, "uid": name, "labels": labels} | owned_by(kind, name)
    one = merged(one, {"metadata": metadata, "spec": {"containers": containers}})
    return manifest(kind, name, namespace, spec=spec, status=status), merged(one, pod_fields)


def service(name="web", namespace="shop", **spec):
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return manifest("Service", name, namespace, spec={"selector": {"app": name}, "ports": ports} | spec)


def autoscaler(*conditions, name="web", percent=None, **fields):
    """It keeps 2 to 4 replicas at 70% of their CPU request, and has 4."""
    cpu = {"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 70}}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4, "metrics": [cpu]}
    now = {"averageUtilization": percent, "averageValue": f"{percent}m"}
    measured = [{"type": "Resource", "resource": {"name": "cpu", "current": now}}] if percent else [{"type": ""}]
    status = {"currentReplicas": 4, "conditions": list(conditions), "currentMetrics": measured}
    return merged(manifest("HorizontalPodAutoscaler", name, "shop", spec=spec, status=status), fields)


def blind(age=301, said=API_DOWN, reason="FailedGetResourceMetric"):
    return condition("ScalingActive", "False", age, reason=reason, message=said)


def capped(age=301):
    return condition("ScalingLimited", "True", age, reason="TooManyReplicas")


def api_service(age=301, reason="MissingEndpoints", name=METRICS, status="False"):
    spec = {"service": {"namespace": "kube-system", "name": "metrics-server"}}
    state = {"conditions": [condition("Available", status, age, reason=reason, message="no addresses")]}
    return manifest("APIService", name, spec=spec, status=state)


def deleted_namespace(age, *conditions, name="old", **metadata):
    fields = {
        "spec": {"finalizers": ["kubernetes"]},
        "status": {"phase": "Terminating", "conditions": list(conditions)},
    }
    return manifest("Namespace", name, metadata={"deletionTimestamp": ago(age)} | metadata, **fields)


def discovery_failure(age):
    said = (
        "Discovery failed for some groups, 1 failing: unable to retrieve the complete list of server APIs: "
        "metrics.k8s.io/v1beta1: the server is currently unable to handle the request"
    )
    return condition("NamespaceDeletionDiscoveryFailure", "True", age, message=said)


def backend(name="web", **port):
    return {"service": {"name": name, "port": port or {"number": 80}}}


def ingress(to=None, age=301, name="front", **fields):
    rules = [{"host": "shop.example", "http": {"paths": [{"path": "/", "backend": to or backend()}]}}]
    base = manifest("Ingress", name, "shop", metadata={"creationTimestamp": ago(age)}, spec={"rules": rules})
    return merged(base, fields)
