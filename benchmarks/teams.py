"""Alerting and its pages when an outage reaches many teams, and at a tenth of the size. On PostgreSQL."""

import json
import subprocess
import sys
from functools import partial
from typing import Any

import psycopg

from benchmarks.harness import postgres, report, scratch_folder
from tests.support.instance import Instance
from tests.support.processes import ROOT

# Pages are written, but not sent.
PAGER = {"routing_key": "key-{team}", "url": "http://127.0.0.1:9/"}
# Each team gets a mail and a page, and one recipient gets everything.
ROUTES = [
    {"name": "all", "to": "all@example.com"},
    {"name": "teams", "match": {"team": "*"}, "to": "{team}@example.com"},
    {"name": "pagers", "match": {"team": "*", "severity": "critical"}, "pagerduty": PAGER},
    {"name": "platform", "exclude": {"team": "*"}, "to": "platform@example.com"},
]
OUTAGES = {
    "callers": (2000, "A database that {:,} workloads of 400 teams call"),
    "chain": (100, "A chain of {} teams' workloads"),
    "storm": (150, "A third of {} nodes, with the pods of 15 teams"),
    "apart": (200, "{} incidents of 40 teams"),
}
TARGET_MS = 250
PLAY = """
import sys
from kubevitals.cli import _collect_garbage_rarely
from kubevitals.runtime.startup import start_django
_collect_garbage_rarely()
start_django()
from benchmarks.measured_alerting import main
main(sys.argv[1], int(sys.argv[2]), browsing=bool(sys.argv[3]))
"""


def play(server: Any, migrated: str, name: str, size: int, *, browsing: bool = False) -> dict[str, float]:
    """In a copy of the database `migrated`."""
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_{size} TEMPLATE {migrated}")
    with scratch_folder() as folder:
        places = {"DATABASE_URL": server.url(f"{name}_{size}"), "KUBEVITALS_CONFIG": folder / "kubevitals.yaml"}
        environment = Instance(folder, {"alerts": {"routes": ROUTES}}, **places).environment
        argv = [sys.executable, "-c", PLAY, name, str(size), "browsing" * browsing]
        figures: dict[str, float] = json.loads(subprocess.check_output(argv, env=environment, cwd=ROOT))
    return figures


def report_outage(small: dict[str, float], large: dict[str, float]) -> None:
    pages = {name: 1000 * large.pop(name) for name in list(large) if ": /" in name}
    report("messages", large.pop("messages"))
    report("of them, to the recipient who gets everything", large.pop("messages to all"))
    report("peak memory against a tenth of the size", large.pop("peak MiB") / small["peak MiB"], "x", 12)
    for name, value in large.items():
        report(f"{name}, CPU", 1000 * value, "ms")
        report("  against a tenth of the size", value / small[name], "x", 12)
    for name in sorted(pages, key=pages.__getitem__)[-3:]:
        report(f"for {name.format('ID')}", pages[name], "ms", TARGET_MS)
    report(f"of {len(pages)} addresses, over {TARGET_MS} ms", sum(each > TARGET_MS for each in pages.values()), most=0)


def main() -> None:
    with postgres() as server, scratch_folder() as folder:
        url = server.new_database()
        Instance(folder, DATABASE_URL=url).call("migrate").check_returncode()
        played = partial(play, server, url.rpartition("/")[2])
        for name, (size, words) in OUTAGES.items():
            print(words.format(size))
            report_outage(played(name, size // 10), played(name, size, browsing=True))
        print("100 quiet clusters")
        few, many = (played("quiet", count)["an idle cycle"] for count in (10, 100))
        report("an idle cycle every 2.5 s, of one core", 100 * many / 2.5, "%", 2)
        report("  against a tenth of the clusters", many / few, "x", 12)
