"""A cluster on a made-up clock: real rules, the real store and the real alert cycle, polled every 10 s."""

import os
from datetime import timedelta

import yaml

from alerts.cycle import run_cycle
from store.config.file import current_config
from tests.support.builders import NOW, ago, condition, lease, merged, node, owned_by, pod
from tests.support.stored import store_poll

ONCALL = "oncall@example.com"
POLL_SECONDS = 10
CYCLE_SECONDS = 5


class World:
    """Times are seconds after `NOW`, as `seconds` is."""

    def __init__(self, config_file):
        self.seconds = 0
        # How far our own clock is from the cluster's.
        self.clock_error = 0
        self.is_polled = True
        self.objects = {}
        # The last heartbeat of each node that has died.
        self.dead = {}
        self._mirror = None
        self._config_file = config_file
        self._edits = 0
        self.configure()

    def clock(self):
        return NOW + timedelta(seconds=self.seconds + self.clock_error)

    def configure(self, **alerts):
        self.configure_all({"alerts": alerts})

    def configure_all(self, config):
        self._config_file.write_text(yaml.safe_dump(config))
        self._edits += 1
        os.utime(self._config_file, (self._edits, self._edits))

    def put(self, *items):
        self.objects |= {(item["kind"], item["metadata"]["name"]): item for item in items}

    def remove(self, *names):
        self.objects = {key: item for key, item in self.objects.items() if key[1] not in names}

    def mend(self, *names):
        """These pods run and are Ready from now on."""
        well = merged(pod()["status"], {"conditions": [condition("Ready", since=-self.seconds)]})
        self.put(*(self.objects["Pod", name] | {"status": well} for name in names))

    def add_nodes(self, count, prefix="worker", **fields):
        names = [f"{prefix}-{number}" for number in range(1, count + 1)]
        self.put(*(node(name, **fields) for name in names))
        return names

    def kill(self, *names):
        """Their last heartbeats are spread over the 10 s before, as real kubelets' are."""
        self.dead |= {name: self.seconds - place % 11 for place, name in enumerate(names)}

    def revive(self, *names):
        for name in names:
            del self.dead[name]

    def poll(self, **observed):
        now = NOW + timedelta(seconds=self.seconds)
        names = [name for kind, name in self.objects if kind == "Node"]
        leases = [lease(name, self.seconds - self.dead.get(name, self.seconds), now=now) for name in names]
        items = (*self.objects.values(), *leases)
        given = {"mirror": self._mirror, "policy": current_config().policy_for("prod"), **observed}
        self._mirror = store_poll(*items, server_time=now, at=self.clock(), **given)

    def restart(self):
        """What the worker had in memory is gone."""
        self._mirror = None

    def cycle(self):
        run_cycle(self.clock)

    def run(self, seconds):
        end = self.seconds + seconds
        while self.seconds < end:
            if self.is_polled and self.seconds % POLL_SECONDS == 0:
                self.poll()
            self.cycle()
            self.seconds += CYCLE_SECONDS

    def skip(self, seconds):
        """As `run`, with nothing happening until its last poll."""
        self.seconds += seconds - POLL_SECONDS
        self.run(POLL_SECONDS)

    def leave_a_straggler(self):
        """worker-1 dies, is mailed and comes back, but a pod that is stuck on it keeps its incident open."""
        self.kill("worker-1")
        self.run(90)
        self.put(self.stuck_pod("web-1"))
        self.run(10)
        self.revive("worker-1")
        self.run(20)
        self.skip(600)

    def stuck_pod(self, name, **fields):
        """Its deletion is long overdue, as on a dead node."""
        overdue = {"deletionTimestamp": ago(100 - self.seconds), "deletionGracePeriodSeconds": 30}
        return pod(name, **merged({"metadata": overdue}, fields))

    def evicted_pod(self, name, message="The node was low on resource: memory.", **fields):
        disrupted = condition("DisruptionTarget", since=-self.seconds, reason="TerminationByKubelet", message=message)
        status = {"phase": "Failed", "reason": "Evicted", "message": message, "conditions": [disrupted]}
        return pod(name, status=status | {"containerStatuses": []}, **fields)


def failing_pod(name, message="not found", owner=None, **fields):
    """A warning for as long as it is there."""
    waiting = {"name": "app", "ready": False, "state": {"waiting": {"reason": "ImagePullBackOff", "message": message}}}
    status = {"conditions": [condition("Ready", "False")], "containerStatuses": [waiting]}
    # With one image, all of them would be one incident.
    spec = {"containers": [{"name": "app", "image": f"registry.example/{owner[1] if owner else name}:1"}]}
    base = {"spec": spec, "status": status, "metadata": owned_by(*owner) if owner else {}}
    return pod(name, **merged(base, fields))


def text_of(message):
    return message.get_body(["plain"]).get_content().replace("\r\n", "\n")


def html_of(message):
    return message.get_body(["html"]).get_content()
