"""The size of a week's usage history of the largest cluster, on PostgreSQL."""

import os
import random
from datetime import UTC, datetime, timedelta

from benchmarks.growth import stored_bytes
from benchmarks.harness import MIB, postgres, report, scratch_folder
from benchmarks.objects import PODS_PER_NODE, REPLICAS, node_name, place_of
from health.usage.figures import FIGURES
from kubevitals.runtime.startup import start_django

NODES = 5000
# Every subject gets the same steps, so a part stands for the whole.
PART = 20
# How often a cluster of this size is asked for metrics.
STEP = timedelta(minutes=25)


def _reading(dice: random.Random) -> tuple[int, int]:
    """Ten digits that always change, which is the worst case."""
    value = dice.randrange(10**10)
    return value, value


def main() -> None:
    nodes, workloads = NODES // PART, NODES * PODS_PER_NODE // REPLICAS // PART
    print(f"A week of usage of {NODES:,} nodes and {workloads * PART:,} workloads, measured on 1 in {PART}")
    with postgres() as server, scratch_folder() as folder:
        database = server.new_database()
        os.environ |= {"DATABASE_URL": database, "KUBEVITALS_DATA_DIR": str(folder)}
        start_django(migrate=True)
        from django.db import connection

        from store.bulk import insert_rows
        from store.models import Cluster, UsageStep
        from store.models.usage import packed
        from store.upkeep.usage_steps import merge_oldest_steps

        dice, cluster, empty = random.Random(1), Cluster.objects.create(name="bench"), stored_bytes(database)
        subjects = [("Node", "", node_name(number), FIGURES) for number in range(nodes)]
        subjects += [("Deployment", *place_of(number), FIGURES[:6]) for number in range(workloads)]
        for number in range(timedelta(days=7) // STEP):
            now = datetime(2030, 1, 1, tzinfo=UTC) + number * STEP
            rows = (
                {"kind": kind, "namespace": namespace, "name": name}
                | {"body": packed({each: _reading(dice) for each in figures})}
                for kind, namespace, name, figures in subjects
            )
            span = {"start": int(now.timestamp()), "seconds": STEP.seconds}
            insert_rows(UsageStep, rows, cluster_id=cluster.pk, readings=1, tier=0, **span)
            while merge_oldest_steps(cluster.pk, now):
                pass
        report("steps of one object", UsageStep.objects.count() / len(subjects))
        connection.close()
        report("live rows and their indexes", PART * (stored_bytes(database) - empty) / MIB, "MiB", 1024)
