"""A watch that hides changes is found out by a list, and one that is only quiet is left alone."""

from datetime import datetime, timedelta

import pytest

from store.accounts.viewer import Viewer
from store.models import Cluster, EvictionRecord, Gap, Role
from store.polls.watch_proof import WatchProof, staggered
from store.queries.clusters import cluster_statuses
from store.queries.viewpoint import Viewpoint
from tests.support import proxy as faults
from tests.support.builders import NOW
from tests.support.polling import Watcher, served_state, stored_state
from workers.reading import kind_reader

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]

JOBS = "/apis/batch/v1/namespaces/default/jobs"


@pytest.fixture(autouse=True)
def _without_jobs_afterwards(lab):
    yield
    lab.api.delete(JOBS, propagationPolicy="Background")


def add_job(lab, name):
    pod = {"restartPolicy": "Never", "containers": [{"name": "app", "image": "registry.example/app:1"}]}
    lab.api.create(JOBS, {"metadata": {"name": name}, "spec": {"template": {"spec": pod}}})


def let_pass(seconds):
    proofs = Cluster.objects.get().watch_proofs
    for proof in proofs.values():
        for key in proof.keys() & {"current_at", "failing_since"}:
            proof[key] = (datetime.fromisoformat(proof[key]) - timedelta(seconds=seconds)).isoformat()
    Cluster.objects.update(watch_proofs=proofs)


def watching(proxy):
    watcher = Watcher(proxy.kubeconfig)
    assert [watcher.poll(), watcher.poll()] == [True, True]
    return watcher


def lists_of(resource, proxy):
    return [path for _, path in proxy.requests if f"/{resource}?limit=500" in path]


def says_nothing(handler):
    handler.begin(200)
    faults.hang(handler)


def ends_empty(handler):
    handler.begin(200)
    handler.send_chunk(b"")


def sends_only_bookmarks(handler):
    """As a server whose cache is stuck."""
    version = handler.path.partition("resourceVersion=")[2].partition("&")[0]
    faults.answer(200, {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}})(handler)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [(says_nothing, 61), (ends_empty, 61), (sends_only_bookmarks, 61), (says_nothing, -3600)],
    ids=["silent", "empty", "stuck", "clock-set-back"],
)
def test_a_hidden_change_arrives_in_bounded_time_with_a_gap(lab, proxy, fault, seconds):
    proxy.inject(fault, "/jobs", "watch=1")
    watching(proxy)
    add_job(lab, "hidden")
    let_pass(seconds)

    restarted = Watcher(proxy.kubeconfig)
    assert restarted.poll()

    assert stored_state("Job") == served_state(lab.api, "Job") != []
    assert Gap.objects.get().reason == "watch-behind"


def test_a_failing_watch_is_replaced_by_lists_until_it_works_again(lab, proxy):
    add_job(lab, "leaving")
    proxy.inject(ends_empty, "/jobs", "watch=1")
    watcher = watching(proxy)
    lab.api.delete(f"{JOBS}/leaving", propagationPolicy="Background")
    let_pass(61)
    assert watcher.poll()
    assert stored_state("Job") == []

    add_job(lab, "at-once")
    assert watcher.poll()
    assert stored_state("Job") == served_state(lab.api, "Job")
    assert Gap.objects.count() == 1
    assert "the watch on Jobs has missed changes" in str(watcher.cluster.not_checked)

    proxy.mend()
    proxy.requests.clear()
    add_job(lab, "watched")
    assert watcher.poll()
    assert ("watch on Jobs" in str(watcher.cluster.not_checked), lists_of("jobs", proxy)) == (False, [])


def test_the_short_watch_on_pods_is_checked_too(lab, proxy):
    lab.add_node("worker-1")
    proxy.inject(ends_empty, "/pods", "watch=1")
    watcher = watching(proxy)
    lab.add_pod("hidden", "worker-1")
    let_pass(61)

    assert watcher.poll()

    assert (stored_state(), Gap.objects.get().reason) == (served_state(lab.api), "watch-behind")


def test_a_watch_that_keeps_breaking_off_is_replaced_by_a_list(lab, proxy):
    proxy.inject(faults.answer(200, b'{"type": "ADD'), "/jobs", "watch=1")
    watcher = watching(proxy)
    add_job(lab, "hidden")
    let_pass(61)

    assert watcher.poll()

    assert stored_state("Job") == served_state(lab.api, "Job")
    assert (watcher.cluster.missing, Gap.objects.get().reason) == ({}, "watch-behind")


def test_a_check_that_fails_now_and_then_is_no_gap(lab, proxy):
    watcher = watching(proxy)
    for _ in range(2):
        proxy.inject(faults.answer(503), "/jobs?limit=", times=1)
        let_pass(61)
        assert (watcher.poll(), list(watcher.cluster.missing)) == (True, ["Job"])
        assert (watcher.poll(), watcher.cluster.missing) == (True, {})

    assert not Gap.objects.exists()


def test_a_watch_that_breaks_off_and_has_missed_nothing_is_no_gap(lab, proxy):
    watching(proxy)
    proxy.inject(faults.answer(200, b'{"type": "ADD'), "/jobs", "watch=1")
    let_pass(61)

    assert Watcher(proxy.kubeconfig).poll()

    assert not Gap.objects.exists()


def test_an_optional_kind_that_fails_is_not_shown_as_live(lab, proxy):
    watcher = watching(proxy)
    proxy.inject(faults.answer(500), "/services")
    let_pass(61)

    assert watcher.poll()
    assert not Gap.objects.exists()
    let_pass(61)
    assert watcher.poll()

    [status] = cluster_statuses(Viewpoint(Viewer("admin", Role.ADMIN)))
    assert (status.sight, list(status.lacking), Gap.objects.get().reason) == ("partial", ["Service"], "watch-behind")


def test_a_watch_that_delivers_only_old_changes_proves_nothing(lab, proxy):
    def one_change_and_then_quiet(handler):
        line = handler.upstream().read().splitlines(keepends=True)[:1]
        handler.begin(200)
        for each in line:
            handler.send_chunk(each)
        handler.server.proxy.closing.wait(2 * kind_reader.QUIET_SECONDS)
        handler.send_chunk(b"")

    lab.add_node("worker-1")
    watcher = watching(proxy)
    proxy.inject(one_change_and_then_quiet, "/pods", "watch=1")
    for number in range(4):
        lab.add_pod(f"late-{number}", "worker-1")
    assert watcher.poll()
    let_pass(61)

    assert watcher.poll()

    assert (stored_state(), Gap.objects.get().reason) == (served_state(lab.api), "watch-behind")


def test_quiet_watches_are_checked_once_and_leave_no_gap(lab, proxy):
    lab.add_node("worker-1")
    watcher = watching(proxy)
    proxy.requests.clear()
    let_pass(61)

    assert [watcher.poll(), watcher.poll()] == [True, True]

    assert (len(lists_of("jobs", proxy)), len(lists_of("pods", proxy)), Gap.objects.count()) == (1, 1, 0)


def test_a_check_asks_only_for_metadata(lab, proxy):
    def notes_the_kind(handler):
        kinds.append(handler.upstream().json()["kind"])
        faults.relay(handler)

    kinds, watcher = [], watching(proxy)
    proxy.inject(notes_the_kind, "/jobs?limit=500")
    let_pass(61)

    assert watcher.poll()

    assert kinds == ["PartialObjectMetadataList"]


def test_changes_made_during_the_check_are_no_gap_and_none_is_skipped(lab, proxy):
    def changes_first(handler):
        brief = lab.add_pod("brief", "worker-1")
        lab.evict(brief)
        lab.remove_pod(brief)
        lab.add_pod("staying", "worker-1")
        add_job(lab, "new")
        faults.relay(handler)

    lab.add_node("worker-1")
    watcher = watching(proxy)
    proxy.inject(changes_first, "/pods?limit=500", times=1)
    let_pass(61)

    assert [watcher.poll(), watcher.poll()] == [True, True]

    assert stored_state("Pod", "Job") == served_state(lab.api, "Pod", "Job")
    assert (EvictionRecord.objects.get().name, Gap.objects.count()) == ("brief", 0)


@pytest.mark.parametrize(
    ("first", "objects", "expected"),
    [
        pytest.param(60, 500, [60, 60, 60, 60], id="small"),
        pytest.param(60, 50_000, [125, 255, 300, 300], id="large-and-quiet"),
        pytest.param(0, 500, [5, 15, 35, 60], id="after-a-failure"),
    ],
)
def test_the_wait_between_checks_that_find_nothing(first, objects, expected):
    waits = [first]
    for _ in expected:
        waits.append(WatchProof(NOW, wait=waits[-1]).wait_after_passing(objects))

    assert waits[1:] == expected


@pytest.mark.parametrize(("wait", "least"), [(5, 5), (60, 60), (65, 60), (300, 225)])
def test_only_long_waits_are_staggered_and_none_gets_longer(wait, least):
    waits = {staggered(wait) for _ in range(5000)}

    assert (min(waits), max(waits)) == (least, wait)
