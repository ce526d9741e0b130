"""Filters, sorts, downloads and live pages in Chromium, on a desktop and on a phone."""

import csv
import re

import pytest
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from store.models import Cluster, EvictionRecord
from tests.dashboard import test_in_browser
from tests.dashboard.reading import DOWN, LISTS, finding_url
from tests.support.builders import NOW, lease, node, pod
from tests.support.fleet import requesting, store_fleet
from tests.support.stored import store_poll

pytestmark = pytest.mark.one_database

browser, open_tab, refresh = test_in_browser.browser, test_in_browser.open_tab, test_in_browser.refresh
PHONE = {"viewport": {"width": 390, "height": 700}}


def expecting_status(tab, status):
    """The console reports a page that comes with an error status."""
    assert tab.problems
    tab.problems[:] = [problem for problem in tab.problems if f"status of {status}" not in problem]


def evict(workload, cause="node-pressure", times=1):
    common = {"cluster": Cluster.objects.get(name="prod"), "at": NOW, "recorded_at": timezone.now(), "cause": cause}
    for number in range(times):
        name = f"{workload}-{number}"
        EvictionRecord.objects.create(**common, eviction_id=name, namespace="shop", name=name, workload_name=workload)


def chart_data(page, slug):
    return page.evaluate(f"document.getElementById('chart-{slug}').data")


@pytest.mark.parametrize("question", ["drain", "node-loss"])
def test_a_what_if_leads_with_its_verdict_and_keeps_refreshing(open_tab, question):
    store_poll(node(), lease(), pod("bare"))
    page = open_tab().page
    page.goto(f"/nodes/prod/worker-1/?what_if={question}")
    expect(page.locator("#what-if > :nth-child(2)")).to_contain_text(
        "Safe, with these losses: what is only in shop/bare"
    )

    store_poll(node(), lease(age=180), pod("bare"))
    refresh(page)

    expect(page.locator("h1 + .badge")).to_have_text("Silent Lease")


def test_every_list_downloads_exactly_its_rows(first_poll, open_tab):
    page = open_tab().page
    queries = {"leases": "band=0", "reservations": "ordering=-nodes", "evictions": "range=7d", "pods": "namespace=shop"}
    for name in LISTS[1:]:
        page.goto(f"{reverse(name)}?{queries.get(name, 'range=1h')}")
        with page.expect_download() as download:
            page.locator("#list").get_by_text("Download CSV").click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        shown = page.locator("#list tbody tr").all_inner_texts()
        column = next(column for column in ("name", "pool", "summary") if column in rows[0])

        assert len(rows) == len(shown), name
        assert all(row[column] in text for row, text in zip(rows, shown, strict=True)), name
        address = page.locator("#list .export code").text_content()
        assert len(page.request.get(address).json()["results"]) == len(rows), name


def test_a_sort_and_a_filter_stay_at_the_table_and_keep_the_band(first_poll, open_tab):
    page = open_tab(**PHONE).page
    page.goto("/leases/?band=0&cluster=prod")

    page.get_by_label("Search", exact=True).fill("worker")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url(re.compile("search=worker"))
    expect(page.locator("#list tbody tr")).to_have_count(1)
    expect(page.locator("#list tbody tr")).to_be_in_viewport()

    page.goto("/findings/")
    page.get_by_role("link", name="Severity").click()
    page.wait_for_url(re.compile("ordering"))
    expect(page.locator("#list tbody tr").first).to_contain_text("Critical")


def test_a_filter_narrows_what_is_still_terminating(first_poll, open_tab):
    page = open_tab().page
    page.goto("/terminations/")
    expect(page.locator("#terminating")).to_contain_text("pg-0")

    page.get_by_label("Namespace").fill("shop")
    page.keyboard.press("Enter")

    expect(page.locator("#terminating")).not_to_contain_text("pg-0")


@pytest.mark.parametrize(("url", "label", "typed"), [("/pods/", "Labels", "app=("), ("/terminations/", "Min s", "30s")])
def test_a_mistake_is_shown_beside_its_field(first_poll, open_tab, url, label, typed):
    tab = open_tab()
    tab.page.goto(url)

    tab.page.get_by_label(label).fill(typed)
    tab.page.keyboard.press("Enter")

    expect(tab.page.get_by_role("alert").filter(has_text="Not applied")).to_contain_text(typed)
    expect(tab.page.get_by_label(label)).to_have_value(typed)
    expect(tab.page.locator("#list tbody tr").first).to_be_visible()
    expecting_status(tab, 400)


def test_search_takes_names_as_kubectl_prints_them(first_poll, open_tab):
    page = open_tab().page
    for words, first in (("pod/cache", "Pods"), ("deployment.apps/web", "Workloads"), (DOWN, "Nodes")):
        page.goto(f"/search/?search={words}")
        expect(page.locator("#live h2").first).to_have_text(first)
    page.goto("/versions/?search=cri-o")
    expect(page.locator("#list tbody tr")).to_have_count(1)


def test_on_a_phone_no_cell_is_off_screen(first_poll, open_tab):
    page = open_tab(**PHONE).page
    for name in LISTS[1:]:
        page.goto(reverse(name))
        edges = page.locator("td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
        assert max(edges) <= 390, name


def test_rewinding_to_before_a_finding_keeps_the_time_and_leads_to_its_start(open_tab):
    first = store_fleet()
    tab = open_tab()
    tab.page.goto(f"{finding_url('node-down', DOWN)}?at={first:%Y-%m-%dT%H:%M:%SZ}")

    expect(tab.page.locator(".banner.past")).to_contain_text("Rewound to")
    tab.page.get_by_role("link", name="Go to when it began").click()
    expect(tab.page.locator("h1")).to_contain_text("node powered off")
    expecting_status(tab, 404)


def test_a_chart_says_what_it_leaves_out_and_a_cause_keeps_its_colour(open_tab):
    store_poll(node())
    for number in range(12):
        evict(f"app-{number}", times=3 if number < 9 else 2)
    evict("zz-hog", "preemption")
    tab = open_tab()
    page = tab.page
    page.goto("/evictions/")
    tab.wait_for_charts()
    colours = {trace["name"]: trace["marker"]["color"] for trace in chart_data(page, "evictions-over-time")}

    expect(page.locator("#chart-by-workload-card header")).to_contain_text("The 12 largest of 13")
    assert chart_data(page, "by-cause")[0]["marker"]["color"] == [colours["node-pressure"], colours["preemption"]]
    page.get_by_role("link", name="show more").click()
    expect(page.locator("#chart-by-workload .ytick").last).to_have_text("shop/zz-hog")
    page.goto("/evictions/?cause=preemption")
    tab.wait_for_charts()
    assert chart_data(page, "evictions-over-time")[0]["marker"]["color"] == colours["preemption"]


def test_reservations_sort_by_share_and_no_bar_squeezes_the_rest(open_tab):
    def machine(name, pool, cpu, version="v1.34.3"):
        status = {"capacity": {"cpu": cpu}, "allocatable": {"cpu": cpu}, "nodeInfo": {"kubeletVersion": version}}
        return node(name, metadata={"labels": {"agentpool": pool}}, status=status)

    greedy = [{"name": "app", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "22"}}}]
    pods = (
        pod("a", node="small", spec={"containers": greedy}),
        pod("b", node="new", spec={"containers": requesting("4")}),
    )
    store_poll(
        machine("small", "small", "2"), machine("new", "big", "64"), machine("old", "big", "64", "v1.33.0"), *pods
    )
    tab = open_tab()
    page = tab.page
    page.goto("/reservations/")
    tab.wait_for_charts()
    limits = chart_data(page, "cpu-against-allocatable")[1]

    expect(page.locator("#chart-cpu-against-allocatable .ytick")).to_have_text(
        ["small", "big: v1.34.3", "big: v1.33.0"]
    )
    assert (limits["x"][0], limits["text"][0]) == (250, "1100% (cut)")
    page.get_by_role("link", name="CPU requested").click()
    page.wait_for_url(re.compile("ordering"))
    expect(page.locator("#list tbody tr").first).to_contain_text("small")
