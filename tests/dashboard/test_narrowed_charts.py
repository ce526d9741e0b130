"""Every chart and table of a signal page shows what the page's filter chooses."""

import csv
import io
from datetime import timedelta

import pytest
from django.utils import timezone

from health.usage.readings import KubeletConfig, NodeReadings, NodeUsage, Usage
from health.util.quantity import GIB
from store.models import Cluster
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import bars_of, data_in, figure_of, html_of, links_in, text_of
from tests.support.builders import NOW, lease, node, pod
from tests.support.node_builders import unreachable
from tests.support.pod_builders import terminating
from tests.support.stored import store_poll


def in_zone(zone):
    return {"labels": {"topology.kubernetes.io/zone": zone}}


def csv_of(client, url, route, **parameters):
    [link] = [each for each in links_in(html_of(client, url, **parameters)) if each.startswith(f"/api/v1/{route}/")]
    return list(csv.DictReader(io.StringIO(b"".join(client.get(link).streaming_content).decode())))


@pytest.fixture
def going(db):
    """Three pods of shop were stuck. Now one is, and a new one is not yet. One pod of db is stuck throughout."""
    steady = [node(), lease(), terminating(pod("pg-0", "db"), 600), terminating(pod("web-1"), 600)]
    gone = [terminating(pod(name), 600) for name in ("web-2", "web-3")]
    store_poll(*steady, *gone, at=timezone.now() - timedelta(minutes=3))
    for seconds in (120, 61, 1):
        store_poll(*steady, terminating(pod("web-4"), 5), at=timezone.now() - timedelta(seconds=seconds))
    Cluster.objects.update(watched_since=timezone.now() - timedelta(minutes=5))


def peak_and_last(client, **filters):
    lines = figure_of(client, "/terminations/", "terminating-pods", range="10m", **filters)["data"]
    known = {line["name"]: [value for value in line["y"] if value is not None] for line in lines}
    return {name: (max(values), values[-1]) for name, values in known.items()}


TERMINATING = {
    "all": ({}, (4, 3), (4, 2)),
    "a namespace": ({"namespace": "shop"}, (3, 2), (3, 1)),
    "a search": ({"search": "pg"}, (1, 1), (1, 1)),
    "a word that only a finding has": ({"search": "stuck"}, (0, 0), (0, 0)),
}


@pytest.mark.parametrize(("filters", "pods", "stuck"), TERMINATING.values(), ids=TERMINATING)
def test_terminations_charts_and_table_count_the_same_pods(reader, going, filters, pods, stuck):
    table = text_of(reader, "/terminations/", "terminating", **filters)

    assert peak_and_last(reader, **filters) == {"Terminating": pods, "Stuck": stuck}
    if pods[1]:
        assert f"{pods[1]} in all, {stuck[1]} of them stuck" in table
        assert bars_of(reader, "/terminations/", "stuck-by-cause", **filters) == {"unknown": [stuck[1]]}
    else:
        assert "chart-stuck-by-cause-figure" not in data_in(html_of(reader, "/terminations/", **filters))


def test_a_team_gets_the_chart_of_its_own_terminating_pods(going):
    assert peak_and_last(browser_of(person("bo", namespaces=["db"]))) == {"Terminating": (1, 1), "Stuck": (1, 1)}


@pytest.mark.parametrize(
    ("url", "title", "filters"),
    [("/leases/", "lease-age", {"zone": "a"}), ("/terminations/", "terminating-pods", {"min_seconds": "30"})],
)
def test_a_chart_that_a_filter_can_not_narrow_is_left_out(reader, going, url, title, filters):
    assert f'id="chart-{title}-card"' in html_of(reader, url)
    assert f'id="chart-{title}-card"' not in html_of(reader, url, **filters)


def test_taint_states_are_those_of_the_chosen_nodes(reader):
    shut_down = {"taints": [{"key": "node.cloudprovider.kubernetes.io/shutdown"}]}
    for cluster, zones in (("prod", "ab"), ("test", "bb")):
        nodes = [unreachable(f"n{n}", since=900, spec=shut_down, metadata=in_zone(z)) for n, z in enumerate(zones)]
        store_poll(*nodes, lease("n0", 950), lease("n1", 950), node(), lease(), cluster=cluster)

    [link] = figure_of(reader, "/shutdowns/", "taint-states", zone="a")["data"][0]["customdata"]

    assert bars_of(reader, "/shutdowns/", "taint-states") == {"clear": [4]}
    assert bars_of(reader, "/shutdowns/", "taint-states", zone="a") == {"clear": [1]}
    assert len(reader.get(link).context["page"]) == 1


@pytest.fixture
def measured(db):
    """Sixty nodes of one pool, each fuller than the one before. Only the two emptiest are in zone a."""
    items, readings = [], {}
    for number in range(60):
        name, old = f"n{number:02}", {"nodeInfo": {"containerRuntimeVersion": "docker://20"}}
        items += [node(name, metadata=in_zone("ab"[number > 1]), status=old if number in (1, 2) else {}), lease(name)]
        usage = NodeUsage("test", NOW, Usage((number + 1) * GIB // 6, 100))
        readings[name] = NodeReadings(usage, KubeletConfig(seccomp_default=number != 0))
    store_poll(*items, readings=readings)


def test_nearest_to_evicting_has_the_chosen_nodes_however_low_they_rank(reader, measured):
    def shown(**filters):
        return [peaks.node for _, peaks in reader.get("/reservations/", filters).context["fullest"]]

    assert shown() == [f"n{number}" for number in range(59, 39, -1)]
    assert shown(zone="a") == ["n01", "n00"]
    assert [row["name"] for row in csv_of(reader, "/reservations/", "node-peaks", zone="a")] == ["n01", "n00"]
    assert len(csv_of(reader, "/reservations/", "node-peaks")) == 60


def test_settings_and_findings_are_those_of_the_chosen_nodes(reader, measured):
    def exported(**filters):
        rows = csv_of(reader, "/versions/", "pool-settings", **filters)
        return [(row["nodes"], row["default_seccomp"], row["unlike_its_pool"]) for row in rows]

    assert exported() == [("1", "off", '["default_seccomp"]'), ("59", "on", "[]")]
    assert exported(runtime_version="docker://20") == [("2", "on", "[]")]
    assert "off Unlike its pool" in text_of(reader, "/versions/", "settings", search="n00")
    assert "n00" not in text_of(reader, "/versions/", "settings", search="n01")
    assert [each.name for each in reader.get("/versions/", {"zone": "a"}).context["findings"]] == ["n01"]
