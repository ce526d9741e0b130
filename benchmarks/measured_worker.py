"""A worker's process without Celery. For each action named on standard input, it prints what that cost."""

import json
import resource
import sys
import time

from kubevitals.cli import _collect_garbage_rarely
from kubevitals.runtime.startup import start_django


def main() -> None:
    _collect_garbage_rarely()
    start_django(migrate=True)
    from alerts.cycle import run_cycle
    from health.objects.kinds import SPECS
    from store.config import Config
    from store.polls.cluster_sync import sync_clusters
    from workers.client.connection import Connection
    from workers.polling import Poller
    from workers.reading.list_pages import list_pages
    from workers.targets import target_for

    target, poller = target_for("", Config()), Poller()
    cluster_id = sync_clusters({target.name: target.context})[target.name]

    def poll() -> None:
        if not poller.poll(cluster_id, target, Config()):
            raise RuntimeError("the poll failed")

    def fetch_and_decode() -> None:
        connection = Connection(target.endpoint())
        for spec in SPECS.values():
            for _ in list_pages(connection, spec):
                pass

    actions = {"poll": poll, "fetch": fetch_and_decode, "alerts": run_cycle}
    for line in sys.stdin:
        cpu, wall = time.process_time(), time.monotonic()
        actions[line.strip()]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.process_time() - cpu, time.monotonic() - wall, peak]), flush=True)


if __name__ == "__main__":
    main()
