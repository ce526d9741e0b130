"""`explain` and `mcp` through each interface: a dump, a real API server, and REST on a small and a large cluster."""

import json
import os
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode

import psycopg
import requests

from benchmarks import check, large, objects
from benchmarks.harness import cost_of, postgres, report, scratch_folder
from benchmarks.pages import TARGET_MS, measure, polled, serving
from benchmarks.week import add_a_week
from kubevitals.asking.live import FRESH_FOR_SECONDS
from tests.support.control_plane import ControlPlane
from tests.support.explaining import assistant
from tests.support.lab import Lab, stamp
from tests.support.processes import program
from workers.demo.recordings import read_recording

KUBEVITALS = (sys.executable, "-m", "kubevitals")
SMALL_NODES = 30
DEAD_NODES = 3


def seconds_of(call: Callable[[], object], runs: int = 5, pause: float = 0) -> float:
    times = []
    for _ in range(runs):
        time.sleep(pause)
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times)


def offline(folder: Path) -> None:
    print("explain, offline: the last capture of the dependencies recording")
    dump = folder / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": list(read_recording("dependencies").values())[-1]}))
    ours = cost_of([*KUBEVITALS, "explain", "deploy/front", "-n", "shop", dump], runs=7)
    report("wall time", ours.wall, "s")
    report("explain / check, CPU", ours.cpu / cost_of([*KUBEVITALS, "check", dump], runs=7).cpu, "x", 1.2)


def live(folder: Path) -> None:
    print(f"explain and mcp, live: {check.NODES} nodes and {check.NODES * objects.PODS_PER_NODE:,} pods")
    api = ControlPlane(folder)
    lab = Lab(api, renew_every=10)
    try:
        api.start()
        check.fill(lab)
        sick = objects.pod(0, check.NODES)["metadata"]
        failing = {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": stamp(-900)}]}
        api.patch(f"/api/v1/namespaces/{sick['namespace']}/pods/{sick['name']}/status", {"status": failing})
        _commands(api.kubeconfig, folder)
        _tools(api.kubeconfig)
    finally:
        lab.close()
        api.stop()


def _commands(kubeconfig: Path, folder: Path) -> None:
    def about(workload: int) -> list[object]:
        namespace, name = objects.place_of(workload)
        return [f"deploy/{name}", "-n", namespace, "--kubeconfig", kubeconfig]

    argvs = {
        "explain, a healthy Deployment": [*KUBEVITALS, "explain", *about(1)],
        "explain, one in trouble": [*KUBEVITALS, "explain", *about(0)],
        "check": [*KUBEVITALS, "check", "--kubeconfig", kubeconfig],
        "kubectl describe": [program("kubectl"), "--cache-dir", folder, "describe", *about(1)],
    }
    healthy, troubled, whole, kubectl = costs = [cost_of(argv) for argv in argvs.values()]
    for name, cost in zip(argvs, costs, strict=True):
        print(f"  {name:<48}{cost.cpu:>8.2f} s CPU{cost.wall:>8.2f} s wall")
    report("healthy / kubectl describe, wall time", healthy.wall / kubectl.wall, "x")
    report("healthy / check, CPU", healthy.cpu / whole.cpu, "x", 0.7)
    report("in trouble / check, CPU", troubled.cpu / whole.cpu, "x", 1.3)


def _tools(kubeconfig: Path) -> None:
    namespace, name = objects.place_of(0)
    with assistant("--kubeconfig", kubeconfig) as asker:
        report("mcp, the first call", seconds_of(partial(asker.ask, "list_incidents"), runs=1), "s")
        explain = partial(asker.ask, "explain", kind="deploy", namespace=namespace, name=name)
        report("mcp, explain straight after it", seconds_of(explain, runs=3), "s")
        report("mcp, explain after a pause", seconds_of(explain, runs=3, pause=FRESH_FOR_SECONDS + 1), "s")


def stored(server: Any, nodes: int) -> None:
    print(f"explain/ on PostgreSQL: {nodes:,} nodes and {nodes * objects.PODS_PER_NODE:,} pods, with a week of history")
    with scratch_folder() as folder:
        database = server.new_database()
        instance = polled(folder, database, DEAD_NODES, nodes)
        with psycopg.connect(database, autocommit=True) as connection:
            add_a_week(connection)
        with serving(instance):
            _through_rest(instance)


def _through_rest(instance: Any) -> None:
    namespace, name = objects.place_of(0)
    questions = {
        "a Deployment that lost pods": ("deploy", namespace, name),
        "a Service": ("svc", namespace, name),
        "a dead node": ("node", "", objects.node_name(0)),
        "a Namespace": ("ns", "", namespace),
    }
    limits = {"all": (), "one namespace": ("--namespace", namespace)}
    tokens = {who: instance.call("token", "create", who.split()[0], *its).stdout.strip() for who, its in limits.items()}
    rewound = {"at": f"{datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M:%SZ}"}
    for who, token in tokens.items():
        session, url = requests.Session(), f"{instance.url}/api/v1/explain/?"
        session.headers["Authorization"] = f"Bearer {token}"
        queries = {what: dict(zip(("kind", "namespace", "name"), it, strict=True)) for what, it in questions.items()}
        queries["the Deployment, rewound"] = queries["a Deployment that lost pods"] | rewound
        for what, query in queries.items():
            report(
                f"p95 for {what}, with a token for {who}", measure(session, url + urlencode(query))[0], "ms", TARGET_MS
            )
        missing = partial(session.get, url + urlencode({"kind": "deploy", "namespace": namespace, "name": "mistyped"}))
        report(f"a mistyped name, with a token for {who}", 1000 * seconds_of(missing), "ms", TARGET_MS)
    os.environ["KUBEVITALS_TOKEN"] = tokens["all"]
    command = [*KUBEVITALS, "explain", f"deploy/{name}", "-n", namespace, "--server", instance.url]
    report("explain --server, wall time", cost_of(command).wall, "s")
    with assistant("--server", instance.url, KUBEVITALS_TOKEN=os.environ.pop("KUBEVITALS_TOKEN")) as asker:
        calls = {"list_incidents": {}, "explain": queries["a Deployment that lost pods"], "list_changes": {}}
        for tool, arguments in calls.items():
            report(f"mcp --server, {tool}", seconds_of(partial(asker.ask, tool, **arguments)), "s")


def main() -> None:
    with scratch_folder() as folder:
        offline(folder)
        live(folder)
    with postgres() as server:
        for nodes in (SMALL_NODES, large.NODES):
            stored(server, nodes)
