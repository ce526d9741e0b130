"""Random faults in a small cluster that keeps its own stopwatch, against the ledger, the Review and the incidents."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

import pytest
from django.utils import timezone

from alerts.models import IncidentRecord
from store.models import DowntimeSpell
from tests.accounts.people import browser_of, person
from tests.support.alerting import POLL_SECONDS
from tests.support.builders import LONG_AGO, NOW, ago, condition, manifest, merged, owned_by
from tests.support.outages import mark
from tests.support.pod_builders import pod_with, running

WORKLOADS = {"web": ("Deployment", 2), "api": ("Deployment", 1), "pg": ("StatefulSet", 1), "kv": ("StatefulSet", 3)}
LAST_FAULT, END = 200, 600
MARKED_AFTER, STOPS_IN, STARTS_IN = 50, 12, 15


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
    """Plays the kubelets and the controllers, second by second."""

    def __init__(self, world, seed):
        self.world, self.random, self.now, self.uids = world, random.Random(seed), 0, count()
        self.nodes, self.pods, self.plan = world.add_nodes(6), defaultdict(list), defaultdict(list)
        # By workload or node, how many it had at each second when it had too few.
        self.truth = defaultdict(dict)
        for name, (_, wanted) in WORKLOADS.items():
            for _ in range(wanted):
                self.make(name)
        for fault in self.random.choices([self.kill, self.kill, self.fail, self.delete, world.restart], k=6):
            self.plan[self.random.randint(15, LAST_FAULT)].append(fault)

    def make(self, owner, **state):
        uid, taken = next(self.uids), {each.name for each in self.pods[owner]}
        numbers = count(uid if WORKLOADS[owner][0] == "Deployment" else 0)
        name = next(name for number in numbers if (name := f"{owner}-{number}") not in taken)
        self.pods[owner].append(Replica(name, self.a_live_node(), uid, **state))

    def a_live_node(self):
        return self.random.choice([name for name in self.nodes if name not in self.world.dead])

    def serves(self, pod):
        return pod.is_ready and pod.deleted_at is None and pod.node not in self.world.dead

    def a_settled_pod(self):
        """A list can't show what a pod does and undoes between two polls."""
        pods = [pod for pods in self.pods.values() for pod in pods if self.serves(pod)]
        settled = [pod for pod in pods if self.now - pod.since > POLL_SECONDS]
        return [self.random.choice(settled)] if settled else []

    def fail(self):
        for pod in self.a_settled_pod():
            pod.is_ready, pod.since, pod.ready_at = False, self.now, self.now + self.random.randint(15, 200)

    def delete(self):
        for pod in self.a_settled_pod():
            pod.deleted_at = self.now

    def kill(self):
        if len(self.world.dead) < 2:
            name = self.a_live_node()
            self.world.dead[name] = self.now
            self.plan[self.now + MARKED_AFTER].append(lambda: self.notice(name))
            self.plan[self.now + self.random.randint(65, 200)].append(lambda: self.revive(name))

    def pods_on(self, node):
        return [pod for pods in self.pods.values() for pod in pods if pod.node == node]

    def notice(self, node):
        mark(self.world, node, "Unknown", self.now)
        for pod in self.pods_on(node):
            if pod.is_ready:
                pod.is_ready, pod.since = False, self.now

    def revive(self, node):
        self.world.revive(node)
        mark(self.world, node, "True", self.now)
        for pod in self.pods_on(node):
            pod.ready_at = max(pod.ready_at or 0, self.now + self.random.choice([3, 12, 60]))

    def tick(self):
        now, dead = self.now, self.world.dead
        for action in self.plan.pop(now, ()):
            action()
        for node in dead:
            self.truth[node][now] = 0
        for name, (kind, wanted) in WORKLOADS.items():
            pods = self.pods[name]
            for pod in [pod for pod in pods if pod.node not in dead]:
                if pod.deleted_at and now >= pod.deleted_at + STOPS_IN:
                    pods.remove(pod)
                elif not pod.deleted_at and pod.ready_at and pod.ready_at <= now:
                    pod.is_ready, pod.since, pod.ready_at = True, now, None
            if sum(kind == "StatefulSet" or not pod.deleted_at for pod in pods) < wanted:
                self.make(name, born=now, since=now, is_ready=False, ready_at=now + STARTS_IN)
            if (serving := sum(map(self.serves, pods))) < wanted:
                self.truth[name][now] = serving

    def publish(self):
        world = self.world
        world.remove(*(name for kind, name in world.objects if kind == "Pod"))
        for name, (kind, wanted) in WORKLOADS.items():
            ready = sum(pod.is_ready and not pod.deleted_at for pod in self.pods[name])
            counts, owner = {"spec": {"replicas": wanted}, "status": {"availableReplicas": ready}}, owned_by(kind, name)
            world.put(manifest(kind, name, "shop", **counts))
            if kind == "Deployment":
                world.put(manifest("ReplicaSet", f"{name}-abc", "shop", metadata=owner, **counts))
                owner = owned_by("ReplicaSet", f"{name}-abc")
            world.put(*(as_manifest(pod, owner) for pod in self.pods[name]))

    def run(self):
        for self.now in range(END + 1):
            self.tick()
            if self.now % POLL_SECONDS == 0:
                self.world.seconds = self.now
                self.publish()
                self.world.poll()
                self.world.cycle()


def as_manifest(pod, owner):
    metadata = {"name": pod.name, "uid": f"uid-{pod.uid}", "creationTimestamp": ago(-pod.born), **owner}
    if pod.deleted_at:
        metadata |= {"deletionTimestamp": ago(-pod.deleted_at - 30), "deletionGracePeriodSeconds": 30}
    status = {"conditions": [condition("Ready", str(pod.is_ready), -pod.since)]}
    base = pod_with(running(-pod.born), unready_for=None if pod.is_ready else 0)
    return merged(base, {"metadata": metadata, "spec": {"nodeName": pod.node}, "status": status})


def seconds_of(spell):
    return range(*(round(moment - NOW.timestamp()) for moment in (spell.start, spell.end)))


@pytest.mark.parametrize("seed", [0, 1, 2, 7])
def test_every_figure_is_the_stopwatchs(world, monkeypatch, seed):
    monkeypatch.setattr(timezone, "now", world.clock)
    simulation, reader = Simulation(world, seed), browser_of(person("ada"))

    simulation.run()

    ledger, explained, in_incidents = defaultdict(dict), Counter(), Counter()
    for spell in DowntimeSpell.objects.all():
        assert ledger[spell.name].keys().isdisjoint(seconds_of(spell)), spell
        ledger[spell.name] |= dict.fromkeys(seconds_of(spell), spell.available)
        explained[spell.name] += len(seconds_of(spell)) if spell.group and spell.namespace else 0
    assert ledger == simulation.truth

    sections = reader.get("/api/v1/review/").json()["sections"]
    (figures,) = (each["figures"] for each in sections if each["title"] == "Workloads by downtime")
    down = Counter(f"shop/{name}" for name in WORKLOADS for had in simulation.truth[name].values() if not had)
    assert {each["name"]: each["value"] for each in figures} == down

    first_fault = min(second for seconds in simulation.truth.values() for second in seconds)
    for incident in IncidentRecord.objects.all():
        answer = reader.get(f"/api/v1/incidents/{incident.pk}/").json()
        assert ago(-first_fault) <= answer["began_at"] <= answer["ended_at"], answer["title"]
        in_incidents += {each["name"]: each["down_seconds"] + each["short_seconds"] for each in answer["impact"]}
    assert in_incidents == +explained
