"""What holds for all pages alike."""

import re
from dataclasses import replace
from datetime import timedelta
from html import unescape
from urllib.parse import quote, urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve, reverse, set_script_prefix
from django.utils import timezone
from plotly.graph_objects import Figure

from dashboard.links import as_parameter
from dashboard.urls import urlpatterns
from store.models import Cluster, FindingVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import DOWN, LISTS, data_in, every_page, html_of, links_in, text_of
from tests.support.builders import event, lease, node, pod
from tests.support.fleet import AWKWARD, store_records, web_deployment, web_pod
from tests.support.node_builders import unreachable
from tests.support.pod_builders import terminating
from tests.support.stored import store_poll

PAGE_NAMES = {pattern.name for pattern in urlpatterns}


def with_parameters(url, query):
    return f"{url}{'&' if '?' in url else '?'}{query}"


def test_these_tests_cover_every_route(first_poll):
    assert {resolve(urlsplit(url).path).url_name for url in every_page()} == PAGE_NAMES


@pytest.mark.parametrize("name", LISTS)
def test_with_no_cluster_a_page_says_how_to_get_one(reader, name):
    assert "No clusters yet" in text_of(reader, reverse(name))


@pytest.mark.slow
@pytest.mark.one_database
def test_every_figure_is_valid_and_plotly_loads_only_where_there_is_one(reader, first_poll):
    drawn = 0
    for url in every_page():
        html = html_of(reader, url)
        figures = [Figure(data) for name, data in data_in(html).items() if name.endswith("-figure")]
        assert html.count("plotly.min.js") == min(len(figures), 1), url
        drawn += len(figures)
    assert drawn > 40


@pytest.mark.slow
def test_every_link_and_every_bar_leads_to_a_page(reader, first_poll):
    targets = set()
    for url in every_page():
        html = html_of(reader, url)
        traces = [trace for data in data_in(html).values() for trace in data.get("data", ())]
        targets |= {*links_in(html), *(link for trace in traces for link in trace.get("customdata", ()))}
    # One link for each object and set of parameter names.
    kinds = {re.sub("=[^&]*", "", link): link for link in sorted(targets) if link.startswith("/")}
    ours = [link for link in kinds.values() if resolve(urlsplit(link).path).url_name in PAGE_NAMES]

    assert len(ours) > 60
    assert [link for link in ours if reader.get(link).status_code != 200] == []


@pytest.mark.slow
@pytest.mark.one_database
def test_links_keep_the_rewind_time(reader, first_poll):
    at = as_parameter(first_poll + timedelta(seconds=15))
    for url in every_page():
        html = html_of(reader, with_parameters(url, f"at={at}"))
        assert "Rewound to" in html
        assert "refresh.js" not in html
        for link in links_in(html):
            if link.startswith("/") and resolve(urlsplit(link).path).url_name in {*PAGE_NAMES, "alerts"}:
                assert re.search(r"[?&]at=", link), (url, link)


@pytest.mark.slow
@pytest.mark.one_database
def test_under_a_sub_path_every_address_has_the_prefix(reader, first_poll, settings):
    urls = every_page()
    settings.PUBLIC_ADDRESS = replace(settings.PUBLIC_ADDRESS, prefix="/ops")
    settings.STATIC_URL = "/ops/static/"
    # A lone slash is also the search key and a chart's pattern.
    unprefixed = r'href="/"|"/(?!ops/|[>"])[^"]*"'
    try:
        for url in urls:
            assert re.findall(unprefixed, html_of(reader, f"/ops{url}")) == [], url
    finally:
        set_script_prefix("/")


def test_a_cluster_named_like_an_arn_has_all_its_pages(reader, first_poll):
    name = quote(AWKWARD)

    assert AWKWARD in text_of(reader, f"/clusters/{name}/")
    assert "Silent Lease" in text_of(reader, f"/nodes/{name}/hidden-node/")
    assert "CrashLoopBackOff" in text_of(reader, f"/pods/{name}/hidden-space/hidden-pod/")
    assert "Unavailable" in text_of(reader, f"/workloads/{name}/hidden-space/Deployment/hidden-app/")


def test_a_limited_viewer_sees_no_trace_of_other_clusters(first_poll):
    limited = browser_of(person("bo", clusters=["prod"]))
    hidden_finding = FindingVersion.objects.filter(cluster__name=AWKWARD).first().finding_id
    name = quote(AWKWARD)

    for url in every_page():
        assert not re.search(r"hidden-(?!\d)|eu-west|space-3", html_of(limited, url)), url
    nowhere = limited.get("/clusters/nowhere/")
    for url in (
        f"/clusters/{name}/",
        f"/nodes/{name}/hidden-node/",
        f"/pods/?cluster={name}",
        f"/findings/{hidden_finding}/",
    ):
        answer = limited.get(url)
        assert (answer.status_code, answer.content) == (404, nowhere.content)


def test_the_demo_has_a_banner_and_none_of_the_real_clusters(reader, first_poll, settings):
    assert "Demo." not in text_of(reader, "/")
    settings.DEMO = True

    assert "Demo." in text_of(reader, "/")
    assert reader.get("/clusters/prod/").status_code == 404


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/?at=yesterday", "at: 'yesterday' is not a time"),
        ("/?at=2199-01-01", "at: that time is still to come"),
        ("/?range=soon", "range: 'soon' is not a duration"),
        ("/?page=0", "page: '0' is not a whole number"),
        ("/pods/?ordering=body", "ordering: 'body' is not one of"),
        ("/leases/?band=9", "band: '9' is not a whole number"),
        ("/clusters/prod/?colour=mauve", "colour: it must be one of state"),
        ("/nodes/prod/worker-1/?what_if=flood", "what_if: it must be one of drain"),
    ],
)
def test_a_wrong_parameter_is_named_with_a_way_out(reader, first_poll, url, message):
    answer = reader.get(url)

    assert answer.status_code == 400
    assert message in answer.context["message"]
    assert reader.get(urlsplit(url).path + answer.context["retry"]).status_code == 200


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/nodes/?state=sleepy", "'sleepy' is not one of ready"),
        ("/pods/?selector=a in (", "'a in (' is not a requirement"),
        ("/search/?search=%00", "it can't hold a NUL"),
        ("/workloads/prod/shop/Deployment/web/?replicas=-1", "'-1' is not a whole number"),
    ],
)
def test_a_wrong_field_is_named_on_its_own_page(reader, first_poll, url, message):
    answer = reader.get(url)

    assert answer.status_code == 400
    assert f"Not applied: {message}" in unescape(answer.text)


@pytest.mark.parametrize("query", ["range=3650d", "at=1970-01-01&range=1s", "until=2199-01-01&page=10000", "node=%00"])
@pytest.mark.slow
def test_extreme_parameters_break_no_page(reader, first_poll, query):
    assert {reader.get(with_parameters(url, query)).status_code for url in every_page()} <= {200, 400, 404}


@pytest.mark.parametrize(
    "url", ["/nodes/prod/nobody/", "/pods/prod/a/%00/", "/workloads/prod/a/Lease/b/", "/findings/0/"]
)
def test_what_never_existed_is_a_styled_404(reader, first_poll, url):
    answer = reader.get(url)

    assert answer.status_code == 404
    assert "Go to the fleet" in answer.content.decode()


@pytest.mark.slow
@pytest.mark.one_database
def test_query_counts_do_not_grow_with_rows_or_clusters(reader, db):
    def store(size):
        numbers = range(size)
        evicted = [pod(f"evicted-{n}", status={"phase": "Failed", "reason": "Evicted"}) for n in numbers]
        shut_down = {"taints": [{"key": "node.cloudprovider.kubernetes.io/shutdown"}]}
        down = [unreachable(name, since=400, spec=shut_down) for name in (DOWN, *(f"down-{n}" for n in numbers))]
        items = [
            *(build(f"worker-{n + 1}") for n in range(3 * size) for build in (node, lease)),
            *down,
            *(lease(one["metadata"]["name"], age=450) for one in down),
            *web_deployment(),
            *(web_pod(f"web-{n}") for n in numbers),
            *(terminating(pod(f"pg-{n}", "db", DOWN), overdue=600) for n in numbers),
            *evicted,
            *(event(one, "Evicted") for one in evicted),
        ]
        for cluster in ("prod", *(f"other-{n}" for n in numbers)):
            store_poll(*items, pod("gone.v1"), cluster=cluster)
            store_poll(*items, cluster=cluster)
            for number in numbers:
                store_records(Cluster.objects.get(name=cluster), f"web-{number}", number + 1, timezone.now())

    def counts():
        found = {}
        for url in every_page():
            with CaptureQueriesContext(connection) as queries:
                html_of(reader, url)
            # A list that fits on one page needs no query for its total.
            found[url] = sum('AS "list_total"' not in query["sql"] for query in queries)
        return found

    store(1)
    few = counts()
    store(5)

    assert counts() == few
    assert max(few.values()) <= 40


def test_the_navigation_leads_with_incidents_and_reaches_every_list(reader, first_poll):
    [incident] = [url for url in every_page() if url.startswith("/incidents/")]
    navigation = html_of(reader, incident).partition('<ul class="nav">')[2].partition("</ul>")[0]

    paths = [urlsplit(link).path for link in links_in(navigation)]
    assert paths[:4] == ["/alerts/", "/workloads/", "/nodes/", "/changes/"]
    assert set(map(reverse, LISTS)) | {"/downtime/"} <= set(paths)
    assert re.search('<a href="/alerts/[^"]*" aria-current="page">', navigation)
