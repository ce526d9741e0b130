"""A real Alertmanager, and what its receiver hears."""

import json
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial

import pytest
import urllib3
import yaml
from django.utils import timezone

from alerts.left_open import close_alerts
from alerts.messages.test_message import send_test
from alerts.models import IncidentRecord, Message
from store.models import Cluster
from store.polls.identity import Identity
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, condition, manifest, owned_by, pod
from tests.support.fleet import EVERYONE
from tests.support.outages import mark
from tests.support.pagers import (
    PAST_EVENTS,
    let_hours_pass,
    lost_in_a_restore,
    migrate_keys,
    recover,
    turn_critical,
    warn,
)
from tests.support.processes import Process, eventually, free_port, is_listening, program
from tests.support.services import KEY, break_node, mend_node
from tests.support.teams import lose_a_node, namespace

pytestmark = pytest.mark.one_database
real_now = partial(datetime.now, NOW.tzinfo)


class Alertmanager:
    def __init__(self, port, process, receiver):
        self.url, self._port, self._process, self._receiver = f"http://127.0.0.1:{port}", port, process, receiver

    def restart(self):
        """It keeps its record of what it has sent, and forgets its alerts."""
        self._process.popen.terminate()
        self._process.popen.wait()
        self._process.start()
        eventually(lambda: is_listening(self._port))

    def resolved(self):
        """The name in each alert that it has passed on as ended, as often as it did."""
        alerts = (each for body in self._receiver.taken for each in body["alerts"])
        return [each["labels"]["name"] for each in alerts if each["status"] == "resolved"]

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
def alertmanager(request, world, service, tmp_path):
    port = free_port()
    config = {
        "route": {"receiver": "hook", "group_wait": "0s", "group_interval": getattr(request, "param", "100ms")},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": f"{service.url}/{KEY}"}]}],
    }
    (tmp_path / "am.yaml").write_text(yaml.safe_dump(config))
    options = ["--config.file=am.yaml", "--storage.path=am", "--cluster.listen-address="]
    argv = [program("prometheus-alertmanager"), *options, f"--web.listen-address=127.0.0.1:{port}"]
    process = Process(argv, tmp_path / "am.log", cwd=tmp_path)
    eventually(lambda: is_listening(port))
    world.clock_error = (real_now() - NOW).total_seconds()
    world.configure(routes=[{"name": "team", "alertmanager": f"http://127.0.0.1:{port}"}])
    yield Alertmanager(port, process, service)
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


def test_an_end_is_passed_on_once_while_other_alerts_fire_and_end(world, alertmanager):
    names = ["a-1", "b-1", "c-1"]
    world.put(*map(failing_pod, names), failing_pod("stays-1"))
    world.run(40)
    alertmanager.hears(("warning", "firing"))

    for name in names:
        world.mend(name)
        world.run(80)
        eventually(lambda name=name: name in alertmanager.resolved(), timeout=20)

    assert alertmanager.resolved() == names


@pytest.mark.parametrize("alertmanager", ["1h"], indirect=True)
def test_an_end_that_it_forgot_in_a_restart_is_sent_again(world, alertmanager):
    warn(world)
    alertmanager.hears(("warning", "firing"))
    recover(world)
    assert (alertmanager.firing(), alertmanager.resolved()) == ([], [])

    alertmanager.restart()
    world.skip(70)

    alertmanager.hears(("warning", "firing"), ("warning", "resolved"))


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


def test_an_end_that_someone_chose_gives_the_reason(world, service, alertmanager):
    warn(world)
    alertmanager.hears(("warning", "firing"))

    recover(world)

    alertmanager.hears(("warning", "firing"), ("warning", "resolved"))
    summary = service.taken[-1]["alerts"][0]["annotations"]["summary"]
    assert (summary[:7], summary[-9:]) == ("Closed:", "(deleted)")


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
    alertmanager.restart()
    monkeypatch.setattr("alerts.channels.alertmanager.call", lambda url, body, key: posted.extend(json.loads(body)))
    world.skip(130)
    assert sorted(alert["labels"]["incident"] for alert in posted) == [first_id] * 2


def test_a_restore_during_a_second_outage_leaves_nothing_firing(world, alertmanager):
    break_node(world)
    mend_node(world)
    with lost_in_a_restore(world):
        break_node(world)

    world.run(60)
    assert len(alertmanager.firing()) == 1
    mend_node(world)
    assert alertmanager.firing() == []


def test_a_restore_does_not_fire_again_what_has_ended_since_the_backup(world, alertmanager):
    break_node(world)
    with lost_in_a_restore(world):
        mend_node(world)

    world.cycle()
    assert alertmanager.firing() == []
    world.run(20)
    assert alertmanager.firing() == []


def test_alerts_are_still_sent_again_while_their_cluster_cannot_be_read(world, alertmanager):
    def sent_at():
        return next(each["updatedAt"] for each in alertmanager.firing() if each["labels"]["alertname"] == "node-down")

    break_node(world)
    world.is_polled = False
    world.skip(600)
    world.run(60)
    before = sent_at()

    world.skip(130)

    assert sent_at() > before


def test_another_installation_neither_takes_over_nor_ends_an_alert(world, alertmanager):
    world.poll = partial(world.poll, identity=Identity("one"))
    with lost_in_a_restore(world):
        warn(world)
    (first,) = alertmanager.firing()

    world.poll = partial(world.poll, identity=Identity("another"))
    warn(world)
    assert (Cluster.objects.get().identity, len(alertmanager.firing())) == ("another", 2)
    recover(world)

    assert alertmanager.firing() == [first]


def use_routes(world, alertmanager, **matches):
    world.configure(
        routes=[{"name": n, "match": match, "alertmanager": alertmanager.url} for n, match in matches.items()]
    )


def firing_rules(alertmanager):
    return sorted(alert["labels"]["alertname"] for alert in alertmanager.firing())


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_team_gets_its_own_alert_beside_the_one_for_the_node(world, alertmanager, is_restored):
    def lose_the_node():
        world.kill("worker-1")
        unready = {"conditions": [condition("Ready", "False", -50 - world.seconds)]}
        world.run(50)
        mark(world, "worker-1", "Unknown", world.seconds)
        world.put(pod("web-0", metadata=owned_by("StatefulSet", "web"), status=unready), web)
        world.run(60)
        world.skip(400)

    use_routes(world, alertmanager, ops={}, shop={"namespace": "shop"})
    web = manifest("StatefulSet", "web", "shop", spec={"replicas": 1})
    world.put(pod("web-0", metadata=owned_by("StatefulSet", "web")), web | {"status": {"readyReplicas": 1}})
    world.run(20)

    with lost_in_a_restore(world) if is_restored else nullcontext():
        lose_the_node()
    world.run(60)

    critical = [alert["labels"] for alert in alertmanager.firing() if alert["labels"]["severity"] == "critical"]
    assert sorted(labels.get("namespace", "") for labels in critical) == ["", "shop"]


@pytest.mark.parametrize(
    ("other", "rules"),
    [({}, ["container-failing"]), ({"rule": "pod-stuck-terminating"}, ["container-failing", "pod-stuck-terminating"])],
    ids=["the same alarm", "another alarm"],
)
def test_two_routes_share_an_alert_only_if_it_is_the_same(world, alertmanager, other, rules):
    use_routes(world, alertmanager, one={"rule": "container-failing"}, other=other)
    world.put(failing_pod("web-1", owner=("StatefulSet", "web")))
    world.put(world.stuck_pod("web-2", metadata=owned_by("StatefulSet", "web")))

    world.run(40)

    assert firing_rules(alertmanager) == rules


def test_a_route_that_is_renamed_keeps_its_alert(world, alertmanager):
    warn(world)
    world.put(
        failing_pod("web-2", owner=("StatefulSet", "web"), status={"conditions": [condition("Ready", "False", 600)]})
    )
    world.remove("web-1")
    use_routes(world, alertmanager, oncall={})

    world.run(60)
    assert len(alertmanager.firing()) == 1
    world.remove("web-2")
    recover(world)
    assert alertmanager.firing() == []


@pytest.mark.parametrize("is_migrated", [True, False])
def test_an_alert_of_an_earlier_release_goes_on_and_ends(world, alertmanager, is_migrated):
    world.put(world.stuck_pod("web-1"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alerts.cycle.send_due", lambda *arguments: None)
        world.run(40)
    waiting = Message.objects.get(recipient="alertmanager:team")
    body = json.loads(waiting.text)
    del body["firing"][0]["labels"]["alert_key"]
    waiting.text, waiting.alert_key = json.dumps(body), ""
    waiting.save()
    if is_migrated:
        migrate_keys()

    world.cycle()
    alertmanager.hears(("warning", "firing"))
    recover(world)
    world.skip(130)

    assert alertmanager.firing() == []
    alertmanager.hears(("warning", "firing"), ("warning", "resolved"))


def test_a_route_that_is_not_by_team_adds_no_label_for_it(world, alertmanager):
    world.put(namespace("shop", "shop"))

    warn(world)

    (alert,) = alertmanager.firing()
    assert (IncidentRecord.objects.get().team, alert["labels"].get("team")) == ("shop", None)


def test_each_team_has_an_alert_of_its_own_which_follows_the_label(world, alertmanager):
    def firing():
        return sorted((each["labels"]["team"], each["labels"]["name"]) for each in alertmanager.firing())

    world.configure(routes=[{"name": "all", "match": {"team": "*"}, "alertmanager": alertmanager.url}])
    world.add_nodes(3)
    world.put(namespace("shop", "shop"), namespace("billing", "pay"))

    lose_a_node(world)
    assert firing() == [("pay", "ledger"), ("shop", "cart")]

    world.put(namespace("shop", "web"))
    world.run(70)
    assert firing() == [("pay", "ledger"), ("web", "cart")]
