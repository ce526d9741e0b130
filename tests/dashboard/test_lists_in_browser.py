"""Lists on a phone, and the Review's dates in the browser's time zone."""

from datetime import UTC, datetime, timedelta

import pytest
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from tests.dashboard.reading import LISTS
from tests.dashboard.test_in_browser import browser, open_tab  # noqa: F401
from workers.demo.replay import replay_demo

pytestmark = pytest.mark.one_database

PHONE = {"width": 390, "height": 844}


def test_on_a_phone_a_lists_first_row_is_on_the_first_screen(open_tab, settings):  # noqa: F811
    settings.DEMO = True
    replay_demo(timezone.now(), ["node-loss", "probes", "evictions"])
    page, bottoms = open_tab(viewport=PHONE).page, {}

    for name in (*(name for name in LISTS if name != "fleet"), "alerts"):
        page.goto(reverse(name))
        cell = page.locator(
            "#terminating tbody td, #list :is(tbody td, .items > li > :first-child, .empty)"
        ).first.bounding_box()
        bottoms[name] = cell["y"] + cell["height"]

    assert {name: bottom for name, bottom in bottoms.items() if bottom > PHONE["height"]} == {}
    page.goto("/pods/")
    page.get_by_label("More filters").click()
    page.locator("select[name=phase]").select_option("Failed")
    page.get_by_role("button", name="Filter", exact=True).click()
    expect(page.locator(".in-force li")).to_have_text("Phase Failed \N{MULTIPLICATION SIGN}")


@pytest.mark.parametrize("is_typed_in_the_address", [False, True])
def test_one_day_of_the_review_is_the_readers_day(open_tab, first_poll, is_typed_in_the_address):  # noqa: F811
    page, day = open_tab(timezone_id="Asia/Tokyo", locale="en-GB").page, datetime.now(UTC) - timedelta(days=3)

    if is_typed_in_the_address:
        page.goto(f"/review/?since={day:%F}&until={day:%F}", wait_until="commit")
    else:
        page.goto("/review/")
        page.get_by_label("From").fill(f"{day:%F}")
        page.get_by_label("Until").fill(f"{day:%F}")
        page.get_by_role("button", name="Show", exact=True).click()

    times = page.locator(".page-header time")
    expect(times.nth(0)).to_contain_text("00:00:00")
    expect(times.nth(1)).to_contain_text("23:59:59")
    expect(times.nth(0)).to_have_attribute("datetime", f"{day - timedelta(days=1):%F}T15:00:00+00:00")
