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
    from health.policy import RuleSettings
    from health.rules.catalogue import RULES
    from store.config import Config
    from store.polls.cluster_sync import sync_clusters
    from workers.client.connection import Connection
    from workers.polling import Poller
    from workers.reading.list_pages import list_pages
    from workers.targets import target_for

    target, poller = target_for("", Config()), Poller()
    cluster_id = sync_clusters({target.name: target.context})[target.name]

    def poll(config: Config) -> None:
        if not poller.poll(cluster_id, target, config):
            raise RuntimeError("the poll failed")

    def fetch_and_decode() -> None:
        connection = Connection(target.endpoint())
        for spec in SPECS.values():
            for _ in list_pages(connection, spec):
                pass

    no_rule = Config(rules=dict.fromkeys(RULES, RuleSettings(enabled=False)))
    actions = {
        "poll": lambda: poll(Config()),
        "poll with no rule": lambda: poll(no_rule),
        "fetch": fetch_and_decode,
        "alerts": run_cycle,
    }
    for line in sys.stdin:
        cpu, wall = time.process_time(), time.monotonic()
        actions[line.strip()]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.process_time() - cpu, time.monotonic() - wall, peak]), flush=True)


if __name__ == "__main__":
    main()
