"""An incident that grows after its first mail."""

import pytest

from tests.support.alerting import text_of
from tests.support.builders import condition, manifest, owned_by, pod


def database(name, *nodes, ready=(), changed_at=0):
    """`ready` holds the nodes on which Kubernetes still counts its pods."""
    status = {"availableReplicas": sum(on in ready for on in nodes)}
    pods = [
        pod(
            f"{name}-{number}",
            node=on,
            metadata=owned_by("StatefulSet", name),
            status={} if on in ready else {"conditions": [condition("Ready", "False", -changed_at)]},
        )
        for number, on in enumerate(nodes)
    ]
    return [manifest("StatefulSet", name, "shop", spec={"replicas": len(nodes)}, status=status), *pods]


@pytest.fixture(autouse=True)
def nodes(world):
    world.add_nodes(8)


def test_a_workload_that_the_first_mail_gave_as_down_is_no_news(world, smtp):
    world.put(*database("db", "worker-1", ready=["worker-1"]))
    world.kill("worker-1")
    world.run(90)
    world.put(*database("db", "worker-1", changed_at=world.seconds))

    world.run(600)

    (mail,) = smtp.messages
    assert "Down: StatefulSet shop/db (0 of 1)" in text_of(mail)


def test_a_workload_that_reaches_zero_later_is_news_once(world, smtp):
    world.put(*database("db", "worker-1", "worker-2", "worker-3", ready=["worker-2", "worker-3"]))
    world.kill("worker-1")
    world.run(400)
    assert len(smtp.messages) == 1

    world.put(*database("db", "worker-1", changed_at=world.seconds))
    world.remove("db-1", "db-2")
    world.run(800)

    assert len(smtp.messages) == 2
    assert "Worse: shop/db: no available replica" in smtp.subjects[1]
