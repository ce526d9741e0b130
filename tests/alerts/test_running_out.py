"""Forecasts, usage history and posture, on a real kubelet's figures and on made-up ones."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from django.utils import timezone

from alerts.models import IncidentRecord
from benchmarks import forecasts
from health.usage.formats import usage_from_metrics
from health.usage.readings import KUBELET_SUMMARY, Disk, KubeletConfig, NodeReadings, NodeUsage, Usage
from health.usage.sizing import sizings
from health.util.quantity import GIB, MIB
from store.config import Retention
from store.models import FindingVersion, UsageStep
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.upkeep.retention import delete_expired
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import figure_of, text_of
from tests.support.builders import LONG_AGO, NOW, condition, lease, node, pod
from tests.support.fleet import web_deployment, web_pod
from tests.support.pod_builders import exited, pod_with, running
from tests.support.stored import store_poll
from workers.demo.replay import replay_scenario

RAN_OUT = {
    "node-disk": datetime(2026, 12, 25, 16, 36, 57, tzinfo=UTC),
    "container-memory": datetime(2026, 12, 25, 16, 36, 40, tzinfo=UTC),
}


def open_findings(rule):
    return FindingVersion.objects.filter(CURRENT, OPEN, rule=rule)


def test_a_real_disk_and_a_real_container_are_foreseen_and_their_neighbours_are_not(db):
    replay_scenario("filling", timedelta(), until=datetime(2027, 1, 1, tzinfo=UTC))

    said = FindingVersion.objects.filter(OPEN, rule="running-out")
    assert {(each.cause, each.name.split("-")[0]) for each in said} == {
        ("node-disk", "worker"),
        ("container-memory", "sessions"),
    }
    for cause, ran_out in RAN_OUT.items():
        first = said.filter(cause=cause).earliest("valid_from")
        at = datetime.fromisoformat(first.summary.partition("at about ")[2][:19] + "Z")
        assert first.severity == ("warning" if cause == "node-disk" else "info")
        assert ran_out - first.valid_from > timedelta(minutes=4)
        assert abs(at - ran_out) < 0.2 * (ran_out - first.valid_from)
    assert "logs/spool is writing most of it" in said.filter(cause="node-disk").first().summary
    assert not open_findings("running-out")
    assert open_findings("node-pressure").get().group == said.filter(cause="node-disk").first().group
    assert IncidentRecord.objects.filter(group=open_findings("node-pressure").get().group).count() == 1


def test_posture_names_each_setting_and_who_uses_it(db):
    replay_scenario("filling", timedelta(), until=datetime(2026, 12, 25, 16, 27, 30, tzinfo=UTC))

    evidence = " ".join(open_findings("node-posture").get(name="worker-1").evidence)
    for words in ("5 files of 2Gi", "net.core.somaxconn, used by shop/proxy", "128Mi of swap", "no default seccomp"):
        assert words in evidence


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_is_foreseen_and_what_comes_down_by_itself_is_warned_of_at_most_once(seed):
    ran_out_at, warnings = forecasts.replay(forecasts.leak, seed, never_killed=False)

    assert ran_out_at - warnings[0][0] >= 600
    assert forecasts.replay(forecasts.steps, seed, never_killed=False).warnings == []
    assert len(forecasts.replay(forecasts.garbage_collection, seed, 4 * 3600, never_killed=False).warnings) <= 1


def reading(at, memory=GIB, **more):
    usage = NodeUsage(KUBELET_SUMMARY, at, Usage(memory, 100), **more)
    return {"worker-1": NodeReadings(usage, KubeletConfig(eviction_hard={"nodefs.available": "10%"}))}


def feed(world, minutes, reading_at):
    for minute in range(minutes):
        world.seconds += 60
        world.poll(readings=reading_at(world.clock(), minute))
        world.cycle()


@pytest.mark.parametrize(("by_images", "causes"), [(False, ["node-disk"]), (True, [])])
def test_images_that_the_kubelet_will_delete_are_no_danger(world, by_images, causes):
    def filling(at, minute):
        used = (40 + 2 * minute) * GIB
        return reading(at, disk=Disk(100 * GIB, 100 * GIB - used, holds_images=True, image_bytes=used * by_images))

    world.add_nodes(1)
    feed(world, 12, filling)

    assert [each.cause for each in open_findings("running-out")] == causes


def test_a_forecast_survives_a_change_of_worker_and_its_coming_true_is_told_in_the_same_thread(world, smtp):
    def filling(at, minute):
        world._mirror = None
        return reading(at, disk=Disk(100 * GIB, 50 * GIB, 1000, 500 - 30 * minute))

    world.add_nodes(1)
    feed(world, 15, filling)
    world.put(
        node("worker-1", status={"conditions": [condition("Ready"), condition("DiskPressure", since=-world.seconds)]})
    )
    world.run(60)

    warned, came_true = smtp.messages
    assert "inodes reach their eviction threshold" in warned.get_body(["plain"]).get_content()
    assert "Worse: worker-1: disk pressure" in came_true["Subject"]
    assert warned["Message-ID"] in came_true["References"]


def test_incomplete_readings_and_other_pressure_change_neither_the_forecast_nor_its_culprit(world):
    def filling(at, minute):
        disks = {"logs/spool": (2 * minute * GIB, 1), **({"db/archive": (30 * GIB, 1)} if minute != 8 else {})}
        return reading(at, disk=Disk(100 * GIB, (50 - 2 * minute) * GIB) if minute != 9 else None, pod_disks=disks)

    short_of_pids = {"conditions": [condition("Ready"), condition("PIDPressure")]}
    world.put(node("worker-1", status=short_of_pids), pod("spool", "logs"), pod("archive", "db"))
    feed(world, 12, filling)

    finding = open_findings("running-out").get()
    assert finding.summary.endswith("logs/spool is writing most of it")
    assert finding.group != open_findings("node-pressure").get().group


def test_a_forecast_ends_when_the_growth_does(world):
    world.add_nodes(1)
    feed(world, 10, lambda at, minute: reading(at, disk=Disk(100 * GIB, (50 - 2 * minute) * GIB)))
    assert open_findings("running-out")

    feed(world, 6, lambda at, minute: reading(at, disk=Disk(100 * GIB, 32 * GIB)))
    assert not open_findings("running-out")


def test_a_pool_whose_requests_grow_for_days_is_advice(world):
    world.put(node("worker-1", status={"allocatable": {"cpu": "10", "memory": "64Gi", "pods": "110"}}))
    for number in range(14):
        world.put(web_pod(f"web-{number}"))
        world.seconds += 6 * 3600
        world.poll()

    finding = open_findings("running-out").get()
    assert (finding.cause, finding.severity) == ("pool-capacity", "info")
    assert "cpu requests in pool default" in finding.summary


def test_a_system_that_uses_more_than_is_reserved_gets_the_setting_to_use(world):
    sizes = {"capacity": {"cpu": "4", "memory": "16Gi"}, "allocatable": {"cpu": "3", "memory": "14Gi"}}
    world.put(node("worker-1", status=sizes))
    feed(world, 1, lambda at, _: reading(at, 4 * GIB, system=Usage(GIB, 100)))
    assert not open_findings("node-underreserved")

    feed(world, 1, lambda at, _: reading(at, 4 * GIB, system=Usage(3 * GIB, 100)))
    finding = open_findings("node-underreserved").get()
    assert (finding.cause, "kubeReserved: {memory: 3712Mi}" in finding.remedy) == ("below-use", True)


@pytest.mark.parametrize(
    ("label", "kept_back", "is_short"),
    [
        ("eks.amazonaws.com/nodegroup", 255 + 11 * 29 + 100, False),
        ("eks.amazonaws.com/nodegroup", 600, True),
        ("node.openshift.io/os_id", 1124, False),
        ("node.openshift.io/os_id", 600, True),
    ],
)
def test_a_vendors_stock_reservation_is_not_below_its_own_formula(world, label, kept_back, is_short):
    status = {
        "capacity": {"cpu": "8", "memory": "32768Mi", "pods": "110"},
        "allocatable": {"cpu": "7500m", "memory": f"{32768 - kept_back}Mi", "pods": "110"},
        "nodeInfo": {"kubeletVersion": "v1.32.1"},
    }
    world.put(node("worker-1", metadata={"labels": {label: "a"}}, status=status))
    world.poll()

    assert open_findings("node-underreserved").exists() == is_short


@pytest.fixture
def measured(db):
    """Twenty minutes of two pods, eight hours ago. One has a spike."""
    start, mirror = timezone.now().replace(minute=0, second=0) - timedelta(hours=8), None
    items = (node(), node("worker-2"), *web_deployment(), web_pod("web-1"), web_pod("web-2"), pod("bare"))
    for minute in range(20):
        now = NOW + timedelta(minutes=minute)
        pods = {"shop/web-1": Usage(100 * MIB, 10), "shop/web-2": Usage((900 if minute == 7 else 100) * MIB, 30)}
        readings = reading(now, pods=pods)
        readings["worker-2"] = NodeReadings(config=KubeletConfig(allowed_unsafe_sysctls=("net.*",)))
        beats = (lease(now=now), lease("worker-2", now=now))
        at = start + timedelta(minutes=minute)
        mirror = store_poll(*items, *beats, server_time=now, at=at, mirror=mirror, readings=readings)
    return browser_of(person("ada"))


def test_old_steps_are_merged_with_their_means_and_peaks_and_then_expire(measured):
    assert set(UsageStep.objects.values_list("kind", "name")) == {
        ("Node", "worker-1"),
        ("Pool", "default"),
        ("Deployment", "web"),
    }

    assert delete_expired(Retention(), timezone.now())
    query = {"kind": "Deployment", "namespace": "shop", "name": "web", "range": "1d"}
    (step,) = measured.get("/api/v1/usage/", query).json()["results"]
    assert (step["mean"]["memory"], step["peak"]["memory"], step["mean"]["cpu"]) == (120 * MIB, 900 * MIB, 20)
    assert step["mean"]["cpu_requests"] == 500

    delete_expired(Retention(), timezone.now() + timedelta(days=91))
    assert not UsageStep.objects.exists()


def test_pages_chart_usage_or_say_how_to_get_it(measured):
    lines = figure_of(measured, "/workloads/prod/shop/Deployment/web/", "memory-used", range="24h")["data"]

    assert {line["name"]: max(filter(None, line["y"])) for line in lines} == {"Peak": 900, "Mean": 500, "Requests": 64}
    assert lines[0]["y"][-1] is None
    assert "Install metrics-server" in text_of(measured, "/nodes/prod/worker-2/", range="24h")
    assert "worker-1" in text_of(measured, "/reservations/", "fullest")
    assert "none Unlike its pool" in text_of(measured, "/versions/", "settings")


def test_sizes_are_suggested_only_from_enough_history_and_never_under_a_limit_that_killed():
    hour = (timedelta(hours=1), {"memory": (90 * MIB, 100 * MIB), "cpu": (200, 900), "memory_limits": (256 * MIB,) * 2})

    assert sizings([hour] * 71, oom_kills=0) == []
    assert [each[:3] for each in sizings([hour] * 72, oom_kills=0)] == [
        ("memory", 112 * MIB, 144 * MIB),
        ("cpu", 220, None),
    ]
    assert sizings([hour] * 72, oom_kills=1)[0].limit > 256 * MIB


def test_metrics_server_alone_is_enough_to_foresee_a_leak(world, smtp):
    def leaking(at, minute):
        container = {"name": "app", "usage": {"memory": f"{400 + 20 * minute}Mi", "cpu": "5m"}}
        item = {"metadata": {"name": "web-1", "namespace": "shop"}, "timestamp": at, "containers": [container]}
        usages = usage_from_metrics(b'{"items": []}', msgspec.json.encode({"items": [item]}), world._mirror.snapshot)
        return {name: NodeReadings(usage) for name, usage in usages.items()}

    killed = exited(LONG_AGO, 137, "OOMKilled", ran=3600)
    world.add_nodes(1)
    world.put(pod_with(running(), killed, restarts=1, container={"resources": {"limits": {"memory": "1Gi"}}}))
    world.poll()
    feed(world, 14, leaking)

    (mail,) = smtp.messages
    assert "reaches its memory limit of 1Gi at about 2030-01-01 12:32:12" in mail.get_body(["plain"]).get_content()
    assert "includes cached files" in open_findings("running-out").get().evidence[-1]
