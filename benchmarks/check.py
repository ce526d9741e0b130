"""`kubevitals check` beside kubectl and the Python client, on a real API server, and offline on a small dump."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import objects, surroundings
from benchmarks.harness import Cost, Subject, cost_of, report, scratch_folder
from health.objects.kinds import SPECS
from tests.support.control_plane import ControlPlane
from tests.support.lab import Lab, pods_path
from tests.support.processes import program
from workers.demo.recordings import read_recording

NODES = 200
CHECK = (sys.executable, "-m", "kubevitals", "check")
WITH_MODELS = """
import sys
from kubernetes import client, config
config.load_kube_config(sys.argv[1])
assert client.CoreV1Api().list_pod_for_all_namespaces().items
"""
UP_TO_THE_RULES = """
import os, runpy
from kubevitals.commands import check
check.diagnose = lambda *_: os._exit(0)
runpy.run_module("kubevitals", run_name="__main__")
"""
SERVER_SET = ("uid", "resourceVersion", "creationTimestamp", "managedFields")
RUNS = 7
# The earlier revision's tree, if there is one. Its check takes turns with ours, on the same server.
_earlier: list[Path] = []


def as_submitted(obj: objects.Json) -> objects.Json:
    return obj | {"metadata": {key: value for key, value in obj["metadata"].items() if key not in SERVER_SET}}


def fill(lab: Any) -> None:
    def add_pod(number: int) -> None:
        pod = as_submitted(objects.pod(number, NODES))
        path = pods_path(pod["metadata"]["namespace"])
        lab.api.create(path, pod | {"status": {}})
        lab.api.patch(f"{path}/{pod['metadata']['name']}/status", {"status": pod["status"]})

    pods = NODES * objects.PODS_PER_NODE
    for workload in range(pods // objects.REPLICAS):
        lab.add_namespace(objects.place_of(workload)[0])
    specs = {spec.resource: spec for spec in SPECS.values()}
    for resource, (count, make) in (objects.makers(NODES) | surroundings.makers(NODES)).items():
        for obj in (
            map(as_submitted, map(make, range(count))) if resource not in ("namespaces", "nodes", "pods") else ()
        ):
            path = specs[resource].path(obj["metadata"].get("namespace", ""))
            lab.api.create(path, obj)
            if "status" in obj:
                lab.api.patch(f"{path}/{obj['metadata']['name']}/status", {"status": obj["status"]})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_pod, range(pods)))
    for number in range(NODES):
        lab.add_node(objects.node_name(number), **as_submitted(objects.node(number)))


def checks_in_turn(kubeconfig: Path) -> list[Cost]:
    """Ours, ours up to the rules, and the earlier revision's: the run of each with the median CPU time."""
    cut_short = (sys.executable, "-c", UP_TO_THE_RULES, "check")
    rivals = [(Subject.folder, CHECK), (Subject.folder, cut_short), *((tree, CHECK) for tree in _earlier)]
    runs: dict[tuple[Path, tuple[str, ...]], list[Cost]] = {rival: [] for rival in rivals}
    for _ in range(RUNS):
        for (tree, command), costs in runs.items():
            with patch.object(Subject, "folder", tree):
                costs.append(cost_of([*command, "--kubeconfig", kubeconfig], runs=1))
    return [sorted(costs)[RUNS // 2] for costs in runs.values()]


def live(folder: Path) -> None:
    print(f"check, live: {NODES} nodes and {NODES * objects.PODS_PER_NODE:,} pods on a real API server")
    api = ControlPlane(folder)
    lab = Lab(api, renew_every=10)
    try:
        api.start()
        fill(lab)
        served = json.dumps(api.get("/api/v1/pods", limit=1)["items"][0], separators=(",", ":"))
        report("size of a pod as served", len(served) / 1000, "KB")
        ours, reading, *earlier = checks_in_turn(api.kubeconfig)
        kubectl = cost_of(
            [program("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", folder, "get", "pods", "-A"]
        )
        models = cost_of([sys.executable, "-c", WITH_MODELS, api.kubeconfig])
    finally:
        lab.close()
        api.stop()
    for name, cost in (("kubevitals check", ours), ("kubectl get pods -A", kubectl), ("the client's models", models)):
        print(f"  {name:<48}{cost.cpu:>8.2f} s CPU{cost.wall:>8.2f} s wall{cost.peak_mib:>7.0f} MiB peak")
    report("check / kubectl, CPU", ours.cpu / kubectl.cpu, "x")
    for cost in earlier:
        report(f"check / {Subject.revision}'s check, CPU", ours.cpu / cost.cpu, "x", 0.75)
        report("the same for only starting, fetching and decoding", reading.cpu / cost.cpu, "x")
    report("check / kubectl, memory", ours.peak_mib / kubectl.peak_mib, "x", 0.2)
    report("check / the client's models, CPU", ours.cpu / models.cpu, "x", 0.25)


def offline(folder: Path) -> None:
    print("check, offline: the last capture of the probes recording")
    dump = folder / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": list(read_recording("probes").values())[-1]}, indent=4))
    ours, empty = cost_of([*CHECK, dump], runs=9), cost_of([sys.executable, "-c", ""], runs=9)
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *CHECK[1:], dump], capture_output=True, text=True
    ).stderr
    report("wall time", ours.wall, "s", 0.5)
    report("check / starting Python, wall time", ours.wall / empty.wall, "x")
    report("modules of Django or the client imported", imports.count(" django") + imports.count(" kubernetes"), most=0)


def main() -> None:
    with scratch_folder() as folder:
        offline(folder)
        if Subject.is_earlier:
            _earlier.append(Subject.folder)
        else:
            live(folder)
