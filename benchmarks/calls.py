"""`kubevitals check` of a dump in which a database is down, and every other workload calls it."""

import subprocess
import sys
from pathlib import Path

from benchmarks import objects, surroundings
from benchmarks.check import CHECK
from benchmarks.crashing import crashing, write_items
from benchmarks.harness import cost_of, report, scratch_folder
from benchmarks.objects import Json

CALLERS = 2000


def _calling(workload: Json) -> Json:
    namespace, name = objects.place_of(0)
    variable = {"name": "DATABASE_URL", "value": f"postgres://app@{name}.{namespace}.svc:80/shop"}
    workload["spec"]["template"]["spec"]["containers"][0]["env"].append(variable)
    return workload | {"status": {"replicas": objects.REPLICAS, "updatedReplicas": objects.REPLICAS}}


def write_dump(path: Path, callers: int, *, has_services: bool) -> Path:
    """Without Services the pods crash just the same, but no call can be followed."""
    workloads, pods = range(callers + 1), range((callers + 1) * objects.REPLICAS)
    nodes = len(pods) // objects.PODS_PER_NODE + 1
    kinds = {
        "Node": map(objects.node, range(nodes)),
        "Service": map(surroundings.service, workloads if has_services else ()),
        "Deployment": map(_calling, map(objects.deployment, workloads)),
        "ReplicaSet": map(_calling, map(objects.replica_set, workloads)),
        "Pod": (crashing(objects.pod(number, nodes)) for number in pods),
    }
    return write_items(path, kinds)


def _incidents_in(dump: Path) -> int:
    """Counted in a process of its own, as later benchmarks' children would inherit this one's peak memory."""
    count = "print(len({f['group'] for f in json.load(sys.stdin)['findings'] if f['severity'] != 'info'}))"
    with subprocess.Popen([*CHECK, dump, "-o", "json"], stdout=subprocess.PIPE) as check:
        return int(subprocess.check_output([sys.executable, "-c", f"import json, sys; {count}"], stdin=check.stdout))


def main() -> None:
    print(f"check, offline: a database that {CALLERS:,} workloads of {objects.REPLICAS} pods call is down")
    with scratch_folder() as folder:
        whole = write_dump(folder / "whole.json", CALLERS, has_services=True)
        incidents = _incidents_in(whole)
        chained = cost_of([*CHECK, whole])
        apart = cost_of([*CHECK, write_dump(folder / "apart.json", CALLERS, has_services=False)])
        tenth = cost_of([*CHECK, write_dump(folder / "tenth.json", CALLERS // 10, has_services=True)])
    report("incidents", incidents, most=1)
    report("CPU", chained.cpu, "s")
    report("CPU against the same crashes with no call to follow", chained.cpu / apart.cpu, "x", 1.5)
    report("CPU against a tenth of the callers", chained.cpu / tenth.cpu, "x", 10)
