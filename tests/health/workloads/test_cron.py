"""The expected times are those that robfig/cron 3.0.1 gives."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from health.workloads.cron import parse_cron
from tests.support.pod_builders import cases

# 12 June 2026 is a Friday. Berlin's clocks change on 29 March and 25 October, at 01:00 UTC.
NEXT_RUNS = {
    "a shorthand": ("@daily", "UTC", "2026-06-12T00:00", "2026-06-13T00:00"),
    "names, in any case": ("0 0 * DEC,jan Mon-tue", "UTC", "2026-06-12T00:00", "2026-12-01T00:00"),
    "a question mark": ("0 9 ? * ?", "Asia/Tokyo", "2026-06-12T00:00", "2026-06-13T00:00"),
    "a step from Monday leaves out Sunday": ("0 0 * * 1/2", "UTC", "2026-06-12T00:00", "2026-06-15T00:00"),
    "a step from a star has Sunday": ("0 0 * * */2", "UTC", "2026-06-13T00:00", "2026-06-14T00:00"),
    "two day fields: either": ("0 0 20 * 1", "UTC", "2026-06-12T00:00", "2026-06-15T00:00"),
    "a star with a step: either": ("0 0 */2 * 1", "UTC", "2026-06-12T00:00", "2026-06-13T00:00"),
    "a star with a step of one: both": ("0 0 */1 * 1", "UTC", "2026-06-12T00:00", "2026-06-15T00:00"),
    "a skipped hour": ("30 2 * * *", "Europe/Berlin", "2026-03-28T01:30", "2026-03-30T00:30"),
    "the hour after it": ("0 3 * * *", "Europe/Berlin", "2026-03-28T02:00", "2026-03-29T01:00"),
    "midnight after a short day": ("0 0 * * 1", "Europe/Berlin", "2026-03-28T00:00", "2026-03-29T22:00"),
    "a repeated hour": ("30 2 * * *", "Europe/Berlin", "2026-10-25T00:30", "2026-10-25T01:30"),
    "within it": ("*/10 * * * *", "Europe/Berlin", "2026-10-25T01:10", "2026-10-25T01:20"),
    "a leap day": ("0 0 29 2 *", "UTC", "2026-06-12T00:00", "2028-02-29T00:00"),
    "a day that never comes": ("0 0 30 2 *", "UTC", "2026-06-12T00:00", None),
}


@pytest.mark.parametrize(("expression", "zone", "after", "expected"), **cases(NEXT_RUNS))
def test_the_next_run(expression, zone, after, expected):
    due = parse_cron(expression).next_after(datetime.fromisoformat(f"{after}Z"), ZoneInfo(zone))

    assert due == (expected and datetime.fromisoformat(f"{expected}Z"))


@pytest.mark.parametrize("expression", ["0 0 * * 7", "0 0 L * *", "0 5-1 * * *", "*/0 * * * *", "0 0 0 * * *", "soon"])
def test_what_kubernetes_refuses_is_refused(expression):
    with pytest.raises(ValueError, match=r"range|invalid literal|values to unpack"):
        parse_cron(expression)
