"""A database is down, and every other workload calls it: in `kubevitals check` of a dump, and in polls."""

import subprocess
import sys
from pathlib import Path
from statistics import median_low

import psycopg

from benchmarks import objects, surroundings
from benchmarks.check import CHECK
from benchmarks.crashing import write_items
from benchmarks.harness import MeasuredWorker, Replay, cost_of, postgres, report, scratch_folder
from benchmarks.objects import Json
from tests.support.instance import Instance

CALLERS = 2000


def _calling(workload: Json) -> Json:
    return objects.unavailable(objects.calling(workload))


def write_dump(path: Path, callers: int, *, has_services: bool) -> Path:
    """Without Services the pods crash just the same, but no call can be followed."""
    workloads, pods = range(callers + 1), range((callers + 1) * objects.REPLICAS)
    nodes = len(pods) // objects.PODS_PER_NODE + 1
    kinds = {
        "Node": map(objects.node, range(nodes)),
        "Service": map(surroundings.service, workloads if has_services else ()),
        "Deployment": map(_calling, map(objects.deployment, workloads)),
        "ReplicaSet": map(_calling, map(objects.replica_set, workloads)),
        "Pod": (objects.crashing(objects.pod(number, nodes)) for number in pods),
    }
    return write_items(path, kinds)


def _incidents_in(dump: Path) -> int:
    """Counted in a process of its own, as later benchmarks' children would inherit this one's peak memory."""
    count = "print(len({f['group'] for f in json.load(sys.stdin)['findings'] if f['severity'] != 'info'}))"
    with subprocess.Popen([*CHECK, dump, "-o", "json"], stdout=subprocess.PIPE) as check:
        return int(subprocess.check_output([sys.executable, "-c", f"import json, sys; {count}"], stdin=check.stdout))


def in_a_dump() -> None:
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


def in_polls(*, has_rules: bool) -> None:
    print("The same in polls, on PostgreSQL" + ("" if has_rules else ", with every rule turned off"))
    poll = "poll" if has_rules else "poll with no rule"
    nodes = (CALLERS + 1) * objects.REPLICAS // objects.PODS_PER_NODE + 1
    with postgres() as server, scratch_folder() as folder, Replay(folder, nodes, callers=CALLERS) as replay:
        database = server.new_database()
        settings = {"KUBECONFIG": replay.kubeconfig, "DATABASE_URL": database, "KUBEVITALS_ALERT_TO": "all@example.com"}
        instance = Instance(folder, {"alerts": {"wait": "0s"}}, **settings)
        with MeasuredWorker(instance.environment | {"KUBEVITALS_CONFIG": str(folder / "kubevitals.yaml")}) as worker:
            worker.do(poll)
            quiet = median_low(worker.do(poll).wall for _ in range(3))
            replay.order(crash=1)
            first, later = worker.do(poll), []
            for _ in range(3):
                worker.do("alerts")
                # At the longest back-off, one pod in 30 restarts between two polls.
                replay.order(crash=1 / 30)
                later.append(worker.do(poll).wall)
        with psycopg.connect(database) as connection:
            messages = connection.execute("SELECT FROM alerts_message").rowcount
    report("a quiet poll, elapsed", quiet, "s")
    report("the poll in which all those pods begin to crash, elapsed", first.wall, "s", 2 * quiet + 2)
    report("a later poll, elapsed", median_low(later), "s", 2 * quiet + 2)
    report("messages", messages, most=1)


def main() -> None:
    in_a_dump()
    in_polls(has_rules=True)
    in_polls(has_rules=False)
