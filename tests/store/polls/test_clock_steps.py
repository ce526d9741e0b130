"""Whatever our clock does, a cluster that can't be read ends up stale and blind, and stays so."""

from datetime import timedelta

import pytest
from django.utils import timezone

from kubevitals.doctor.stored import check_polls
from store.accounts.viewer import Viewer
from store.config import Config
from store.models import Cluster, FindingVersion, Gap, Role
from store.models.clusters import LAST_SEEN
from store.polls.blindness import review_blindness
from store.polls.claims import Claim
from store.queries.clusters import cluster_statuses
from store.queries.viewpoint import Viewpoint
from tests.support.builders import NOW, lease, node
from tests.support.polling import open_alarms
from tests.support.stored import store_poll

HOUR = 3600


class Installation:
    def __init__(self):
        self.now = NOW

    def run(self, seconds, polls):
        """For each 10 s: how the cluster is shown, and the cause of its blindness."""
        states = []
        for _ in range(seconds // 10):
            self.now += timedelta(seconds=10)
            if polls == "succeed":
                store_poll(node(), lease(), at=self.now)
            elif polls == "fail" and (claim := Claim.take(Cluster.objects.get().pk)):
                claim.fail("unreachable", "It answered 500.")
            review_blindness(Config(), self.now)
            states.append((self.status().sight, open_alarms().get(("cluster-blind", "prod"))))
        return states

    def step(self, seconds):
        self.now += timedelta(seconds=seconds)

    def status(self, at=None):
        return cluster_statuses(Viewpoint(Viewer("admin", Role.ADMIN), at=at))[0]


@pytest.fixture
def ours(db, monkeypatch):
    installation = Installation()
    monkeypatch.setattr(timezone, "now", lambda: installation.now)
    Cluster.objects.create(name="prod", watched_since=NOW)
    assert set(installation.run(30, "succeed")) == {("live", None)}
    return installation


@pytest.mark.parametrize(("polls", "cause"), [("fail", "unreachable"), ("stop", "not-polled")])
def test_set_back_and_still_unseen_when_the_clock_has_caught_up(ours, polls, cause):
    ours.step(-600)

    states = ours.run(900, polls)

    assert {sight for sight, _ in states} == {"stale"}
    assert set(states[8:]) == {("stale", cause)}


def test_a_step_back_into_the_time_of_the_last_poll_ends_no_blindness(ours):
    ours.run(300, "fail")

    ours.step(-300)

    assert set(ours.run(120, "fail")) == {("stale", "unreachable")}


def test_after_a_forward_step_is_corrected_an_outage_shows_in_the_usual_time(ours):
    ours.step(HOUR)
    ours.run(30, "succeed")
    ours.step(-HOUR)
    assert set(ours.run(30, "succeed")) == {("live", None)}
    last_seen = ours.now

    assert ours.run(120, "fail")[6:] == [("stale", "unreachable")] * 6
    assert (ours.status().data_at, ours.status(at=ours.now).sight) == (last_seen, "stale")
    assert Cluster.objects.values_list(LAST_SEEN, flat=True).get() == last_seen
    assert ours.run(10, "succeed") == [("live", None)]
    assert Gap.objects.filter(start=last_seen, end=ours.now, reason="not-polled").exists()


def test_an_outage_that_began_with_the_step_leaves_a_gap(ours):
    ours.step(-HOUR)
    ours.run(120, "fail")

    ours.run(10, "succeed")

    assert Gap.objects.get().end - Gap.objects.get().start == timedelta(seconds=120)


def test_a_healthy_cluster_raises_no_alarm_over_a_step_back(ours):
    ours.step(-HOUR)

    assert ours.run(10, "stop") + ours.run(120, "succeed") == [("stale", None)] + [("live", None)] * 12
    assert not FindingVersion.objects.filter(rule="cluster-blind").exists()
    assert not Gap.objects.exists()


def test_doctor_takes_no_time_in_the_future_for_a_recent_poll(ours):
    ours.step(-HOUR)

    [result] = check_polls(Config())

    assert (result.outcome, result.text) == ("failed", "Nothing has polled prod since our clock was set back.")
