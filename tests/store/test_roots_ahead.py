"""When very much changes in one poll, the dead nodes are stored and sent before their symptoms are worked out."""

from threading import Event

import pytest
from django.db import connection

from store.models import Cluster, FindingVersion, PodVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.polls import claims, merging, recording, writing
from tests.support.builders import ago, condition, lease, node, pod
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

HEALTHY = [node(), lease(), *(pod(f"web-{number}") for number in range(20))]
STUCK = {"deletionTimestamp": ago(300), "deletionGracePeriodSeconds": 30}
STORM = [
    node(status={"conditions": [condition("Ready", "Unknown", since=600)]}),
    lease(age=650),
    *(pod(f"web-{number}", metadata=STUCK) for number in range(20)),
]


@pytest.fixture(autouse=True)
def _small_flood(monkeypatch):
    monkeypatch.setattr(merging, "_FLOOD", 10)


def alarms(cluster="prod"):
    rows = FindingVersion.objects.filter(CURRENT, OPEN, cluster__name=cluster).exclude(severity="info")
    return sorted(rows.values_list("rule", "name", "cause", "severity"))


def test_the_root_is_there_before_the_symptoms_and_the_end_is_the_same(monkeypatch):
    mirror, write, before_the_rest = store_poll(*HEALTHY), writing.write_objects, []
    monkeypatch.setattr(writing, "write_objects", lambda *all_of: (before_the_rest.append(alarms()), write(*all_of)))
    store_poll(*STORM, mirror=mirror)
    store_poll(*STORM, cluster="all-at-once")

    assert [rule for rule, *_ in before_the_rest[0]] == ["node-down"]
    assert len(alarms()) > 20
    assert alarms() == alarms("all-at-once")
    assert FindingVersion.objects.filter(cluster__name="prod", rule="node-down").count() == 1


def test_another_worker_ends_a_root_whose_poll_was_never_finished(monkeypatch):
    of_the_other_worker = store_poll(*HEALTHY)
    with monkeypatch.context() as patch:
        patch.setattr(recording, "evaluate", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store_poll(*STORM)
    assert len(alarms()) == 1
    assert not PodVersion.objects.exclude(deletion_at=None).exists()

    store_poll(*HEALTHY, mirror=of_the_other_worker)
    assert alarms() == []


@pytest.mark.django_db(transaction=True)
def test_a_worker_that_loses_its_claim_while_judging_stores_no_object(monkeypatch):
    mirror, evaluate = store_poll(*HEALTHY), recording.evaluate

    def taken_over(*all_of):
        Cluster.objects.update(claim="another")
        return evaluate(*all_of)

    monkeypatch.setattr(recording, "evaluate", taken_over)
    with pytest.raises(claims.ClaimLostError):
        store_poll(*STORM, mirror=mirror)

    assert list(PodVersion.objects.values_list("valid_to", "deletion_at")) == [(None, None)] * 20


@pytest.mark.django_db(transaction=True)
def test_the_claim_is_renewed_between_the_end_of_the_rules_and_the_fence(monkeypatch):
    mirror, evaluate, write, renew = store_poll(*HEALTHY), recording.evaluate, writing.write_objects, claims.Claim.renew
    judged, renewed_since, was_safe = Event(), Event(), []

    def renewing(claim, **options):
        if renew(claim, **options) and judged.is_set() and not connection.in_atomic_block:
            renewed_since.set()

    def slow_write(*all_of):
        write(*all_of)
        was_safe.append(renewed_since.wait(30))

    monkeypatch.setattr(claims, "RENEW_EVERY_SECONDS", 0)
    monkeypatch.setattr(claims.Claim, "renew", renewing)
    monkeypatch.setattr(recording, "evaluate", lambda *all_of: (evaluate(*all_of), judged.set())[0])
    monkeypatch.setattr(writing, "write_objects", slow_write)
    store_poll(*STORM, mirror=mirror, renews=True)

    assert was_safe == [True]
    assert len(alarms()) > 20


@pytest.mark.django_db(transaction=True)
def test_rules_may_take_longer_than_a_transaction_may_be_idle(monkeypatch):
    mirror, evaluate = store_poll(*HEALTHY), recording.evaluate
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET idle_in_transaction_session_timeout = '3s'")
    monkeypatch.setattr(recording, "evaluate", lambda *all_of: Event().wait(4) or evaluate(*all_of))

    store_poll(*STORM, mirror=mirror)

    assert len(alarms()) > 20
    connection.close()


@pytest.mark.django_db(transaction=True)
def test_a_write_that_hangs_stops_counting_as_progress(monkeypatch):
    mirror, write, renewed, late = store_poll(*HEALTHY), writing.write_objects, Event(), []
    evaluate, judged = recording.evaluate, Event()

    def hanging(*all_of):
        judged.wait(30)
        renewed.clear()
        late.append(renewed.wait(2))
        write(*all_of)

    monkeypatch.setattr(recording, "FROZEN_AFTER_SECONDS", 0)
    monkeypatch.setattr(claims.Claim, "renew", lambda *_, **__: renewed.set())
    monkeypatch.setattr(recording, "evaluate", lambda *all_of: (evaluate(*all_of), judged.set())[0])
    monkeypatch.setattr(writing, "write_objects", hanging)
    store_poll(*STORM, mirror=mirror, renews=True)

    assert late == [False]
