import re
from datetime import timedelta

import pytest
from django.utils import timezone

from store.queries import search
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, links_in, text_of
from tests.support.builders import lease, manifest, node, owned_by, pod
from tests.support.stored import store_poll

GONE = {
    "Node": ("deleted-nodes", [node("old-one")]),
    "Deployment": ("deleted-workloads", [manifest("Deployment", "old-one", "shop")]),
    "StatefulSet": ("deleted-workloads", [manifest("StatefulSet", "old-one", "shop")]),
    "Job": ("deleted-workloads", [manifest("Job", "old-one", "shop", metadata=owned_by("CronJob", "nightly"))]),
    "CronJob": ("deleted-workloads", [manifest("CronJob", "old-one", "shop")]),
    "Rollout": ("other-workloads", [pod("old-one-x", metadata=owned_by("Rollout", "old-one"))]),
}


def store_then_delete(*items):
    store_poll(node(), lease(), *items, at=timezone.now() - timedelta(seconds=30))
    store_poll(node(), lease(), at=timezone.now() - timedelta(seconds=20))


@pytest.mark.parametrize("kind", GONE)
def test_what_was_deleted_is_found_with_a_link_to_its_last_moment(reader, kind):
    section, items = GONE[kind]
    store_then_delete(*items)

    links = links_in(html_of(reader, "/search/", search="old-o"))

    assert f"{kind} old-one" in text_of(reader, "/search/", section, search="old-o")
    [rewound] = [link for link in links if "/old-one/?at=" in link]
    assert "Rewound to" in text_of(reader, rewound)
    assert "has gone" not in text_of(reader, rewound)
    assert "old-one" in text_of(reader, rewound.partition("?")[0])


def test_what_is_there_again_is_not_listed_as_deleted(reader):
    items = [node("old-one"), manifest("CronJob", "old-one", "shop")]
    store_then_delete(*items)
    store_poll(*items)

    assert "Deleted" not in text_of(reader, "/search/", search="old-one")
    assert "CronJob old-one" in text_of(reader, "/search/", "other-workloads", search="cj/old-one")


def test_a_team_finds_no_other_teams_deleted_workloads(db):
    store_then_delete(*(item for kind, (_, items) in GONE.items() if kind != "Node" for item in items))

    assert "Nothing matches" in text_of(browser_of(person("bo", namespaces=["db"])), "/search/", search="old")


def test_a_node_that_went_long_ago_is_found(reader, monkeypatch):
    monkeypatch.setattr(search, "_SEARCHED_IN_FULL", 1)
    store_then_delete(node("old-one"))
    store_poll(node("a"), node("b"))
    store_poll()

    assert "old-one" in text_of(reader, "/search/", "deleted-nodes", search="old")


@pytest.mark.parametrize("words", ["old", "sho"])
def test_a_workload_that_went_long_ago_is_found_by_its_name_or_namespace(reader, monkeypatch, words):
    monkeypatch.setattr(search, "_SEARCHED_IN_FULL", 1)
    store_then_delete(manifest("Deployment", "old-one", "shop"))
    store_poll(node(), lease(), manifest("Deployment", "a", "db"), manifest("Deployment", "b", "db"))
    store_poll(node(), lease())

    assert "old-one" in text_of(reader, "/search/", "deleted-workloads", search=words)


@pytest.mark.parametrize("count", [2, 12])
def test_a_cron_jobs_runs_come_after_a_workload_that_went_before_them(reader, count):
    store_then_delete(manifest("Deployment", "old-one", "shop"))
    runs = [manifest("Job", f"old-{n}", "shop", metadata=owned_by("CronJob", "nightly")) for n in range(count)]
    store_poll(node(), lease(), *runs)
    store_poll(node(), lease())

    kinds = re.findall(r"(\w+) old-", text_of(reader, "/search/", "deleted-workloads", search="old"))

    assert kinds == ["Deployment", *["Job"] * count][:10]
