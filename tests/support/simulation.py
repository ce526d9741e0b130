"""A small cluster in a `World`, whose kubelets and controllers are played second by second, with a stopwatch."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from tests.support.alerting import POLL_SECONDS
from tests.support.builders import LONG_AGO, ago, condition, manifest, merged, owned_by
from tests.support.outages import mark
from tests.support.pod_builders import pod_with, running

MARKED_AFTER, STOPS_IN, STARTS_IN, ORPHANS_GO_IN = 50, 12, 15, 40


@dataclass
class Replica:
    name: str
    node: str
    uid: int
    born: int = -LONG_AGO
    is_ready: bool = True
    since: int = -LONG_AGO
    ready_at: int | None = None
    deleted_at: int | None = None


class Simulation:
    def __init__(self, world, nodes):
        self.world, self.now, self.uids = world, 0, count()
        self.nodes, self.workloads = world.add_nodes(nodes), {}
        self.pods, self.plan = defaultdict(list), defaultdict(list)
        # By workload or node, how many it had at each second when it had too few.
        self.truth = defaultdict(dict)

    def add(self, name, *nodes, kind="Deployment"):
        self.workloads[name] = kind, len(nodes)
        for node in nodes:
            self._make(name, node)

    def at(self, second, action, *arguments):
        self.plan[second].append((action, arguments))

    def fail(self, workload, number, length):
        for pod in self._if_settled(workload, number):
            pod.is_ready, pod.since, pod.ready_at = False, self.now, self.now + length

    def delete(self, workload, number):
        for pod in self._if_settled(workload, number):
            pod.deleted_at = self.now

    def kill(self, node, length, pods_after=12):
        if node not in self.world.dead:
            self.world.dead[node] = self.now
            self.at(self.now + MARKED_AFTER, self._notice, node)
            self.at(self.now + length, self._revive, node, pods_after)

    def delete_node(self, node):
        self.nodes.remove(node)
        self.world.remove(node)
        self.at(self.now + ORPHANS_GO_IN, self._collect, node)

    def lost(self, workload):
        """The seconds down, short and unknown."""
        had = self.truth[workload].values()
        return sum(not each for each in had), sum(map(bool, had)), 0

    def run_to(self, end):
        while self.now <= end:
            self._tick()
            if self.now % POLL_SECONDS == 0:
                self.world.seconds = self.now
                self._publish()
                self.world.poll()
                self.world.cycle()
            self.now += 1

    def _make(self, owner, node, **state):
        uid, taken = next(self.uids), {each.name for each in self.pods[owner]}
        numbers = count(uid if self.workloads[owner][0] == "Deployment" else 0)
        name = next(name for number in numbers if (name := f"{owner}-{number}") not in taken)
        self.pods[owner].append(Replica(name, node, uid, **state))

    def _serves(self, pod):
        return pod.is_ready and pod.deleted_at is None and pod.node not in self.world.dead

    def _if_settled(self, workload, number):
        """A list can't show what a pod does and undoes between two polls."""
        pods = self.pods[workload][number : number + 1]
        return [pod for pod in pods if self._serves(pod) and self.now - pod.since > POLL_SECONDS]

    def _pods_on(self, node):
        return [pod for pods in self.pods.values() for pod in pods if pod.node == node]

    def _notice(self, node):
        mark(self.world, node, "Unknown", self.now)
        for pod in self._pods_on(node):
            if pod.is_ready:
                pod.is_ready, pod.since = False, self.now

    def _revive(self, node, pods_after):
        self.world.revive(node)
        mark(self.world, node, "True", self.now)
        for pod in self._pods_on(node):
            pod.ready_at = max(pod.ready_at or 0, self.now + pods_after)

    def _collect(self, node):
        for pods in self.pods.values():
            pods[:] = [pod for pod in pods if pod.node != node]

    def _tick(self):
        now, dead = self.now, self.world.dead
        for action, arguments in self.plan.pop(now, ()):
            action(*arguments)
        for node in dead:
            self.truth[node][now] = 0
        for name, (kind, wanted) in self.workloads.items():
            pods = self.pods[name]
            for pod in [pod for pod in pods if pod.node not in dead]:
                if pod.deleted_at and now >= pod.deleted_at + STOPS_IN:
                    pods.remove(pod)
                elif not pod.deleted_at and pod.ready_at and pod.ready_at <= now:
                    pod.is_ready, pod.since, pod.ready_at = True, now, None
            if sum(kind == "StatefulSet" or not pod.deleted_at for pod in pods) < wanted:
                alive = [node for node in self.nodes if node not in dead]
                self._make(name, alive[now % len(alive)], born=now, since=now, is_ready=False, ready_at=now + STARTS_IN)
            if (serving := sum(map(self._serves, pods))) < wanted:
                self.truth[name][now] = serving

    def _publish(self):
        world = self.world
        world.remove(*(name for kind, name in world.objects if kind == "Pod"))
        for name, (kind, wanted) in self.workloads.items():
            ready = sum(pod.is_ready and not pod.deleted_at for pod in self.pods[name])
            counts, owner = {"spec": {"replicas": wanted}, "status": {"availableReplicas": ready}}, owned_by(kind, name)
            world.put(manifest(kind, name, "shop", **counts))
            if kind == "Deployment":
                world.put(manifest("ReplicaSet", f"{name}-abc", "shop", metadata=owner, **counts))
                owner = owned_by("ReplicaSet", f"{name}-abc")
            world.put(*(_as_manifest(pod, owner) for pod in self.pods[name]))


def _as_manifest(pod, owner):
    metadata = {"name": pod.name, "uid": f"uid-{pod.uid}", "creationTimestamp": ago(-pod.born), **owner}
    if pod.deleted_at:
        metadata |= {"deletionTimestamp": ago(-pod.deleted_at - 30), "deletionGracePeriodSeconds": 30}
    status = {"conditions": [condition("Ready", str(pod.is_ready), -pod.since)]}
    base = pod_with(running(-pod.born), unready_for=None if pod.is_ready else 0)
    return merged(base, {"metadata": metadata, "spec": {"nodeName": pod.node}, "status": status})
