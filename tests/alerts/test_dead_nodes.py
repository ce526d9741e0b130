import pytest

from alerts.models import IncidentRecord
from tests.support.alerting import ONCALL, html_of, text_of
from tests.support.builders import node, owned_by, pod


def test_a_dead_node_with_100_stuck_pods_is_one_mail_and_one_more_on_recovery(world, smtp):
    world.add_nodes(4)
    names = [f"web-{number}" for number in range(100)]
    world.put(*(pod(name, metadata=owned_by("ReplicaSet", name)) for name in names))
    world.run(10)

    world.kill("worker-1")
    world.run(90)
    (alarm,) = smtp.messages
    world.put(*(world.stuck_pod(name, metadata=owned_by("ReplicaSet", name)) for name in names))
    world.run(60)
    world.skip(400)
    assert len(smtp.messages) == 1

    world.revive("worker-1")
    world.run(20)
    world.remove(*names)
    world.run(55)
    assert len(smtp.messages) == 1
    world.run(60)

    _, resolved = smtp.messages
    assert alarm["To"] == ONCALL
    assert alarm["Subject"].startswith("[CRITICAL] prod: worker-1: no heartbeat from the node")
    for body in (text_of(alarm), html_of(alarm)):
        assert "Last heartbeat" in body
        assert "kubectl --context prod describe node worker-1" in body
        assert "https://vitals.example.com/sub/findings/" in body
        assert "acknowledge or silence" in body
    assert "acknowledge" not in (text_of(resolved) + html_of(resolved)).lower()
    assert resolved["Subject"].startswith("Resolved: prod: worker-1: no heartbeat")
    assert resolved["In-Reply-To"] == resolved["References"] == alarm["Message-ID"]


@pytest.mark.parametrize("survivors", [pytest.param(20, id="a-mass-loss"), pytest.param(200, id="with-no-common-root")])
def test_200_nodes_lost_at_once_are_one_small_mail_within_90_seconds(world, smtp, survivors):
    lost = world.add_nodes(200)
    world.add_nodes(survivors, "spare")
    world.run(5)

    world.kill(*lost)
    world.run(90)
    assert len(smtp.messages) == 1
    world.skip(395 + 10)
    for batch in (lost[:50], lost[50:150], lost[150:]):
        world.revive(*batch)
        world.run(10)
    world.run(80)

    alarm, resolved = smtp.messages
    assert "200" in alarm["Subject"]
    assert len(alarm.as_bytes()) < 60_000
    assert resolved["Subject"].startswith("Resolved")


def test_a_mass_loss_that_follows_a_mailed_node_is_news_in_its_thread_and_resolves_with_it(world, smtp):
    first, *others = world.add_nodes(4)
    world.kill(first)
    world.run(90)

    world.kill(*others)
    world.run(90)
    assert len(smtp.messages) == 2
    world.skip(400)
    world.revive(first, *others)
    world.run(120)

    alarm, mass_loss, resolved = smtp.messages
    assert mass_loss["Subject"].startswith("[CRITICAL] prod: cluster: most nodes silent")
    assert "most nodes silent" in resolved["Subject"]
    assert resolved["In-Reply-To"] == mass_loss["In-Reply-To"] == alarm["Message-ID"]


def test_a_mailed_symptom_does_not_delay_its_dead_node_nor_repeat_to_its_team(world, smtp):
    world.configure(routes=[{"name": "shop", "match": {"namespace": "shop"}, "to": "shop@example.com"}])
    world.add_nodes(2)
    world.put(world.stuck_pod("web-1"))
    world.run(40)
    assert len(smtp.messages) == 2

    world.kill("worker-1")
    world.run(90)
    assert len(smtp.messages) == 3
    world.skip(600)

    (dead,) = smtp.messages[2:]
    assert dead["To"] == ONCALL
    assert dead["Subject"].startswith("[CRITICAL] prod: worker-1: no heartbeat")
    assert IncidentRecord.objects.filter(ended_at=None).count() == 1


def test_a_node_that_died_long_ago_does_not_hide_a_mass_loss(world, smtp):
    first, *others = world.add_nodes(4)
    world.kill(first)
    world.run(90)
    world.skip(3600)

    world.kill(*others)
    world.run(90)
    world.revive(*others)
    world.run(80)

    assert [subject.split(" nodes")[0] for subject in smtp.subjects[1:]] == [
        "[CRITICAL] prod: cluster: most",
        "Resolved: prod: cluster: most",
    ]


def test_a_straggler_does_not_hide_its_node_dying_again(world, smtp):
    world.add_nodes(2)
    world.leave_a_straggler()
    assert len(smtp.messages) == 1

    world.kill("worker-1")
    world.run(90)

    assert len(smtp.messages) == 2
    assert smtp.subjects[1].startswith("[CRITICAL] prod: worker-1: no heartbeat")


def test_a_node_that_is_back_within_the_wait_sends_nothing(world, smtp):
    world.add_nodes(2)
    world.kill("worker-1")
    world.run(60)
    world.revive("worker-1")
    world.run(120)

    assert smtp.messages == []


@pytest.mark.parametrize(
    ("deleted_after", "mails"), [pytest.param(50, 1, id="during-the-wait"), pytest.param(90, 2, id="after-its-mail")]
)
def test_a_vanished_node_is_mailed_once_and_never_as_resolved(world, smtp, deleted_after, mails):
    world.add_nodes(2)
    world.kill("worker-1")
    world.run(deleted_after)

    world.remove("worker-1")
    world.run(100)
    for _ in range(3):
        world.skip(1800)

    assert len(smtp.messages) == mails
    assert smtp.subjects[-1].startswith("[WARNING] prod: worker-1: node down, then deleted")


def test_an_autoscaler_removal_sends_nothing(world, smtp):
    world.add_nodes(3)
    world.run(10)

    world.put(node("worker-1", spec={"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}))
    world.kill("worker-1")
    world.run(120)
    world.remove("worker-1")
    world.run(120)

    assert smtp.messages == []
