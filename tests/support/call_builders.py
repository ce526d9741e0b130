"""Whole workloads that call each other, for the causes that lie beyond a pod."""

from tests.support.builders import LONG_AGO, ago, condition, findings_in, manifest, merged, owned_by, snapshot_of
from tests.support.pod_builders import HTTP_PROBE, LIVE_NODE, as_init, exited, pod_with, running, waiting

REFUSED = "dial tcp db.data:5432: connect: connection refused"


def well(since=LONG_AGO):
    return pod_with(running(since), status={"conditions": [condition("Ready", since=since)]})


def crashing(since, said="", last=20):
    state, run = waiting("CrashLoopBackOff"), exited(last, message=said)
    return pod_with(state, run, restarts=4, unready_for=since, container={"readinessProbe": HTTP_PROBE})


def unready(since):
    return pod_with(running(), unready_for=since, container={"readinessProbe": HTTP_PROBE})


def initializing(since):
    return as_init(born(since, pod_with(running(since - 1), unready_for=since, phase="Pending")))


def born(age, pod):
    return merged(pod, {"metadata": {"creationTimestamp": ago(age)}})


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def app(key, *pods, container=None, spec=None, old=(), released=None, age=LONG_AGO):
    """A Deployment with these pods. With `released`, they have a new image, and `old` the one before."""
    namespace, name = key.split("/")
    everyone, labels = (*pods, *old), {"app": name}
    ready = sum(pod["status"]["conditions"][0]["status"] == "True" for pod in everyone)
    items = []
    revisions = [(1, age, old), (2, released, pods)] if released else [(1, age, pods)]
    for number, made, members in revisions:
        own = {"name": "app", "image": f"registry.example/{name}:{number}", **(container or {})}
        is_init = any("initContainers" in pod["spec"] for pod in pods)
        containers = {"initContainers": [own], "containers": [{"name": "main"}]} if is_init else {"containers": [own]}
        template = {"metadata": {"labels": labels}, "spec": containers | (spec or {})}
        notes = {"annotations": {"deployment.kubernetes.io/revision": str(number)}, "creationTimestamp": ago(made)}
        metadata = owned_by("Deployment", name) | notes
        items.append(
            manifest("ReplicaSet", f"{name}-r{number}", namespace, metadata=metadata, spec={"template": template})
        )
        for place, pod in enumerate(members):
            pod_name = f"{name}-r{number}-{place}"
            names = {"name": pod_name, "uid": f"uid-{pod_name}", "namespace": namespace, "labels": labels}
            metadata = names | owned_by("ReplicaSet", f"{name}-r{number}")
            items.append(merged(pod, {"metadata": metadata, "spec": spec or {}}))
    deployment = manifest(
        "Deployment",
        name,
        namespace,
        metadata={"creationTimestamp": ago(age)},
        spec={"replicas": len(old) or len(pods), "template": template},
        status={"availableReplicas": ready},
    )
    return [deployment, *items]


def service(key, port=5432, ip="10.96.0.5", **spec):
    namespace, name = key.split("/")
    own = {"selector": {"app": name}, "clusterIP": ip, "ports": [{"port": port}]}
    return manifest("Service", name, namespace, spec=own | spec)


def database(*pods, **spec):
    return [*app("data/db", *pods), service("data/db", **spec)]


def written(age, manager="kubectl-edit", **fields):
    """Metadata that says who wrote these fields, and when."""
    return {"managedFields": [{"manager": manager, "time": ago(age), "fieldsV1": fields}]}


def diagnosed(*items):
    return findings_in(snapshot_of(*LIVE_NODE, *items))


def causes(findings):
    """For each incident with an alarm, the workloads or objects in it: its root's first, and the others by name."""
    by_id, groups = {each.id: each for each in findings.values()}, {}
    for finding in sorted(by_id.values(), key=lambda each: (bool(each.caused_by), each.name)):
        name = finding.workload_name if finding.kind == "Pod" and finding.workload else finding.name
        groups.setdefault(finding.group, []).append((name, finding.severity.is_alarm))
    alarming = [members for members in groups.values() if any(is_alarm for _, is_alarm in members)]
    return sorted(" ".join(dict.fromkeys(name for name, _ in members)) for members in alarming)
