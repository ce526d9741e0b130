"""Alerting and its pages when an outage reaches many teams, and at a tenth of the size. On PostgreSQL."""

import json
import subprocess
import sys
from typing import Any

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
    "storm": (300, "A third of {} nodes, with the pods of 30 teams"),
    "apart": (500, "{} incidents of 100 teams"),
}
TARGET_MS = 250
PLAY = """
import sys
from kubevitals.cli import _collect_garbage_rarely
from kubevitals.runtime.startup import start_django
_collect_garbage_rarely()
start_django(migrate=True)
from benchmarks.measured_alerting import main
main(sys.argv[1], int(sys.argv[2]))
"""


def play(server: Any, name: str, size: int) -> dict[str, float]:
    with scratch_folder() as folder:
        instance = Instance(folder, {"alerts": {"routes": ROUTES}}, DATABASE_URL=server.new_database())
        argv = [sys.executable, "-c", PLAY, name, str(size)]
        figures: dict[str, float] = json.loads(subprocess.check_output(argv, env=instance.environment, cwd=ROOT))
    return figures


def report_outage(small: dict[str, float], large: dict[str, float]) -> None:
    pages = {name: 1000 * large.pop(name) for name in list(large) if ": /" in name}
    report("messages", large.pop("messages"))
    report("of them, to the recipient who gets everything", large.pop("messages to all"))
    for name, value in large.items():
        if name != "peak MiB":
            report(f"{name}, CPU", 1000 * value, "ms")
        report(f"  against a tenth of the size{', peak memory' * (name == 'peak MiB')}", value / small[name], "x", 12)
    for name in sorted(pages, key=pages.__getitem__)[-3:]:
        report(f"for {name.format('ID')}", pages[name], "ms", TARGET_MS)
        report("  against a tenth of the size", pages[name] / 1000 / small[name], "x", 12)
    report(f"of {len(pages)} addresses, over {TARGET_MS} ms", sum(each > TARGET_MS for each in pages.values()), most=0)


def main() -> None:
    with postgres() as server:
        for name, (size, words) in OUTAGES.items():
            print(words.format(size))
            report_outage(play(server, name, size // 10), play(server, name, size))
        print("100 quiet clusters")
        few, many = (play(server, "quiet", count)["an idle cycle"] for count in (10, 100))
        report("an idle cycle every 2.5 s, of one core", 100 * many / 2.5, "%", 2)
        report("  against a tenth of the clusters", many / few, "x", 12)
