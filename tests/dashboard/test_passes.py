"""A page reads a large table no more often than it must."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from alerts.history.review.period import ranked
from dashboard import paging
from store.queries import viewpoint
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of


def queries_of(reader, url, table):
    with CaptureQueriesContext(connection) as queries:
        html_of(reader, url)
    return [query["sql"] for query in queries if f'FROM "store_{table}"' in query["sql"]]


@pytest.mark.parametrize("table", ["findingversion", "nodeversion", "podversion"])
def test_a_page_that_shows_no_clusters_figures_counts_none(first_poll, table):
    assert queries_of(browser_of(person("bo", namespaces=["shop"])), "/restarts/", table) == []


def test_the_review_reads_the_ledger_of_downtime_once(reader, first_poll):
    assert len(queries_of(reader, "/review/", "downtimespell")) == 1


@pytest.mark.parametrize(("url", "table"), [("/evictions/", "evictionrecord"), ("/probes/", "probefailurerecord")])
def test_a_ledgers_total_comes_from_its_chart(reader, first_poll, monkeypatch, url, table):
    monkeypatch.setattr(paging.Page, "has_previous", True)

    assert not any("list_total" in query for query in queries_of(reader, url, table))


def test_the_review_makes_only_the_figures_that_it_shows():
    made = []

    section = ranked("Restarts", {(number,): number for number in range(100)}, made.append).cut(3)

    assert (len(section.figures), len(section.rest), made) == (3, 96, [(99,), (98,), (97,)])


def test_ranking_a_limited_readers_rows_needs_no_test_of_each_alarms_visibility(first_poll):
    queries = queries_of(browser_of(person("bo", namespaces=["shop"])), "/workloads/", "findingversion")

    assert queries
    assert not any("store_downtimespell" in query for query in queries)


def test_counting_a_limited_readers_pods_does_not_rank_them(first_poll, monkeypatch):
    monkeypatch.delattr(viewpoint, "ranked_pods")

    assert html_of(browser_of(person("bo", namespaces=["shop"])), "/")


def test_a_reader_of_many_namespaces_looks_into_a_group_through_its_index(first_poll):
    reader = browser_of(person("bo", namespaces=[f"team-{number}" for number in range(60)]))

    queries = queries_of(reader, "/findings/", "findingversion")

    assert queries
    assert not any('"store_findingversion" U0 WHERE (COALESCE(' in query for query in queries)
