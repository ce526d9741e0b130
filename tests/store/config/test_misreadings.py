"""A setting that would be misread is refused, and a service that starts with it still runs."""

from datetime import timedelta

import pytest

from alerts.deciding.matching import takes
from health.errors import InputError
from health.findings import Finding, Severity
from store.config import Config
from store.config.file import current_config, current_refusals, load_config
from store.config.warnings import config_warnings
from tests.support.builders import NOW


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
    return (tmp_path / "kubevitals.yaml").write_text


@pytest.mark.parametrize(
    ("text", "said", "default"),
    [
        ("retention: {objects: 7}", "retention.objects: 7 has no unit", "7 days"),
        ("retention: {findings: '90'}", "90 has no unit", "90 days"),
        ("retention: {series: 0}", "shorter than 1h", "90 days"),
        ("retention: {ledger: 6m}", "6m is shorter than 1h", "90 days"),
        ("alerts: {repeat_every: 2}", "2 has no unit", "4 h"),
        ("alerts: {give_up_after: 1.5}", "1.5 has no unit", "3 days"),
        ("poll_interval: 0s", "at least 100ms", "10 s"),
        ("poll_interval: 1ms", "at least 100ms", "10 s"),
    ],
)
def test_a_time_that_would_be_misread_keeps_its_default(write, text, said, default):
    write(text)

    with pytest.raises(InputError, match=f"line 1: .*{said}"):
        load_config()
    assert current_config() == Config()
    assert [each.meanwhile for each in current_refusals()] == [f"Its default, {default}, is used instead."]


def test_a_threshold_with_no_unit_keeps_its_default_and_the_others_hold(write):
    write("rules: {workload-unavailable: {thresholds: {critical_after: 10, first_start: 120, degraded_share: 1}}}")

    assert current_config().policy_for("a").thresholds("workload-unavailable") == {
        "first_start": 120,
        "degraded_share": 1,
    }
    assert "thresholds.critical_after: 10 has no unit" in current_refusals()[0].problem


def test_a_number_is_seconds_where_people_mean_that(write):
    write("poll_interval: 5\nalerts: {wait: 2, resolve_after: 30, repeat_every: 0}\nretention: {objects: 1h}")

    config = load_config()

    times = (config.poll_interval, config.alerts.wait, config.alerts.resolve_after, config.alerts.repeat_every)
    assert [time.total_seconds() for time in times] == [5, 2, 30, 0]
    assert config.retention.objects == timedelta(hours=1)


def test_a_service_that_started_with_a_refused_setting_still_follows_other_edits(write):
    write("retention: {objects: 7}")
    current_config()

    write("poll_interval: 20s\nretention: {objects: 7}")

    assert current_config().poll_interval.seconds == 20
    assert len(current_refusals()) == 1


@pytest.mark.parametrize(
    ("keys", "taken"),
    [
        *((f"match: {{cluster: prod, namespace: {blank}}}", []) for blank in ("", "''", "' '", "[]", "['']")),
        ("match: {namespace_labels: {}}", []),
        ("match: {cluster: , namespace: shop}", []),
        ("match: {namespace: , labels: {tier: web}}", []),
        ("match: {namespace: shop, labels: {}}", ["shop"]),
        ("match: {rule: []}", ["shop", "pay"]),
        ("exclude: {namespace: , severity: warning}", ["shop", "pay"]),
    ],
)
def test_a_blank_key_never_gives_one_team_anothers_alarms(write, keys, taken):
    write(f"alerts:\n  routes:\n    - {{name: a, to: a@example.com, {keys}}}")
    fields = {"id": "", "rule": "pod-pending", "cause": "", "kind": "Pod", "name": "a", "since": NOW, "summary": ""}
    alarms = [
        Finding(namespace=name, severity=Severity.WARNING, labels={"tier": "web"}, **fields) for name in ("shop", "pay")
    ]

    (route,) = current_config().alerts.routes

    assert [alarm.namespace for alarm in alarms if takes(route, "prod", alarm, {})] == taken
    assert config_warnings(current_config(), ["prod"]) == []
    with pytest.raises(InputError, match=r"line 3: alerts.routes\[0\].*: it is empty"):
        load_config()
