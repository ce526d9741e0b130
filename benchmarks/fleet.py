"""A hundred clusters, polled by real workers through Redis into PostgreSQL."""

import os
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.harness import Replay, heading, postgres, report, scratch_folder
from tests.support.data_servers import Redis
from tests.support.instance import Instance
from tests.support.processes import eventually

CLUSTERS, NODES = 100, 50
WARM_UP_SECONDS, MEASURED_SECONDS = 30, 60


def usage_of(pid: int) -> tuple[float, float]:
    """CPU seconds, those of its children included, and resident MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout.split():
        with suppress(OSError):
            cpu += usage_of(int(child))[0]
    return cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def watch_polls(database: str, replay: Replay, seconds: float) -> tuple[list[list[datetime]], int]:
    """When each cluster was polled, while 1% of its pods change every 10 s; and how many requests that took."""
    replay.order()
    requests = 0
    polls: defaultdict[int, set[datetime]] = defaultdict(set)
    with psycopg.connect(database, autocommit=True) as connection:
        for second in range(round(seconds)):
            if second % 10 == 0:
                requests += replay.order(churn=0.01).get("requests", 0)
            for cluster, polled_at in connection.execute("SELECT id, polled_at FROM store_cluster"):
                polls[cluster].add(polled_at)
            time.sleep(1)
    return [sorted(times) for times in polls.values()], requests + replay.order().get("requests", 0)


def measure(count: int) -> float:
    """Returns the memory of the largest of that many workers."""
    heading(f"{CLUSTERS} clusters of {NODES} nodes and {NODES * 30:,} pods, Redis and PostgreSQL; workers: {count}")
    with postgres() as server, scratch_folder() as folder, Replay(folder, NODES, CLUSTERS) as replay:
        database, redis = server.new_database(), Redis(folder)
        config = {"clusters": [{"name": name} for name in replay.names]}
        instance = Instance(folder, config, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database, REDIS_URL=redis.url)
        try:
            instance.call("migrate")
            workers = [instance.start("worker").popen.pid for _ in range(count)]
            with psycopg.connect(database, autocommit=True) as connection:
                # By place, since revisions name the second column differently.
                working = "SELECT count(*) FROM store_workerslot AS slot (number, seen) WHERE seen > joined_at"
                eventually(lambda: connection.execute(working).fetchone() == (count,), 120)
                instance.start("beat")
                polled = "SELECT count(polled_at) FROM store_cluster"
                eventually(lambda: connection.execute(polled).fetchone() == (CLUSTERS,), 900)
            watch_polls(database, replay, WARM_UP_SECONDS)
            pids = [*workers, server.process.popen.pid]
            before, started = [usage_of(pid)[0] for pid in pids], time.monotonic()
            polls, requests = watch_polls(database, replay, MEASURED_SECONDS)
            minutes = (time.monotonic() - started) / 60
            cores = [
                (usage_of(pid)[0] - cpu) / (time.monotonic() - started) for pid, cpu in zip(pids, before, strict=True)
            ]
            memory = max(usage_of(pid)[1] for pid in workers)
        finally:
            for process in instance.processes:
                process.kill()
            redis.process.kill()
    intervals = [[(later - earlier).total_seconds() for earlier, later in pairwise(times)] for times in polls]
    report("median time between polls", median(gap for gaps in intervals for gap in gaps), "s")
    report("mean time between polls, of the worst cluster", max(sum(gaps) / len(gaps) for gaps in intervals), "s", 11)
    report("longest time between two polls", max(map(max, intervals)), "s")
    report("requests to one cluster in a minute", requests / CLUSTERS / minutes, most=90)
    report("cores used by the workers", sum(cores[:-1]))
    report("cores used by PostgreSQL", cores[-1])
    report("clusters that one worker core holds", CLUSTERS / sum(cores[:-1]))
    report("cores that the workers would use for 250", 250 * sum(cores[:-1]) / CLUSTERS, most=1)
    report("memory of the largest worker", memory, "MiB")
    return memory


def main() -> None:
    alone, shared = measure(1), measure(4)
    report("memory of each of 4 workers / that of one alone", shared / alone, "x", 0.4)
