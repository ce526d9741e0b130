"""The short cuts that keep pages quick with a long history still give the right answers."""

from datetime import timedelta

import pytest
from django.db.models import Count
from django.utils import timezone

from store.accounts.viewer import Viewer
from store.bulk import insert_rows
from store.models import (
    Cluster,
    FindingVersion,
    NodeVersion,
    PodVersion,
    RestartRecord,
    Role,
    TerminationRecord,
    WorkloadVersion,
)
from store.queries import search, tallies
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint
from tests.support.builders import NOW, lease, node, pod
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db


def test_a_common_version_is_sampled_and_a_canary_is_counted_in_full(monkeypatch):
    monkeypatch.setattr(tallies, "_MOST_COUNTED", 1000)
    lengths = {"v1.33": [1, 1, 1, 1, 20] * 680, "v1.34": [30, 31, 90]}
    rows = [{"kubelet_version": version, "seconds": each} for version in lengths for each in lengths[version]]
    texts = dict.fromkeys(("namespace", "name", "uid", "node", "workload_kind", "workload_name", "runtime_version"), "")
    times = dict.fromkeys(("at", "recorded_at", "requested_at"), NOW)
    cluster = Cluster.objects.create(name="prod")
    insert_rows(TerminationRecord, rows, cluster_id=cluster.pk, grace_seconds=30, **texts, **times)

    assert tallies.durations_by(TerminationRecord.objects.all(), "kubelet_version") == {
        "v1.33": tallies.Durations(3400, 1, 20, is_sampled=True),
        "v1.34": tallies.Durations(3, 31, 90),
    }


def test_a_pod_that_went_long_ago_is_found_by_the_start_of_its_name(monkeypatch):
    monkeypatch.setattr(search, "_SEARCHED_IN_FULL", 2)
    mirror, start = None, timezone.now() - timedelta(hours=1)
    for number in range(7):
        at = start + timedelta(minutes=number)
        mirror = store_poll(node(), lease(), pod(f"nightly-report-{number}"), at=at, mirror=mirror)

    def found(words):
        return [row.name[-1] for row in search.deleted_pods(Viewpoint(Viewer("a", Role.VIEWER)), words, 10)]

    assert found("nightly") == ["5", "4", "3", "2", "1", "0"]
    assert found("pod/nightly-report-1") == ["1"]
    assert found("report") == ["5", "4", "3"]


@pytest.mark.one_database
@pytest.mark.parametrize("table", [NodeVersion, PodVersion, WorkloadVersion, FindingVersion])
def test_sqlite_rewinds_through_the_index_on_the_period(table):
    Cluster.objects.create(name="prod")
    viewpoint = Viewpoint(Viewer("a", Role.VIEWER), at=NOW)

    rows = viewpoint.open_findings() if table is FindingVersion else viewpoint.versions(table)

    assert f"{table._meta.model_name}_interval" in rows.explain()
    assert "podversion_node" in viewpoint.versions(PodVersion).filter(node="worker-1").explain()
    assert "podversion_workload" in viewpoint.rows(PodVersion).filter(namespace="a", workload_name="b").explain()


def test_the_last_instant_of_an_hour_is_tallied_in_that_hour():
    hour = NOW.replace(minute=0, second=0, microsecond=0)
    rows = [{"at": hour - timedelta(microseconds=1)}, {"at": hour}]
    texts = dict.fromkeys(("namespace", "name", "uid", "node", "workload_kind", "workload_name", "container"), "")
    cluster = Cluster.objects.create(name="prod")
    insert_rows(RestartRecord, rows, cluster_id=cluster.pk, recorded_at=NOW, count=1, reason="Error", **texts)

    span = TimeRange(NOW - timedelta(days=1), NOW)
    found = tallies.tally_over_time(RestartRecord.objects.all(), "reason", span, Count("*"))

    assert found.totals == {"Error": {hour - timedelta(hours=1): 1, hour: 1}}
