"""A hundred clusters, polled by two real workers through Redis into PostgreSQL."""

import os
import time
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.harness import Replay, postgres, report, scratch_folder
from tests.support.data_servers import Redis
from tests.support.instance import Instance
from tests.support.processes import eventually

CLUSTERS, NODES = 100, 50
WARM_UP_SECONDS, MEASURED_SECONDS = 90, 90


def usage_of(pid: int) -> tuple[float, float]:
    """CPU seconds, those of ended children included, and resident MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def watch_polls(database: str, replay: Replay, seconds: float) -> list[list[datetime]]:
    """When each cluster was polled, while 1% of its pods change every 10 s."""
    polls: defaultdict[int, set[datetime]] = defaultdict(set)
    with psycopg.connect(database, autocommit=True) as connection:
        for second in range(round(seconds)):
            if second % 10 == 0:
                replay.order(churn=0.01)
            for cluster, polled_at in connection.execute("SELECT id, polled_at FROM store_cluster"):
                polls[cluster].add(polled_at)
            time.sleep(1)
    return [sorted(times) for times in polls.values()]


def main() -> None:
    print(f"{CLUSTERS} clusters of {NODES} nodes and {NODES * 30:,} pods, two workers, Redis and PostgreSQL")
    with postgres() as server, scratch_folder() as folder, Replay(folder, NODES, CLUSTERS) as replay:
        database, redis = server.new_database(), Redis(folder)
        config = {"clusters": [{"name": name} for name in replay.names]}
        instance = Instance(folder, config, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database, REDIS_URL=redis.url)
        try:
            instance.call("migrate")
            workers = [instance.start("worker").popen.pid for _ in range(2)]
            instance.start("beat")
            with psycopg.connect(database, autocommit=True) as connection:
                polled = "SELECT count(polled_at) FROM store_cluster"
                eventually(lambda: connection.execute(polled).fetchone() == (CLUSTERS,), 900)
            watch_polls(database, replay, WARM_UP_SECONDS)
            pids = [*workers, server.process.popen.pid]
            before, started = [usage_of(pid)[0] for pid in pids], time.monotonic()
            polls = watch_polls(database, replay, MEASURED_SECONDS)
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
    report("cores used by both workers", sum(cores[:2]))
    # Each task has a session of its own, so nearly all of them have ended and are counted.
    report("cores used by PostgreSQL", cores[2])
    report("clusters that one worker core holds", CLUSTERS / sum(cores[:2]))
    report("memory of the larger worker", memory, "MiB")
