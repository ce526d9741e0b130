"""How the database and a worker's memory grow over thousands of polls."""

import psycopg

from benchmarks.harness import MIB, MeasuredWorker, Replay, postgres, report, scratch_folder
from tests.support.instance import Instance

NODES = 50
POLLS_A_DAY = 8640
WARM_UP_POLLS, QUIET_POLLS, BUSY_POLLS = 300, 300, 3000
SAMPLE_BYTES = "SELECT max(pg_column_size(s.*)) FROM store_sample s"


def stored_bytes(database: str) -> int:
    """Of live rows and their indexes: autovacuum reuses the rest."""
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("VACUUM FULL")
        sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(next(connection.execute(sizes))[0])


def main() -> None:
    print(f"Growth of one cluster of {NODES} nodes and {NODES * 30:,} pods on PostgreSQL")
    with postgres() as server, scratch_folder() as folder, Replay(folder, NODES) as replay:
        database = server.new_database()
        replay.order(watch_seconds=0)
        with MeasuredWorker(
            Instance(folder, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database).environment
        ) as worker:

            def growth_per_poll(polls: int, churn: float) -> float:
                before = stored_bytes(database)
                for _ in range(polls):
                    replay.order(churn=churn)
                    worker.do("poll")
                return (stored_bytes(database) - before) / polls

            worker.do("poll")
            report("size after the first poll", stored_bytes(database) / MIB, "MiB")
            quiet = growth_per_poll(QUIET_POLLS, 0)
            growth_per_poll(WARM_UP_POLLS, 0.01)
            warm = worker.resident_mib()
            busy = growth_per_poll(BUSY_POLLS, 0.01)
            end = worker.resident_mib()
        with psycopg.connect(database) as connection:
            # These polls come faster than every 10 s, so they made too few of the one sample a minute.
            samples = 1440 * next(connection.execute(SAMPLE_BYTES))[0]
    report("a day, quiet", (quiet * POLLS_A_DAY + samples) / MIB, "MiB")
    report("a day, with 1% of pods changing at every poll", (busy * POLLS_A_DAY + samples) / MIB, "MiB")
    report("for each changed pod", busy / (NODES * 30 * 0.01) / 1024, "KiB")
    report("worker's memory after warming up", warm, "MiB")
    report(f"memory after {BUSY_POLLS:,} more polls / that", end / warm, "x", 1.1)
