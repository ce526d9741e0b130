"""Logs come through a real API server from a stand-in for the kubelet's log endpoint, or from a dump."""

import ssl
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from health.engine.diagnosis import diagnose
from health.facts import Facts
from health.policy import Policy
from health.state.absorb import absorb
from health.state.snapshot import Snapshot
from store.polls.memory import PollMemory
from store.polls.observation import LastPoll
from tests.support.builders import ago, findings_in, lease, next_poll, node, snapshot_of
from tests.support.command_line import kubevitals, saved
from tests.support.lab import stamp
from tests.support.pod_builders import LIVE_NODE, cases, exited, pod_with, running, waiting
from tests.support.processes import eventually
from workers.session import Session
from workers.targets import Target

SAID = "\x1b[31mFATAL\x1b[0m password authentication failed: postgres://app:hunter2@db/shop\n"
KEPT = "FATAL password authentication failed: postgres://app:***@db/shop"
GONE = "unable to retrieve container logs for containerd://3632bd78"
MARK = "logs for container app of pod shop/web-1 ====\n"


@pytest.fixture
def answers():
    """The statuses and bodies that the kubelet gives before it gives the log."""
    return []


@pytest.fixture
def log_server(lab, answers):
    """Returns the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, body = answers.pop(0) if answers else (200, SAID)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    server, context = ThreadingHTTPServer(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(lab.api.folder / "tls.crt", lab.api.folder / "tls.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = {"kubeletEndpoint": {"Port": server.server_port}}
    lab.add_node(
        "logger", status={"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": endpoint}
    )
    yield asked
    server.shutdown()


def crashed(age):
    last = {"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": stamp(-age)}}
    status = {"name": "app", "image": "app", "ready": False, "restartCount": 3, "lastState": last}
    status["state"] = waiting("CrashLoopBackOff")
    return {"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [status]}


def crash(lab, name, owner):
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": True}
    return lab.add_pod(name, "logger", status=crashed(30), metadata={"ownerReferences": [reference]})


@pytest.fixture
def logged(lab):
    """Polls once, and returns the findings that have a log."""
    session, snapshot, cursors, memory = Session(), Snapshot("lab"), {}, PollMemory()
    target = Target("lab", "lab", str(lab.api.kubeconfig), logs=True)

    def poll():
        seen = session.observe(target, snapshot, LastPoll(cursors=cursors, memory=memory))
        seen.lay_over(snapshot)
        absorb(snapshot, seen.updates, seen.server_time)
        cursors.update(seen.cursors)
        memory.shapes = seen.shapes
        snapshot.findings = diagnose(snapshot, seen.server_time, Policy()).found
        return [finding for finding in snapshot.open_findings.values() if finding.facts.log]

    yield poll
    session.close()


def test_a_storm_is_read_a_few_at_a_time_and_each_run_once(lab, log_server, logged):
    for number in range(12):
        crash(lab, f"web-{number}", "web" if number < 8 else f"other-{number}")
    counts = []

    def poll():
        found = logged()
        counts.append(len(log_server))
        return found

    eventually(lambda: len(poll()) == 7)
    found = poll()

    assert len(log_server) == len(set(log_server)) == 7
    assert 5 in counts
    assert "previous=true" in log_server[0]
    assert {(finding.facts.log, finding.detail) for finding in found} == {(KEPT, "credentials")}
    assert not [line for finding in found for line in finding.evidence if "FATAL" in line]


@pytest.mark.parametrize("answer", [(200, GONE), (400, "previous terminated container not found")], ids=["200", "400"])
def test_a_log_that_is_gone_is_not_stored_and_that_of_the_next_run_is_read(lab, log_server, logged, answers, answer):
    answers.append(answer)
    pod = crash(lab, "web-1", "web")

    eventually(lambda: logged() or log_server)
    assert [logged(), logged(), len(log_server)] == [[], [], 1]

    lab.set_status(pod, **crashed(1))
    assert [finding.facts.log for finding in eventually(logged, 20)] == [KEPT]


def test_the_kubelets_error_that_an_earlier_release_stored_is_dropped():
    items = (pod_with(waiting("CrashLoopBackOff"), exited(20), restarts=3, unready_for=100), *LIVE_NODE)
    snapshot = snapshot_of(*items)
    crash = findings_in(snapshot)["container-failing", "web-1"]
    snapshot.findings.put(replace(crash, facts=Facts(uid=crash.facts.uid, container="app", log=GONE)))

    assert next_poll(snapshot, *items, seconds=10)["container-failing", "web-1"].facts.log is None


def test_check_reads_logs_only_when_asked(lab, log_server):
    crash(lab, "web-1", "web")
    command = ("check", "--kubeconfig", lab.api.kubeconfig)

    assert "FATAL" not in kubevitals(*command).output
    assert log_server == []
    assert f"Log: {KEPT}" in kubevitals(*command, "--logs").output


LAYOUTS = {
    "cluster-info": ("shop/web-1/logs.txt", f"==== START {MARK}{SAID}==== END {MARK}"),
    "troubleshoot": ("cluster-resources/pods/logs/shop/web-1/app-previous.log", SAID),
    "must-gather": ("namespaces/shop/pods/web-1/app/app/logs/previous.log", "noise\n" * 50_000 + SAID),
}


def crash_in(bundle, *options):
    findings = kubevitals("check", bundle, "--at", ago(0), "-o", "json", *options).report["findings"]
    return next(finding for finding in findings if finding["rule"] == "container-failing")


def bundle_with(folder, layout, state, said=SAID):
    path, text = LAYOUTS[layout]
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(text.replace(SAID, said))
    saved(folder, node(), lease(), pod_with(state, exited(20), restarts=3, unready_for=100))
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bundles_logs_give_the_detail(tmp_path, layout):
    folder = bundle_with(tmp_path / "bundle", layout, waiting("CrashLoopBackOff"))
    with tarfile.open(tmp_path / "bundle.tar.gz", "w:gz") as archive:
        archive.add(folder, "bundle")

    for bundle in (folder, tmp_path / "bundle.tar.gz"):
        found = crash_in(bundle, "--logs")
        assert (found["detail"], found["evidence"][-1]) == ("credentials", f"Log: {KEPT}")
    assert crash_in(folder)["detail"] is None


def test_the_log_of_a_new_run_is_not_taken_for_the_failed_one(tmp_path):
    assert crash_in(bundle_with(tmp_path, "cluster-info", running(5)), "--logs")["detail"] is None


BODIES = {
    "the container is gone": (GONE, False),
    "its file is gone": ('failed to try resolving symlinks in path "/var/log/pods/a/app/3.log": no such file', False),
    "its file can't be opened": ('failed to open log file "/var/log/pods/a/app/3.log": no such file', False),
    "kubectl's request failed": ("Request log error: the server rejected our request (get pods web-1)\n", False),
    "a program's own log file": ('failed to open log file "/data/app.log": permission denied\n', True),
    "a program that quotes the kubelet": (f"{GONE}\ngiving up\n", True),
}


@pytest.mark.parametrize("layout", ["cluster-info", "troubleshoot"])
@pytest.mark.parametrize(("said", "is_a_log"), **cases(BODIES))
def test_an_error_that_was_saved_in_place_of_a_log_is_left_out(tmp_path, layout, said, is_a_log):
    found = crash_in(bundle_with(tmp_path, layout, waiting("CrashLoopBackOff"), said), "--logs")

    assert any(line.startswith("Log: ") for line in found["evidence"]) is is_a_log
