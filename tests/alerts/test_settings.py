"""`EMAIL_URL`, the `alerts` section, and what routes and silences match."""

import pytest
import yaml

from alerts.deciding.matching import Matchers, matches
from health.errors import InputError
from health.findings import Finding, Severity
from kubevitals.conf.mail import mail_settings
from store.config.file import load_config
from store.config.routes import Match
from tests.support.builders import NOW

FINDING = Finding(
    id="1",
    rule="pod-stuck-terminating",
    cause="node-down",
    severity=Severity.CRITICAL,
    kind="Pod",
    namespace="shop-eu",
    name="db-0",
    node="worker-1",
    since=NOW,
    summary="",
    workload_name="db",
    labels={"team": "shop"},
)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        pytest.param("smtp://mail", {"PORT": 25, "USE_TLS": False, "USE_SSL": False, "TIMEOUT": 15}, id="plain"),
        pytest.param(
            "smtp+tls://a%40b:p%23@mail", {"PORT": 587, "HOST_USER": "a@b", "HOST_PASSWORD": "p#"}, id="login"
        ),
        pytest.param("smtps://mail:1465?timeout=5", {"PORT": 1465, "USE_SSL": True, "TIMEOUT": 5}, id="tls"),
    ],
)
def test_a_mail_url_is_read(monkeypatch, url, expected):
    monkeypatch.setenv("EMAIL_URL", url)

    assert {name: mail_settings()[f"EMAIL_{name}"] for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        pytest.param("EMAIL_URL", "imap://ana:hunter2@mail", id="wrong-scheme"),
        pytest.param("EMAIL_URL", "smtp://ana:hunter2@mail:port", id="wrong-port"),
        pytest.param("EMAIL_URL", "smtp://ana:12/hunter2@mail", id="slash-in-password"),
        pytest.param("EMAIL_URL", "smtp://:hunter2@mail", id="no-user"),
        pytest.param("EMAIL_URL", "smtp://ana:hunter2@mail?tls=1", id="unknown-option"),
        pytest.param("EMAIL_URL", "smtp+tls://ana:hunter2@mail?starttls=off", id="contradicts-itself"),
        pytest.param("EMAIL_URL", "smtp://ana:hunter2@mail?timeout=0", id="no-timeout"),
        pytest.param("KUBEVITALS_MAIL_FROM", "nobody", id="sender-without-domain"),
        pytest.param("KUBEVITALS_MAIL_FROM", "a@example.com\nBcc: b@example.com", id="sender-with-newline"),
    ],
)
def test_a_wrong_variable_is_named_without_its_password(monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    with pytest.raises(InputError, match=name) as raised:
        mail_settings()

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("alerts", "said"),
    [
        pytest.param({"routes": [{"name": "a"}]}, "needs `to` or `webhook`", id="no-recipient"),
        pytest.param({"routes": [{"name": "a", "to": "a@b.c, d@e.f"}]}, "not a mail address", id="wrong-address"),
        pytest.param({"routes": [{"name": "a", "webhook": "htp://h/hunter2"}]}, "`webhook` is not", id="wrong-webhook"),
        pytest.param({"heartbeat_url": "https://h:hunter2/"}, "`heartbeat_url` is not", id="wrong-heartbeat"),
        pytest.param(
            {"routes": [{"name": "a", "to": "a@b.c", "match": {"rule": "node-dwon"}}]},
            "did you mean 'node-down'",
            id="wrong-rule",
        ),
        pytest.param({"hourly_cap": 0}, "hourly_cap", id="no-cap"),
        pytest.param({"first_retry": 0}, "longer than zero", id="no-backoff"),
    ],
)
def test_a_wrong_alert_setting_is_explained_without_its_secret(monkeypatch, tmp_path, alerts, said):
    (tmp_path / "kubevitals.yaml").write_text(yaml.safe_dump({"alerts": alerts}))
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match=said) as raised:
        load_config()

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        pytest.param(Match(), True, id="everything"),
        pytest.param(Match(cluster=("test", "pro*"), namespace="shop-*", rule="pod-*"), True, id="patterns"),
        pytest.param(Match(cluster="test", namespace="shop-*"), False, id="another-cluster"),
        pytest.param(Match(namespace="shop"), False, id="only-a-prefix"),
        pytest.param(Match(rule="node-down"), False, id="another-rule"),
        pytest.param(Match(severity="warning"), True, id="warning-or-worse"),
        pytest.param(Match(severity=(Severity.WARNING,)), False, id="only-warnings"),
        pytest.param(Match(labels={"team": "shop"}), True, id="label"),
        pytest.param(Match(labels={"tier": "*"}), False, id="absent-label"),
    ],
)
def test_what_a_route_matches(match, expected):
    assert matches(match, "prod", FINDING, {}) is expected


@pytest.mark.parametrize(
    ("matchers", "expected"),
    [
        pytest.param(Matchers(cluster="prod", node="worker-*"), True, id="pods-of-a-node"),
        pytest.param(Matchers(name="db"), True, id="pods-of-a-workload"),
        pytest.param(Matchers(name="web"), False, id="another-name"),
        pytest.param(Matchers(cluster="test", name="db-0"), False, id="another-cluster"),
        pytest.param(Matchers(severity="warning"), False, id="only-warnings"),
        pytest.param(Matchers(labels={"team": "bank"}), False, id="another-label"),
    ],
)
def test_what_a_silence_covers(matchers, expected):
    assert matchers.cover("prod", FINDING) is expected
