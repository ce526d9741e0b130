"""Kinds that change rarely are followed by watches that stay open between polls."""

import threading
import time

import pytest

from store.models import Gap
from tests.support import proxy as faults
from tests.support.polling import Watcher, served_state, stored_state
from workers import polling
from workers.reading import standing_watches

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]

SERVICES = "/api/v1/namespaces/default/services"


@pytest.fixture(autouse=True)
def _without_services_afterwards(lab):
    yield
    lab.api.delete(f"{SERVICES}?labelSelector=test")


def add_service(lab, name):
    lab.api.create(SERVICES, {"metadata": {"name": name, "labels": {"test": ""}}, "spec": {"ports": [{"port": 80}]}})


def watching(kubeconfig):
    watcher = Watcher(kubeconfig)
    assert [watcher.poll(), watcher.poll()] == [True, True]
    return watcher


def assert_sees_a_new_service(lab, watcher, name):
    add_service(lab, name)
    assert watcher.poll()
    assert stored_state("Service") == served_state(lab.api, "Service")
    assert watcher.cluster.missing == {}


def test_a_minute_of_polls_asks_a_quiet_server_at_most_90_times(lab, proxy):
    watcher = Watcher(proxy.kubeconfig)
    watcher.poll()
    proxy.requests.clear()
    assert all(watcher.poll() for _ in range(6))
    assert len(proxy.requests) <= 90


def test_a_change_is_seen_at_the_next_poll_without_a_request(lab, proxy):
    watcher = watching(proxy.kubeconfig)
    proxy.requests.clear()
    assert_sees_a_new_service(lab, watcher, "first")
    assert_sees_a_new_service(lab, watcher, "second")
    assert not [path for _, path in proxy.requests if "/services" in path]


def test_the_version_is_asked_for_again_only_when_a_watch_has_ended(lab, proxy):
    watcher = watching(proxy.kubeconfig)
    before = watcher.cluster.server_version
    proxy.inject(faults.answer(200, {"gitVersion": "v1.99.0"}), "/version")
    assert (watcher.poll(), watcher.cluster.server_version) == (True, before)

    watcher.poller.session._standing.end("/api/v1/services")

    assert (watcher.poll(), watcher.cluster.server_version) == (True, "v1.99.0")


def test_a_watch_that_has_run_out_is_renewed_over_tls(lab, monkeypatch):
    monkeypatch.setattr(standing_watches, "LIFE_SECONDS", 3)
    watcher = watching(lab.api.kubeconfig)
    assert_sees_a_new_service(lab, watcher, "while-open")
    time.sleep(3)
    assert_sees_a_new_service(lab, watcher, "after-its-end")


@pytest.mark.django_db(transaction=True)
def test_what_was_read_for_a_poll_that_was_not_stored_is_read_again(lab, monkeypatch):
    watcher = watching(lab.api.kubeconfig)
    add_service(lab, "read-once")
    with monkeypatch.context() as patch:
        patch.setattr(polling, "record_poll", lambda *_: 1 / 0)
        assert not watcher.poll()
    assert_sees_a_new_service(lab, watcher, "later")


def goes_silent(handler):
    handler.begin(200)
    faults.hang(handler)


def breaks_off(handler):
    handler.begin(200)
    handler.send_chunk(b'{"type": "ADD')
    handler.close_connection = True


def test_a_connection_that_dies_in_silence_is_given_up_when_it_should_have_ended(lab, proxy, monkeypatch):
    monkeypatch.setattr(standing_watches, "LIFE_SECONDS", 2)
    proxy.inject(goes_silent, "/services", "watch=1", times=1)
    watcher = watching(proxy.kubeconfig)
    time.sleep(1)
    assert_sees_a_new_service(lab, watcher, "hidden")


@pytest.mark.parametrize("fault", [faults.hang, breaks_off], ids=["held-back", "broken-off"])
def test_short_watches_serve_behind_a_gateway_that_allows_no_long_one(lab, proxy, fault):
    proxy.inject(fault, f"timeoutSeconds={standing_watches.LIFE_SECONDS}")
    assert_sees_a_new_service(lab, watching(proxy.kubeconfig), "behind-a-gateway")


def test_a_gateway_that_passes_changes_on_late_is_found_out(lab, proxy):
    released = threading.Event()

    def holds_the_body_back(handler):
        response = handler.upstream()
        handler.begin(200)
        for chunk in response.stream():
            released.wait(60)
            released.clear()
            handler.send_chunk(chunk)

    proxy.inject(holds_the_body_back, "/services", f"timeoutSeconds={standing_watches.LIFE_SECONDS}")
    watcher = watching(proxy.kubeconfig)
    add_service(lab, "late")
    # So that the server's version has surely passed that change.
    lab.add_node("worker-1")
    assert watcher.poll()
    released.set()
    assert watcher.poll()
    assert_sees_a_new_service(lab, watcher, "in-time")
    assert Gap.objects.get().reason == "watch-behind"
