"""A list shows each filter that narrows it, also one that has no field."""

from urllib.parse import parse_qs

import pytest
from django.urls import reverse

from alerts.history.review.incidents import UNFOLDED
from tests.dashboard.figures import Elements, totals_on
from tests.dashboard.reading import LISTS, html_of
from tests.support.builders import lease, node, pod
from tests.support.stored import store_poll


def in_force(reader, url):
    """The text of each, with the parameters that remain once it is removed."""
    links = [
        each for each in Elements(html_of(reader, url)).all if each.attributes.get("title") == "Remove this filter"
    ]
    return {each.text.removesuffix(" \N{MULTIPLICATION SIGN}"): set(parse_qs(each.link[1:])) for each in links}


@pytest.mark.parametrize("name", [*(name for name in LISTS if name != "fleet"), "alerts"])
def test_on_every_list_a_filter_can_be_removed_and_leaves_the_rest(reader, name):
    store_poll(node(), lease())

    assert in_force(reader, f"{reverse(name)}?search=web&cluster=prod&range=1h&page=2") == {
        "Search web": {"cluster", "range"},
        "Cluster prod": {"search", "range"},
    }


@pytest.mark.parametrize(
    ("url", "text"),
    [
        ("/alerts/?cause=crash-loop", "Cause crash-loop"),
        (f"/alerts/?standing={UNFOLDED}", "Standing not folded"),
        ("/alerts/?since=2030-01-01T09:00%2B01:00", "Since 2030-01-01 08:00:00 UTC"),
        ("/alerts/?since=-15m", "Since -15m"),
        ("/mail/?recipient=<b>@example.com", "Recipient <b>@example.com"),
        (
            "/findings/?references=Secret/shop/a-name-that-is-much-too-long-to-cut",
            "References Secret/shop/a-name-that-is-much-too-long-to-cut",
        ),
        ("/restarts/?workload_name=web", "Workload name web"),
        ("/pods/?placed=true", "Placed yes"),
    ],
)
def test_a_filter_that_only_a_link_sets_is_shown(reader, url, text):
    assert in_force(reader, url) == {text: set()}


def test_the_total_is_that_of_all_pages(reader):
    store_poll(node(), lease(), *(pod(f"web-{number}") for number in range(53)))

    assert [totals_on(reader, f"/pods/?page={number}")["count"] for number in (1, 2)] == ["53", "53"]
