"""Play one of `benchmarks.outages` on a made-up clock, and print what alerting and its pages cost, as JSON.

Django must have been started.
"""

import json
import logging
import resource
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from unittest.mock import patch

from django.db import connection
from django.test.utils import override_settings

from alerts.channels.sender import send_due
from alerts.cycle import run_cycle
from alerts.models import Bookmark, Message
from benchmarks.outages import OUTAGES, Moment, team_name
from store.config.file import current_config
from tests.accounts.people import browser_of, person
from tests.support.builders import NOW, lease, node
from tests.support.stored import store_poll

IDLE_CYCLES = 20
_PATHS = ("/alerts/", "/alerts/?state=all", "/handover/", "/incidents/{}/", "/api/v1/incidents/{}/")


class Play:
    def __init__(self) -> None:
        self.seconds, self.figures = 0, {}
        self._mirror = None

    def clock(self) -> datetime:
        return NOW + timedelta(seconds=self.seconds)

    def poll(self, outage: str, size: int, moment: Moment) -> None:
        self.seconds, policy = moment.now, current_config().policy_for("prod")
        times = {"server_time": self.clock(), "at": self.clock()}
        self._mirror = store_poll(*OUTAGES[outage](size, moment), mirror=self._mirror, policy=policy, **times)

    def decide(self, after: int = 0) -> None:
        self.seconds += after
        with patch("alerts.cycle.send_due"):
            run_cycle(self.clock)

    def send(self) -> None:
        """No pager listens."""
        Message.objects.exclude(channel="mail").update(state=Message.State.SENT)
        while Message.objects.filter(state=Message.State.PENDING).exists():
            send_due(current_config().alerts, self.clock)

    def measure(self, name: str, action: Callable[[], object], times: int = 1) -> None:
        started = time.process_time()
        for _ in range(times):
            action()
        self.figures[name] = (time.process_time() - started) / times

    def outage(self, *outage: Any, browsing: bool) -> None:
        self.poll(*outage, Moment(0, -86400, is_broken=False))
        self.decide()
        for now in (960, 1000):
            self.poll(*outage, Moment(now, 900, is_broken=True))
        connection.cursor().execute("ANALYZE")
        self.measure("deciding and writing the alarms", lambda: (self.decide(), self.decide(45)))
        if not Message.objects.exists():
            raise RuntimeError("nobody was told")
        self.figures["messages"] = Message.objects.count()
        self.figures["messages to all"] = Message.objects.filter(recipient="all@example.com").count()
        self.measure("sending the mail", self.send)
        self.decide(3)
        Bookmark.objects.update(findings_changed_at=self.clock())
        self.measure("deciding again, with no news", self.decide)
        self.measure("an idle cycle", lambda: run_cycle(self.clock), IDLE_CYCLES)
        if browsing:
            self.browse()
        self.poll(*outage, Moment(1100, 1090, is_broken=False))
        self.decide()
        self.poll(*outage, Moment(1500, 1090, is_broken=False))
        self.measure("deciding and writing the endings", self.decide)

    def quiet(self, clusters: int) -> None:
        for number in range(clusters):
            store_poll(node(), lease(), cluster=f"quiet-{number}", at=self.clock())
        self.decide()
        self.measure("an idle cycle", lambda: run_cycle(self.clock), IDLE_CYCLES)

    def browse(self) -> None:
        """Each figure is the better of two, in seconds of wall time."""
        connection.cursor().execute("ANALYZE")
        for viewer, teams in (("all teams", None), ("1 team", 1), ("40 teams", 40)):
            browser = browser_of(person(viewer.replace(" ", "-"), teams=teams and [*map(team_name, range(teams))]))
            incident = browser.get("/api/v1/incidents/").json()["results"][0]["id"]
            for path in _PATHS:
                self.figures[f"{viewer}: {path}"] = min(_time_of(browser, path.format(incident)) for _ in range(2))


def _time_of(browser: Any, path: str) -> float:
    started = time.perf_counter()
    if (status := browser.get(path).status_code) != 200:
        raise RuntimeError(f"{path} answered {status}")
    return time.perf_counter() - started


def main(name: str, size: int, *, browsing: bool) -> None:
    logging.disable(logging.INFO)
    play = Play()
    with patch("django.utils.timezone.now", play.clock), override_settings(ALLOWED_HOSTS=["testserver"]):
        play.quiet(size) if name == "quiet" else play.outage(name, size, browsing=browsing)
    print(json.dumps(play.figures | {"peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
