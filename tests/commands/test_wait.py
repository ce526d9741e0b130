"""`kubevitals wait` against a real API server, controllers and scheduler, as a user with rights in one namespace."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from kubernetes.config import incluster_config

from tests.support.builders import merged
from tests.support.command_line import kubevitals
from tests.support.kubelets import crashed
from tests.support.lab import NODES, pods_path, stamp
from tests.support.processes import ROOT, Process, eventually, program
from tests.support.proxy import FaultyProxy, answer, hang
from tests.support.releases import NO_DATABASE, manifest, path_of, running_releases

COMMAND = [sys.executable, "-m", "kubevitals", "wait"]


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    with running_releases(tmp_path_factory.mktemp("releases")) as running:
        yield running


@pytest.fixture
def shop(releases, request):
    """A namespace of its own."""
    return releases.namespace(f"shop-{abs(hash(request.node.name)) % 10**9}")


@pytest.fixture
def wait(releases, shop):
    def run(*arguments, kubeconfig=releases.reader, **options):
        return kubevitals("wait", "--kubeconfig", kubeconfig, "-n", shop, "--timeout=90s", *arguments, **options)

    return run


@pytest.fixture
def proxy(releases):
    proxy = FaultyProxy(releases.api)
    yield proxy
    proxy.close()


def start(kubeconfig, shop, tmp_path, *arguments):
    process = Process([*COMMAND, "--kubeconfig", kubeconfig, "-n", shop, *arguments], tmp_path / "wait.log")
    eventually(lambda: "Ready" in process.output())
    return process


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_bad_release_fails_with_an_undo_that_mends_it(releases, shop, wait, kind):
    releases.serve(shop, "web", kind)
    releases.apply(shop, "web", "no-such", kind)

    failed = wait(f"{kind}/web", "-o", "json")

    [web] = failed.report["workloads"]
    assert (failed.code, web["revision"], web["fault"], web["certainty"]) == (1, 2, "release", "shown")
    assert "registry.example/web:no-such: it does not exist" in web["summary"]
    steps = [line[2:] for line in web["remedy"].splitlines() if re.match(r"\$ .* (undo|delete) ", line)]
    assert steps[0] == web["undo"]
    for step in steps:
        subprocess.run(
            [program("kubectl"), "--kubeconfig", releases.api.kubeconfig, *shlex.split(step)[1:]], check=True
        )
    assert wait(f"{kind}/web").code == 0


def test_a_good_release_passes_beside_a_broken_neighbour_and_only_its_namespace_is_watched(releases, shop, wait, proxy):
    releases.apply(shop, "cart", "crashes")
    releases.serve(shop, "web")
    releases.apply(shop, "web", "slow", strategy={"rollingUpdate": {"maxSurge": 2}})

    run = wait("deploy", "web", kubeconfig=proxy.kubeconfig)

    assert (run.code, run.output.splitlines()[-1][:7]) == (0, "Healthy")
    assert "revision 2: 0 of 2 new pods Ready, 2 old" in run.errors
    assert "\x1b" not in run.errors + run.output
    paths = [path for _, path in proxy.requests if path != "/version"]
    assert all(f"/namespaces/{shop}/" in path for path in paths)
    lists = sorted(path.partition("?")[0].rpartition("/")[2] for path in paths if "watch=1" not in path)
    assert lists == ["deployments", "events", "pods", "replicasets"]


def test_a_finished_release_needs_no_rules_and_no_reader_of_dumps(releases, shop):
    releases.serve(shop, "web")
    argv = [sys.executable, "-X", "importtime", *COMMAND[1:], "--kubeconfig", releases.reader, "-n", shop, "deploy/web"]

    done = subprocess.run(argv, capture_output=True, text=True, check=True)

    assert done.stdout.splitlines()[-1].startswith("Healthy")
    assert re.findall(r"health\.(?:rules\.pods|dumps)\S*", done.stderr) == []


def test_a_crash_loop_comes_with_its_log_as_plain_text(releases, shop, wait, proxy):
    proxy.inject(answer(200, b"starting\n\x1b[2Jfatal: password=hunter2 is not a port\n"), "/log?")
    releases.serve(shop, "web")
    releases.apply(shop, "web", "crashes")

    run = wait("deploy/web", kubeconfig=proxy.kubeconfig)

    assert run.code == 1
    assert "is not a port" in run.output
    assert f"-n {shop} rollout undo deployment/web --to-revision=1" in run.output
    assert [each for each in ("hunter2", "\x1b") if each in run.output] == []


def test_the_scheduler_says_that_no_node_is_large_enough_to_one_who_may_not_read_nodes(releases, shop, wait):
    releases.serve(shop, "web")
    releases.apply(shop, "web", "better", container={"resources": {"requests": {"cpu": "64"}}})

    as_admin, as_reader = wait("deploy/web", kubeconfig=releases.api.kubeconfig), wait("deploy/web")

    assert (as_admin.code, as_reader.code) == (1, 1)
    assert "the largest, worker-1, has" in " ".join(as_admin.output.split())
    assert "it requests 64 cpu, and no node that it could use is that large" in " ".join(as_reader.output.split())


def test_a_rollout_that_a_quota_slows_down_has_not_failed(releases, shop, wait):
    quota = {"metadata": {"name": "pods"}, "spec": {"hard": {"pods": "2"}}}
    releases.api.create(f"/api/v1/namespaces/{shop}/resourcequotas", quota)
    releases.serve(shop, "web")
    releases.apply(shop, "web", "better", minReadySeconds=6, strategy={"rollingUpdate": {"maxUnavailable": 1}})

    # The controller's next try can be a minute away.
    run = wait("deploy/web", "--timeout=15s")

    assert (run.code in (0, 3), "has no room" in run.errors) == (True, True)


def test_a_database_that_is_down_in_another_namespace_is_not_put_down_to_the_release(releases, shop, wait):
    data, calls = releases.namespace(f"data-{shop}"), {"env": [{"name": "DB", "value": f"db.data-{shop}.svc:5432"}]}
    service = {"metadata": {"name": "db"}, "spec": {"selector": {"app": "db"}, "ports": [{"port": 5432}]}}
    releases.api.create(f"/api/v1/namespaces/{data}/services", service)
    releases.apply(data, "db", "good", replicas=0)
    releases.serve(shop, "web", container=calls)
    releases.kubelets.programs["needs-db"] = lambda age: crashed(2, NO_DATABASE.format(data))
    releases.apply(shop, "web", "needs-db", container=calls)

    for run in (wait("deploy/web"), wait("deploy/web", kubeconfig=releases.api.kubeconfig)):
        assert (run.code, "undo" in run.output) == (1, False)
        assert "The cause is not the release." in run.output
        assert "Deployment db is scaled to zero" in run.output


def test_a_dead_node_is_looked_for_once_a_pod_is_held_up(releases, shop, wait):
    down = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": stamp(-120)}
    taints = [{"key": "example.com/apart", "effect": "NoSchedule"}]
    releases.lab.add_node("dead", spec={"taints": taints, "unschedulable": True}, status={"conditions": [down]})
    releases.apply(shop, "web", "unreported", replicas=1, pod={"nodeName": "dead"})
    [pod] = eventually(lambda: releases.api.get(pods_path(shop))["items"])
    releases.lab.set_status(pod, conditions=[down | {"status": "False"}])

    run = wait("deploy/web", "--timeout=1s", "-o", "json", kubeconfig=releases.api.kubeconfig)
    releases.api.delete(f"{NODES}/dead")

    [web] = run.report["workloads"]
    assert (run.code, web["fault"], web["findings"][0]["rule"]) == (3, "elsewhere", "node-down")


def test_a_daemon_set_that_loses_all_of_its_nodes_has_failed_and_one_that_never_had_any_has_not(releases, shop, wait):
    nowhere = {"nodeSelector": {"kubernetes.io/os": "linxu"}}
    releases.serve(shop, "agent", "DaemonSet")
    pod = releases.api.get(pods_path(shop))["items"][0]["metadata"]
    releases.apply(shop, "agent", "good", "DaemonSet", pod=nowhere)
    eventually(lambda: not releases.api.get(pods_path(shop))["items"])
    about = {"kind": "Pod", "namespace": shop, "name": pod["name"]}
    stopped = {"metadata": {"name": "stopped"}, "involvedObject": about, "reason": "Killing", "lastTimestamp": stamp()}
    releases.api.create(f"/api/v1/namespaces/{shop}/events", stopped)
    releases.apply(shop, "windows", "good", "DaemonSet", pod=nowhere)

    assert (wait("ds/agent").code, wait("ds/windows").code) == (1, 0)


def test_a_watch_that_has_gone_silent_is_not_taken_for_a_stable_release(releases, shop, wait, proxy):
    def say_nothing(handler):
        handler.begin(200)
        hang(handler)

    proxy.inject(say_nothing, "watch=1")
    releases.apply(shop, "web", "crashes-later")
    eventually(lambda: releases.api.get(path_of(shop, "web"))["status"].get("availableReplicas") == 2)

    assert wait("deploy/web", "--stable-for=6s", "--timeout=0", kubeconfig=proxy.kubeconfig).code == 1


def test_stable_for_catches_what_fails_after_it_was_ready(releases, shop, wait):
    releases.serve(shop, "web")
    releases.apply(shop, "web", "crashes-later")

    run = wait("deploy/web", "--stable-for=60s")

    assert (run.code, "unknown flag --fast" in run.output) == (1, True)


def test_jobs_are_judged_by_how_they_end_even_if_they_are_deleted_at_once(releases, shop, wait):
    releases.apply(shop, "seed", "succeeds", "Job", ttlSecondsAfterFinished=0)
    assert wait("job/seed").code == 0

    releases.apply(shop, "migrate", "fails", "Job", backoffLimit=0)
    run = wait("job/migrate")
    assert (run.code, "migration 12 failed" in run.output, "undo" in run.output) == (1, True, False)


def test_manifests_and_labels_choose_the_same_workloads(releases, shop, wait, tmp_path):
    documents = [manifest("web", "good"), manifest("db", "good", "StatefulSet")]
    for each in documents:
        releases.apply(shop, each["metadata"]["name"], "good", each["kind"])
    canary = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Rollout",
        "metadata": {"name": "api"},
        "spec": documents[0]["spec"],
    }
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web", "annotations": None}}
    odd = {"apiVersion": "example.com/v1", "kind": "Rules", "metadata": {"name": "web"}, "spec": [1]}
    text = "---\n# Source: shop/templates/all.yaml\n" + yaml.safe_dump_all([settings, odd, None, *documents, canary])
    (tmp_path / "all.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))

    runs = [
        wait("-f", "-", "-o", "json", piped=text.encode()),
        wait("-f", tmp_path, "-o", "json"),
        wait("-l", "release=shop", "-o", "json"),
    ]

    assert [[each["name"] for each in run.report["workloads"]] for run in runs] == [["web", "db"]] * 3
    assert [run.report["verdict"] for run in runs] == ["healthy"] * 3
    assert "Rollout.argoproj.io api" in runs[0].report["not_checked"][0]
    assert [each["name"] for each in wait("sts", "-l", "release", "-o", "json").report["workloads"]] == ["db"]


def test_the_guides_hook_fails_a_bad_release_and_does_not_wait_for_itself(releases, shop, tmp_path, monkeypatch):
    workflow, _, hook = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    account, binding, job = yaml.safe_load_all(hook)
    labels = {"metadata": {"labels": {"app.kubernetes.io/instance": "shop"}}}
    kubectl = [program("kubectl"), "--kubeconfig", releases.api.kubeconfig, "-n", shop]
    subprocess.run(
        [*kubectl, "apply", "-f-"],
        input=yaml.safe_dump_all([account, binding, merged(job, labels)]),
        text=True,
        check=True,
    )
    token = subprocess.check_output([*kubectl, "create", "token", "verify"], text=True).strip()
    (tmp_path / "token").write_text(token)
    (tmp_path / "namespace").write_text(shop)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(releases.api.folder / "ca.crt"))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(releases.api.port))
    [pod] = eventually(lambda: releases.api.get(pods_path(shop))["items"])
    monkeypatch.setattr("platform.node", lambda: pod["metadata"]["name"])
    arguments = [*job["spec"]["template"]["spec"]["containers"][0]["args"], "-ojson"]
    releases.serve(shop, "web")
    releases.api.patch(path_of(shop, "web"), labels)

    good = kubevitals(*arguments, "--timeout=5s")
    releases.apply(shop, "web", "no-such")
    bad = kubevitals(*arguments)

    assert (good.code, bad.code, bad.report["not_checked"]) == (0, 1, ["Nodes could not be read"])
    assert subprocess.run([program("actionlint"), "-"], input=workflow, text=True).returncode == 0


def test_what_does_not_exist_is_an_error(releases, shop, wait):
    releases.apply(shop, "web", "good")

    assert wait("deploy/wbe") == (
        2,
        "",
        f"kubevitals: there is no Deployment wbe in namespace {shop}. Did you mean web?\n",
    )
    assert wait("-l", "app=other").code == wait("deploy/web", "-n", "shpo").code == 2
    assert "no namespace shpo" in wait("deploy/web", "-n", "shpo", kubeconfig=releases.api.kubeconfig).errors


def test_the_namespace_is_that_of_the_context_and_a_timeout_leaves_it_undecided(releases, shop, tmp_path):
    config = yaml.safe_load(releases.reader.read_text())
    config["contexts"][0]["context"]["namespace"] = shop
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    releases.apply(shop, "web", "never-starts")

    run = kubevitals("wait", "deploy/web", "--kubeconfig", tmp_path / "config", "--timeout=1s", "-o", "json")

    assert (run.code, run.report["verdict"], run.report["workloads"][0]["namespace"]) == (3, "undecided", shop)


def test_it_rides_out_an_api_server_that_is_away(releases, shop, tmp_path):
    releases.apply(shop, "web", "starts-later")
    waiting = start(releases.reader, shop, tmp_path, "deploy/web")

    releases.api.stop("kube-apiserver")
    eventually(lambda: "can't be read, trying again" in waiting.output())
    releases.api.start_api_server_again()
    releases.kubelets.programs["starts-later"] = releases.kubelets.programs["good"]

    assert waiting.popen.wait(120) == 0


def test_a_deleted_workload_ends_the_wait_undecided(releases, shop, tmp_path):
    releases.apply(shop, "web", "never-starts")
    waiting = start(releases.reader, shop, tmp_path, "deploy/web")

    releases.api.delete(path_of(shop, "web"))

    assert (waiting.popen.wait(60), "it was deleted" in waiting.output()) == (3, True)


def test_a_terminal_gets_one_block_that_is_redrawn_and_wiped(releases, shop):
    releases.apply(shop, "web", "never-starts")
    ours, its = pty.openpty()
    argv = [*COMMAND, "deploy/web", "--kubeconfig", releases.reader, "-n", shop, "--timeout=3s", "-o", "json"]

    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=its, env=os.environ | {"TERM": "xterm", "CI": ""})

    shown = os.read(ours, 65536).decode()
    assert shown.count("0 of 2 new pods Ready") == shown.count("\x1b[1F\x1b[J") > 1
    assert json.loads(done.stdout)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([], "say what to wait for"),
        (["deploy/web", "-l", "app=web"], "in one way"),
        (["cronjob/backup"], "wait follows Deployments, StatefulSets, DaemonSets and Jobs, not 'cronjob'"),
        (["-l", ""], "-l is empty"),
        (["-l", "app in web"], "is not a requirement"),
        (["deploy/web", "--timeout", "600"], "600 has no unit"),
        (["-f", "no-such.yaml"], "no-such.yaml: No such file"),
    ],
)
def test_a_wrong_option_is_named(wait, arguments, error):
    run = wait(*arguments)

    assert (run.code, run.output, error in run.errors) == (2, "", True)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("apiVersion: v1\nkind: Service\nmetadata: {name: web}", "no workload in it"),
        ("apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: seed-}", "a Job has no name"),
        (
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, namespace: ../b}",
            "not the name of one namespace",
        ),
    ],
)
def test_manifests_that_name_no_workload_are_refused(wait, text, error):
    run = wait("-f", "-", piped=text.encode())

    assert (run.code, error in run.errors) == (2, True)
