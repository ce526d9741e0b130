"""A cause that spreads from workload to workload is announced once."""

import pytest

from tests.support.builders import condition, event, manifest, owned_by
from tests.support.shared_cause_builders import not_pulled, replica, starting

WORKLOADS = [f"app{number}" for number in range(15)]


def cannot_pull(world, name, number):
    return [not_pulled(name, f"w-{number % 2 + 1}", age=-world.seconds)]


def has_no_address(world, name, number):
    pod = starting(name, "w-1", age=-world.seconds)
    error = "failed to setup network for sandbox: no IP addresses available in range set"
    return [pod, event(pod, "FailedCreatePodSandBox", error, -world.seconds, metadata={"name": f"{name}-event"})]


@pytest.mark.parametrize(
    ("fail", "named"),
    [(cannot_pull, "registry.example: registry down"), (has_no_address, "w-1: no free pod IP address")],
)
def test_an_outage_that_reaches_15_workloads_in_three_minutes_is_one_mail_and_one_resolved(fail, named, world, smtp):
    world.add_nodes(3, "w")
    status = {"availableReplicas": 1, "replicas": 2, "updatedReplicas": 2, "conditions": [condition("Available")]}
    for name in WORKLOADS:
        replica_set = manifest("ReplicaSet", name, "shop", metadata=owned_by("Deployment", name))
        world.put(manifest("Deployment", name, "shop", spec={"replicas": 1}, status=status), replica_set)
        world.put(replica(name, "w-3"))
    failing = []
    for number, name in enumerate(WORKLOADS):
        failing += fail(world, name, number)
        world.put(*failing)
        world.run(15 if number % 2 else 10)
    world.run(60)
    world.skip(300)
    world.run(40)

    (subject,) = smtp.subjects
    assert named in subject

    world.mend(*(item["metadata"]["name"] for item in failing if item["kind"] == "Pod"))
    world.run(100)

    assert ["Resolved" in each for each in smtp.subjects] == [False, True]
