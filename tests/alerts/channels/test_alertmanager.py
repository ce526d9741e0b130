"""A real Alertmanager, and what its receiver hears."""

import json
from datetime import datetime, timedelta
from functools import partial

import pytest
import urllib3
import yaml
from django.utils import timezone

from alerts.left_open import close_alerts
from alerts.messages.test_message import send_test
from alerts.models import IncidentRecord, Message
from tests.support.builders import NOW
from tests.support.fleet import EVERYONE
from tests.support.pagers import PAST_EVENTS, let_hours_pass, lost_in_a_restore, recover, turn_critical, warn
from tests.support.processes import Process, eventually, free_port, is_listening, program
from tests.support.services import KEY, break_node, mend_node

pytestmark = pytest.mark.one_database
real_now = partial(datetime.now, NOW.tzinfo)


class Alertmanager:
    def __init__(self, url, receiver):
        self.url, self._receiver = url, receiver

    def firing(self):
        return urllib3.request("GET", f"{self.url}/api/v2/alerts").json()

    def heard(self):
        return {
            (each["labels"]["severity"], each["status"]) for body in self._receiver.taken for each in body["alerts"]
        }

    def hears(self, *expected):
        eventually(lambda: self.heard() >= set(expected), timeout=20)
        assert self.heard() == set(expected)


@pytest.fixture
def alertmanager(world, service, tmp_path):
    port = free_port()
    config = {
        "route": {"receiver": "hook", "group_wait": "0s", "group_interval": "100ms"},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": f"{service.url}/{KEY}"}]}],
    }
    (tmp_path / "am.yaml").write_text(yaml.safe_dump(config))
    options = ["--config.file=am.yaml", "--storage.path=am", "--cluster.listen-address="]
    argv = [program("prometheus-alertmanager"), *options, f"--web.listen-address=127.0.0.1:{port}"]
    process = Process(argv, tmp_path / "am.log", cwd=tmp_path)
    eventually(lambda: is_listening(port))
    world.clock_error = (real_now() - NOW).total_seconds()
    world.configure(routes=[{"name": "team", "alertmanager": f"http://127.0.0.1:{port}"}])
    yield Alertmanager(f"http://127.0.0.1:{port}", service)
    process.kill()


@pytest.fixture(params=[0.5, 3600, -3600], ids=["a moment ahead", "an hour ahead", "an hour behind"])
def clocks_apart(request, world, alertmanager, monkeypatch):
    world.clock_error += request.param
    monkeypatch.setattr(timezone, "now", lambda: real_now() + timedelta(seconds=request.param))


def test_it_has_the_alert_for_as_long_as_the_incident_is_open(world, alertmanager):
    break_node(world)
    (first,) = alertmanager.firing()
    wanted = {"alertname": "node-down", "severity": "critical", "cluster": "prod", "node": "worker-1"}
    assert (wanted | {"incident": IncidentRecord.objects.get().pk}).items() <= first["labels"].items()

    world.skip(130)
    (refreshed,) = alertmanager.firing()
    assert refreshed["updatedAt"] > first["updatedAt"]
    assert Message.objects.filter(recipient="alertmanager:team").count() == 1

    mend_node(world)
    world.skip(130)
    assert alertmanager.firing() == []
    world.skip(300)
    assert not Message.objects.filter(is_refreshed=True).exists()


def test_an_open_alert_outlives_weeks_of_our_own_outage(world, alertmanager):
    break_node(world)

    (alert,) = alertmanager.firing()
    assert datetime.fromisoformat(alert["endsAt"]) > real_now() + timedelta(weeks=4)


def test_the_end_of_a_warning_ends_that_and_nothing_else(world, alertmanager, clocks_apart):
    warn(world)
    alertmanager.hears(("warning", "firing"))

    recover(world)

    assert alertmanager.firing() == []
    alertmanager.hears(("warning", "firing"), ("warning", "resolved"))


def test_turning_critical_resolves_nothing(world, alertmanager, clocks_apart):
    both = [("warning", "firing"), ("critical", "firing")]
    warn(world)

    turn_critical(world)

    alertmanager.hears(*both)
    recover(world)
    alertmanager.hears(*both, ("warning", "resolved"), ("critical", "resolved"))


def test_a_test_alert_fires_for_a_minute_by_its_clock(alertmanager, clocks_apart):
    send_test("ana", ["alertmanager:team"])

    (alert,) = alertmanager.firing()
    assert datetime.fromisoformat(alert["endsAt"]) <= real_now() + timedelta(minutes=1)


def test_a_failed_job_fires_until_someone_closes_it(world, alertmanager):
    PAST_EVENTS["failed Job"](world)
    let_hours_pass(world)
    alertmanager.hears(("warning", "firing"))

    close_alerts(IncidentRecord.objects.get(), EVERYONE, world.clock())
    world.cycle()

    assert alertmanager.firing() == []


def test_a_restore_makes_no_second_alert_and_ends_only_those_that_fired(world, alertmanager, monkeypatch):
    world.run(10)
    with lost_in_a_restore(world):
        warn(world)
        turn_critical(world)
        first_id = IncidentRecord.objects.get().pk
    before = {alert["fingerprint"] for alert in alertmanager.firing()}

    world.run(60)
    assert {alert["fingerprint"] for alert in alertmanager.firing()} == before
    recover(world)
    assert (len(before), alertmanager.firing()) == (2, [])

    posted = []
    monkeypatch.setattr("alerts.channels.alertmanager.call", lambda url, body, key: posted.extend(json.loads(body)))
    world.skip(130)
    assert sorted(alert["labels"]["incident"] for alert in posted) == [first_id] * 2


def test_an_alert_of_an_earlier_release_goes_on_and_ends(world, alertmanager):
    world.put(world.stuck_pod("web-1"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alerts.cycle.send_due", lambda *arguments: None)
        world.run(40)
    waiting = Message.objects.get(recipient="alertmanager:team")
    body = json.loads(waiting.text)
    del body["firing"][0]["labels"]["alert_key"]
    waiting.text, waiting.alert_key = json.dumps(body), ""
    waiting.save()

    world.cycle()
    alertmanager.hears(("warning", "firing"))
    recover(world)
    world.skip(130)

    assert alertmanager.firing() == []
    alertmanager.hears(("warning", "firing"), ("warning", "resolved"))
