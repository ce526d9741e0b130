"""An error in one cluster's part of the alert cycle stays with that cluster."""

from datetime import timedelta

import pytest
from django.db import connection

from alerts import cycle
from alerts.deciding import decision
from alerts.liveness.cycle_failures import stored_failures
from alerts.messages import content, digest
from alerts.models import MemberRecord, Message, Pulse
from alerts.state.load_and_save import StoredBoard
from store.models import Cluster
from store.polls import blindness
from tests.accounts.people import browser_of, person
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, lease, node
from tests.support.stored import store_poll

# Where to fail, and how to tell the cluster from that function's arguments.
STAGES = {
    "blindness": (blindness, "_judged", lambda cluster, *rest: cluster.name),
    "loading": (StoredBoard, "__init__", lambda self, look, now: look.name),
    "deciding": (decision, "regroup", lambda board, *rest: board.cluster),
    "rendering": (content, "_headline", lambda told, what: told.entry.cluster),
    "saving": (StoredBoard, "save", lambda self, now: self.look.name),
}


def run(world, seconds):
    """Three clusters, each with a failing pod."""
    for _ in range(seconds // 10):
        now = NOW + timedelta(seconds=world.seconds)
        for name in ("east", "odd", "west"):
            items = node("worker-1"), lease("worker-1", 0, now=now), failing_pod("web-1")
            store_poll(*items, cluster=name, server_time=now, at=now)
        world.cycle()
        world.seconds += 10


def break_stage(patch, stage):
    owner, name, cluster_of = STAGES[stage]
    original = getattr(owner, name)

    def broken(*arguments):
        if cluster_of(*arguments) == "odd":
            # A failed query is the hardest case: on PostgreSQL it spoils the transaction around it.
            connection.cursor().execute("SELECT * FROM no_such_table")
        return original(*arguments)

    patch.setattr(owner, name, broken)


@pytest.mark.parametrize("stage", ["loading", "deciding", "rendering", "saving"])
def test_the_others_share_their_mail_and_the_failed_one_catches_up(world, smtp, monkeypatch, caplog, stage):
    with monkeypatch.context() as patch:
        break_stage(patch, stage)
        run(world, 60)

    assert [subject.split(":")[0] for subject in smtp.subjects] == ["[WARNING] east, west"]
    assert [record.message for record in caplog.records if record.exc_info] == [
        "Alerting for odd failed, and is tried again in each cycle"
    ]
    assert list(stored_failures()) == ["odd"]

    run(world, 40)

    assert [subject.split(":")[0] for subject in smtp.subjects[1:]] == ["[WARNING] odd"]
    assert stored_failures() == {}


def test_the_others_are_still_found_blind(world, smtp, monkeypatch, caplog):
    run(world, 40)
    break_stage(monkeypatch, "blindness")
    Cluster.objects.update(watched_since=NOW)
    world.is_polled = False

    world.run(150)

    assert [subject.split(":")[0].split("] ")[1] for subject in smtp.subjects[1:]] == ["east, west"]
    assert list(stored_failures()) == ["odd"]
    assert sum(bool(record.exc_info) for record in caplog.records) == 1


def test_a_broken_foreign_key_is_one_clusters_failure(world, smtp, monkeypatch):
    save = StoredBoard.save

    def save_badly(self, now):
        save(self, now)
        if self.look.name == "odd":
            MemberRecord.objects.filter(cluster=self.look.cluster_id).update(incident="gone")
            if connection.vendor == "sqlite":
                # It checks at the real commit, which a test inside a transaction never reaches.
                connection.check_constraints()

    monkeypatch.setattr(StoredBoard, "save", save_badly)
    run(world, 40)

    assert (len(smtp.subjects), stored_failures()) == (1, {"odd": "IntegrityError"})


def test_clusters_that_fail_only_together_get_a_mail_each(world, smtp, monkeypatch):
    decide = cycle.decide
    monkeypatch.setattr(cycle, "decide", lambda boards, terms: decide(boards, terms) if len(boards) == 1 else 1 / 0)

    run(world, 40)

    assert (len(smtp.subjects), stored_failures()) == (3, {})


def test_a_failing_digest_stops_no_alarm(world, smtp, monkeypatch):
    world.configure(digest_hour=0, routes=[{"name": "advice", "to": "team@example.com", "digest": True}])
    monkeypatch.setattr(cycle, "post_digests", lambda *_, **__: 1 / 0)

    run(world, 40)

    assert (Message.objects.filter(state="sent").count(), stored_failures()) == (2, {"": "ZeroDivisionError"})


def test_the_digest_goes_on_past_a_cluster_that_can_not_be_read(world, monkeypatch):
    world.configure(digest_hour=0, routes=[{"name": "advice", "to": "team@example.com", "digest": True}])
    monkeypatch.setattr(digest, "read_alarms", lambda versions: 1 / 0)

    run(world, 10)

    assert (Pulse.objects.get().digest_on, sorted(stored_failures())) == (NOW.date(), ["east", "odd", "west"])


def test_the_failure_is_a_banner_for_those_who_see_the_cluster(world, monkeypatch):
    break_stage(monkeypatch, "loading")
    run(world, 10)

    people = person("all"), person("its", "viewer", ["odd"]), person("other", "viewer", ["east"])
    pages = [browser_of(each).get("/alerts/").text for each in people]

    assert ["Alerts for odd may not be going out" in page for page in pages] == [True, True, False]
