"""Faults that overlap, in a cluster that keeps its own stopwatch. `DOWNTIME_SEEDS=100` runs more random ones."""

import os
import random
from collections import Counter, defaultdict

import pytest
from django.utils import timezone

from alerts.models import IncidentRecord
from store.models import Cluster, DowntimeSpell
from tests.accounts.people import browser_of, person
from tests.alerts.test_downtime import impacts, reviewed
from tests.dashboard.reading import html_of, text_of
from tests.support.builders import NOW, ago
from tests.support.simulation import Simulation

WORKLOADS = {"web": ("Deployment", 2), "api": ("Deployment", 1), "pg": ("StatefulSet", 1), "kv": ("StatefulSet", 3)}
FOR_GOOD = 9999


@pytest.fixture
def cluster(world, monkeypatch):
    monkeypatch.setattr(timezone, "now", world.clock)
    return Simulation(world, nodes=8)


@pytest.fixture
def reader(cluster):
    return browser_of(person("ada"))


def incidents():
    return list(IncidentRecord.objects.order_by("opened_at"))


def beginnings():
    return [(each.began_at - NOW).total_seconds() for each in incidents()]


def seconds_of(spell):
    return range(*(round(moment - NOW.timestamp()) for moment in (spell.start, spell.end)))


def plan_at_random(cluster, dice):
    nodes = cluster.nodes[:4]
    for name, (kind, wanted) in WORKLOADS.items():
        cluster.add(name, *dice.choices(nodes, k=wanted), kind=kind)
    for node in dice.sample(nodes, 2):
        cluster.at(dice.randint(15, 200), cluster.kill, node, dice.randint(65, 200), dice.choice([3, 12, 60]))
    for name in dice.choices(list(WORKLOADS), k=3):
        cluster.at(dice.randint(15, 200), cluster.fail, name, dice.randrange(WORKLOADS[name][1]), dice.randint(15, 200))
    cluster.at(dice.randint(15, 200), cluster.delete, dice.choice(list(WORKLOADS)), 0)
    cluster.at(dice.randint(15, 300), cluster.world.restart)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DOWNTIME_SEEDS", "2"))))
def test_every_figure_is_the_stopwatchs(cluster, reader, seed):
    plan_at_random(cluster, random.Random(seed))

    cluster.run_to(600)

    ledger, explained, in_incidents = defaultdict(dict), Counter(), Counter()
    for spell in DowntimeSpell.objects.all():
        assert ledger[spell.name].keys().isdisjoint(seconds_of(spell)), spell
        ledger[spell.name] |= dict.fromkeys(seconds_of(spell), spell.available)
        explained[spell.name] += len(seconds_of(spell)) if spell.group and spell.namespace else 0
    assert ledger == cluster.truth
    first_fault = min(second for seconds in cluster.truth.values() for second in seconds)
    assert reviewed(reader) == {f"shop/{name}": down for name in WORKLOADS if (down := cluster.lost(name)[0])}
    for incident in incidents():
        answer = reader.get(f"/api/v1/incidents/{incident.pk}/").json()
        assert ago(-first_fault) <= answer["began_at"] <= answer["ended_at"], answer["title"]
        in_incidents += {each["name"]: each["down_seconds"] + each["short_seconds"] for each in answer["impact"]}
    assert in_incidents == +explained


def lose_both_nodes_of_web(cluster):
    cluster.add("web", "worker-1", "worker-2")
    cluster.at(21, cluster.kill, "worker-1", 200)
    cluster.at(45, cluster.kill, "worker-2", 600)


def test_the_node_that_takes_the_last_replica_says_so(cluster, smtp):
    lose_both_nodes_of_web(cluster)

    cluster.run_to(150)

    assert beginnings() == [21, 45]
    assert [each for each in smtp.subjects if "worker-2" in each and each.endswith("down: shop/web")] != []


def test_a_silence_counts_from_before_what_other_pods_did_until_it_was_noticed(cluster, reader):
    cluster.add("web", "worker-1", "worker-2")
    cluster.at(21, cluster.kill, "worker-1", 200)
    cluster.at(42, cluster.fail, "web", 1, 100)

    cluster.run_to(320)

    assert impacts(reader) == [{"web": (100, 112, 0)}] == [{"web": cluster.lost("web")}]


def test_a_node_neither_takes_nor_waits_for_an_older_shortfall(cluster, reader, smtp):
    cluster.add("web", *cluster.nodes[:4])
    cluster.at(21, cluster.fail, "web", 0, FOR_GOOD)
    cluster.at(200, cluster.kill, "worker-2", 100)

    cluster.run_to(400)

    assert (beginnings(), impacts(reader), smtp.subjects[-1][:8]) == ([200], [{"web": (0, 112, 0)}], "Resolved")


def test_one_that_waits_in_vain_for_a_replica_is_on_fleet_and_keeps_that_time(cluster, reader):
    cluster.add("web", *cluster.nodes[:4])
    cluster.at(21, cluster.kill, "worker-1", 100, FOR_GOOD)
    cluster.run_to(300)
    page = f"/incidents/{incidents()[0].pk}/"
    assert "Recovering worker-1: node unreachable" in text_of(reader, "/", "incidents")
    assert "shop/web (3 of 4)" in text_of(reader, "/", "incidents")
    assert "Recovering" in text_of(reader, page)

    cluster.run_to(800)

    # Ten minutes after the poll that saw the node back.
    assert impacts(reader) == [{"web": (0, 730 - 21, 0)}]
    assert "Not every replica was back by then" in text_of(reader, page)


def test_a_node_that_dies_again_before_its_pod_is_back_is_one_incident(cluster, reader, smtp):
    cluster.add("pg", "worker-1", kind="StatefulSet")
    cluster.at(21, cluster.kill, "worker-1", 100, 300)
    cluster.at(250, cluster.kill, "worker-1", 200)

    cluster.run_to(560)

    assert impacts(reader) == [{"pg": (441, 0, 0)}]
    assert [each.partition(" ")[0] for each in smtp.subjects] == ["[CRITICAL]", "Resolved:"]


def test_what_a_node_leaves_behind_is_one_row_on_fleet(cluster, reader):
    cluster.add("api", "worker-1")
    cluster.add("web", "worker-1")
    cluster.add("kv", "worker-1", "worker-2", "worker-3")
    cluster.at(21, cluster.kill, "worker-1", 100, 100)

    cluster.run_to(170)

    ((row, _),) = reader.get("/").context["page"]
    story = reader.get(f"/incidents/{incidents()[0].pk}/").context["story"]
    assert (row.root.title, sorted(row.lacks)) == (story.title, sorted(story.lacks.values()))
    assert [each.workload.name for each in row.lacks] == ["api", "kv", "web"]


def test_a_folded_incident_leads_to_the_one_that_has_its_impact_now(cluster, reader):
    lose_both_nodes_of_web(cluster)
    for number in (3, 4, 5):
        cluster.at(127 + number, cluster.kill, f"worker-{number}", 300)

    cluster.run_to(210)

    page, root = f"/incidents/{incidents()[0].pk}/", IncidentRecord.objects.get(ended_at=None)
    assert f"/incidents/{root.pk}/" in html_of(reader, page)
    assert "part of its root's incident" in text_of(reader, page, "impact")
    assert "short for 24 s" in text_of(reader, page, "impact", at=ago(-100))
    assert [each for each in impacts(reader) if each] == [{"web": (165, 24, 0)}]


def test_a_dead_node_that_is_deleted_stays_the_cause(cluster):
    cluster.add("pg", "worker-1", kind="StatefulSet")
    cluster.at(21, cluster.kill, "worker-1", FOR_GOOD)
    cluster.at(153, cluster.delete_node, "worker-1")

    cluster.run_to(300)

    assert [(each.rule, each.title.partition(":")[0]) for each in incidents()] == [("node-down", "worker-1")]


def test_a_node_resolves_though_a_workload_that_it_shared_with_another_is_still_short(cluster, smtp):
    cluster.add("web", "worker-1")
    cluster.add("kv", "worker-1", "worker-2", "worker-2", kind="StatefulSet")
    cluster.at(29, cluster.kill, "worker-1", 205)
    cluster.at(88, cluster.kill, "worker-2", 403)

    cluster.run_to(330)

    assert smtp.subjects[-1].startswith("Resolved: prod: worker-1")


def test_setting_our_clock_back_changes_no_figure(cluster, world, reader):
    cluster.add("web", "worker-1")
    cluster.at(21, cluster.fail, "web", 0, 200)
    cluster.at(125, setattr, world, "clock_error", -600)
    cluster.at(400, cluster.fail, "web", 0, 100)

    cluster.run_to(620)

    assert (impacts(reader), reviewed(reader)) == ([{"web": (200, 0, 0)}, {"web": (100, 0, 0)}], {"shop/web": 300})


def test_a_cluster_that_is_watched_again_counts_no_second_twice(cluster, world, reader):
    cluster.add("web", "worker-1")
    cluster.at(21, cluster.fail, "web", 0, FOR_GOOD)
    cluster.run_to(120)
    Cluster.objects.update(removed_at=world.clock())
    world.seconds = 130
    world.cycle()
    Cluster.objects.update(removed_at=None)
    cluster.now = 1000

    cluster.run_to(1100)

    assert ([each["web"][0] for each in impacts(reader)], reviewed(reader)) == ([99, 100], {"shop/web": 199})
