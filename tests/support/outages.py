"""Workloads in a `World` that fail and recover as they would under a kubelet and their controller."""

from tests.support.builders import ago, condition, manifest, merged, node, owned_by, pod
from tests.support.pod_builders import exited, pod_with, running, waiting


class Served:
    """A workload with a pod on each of `nodes`. Times are the world's seconds."""

    def __init__(self, world, name, *nodes, namespace="shop", kind="StatefulSet"):
        self.world, self.name, self.namespace, self.kind = world, name, namespace, kind
        self.nodes, self.wanted, self.restarts = list(nodes), len(nodes), 0
        for number in range(len(nodes)):
            self.set(number, pod())

    def set(self, number, base, **metadata):
        """Its controller counts it at once."""
        name = f"{self.name}-{number}"
        own = {"name": name, "namespace": self.namespace, "uid": f"uid-{name}", **owned_by(self.kind, self.name)}
        self.world.put(merged(base, {"metadata": own | metadata, "spec": {"nodeName": self.nodes[number]}}))
        self.count()

    def count(self):
        pods = [self.world.objects.get(("Pod", f"{self.name}-{number}")) for number in range(len(self.nodes))]
        ready = sum(each["status"]["conditions"][0]["status"] == "True" for each in pods if each)
        status = {"availableReplicas": ready, "numberAvailable": ready, "desiredNumberScheduled": self.wanted}
        self.world.put(manifest(self.kind, self.name, self.namespace, spec={"replicas": self.wanted}, status=status))

    def crash(self, at, number=0):
        """The kubelet marks the pod two seconds after the exit."""
        self.restarts += 3
        last = exited(-at, ran=5)
        self.set(number, pod_with(waiting("CrashLoopBackOff"), last, restarts=self.restarts, unready_for=-at - 2))

    def unready(self, at, number=0):
        self.set(number, pod_with(running(), unready_for=-at))

    def ready(self, at, number=0):
        self.set(number, pod_with(running(-at), status={"conditions": [condition("Ready", since=-at)]}))

    def starting(self, at, number=0):
        self.set(number, pod_with(waiting("ContainerCreating"), unready_for=-at), creationTimestamp=ago(-at))


def mark(world, name, status, at):
    """Set a node's Ready condition."""
    world.put(node(name, status={"conditions": [condition("Ready", status, -at)]}))
