"""Warnings wait for a route's hours."""

from datetime import timedelta

import pytest

from alerts.models import IncidentRecord, Silence
from tests.support.alerting import failing_pod, text_of
from tests.support.builders import NOW, condition, manifest, owned_by
from tests.support.outages import Served
from tests.support.teams import mail_to, subjects_to, team_routes

HOUR = 3600


@pytest.fixture(autouse=True)
def night(world, service):
    """The platform's hours begin in three hours, on a clock that is nine hours ahead."""
    start, end = (f"{NOW + timedelta(hours=9 + later):%H:%M}" for later in (3, 11))
    hours = {"from": start, "to": end, "zone": "Asia/Tokyo"}
    world.configure(routes=team_routes(service, service.keys, "shop", hours=hours))


def until_morning(world):
    world.skip(3 * HOUR - 70 - world.seconds)
    assert not IncidentRecord.objects.filter(standing="told", team="")
    world.run(90)


def test_those_that_are_still_open_arrive_as_one_message(world, smtp):
    world.put(failing_pod("early-1", namespace="tools"), failing_pod("mended-1", namespace="tools"))
    world.run(60)
    assert set(IncidentRecord.objects.values_list("standing", flat=True)) == {"out-of-hours"}
    world.mend("mended-1")
    world.skip(HOUR)
    world.put(failing_pod("late-1", namespace="tools"))
    world.run(100)

    until_morning(world)

    [mail] = smtp.messages
    assert [name in text_of(mail) for name in ("early-1", "late-1", "mended-1")] == [True, True, False]


def test_critical_never_waits(world, smtp):
    world.put(failing_pod("tool-1", namespace="tools", node="worker-2"))
    world.kill("worker-1")
    world.run(100)

    [subject] = subjects_to(smtp, "platform")
    assert subject.startswith("[CRITICAL] prod: ")
    assert "tool-1" not in text_of(smtp.messages[0])


def test_another_route_does_not_wait(world, smtp):
    world.put(failing_pod("web-1"))
    world.run(50)

    assert len(mail_to(smtp, "shop")) == 1


def failed_job(world):
    failed = [condition("Failed", since=-world.seconds, reason="BackoffLimitExceeded")]
    return manifest("Job", "backup", "tools", status={"conditions": failed, "failed": 1})


def test_they_keep_no_later_eviction_from_another_route(world, smtp, settings):
    settings.ALERT_TO = ["all@example.com"]
    for number in (1, 2):
        world.put(world.evicted_pod(f"tool-{number}", namespace="tools", metadata=owned_by("StatefulSet", "tool")))
        world.run(60)
        world.skip(1200)

    assert [("again" in subject) for subject in subjects_to(smtp, "all")] == [False, True]
    assert not mail_to(smtp, "platform")


@pytest.mark.parametrize(("fails_in_the_silence", "mails"), [(False, 1), (True, 0)])
def test_a_silence_in_the_night_only_drops_what_happened_in_it(world, smtp, fails_in_the_silence, mails):
    world.put(*([] if fails_in_the_silence else [failed_job(world)]))
    world.run(60)
    world.skip(600)
    now = world.clock()
    Silence.objects.create(starts_at=now, ends_at=now + timedelta(minutes=30), namespace="tools")
    world.put(*([failed_job(world)] if fails_in_the_silence else []))
    world.run(60)

    until_morning(world)

    assert len(smtp.messages) == mails


def test_a_failed_job_is_told_in_the_morning_and_an_eviction_that_has_healed_is_not(world, smtp):
    Served(world, "tool", "worker-1", namespace="tools")
    evicted = world.evicted_pod("tool-1", namespace="tools", metadata=owned_by("StatefulSet", "tool"))
    world.put(failed_job(world), evicted)
    world.run(60)
    world.skip(2 * HOUR + 100)
    world.run(20)

    until_morning(world)

    [mail] = smtp.messages
    assert ("backup" in text_of(mail), "tool-1" in text_of(mail)) == (True, False)
