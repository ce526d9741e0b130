"""A silence for a weekly maintenance window."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from django.utils import timezone

from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord, Silence
from alerts.silences import draft_silence, end_silence, start_silence
from store.accounts.tokens import create_token
from store.accounts.viewer import COMMAND_LINE
from tests.accounts.people import audited, bearer_of, browser_of, person
from tests.dashboard.reading import text_of
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, lease, node
from tests.support.stored import store_poll

BERLIN = {"zone": "Europe/Berlin"}
BODY = {"cluster": "prod", "duration": "90d", "reason": "patching"}
WEEK = 7 * 24 * 3600


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("hours", "start", "windows"),
    [
        pytest.param(
            {"days": "sat", "from": "22:00", "to": "04:00"} | BERLIN,
            "2030-03-23 00:00",
            ["03-23 21:00 to 03-24 03:00", "03-30 21:00 to 03-31 02:00", "04-06 20:00 to 04-07 02:00"],
            id="summer-time-begins",
        ),
        pytest.param(
            {"days": "sun", "from": "02:00", "to": "03:00"} | BERLIN,
            "2030-03-23 00:00",
            ["03-24 01:00 to 03-24 02:00", "04-07 00:00 to 04-07 01:00"],
            id="an-hour-that-the-clock-skips",
        ),
        pytest.param(
            {"days": "sun", "from": "02:00", "to": "03:00"} | BERLIN,
            "2030-10-19 00:00",
            ["10-20 00:00 to 10-20 01:00", "10-27 00:00 to 10-27 02:00", "11-03 01:00 to 11-03 02:00"],
            id="an-hour-that-the-clock-repeats",
        ),
        pytest.param(
            {"days": ["sat", "sun"]},
            "2030-03-23 12:00",
            ["03-23 12:00 to 03-25 00:00", "03-30 00:00 to 04-01 00:00", "04-06 00:00 to 04-08 00:00"],
            id="whole-days-are-one-window",
        ),
        pytest.param(
            {"days": "fri", "from": "11:00", "to": "13:00"},
            "2030-03-20 12:00",
            ["03-22 11:00 to 03-22 13:00", "03-29 11:00 to 03-29 13:00", "04-05 11:00 to 04-05 12:00"],
            id="the-last-is-cut-at-its-end",
        ),
    ],
)
def test_windows_follow_the_wall_clock(hours, start, windows):
    silence = Silence(starts_at=utc(start), ends_at=utc(start) + timedelta(days=16), hours=hours)

    found = islice(silence.windows(utc(start)), 10)

    assert [f"{each.start:%m-%d %H:%M} to {each.end:%m-%d %H:%M}" for each in found] == windows


@pytest.fixture
def maintenance(world):
    """From 10 to 40 minutes after the world begins, and so every week."""
    world.add_nodes(2)
    world.run(10)
    opens, closes = (NOW + timedelta(minutes=minutes, hours=9) for minutes in (10, 40))
    hours = {"days": f"{opens:%a}", "from": f"{opens:%H:%M}", "to": f"{closes:%H:%M}", "zone": "Asia/Tokyo"}
    silence = draft_silence(COMMAND_LINE, Matchers("prod"), world.clock(), duration="10d", hours=hours, reason="Patch")
    start_silence(silence)
    return silence


@pytest.mark.parametrize("week", [0, 1])
def test_nothing_is_sent_in_a_window_and_what_is_left_is_sent_as_it_closes(world, smtp, maintenance, week):
    world.skip(week * WEEK + 600)
    world.put(failing_pod("stays"), failing_pod("passes"))
    world.run(120)
    world.mend("passes")
    world.run(120)
    world.skip(week * WEEK + 2400 - world.seconds)

    assert smtp.subjects == []
    assert set(IncidentRecord.objects.values_list("standing", flat=True)) == {"silenced"}

    world.run(5)

    (subject,) = smtp.subjects
    assert "shop/stays" in subject


@pytest.mark.parametrize("seconds", [20, 3000, 2 * WEEK + 700], ids=["before", "between", "after-its-end"])
def test_outside_its_windows_it_holds_nothing_back(world, smtp, maintenance, seconds):
    world.skip(seconds)
    world.put(failing_pod("web-1"))
    world.run(40)

    assert len(smtp.subjects) == 1


def test_ending_it_between_windows_ends_the_later_ones(world, smtp, maintenance):
    world.skip(3000)
    assert maintenance.state_at(world.clock()) == "scheduled"

    end_silence(maintenance, COMMAND_LINE, world.clock())
    world.skip(WEEK + 700 - world.seconds)
    world.put(failing_pod("web-1"))
    world.run(40)

    assert len(smtp.subjects) == 1


def test_a_zone_that_this_machine_lacks_silences_nothing_and_stops_nothing(world, smtp, maintenance):
    Silence.objects.update(hours=maintenance.hours | {"zone": "Asia/Nowhere"})
    world.skip(700)
    world.put(failing_pod("web-1"))
    world.run(40)

    assert len(smtp.subjects) == 1


def test_it_has_ended_once_no_window_is_left(maintenance):
    assert maintenance.state_at(NOW + timedelta(days=8)) == "ended"


@pytest.fixture
def vera(db):
    store_poll(node(), lease())
    return person("vera", "operator")


def post(user, body):
    client = bearer_of(create_token("ci", user.username, "operator", owner=user))
    return client.post("/api/v1/silences/", BODY | body, content_type="application/json")


def in_three_days():
    return (timezone.now() + timedelta(days=3)).date()


def test_the_api_and_the_list_give_the_next_window(vera):
    day = in_three_days()
    hours = {"days": f"{day:%a}".lower(), "from": "11:00", "to": "13:00", "zone": "Asia/Tokyo"}

    made = post(vera, {"hours": hours}).json()

    assert (made["hours"], made["state"]) == (hours, "scheduled")
    assert made["window"] == {"starts_at": f"{day}T02:00:00Z", "ends_at": f"{day}T04:00:00Z"}
    listed = text_of(browser_of(vera), "/silences/", "list")
    assert ("Scheduled" in listed, f"Next window: {day} 02:00:00 UTC" in listed) == (True, True)
    assert all("11:00 to 13:00 (Asia/Tokyo)" in text for text in (listed, audited("silence.create")[0][2]))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"hours": {"days": "caturday"}}, "'caturday' is not a day"),
        ({"hours": {"days": []}}, "is not a day"),
        ({"hours": {"days": "sat", "from": "25:00"}}, "not a time of day"),
        ({"hours": {"days": "sat", "from": 2}}, "$.from"),
        ({"hours": {"days": "sat", "from": "02:00", "to": "02:00"}}, "are the same"),
        ({"hours": {"days": "sat", "zone": "Berlin"}}, "'Berlin' is not a time zone"),
        ({"hours": {"days": "sat", "timezone": "Europe/Berlin"}}, "timezone"),
        ({"hours": {"days": ["sat"] * 1000}}, "too long"),
        ({"hours": {}}, "the whole week"),
        ({"hours": BERLIN}, "the whole week"),
        ({"hours": "sat"}, "dictionary"),
        ({"hours": {"days": "sat"}, "duration": "367d"}, "within a year"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_stored(vera, body, said):
    answer = post(vera, body)

    assert (answer.status_code, Silence.objects.count()) == (400, 0)
    assert said in answer.text


def test_the_form_refuses_one_that_would_never_be_in_force_and_keeps_what_was_typed(vera):
    day = in_three_days()
    form = BODY | {"days": [f"{day:%a}".lower()], "opens": "02:00", "closes": "04:00", "zone": "UTC", "start": ""}
    browser = browser_of(vera)

    refused = browser.post("/silences/new/", form | {"duration": "2h"}).text
    assert (Silence.objects.count(), "before its first window" in refused, 'value="02:00"' in refused) == (
        0,
        True,
        True,
    )

    made = browser.post("/silences/new/", form, follow=True).text
    assert Silence.objects.get().hours == {"days": form["days"][0], "from": "02:00", "to": "04:00", "zone": "UTC"}
    assert f'Will be silenced from <time data-local datetime="{day}T02:00:00+00:00"' in made


def test_the_zone_that_the_page_fills_in_does_not_make_it_repeat(vera):
    browser_of(vera).post("/silences/new/", BODY | BERLIN | {"start": ""})

    assert Silence.objects.get().hours is None
