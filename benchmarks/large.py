"""Polls of the largest cluster that Kubernetes supports, and of one a tenth its size."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from statistics import median_low

import psycopg

from benchmarks.harness import MIB, Cost, MeasuredWorker, Replay, Subject, heading, postgres, report, scratch_folder
from tests.support.instance import Instance

NODES = 5000
LATER_POLLS = 5
FETCH, FIRST = "only fetching and decoding", "first poll"
STORM, NEXT = "poll in which a third of the nodes die", "next poll, nodes still dead"
# The times are shares of an earlier revision's. 0 is no aim.
AIMS = {FIRST: Cost(0, 0, 650), STORM: Cost(0, 0.5, 1024), NEXT: Cost(0.5, 0, 0)}
MILESTONES = {
    "dead nodes stored, into their poll": "SELECT FROM store_findingversion WHERE rule = 'node-down' LIMIT 1",
    "dead nodes mailed, into their poll": "SELECT FROM alerts_message WHERE state = 'sent' LIMIT 1",
}


def poll_beside_alerting(worker: MeasuredWorker, environment: Mapping[str, str], database_url: str) -> Cost:
    """Also reports what came before the poll's end. Alerts have their default wait of 30 s."""
    awaited = dict(MILESTONES)
    with MeasuredWorker(environment) as alerting, psycopg.connect(database_url, autocommit=True) as connection:
        alerting.do("alerts")
        with ThreadPoolExecutor(1) as pool:
            started, poll = time.monotonic(), pool.submit(worker.do, "poll")
            while wait([poll], timeout=1).not_done:
                for name, query in list(awaited.items()):
                    if connection.execute(query).rowcount:
                        report(name, time.monotonic() - started, "s")
                        del awaited[name]
                if len(awaited) == 1:
                    alerting.do("alerts")
    for name in awaited:
        print(f"  {name}: not before it ended")
    return poll.result()


def measure(nodes: int, database_url: str) -> dict[str, Cost]:
    is_full_size = nodes == NODES
    heading(f"{nodes:,} nodes and {nodes * 30:,} pods on {'PostgreSQL' if database_url else 'SQLite'}")
    with scratch_folder() as folder, Replay(folder, nodes) as replay:
        mail = {"KUBEVITALS_ALERT_TO": "oncall@example.com"}
        environment = Instance(folder, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database_url, **mail).environment
        with MeasuredWorker(environment) as peer:
            costs = {FETCH: peer.do("fetch")}
        replay.order()
        with MeasuredWorker(environment) as worker:
            first = costs[FIRST] = worker.do("poll")
            sent_first, later = replay.order(), []
            for _ in range(LATER_POLLS):
                replay.order(churn=0.01)
                later.append(worker.do("poll"))
            sent_later = replay.order()
            costs["later poll, 1% of pods changed"] = median_low(later)
            replay.order(kill=nodes // 3)
            costs[STORM] = poll_beside_alerting(worker, environment, database_url)
            costs["deciding the alerts for that"] = worker.do("alerts")
            # One pod changes, or all would be listed to check the watch, and our lists only have the first state.
            one_pod = 3 / (nodes * 30)
            replay.order(churn=one_pod)
            costs[NEXT] = worker.do("poll")
            # The one before came a minute late, so it checked every quiet watch and judged several turns of symptoms.
            replay.order(churn=one_pod)
            costs["the poll after that"] = worker.do("poll")
        with MeasuredWorker(environment) as restarted:
            replay.order(churn=one_pod)
            costs["poll after a restart, nodes still dead"] = restarted.do("poll")
    for name, cost in costs.items():
        aims = AIMS.get(name, Cost(0, 0, 0)) if is_full_size else Cost(0, 0, 0)
        report(f"{name}: CPU", cost.cpu, "s", share=aims.cpu or None)
        report(f"{name}: elapsed", cost.wall, "s", share=aims.wall or None)
        report(f"{name}: peak memory", cost.peak_mib, "MiB", aims.peak_mib or None)
    if is_full_size:
        report("first poll / only fetching and decoding, CPU", first.cpu / costs[FETCH].cpu, "x", 1.8)
        report("later poll / first, CPU", 100 * median_low(later).cpu / first.cpu, "%", 5)
        report("later poll, wall time", median_low(later).wall, "s", 10)
        for unit, label in (("json_bytes", "JSON"), ("wire_bytes", "bytes on the wire (only lists are gzipped)")):
            report(f"first poll, {label}", sent_first[unit] / MIB, "MiB")
            report(f"later poll / first, {label}", 100 * sent_later[unit] / sent_first[unit], "%", 5)
        report("requests in a later poll", sent_later["requests"])
    return costs


def measure_the_floor(database_url: str) -> None:
    heading("The same with every rule turned off, which leaves reading, merging and storing the objects")
    with scratch_folder() as folder, Replay(folder, NODES) as replay:
        environment = Instance(folder, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database_url).environment
        with MeasuredWorker(environment) as worker:
            worker.do("poll with no rule")
            replay.order(kill=NODES // 3)
            storm = worker.do("poll with no rule")
    report(f"{STORM}: CPU", storm.cpu, "s")
    report(f"{STORM}: elapsed", storm.wall, "s")


def main() -> None:
    with postgres() as server:
        small, large = measure(NODES // 10, server.new_database()), measure(NODES, server.new_database())
        if not Subject.is_earlier:
            measure_the_floor(server.new_database())
    heading("Ten times the size")
    for name in list(large)[1:]:
        report(f"{name}, CPU", large[name].cpu / small[name].cpu, "x", 12)
        report(f"{name}, memory", large[name].peak_mib / small[name].peak_mib, "x", 12)
