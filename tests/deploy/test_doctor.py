import re
import socket
import sqlite3
from contextlib import closing
from functools import partial

import pytest
import trustme
from redis import Redis

from health.objects.kinds import SPECS
from kubevitals.doctor.results import side_by_side
from tests.support.instance import QUICK
from tests.support.polling import grant_reader
from tests.support.processes import eventually, free_port
from tests.support.smtp import MailServer

PASSWORD = "hunter2hunter2"


class Report(dict):
    """Each check's lines, unwrapped."""

    def __init__(self, done):
        assert done.stderr == ""
        self.code, self.text = done.returncode, done.stdout
        sections = re.findall(r"^(\S.*)\n((?: .*\n)+)", done.stdout, re.MULTILINE)
        super().__init__({name: " ".join(lines.split()) for name, lines in sections})
        self.failing = {name for name, lines in sections if "\n  failed " in f"\n{lines}"}
        assert self.code == bool(self.failing)
        assert len(re.findall(r"^  (?:failed|warning) ", self.text, re.MULTILINE)) == self.text.count("To mend:")
        assert PASSWORD not in self.text


def doctor(instance, *arguments):
    return Report(instance.call("doctor", *arguments))


@pytest.fixture
def guarded_mail():
    server = MailServer(login=("ops", PASSWORD)).start()
    yield server
    server.stop()


@pytest.fixture
def silent_port():
    """Takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_new_installation_passes_and_gets_no_database(install):
    instance = install()

    report = doctor(instance)

    assert report.code == 0
    assert "only the demo" in report["clusters"]
    assert "Nobody gets the alarms" in report["mail"]
    assert list(instance.folder.glob("data/*.sqlite3")) == []


def test_a_running_installation_passes_and_a_stopped_one_is_noticed(install, lab, guarded_mail):
    url = f"smtp://ops:{PASSWORD}@127.0.0.1:{guarded_mail.port}"
    instance = install(QUICK, KUBECONFIG=lab.api.kubeconfig, EMAIL_URL=url, KUBEVITALS_ALERT_TO="oncall@example.com")
    process = instance.run()
    eventually(lambda: "lab: watching" in process.output(), what="a poll")

    report = doctor(instance)

    assert report.text.endswith("0 failures, 0 warnings.\n"), report.text
    assert f"All {len(SPECS)} kinds can be read" in report["cluster lab"]
    assert "takes the login" in report["mail"]
    assert guarded_mail.messages == []

    process.stop()
    with closing(sqlite3.connect(instance.folder / "data/kubevitals.sqlite3")) as database, database:
        then = "datetime('now', '-10 minutes')"
        database.execute(
            f"UPDATE store_cluster SET watched_since = {then}, attempted_at = {then}, progress_at = {then}"
        )
        database.execute(f"UPDATE alerts_pulse SET cycled_at = {then}")
    report = doctor(instance)

    assert report.failing == {"polls", "alerts"}
    assert "Nothing has polled lab for 10 min" in report["polls"]


def test_every_check_runs_when_all_else_is_down(install, control_plane):
    closed = f"user:{PASSWORD}@127.0.0.1:{free_port()}"
    urls = {
        "DATABASE_URL": f"postgres://{closed}/db",
        "REDIS_URL": f"redis://{closed}/0",
        "EMAIL_URL": f"smtp://{closed}",
    }

    report = doctor(install({"retention": {"object": "1d"}}, KUBECONFIG=control_plane.kubeconfig, **urls))

    assert report.failing == {"configuration", "database", "broker", "polls", "alerts", "mail"}
    assert re.search(r"kubevitals.yaml.*2.*retention.object.*objects", report["configuration"])
    for check, variable in zip(("database", "broker", "mail"), urls, strict=True):
        assert "refused" in report[check]
        assert variable in report[check]
    assert f"All {len(SPECS)} kinds can be read" in report["cluster lab"]


def test_each_wrong_variable_is_named_and_stops_only_what_rests_on_it(install, tmp_path, mail):
    (tmp_path / "file").touch()
    wrong = {"REDIS_URL": PASSWORD, "KUBEVITALS_BASE_URL": "example.com", "KUBEVITALS_DATA_DIR": tmp_path / "file"}

    report = doctor(install(EMAIL_URL=mail.url, KUBEVITALS_OIDC_CLIENT_ID="alone", **wrong))

    assert report.failing == {"configuration", "folder", "database", "broker", "polls", "alerts"}
    assert "REDIS_URL is not a URL" in report["configuration"]
    assert "KUBEVITALS_BASE_URL is not a URL" in report["configuration"]
    assert "KUBEVITALS_OIDC_ISSUER is not set" in report["configuration"]
    assert "Nothing was sent" in report["mail"]


def test_postgres_and_redis_pass_once_migrated_and_logged_in(install, postgres, redis):
    instance = install(DATABASE_URL=postgres.new_database(), REDIS_URL=redis.url)
    with Redis.from_url(redis.url) as client:
        client.config_set("requirepass", PASSWORD)

    report = doctor(instance, "database", "broker")

    assert (list(report), report.failing) == (["database", "broker"], {"database", "broker"})
    assert "kubevitals migrate" in report["database"]
    assert "refused the login" in report["broker"]

    instance.call("migrate")
    instance.environment["REDIS_URL"] = redis.url.replace("//", f"//:{PASSWORD}@")
    assert doctor(instance, "database", "broker").code == 0


def test_a_damaged_sqlite_file_is_reported_and_left_alone(install, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/kubevitals.sqlite3").write_text("damaged " * 99)

    assert "restore a backup" in doctor(install(), "database")["database"]
    assert (tmp_path / "data/kubevitals.sqlite3").read_text() == "damaged " * 99


def test_a_refused_login_and_an_unknown_certificate_are_told_apart(install, guarded_mail, request):
    private = MailServer("smtps", trustme.CA().issue_cert("127.0.0.1")).start()
    request.addfinalizer(private.stop)

    wrong_login = doctor(install(EMAIL_URL=f"smtp://other:{PASSWORD}@127.0.0.1:{guarded_mail.port}"), "mail")

    assert "refused the login: 535" in wrong_login["mail"]
    assert "SSL_CERT_FILE" in doctor(install(EMAIL_URL=private.url), "mail")["mail"]


@pytest.mark.parametrize(
    ("channel", "heartbeat", "is_warned"),
    [
        pytest.param({"pagerduty": {"routing_key": "key"}}, "", True, id="pagerduty"),
        pytest.param({"alertmanager": "http://127.0.0.1:9093"}, "", True, id="alertmanager"),
        pytest.param({"pagerduty": {"routing_key": "key"}}, "http://127.0.0.1:9/beat", False, id="with-a-heartbeat"),
        pytest.param({"to": "oncall@example.com"}, "", False, id="no-pager"),
    ],
)
def test_a_pager_wants_a_heartbeat(install, channel, heartbeat, is_warned):
    config = {"alerts": {"heartbeat_url": heartbeat, "routes": [{"name": "platform", **channel}]}}

    report = doctor(install(config), "configuration")

    assert (report.code, "heartbeat_url" in report["configuration"]) == (0, is_warned)


def test_a_team_with_no_key_is_named_until_it_has_one(install, lab, tmp_path, request):
    for team in ("shop", "pay"):
        lab.add_namespace(f"of-{team}")
        label = partial(lab.api.patch, f"/api/v1/namespaces/of-{team}")
        label({"metadata": {"labels": {"team": team}}})
        request.addfinalizer(partial(label, {"metadata": {"labels": None}}))
    (tmp_path / "shop").write_text(PASSWORD)
    route = {"name": "pagers", "pagerduty": {"routing_key": f"${{file:{tmp_path}/{{team}}}}"}}
    clusters = [{"name": "prod", "kubeconfig": str(lab.api.kubeconfig)}]
    instance = install({"clusters": clusters, "alerts": {"routes": [route]}})

    assert "pagerduty:pagers has no destination for the team pay:" in doctor(instance, "clusters")["cluster prod"]
    (tmp_path / "pay").write_text(PASSWORD)
    assert "name 2 teams, and each has a route" in doctor(instance, "clusters")["cluster prod"]


def test_each_clusters_fault_is_named(install, lab, request):
    api = lab.api
    lab.add_node("worker-1")
    files = {
        "good": api.kubeconfig,
        "narrow": grant_reader(api, "nodes", "pods"),
        "expired": api.write_kubeconfig("expired.conf", user={"token": PASSWORD}),
        "closed": api.write_kubeconfig("closed.conf", server=f"https://127.0.0.1:{free_port()}"),
        "no-plugin": api.write_kubeconfig("plugin.conf", user={"exec": {"command": "absent-plugin"}}),
        "no-file": api.folder / "absent.conf",
    }
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]
    api.patch("/apis/rbac.authorization.k8s.io/v1/clusterroles/reader", {"rules": rules})
    request.addfinalizer(lambda: api.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/reader"))
    clusters = [
        {"name": name, "kubeconfig": str(path), "kubelet_stats": name == "narrow"} for name, path in files.items()
    ]

    report = doctor(install({"clusters": clusters}), "clusters")

    assert report.failing == {f"cluster {name}" for name in files} - {"cluster good"}
    for expected in (
        "May not watch Nodes, Pods.",
        "May not list DaemonSets,",
        "Leases",
        "deploy/rbac",
        "nodes/proxy is forbidden",
        "rebuild",
    ):
        assert expected in report["cluster narrow"]
    assert "401" in report["cluster expired"]
    assert "Connection refused" in report["cluster closed"]
    assert "absent-plugin can't be run" in report["cluster no-plugin"]
    assert "does not exist" in report["cluster no-file"]
    assert not any(token in report.text for token in api.tokens.values())


def test_servers_that_never_answer_are_given_up_on(install, control_plane, silent_port):
    kubeconfig = control_plane.write_kubeconfig("silent.conf", server=f"https://127.0.0.1:{silent_port}")
    instance = install(KUBECONFIG=kubeconfig, EMAIL_URL=f"smtp://127.0.0.1:{silent_port}?timeout=600")

    report = doctor(instance, "--timeout", 2)

    assert report.failing == {"mail", "cluster lab"}
    assert "No answer in 2 s" in report["mail"]


def test_a_check_that_crashes_shows_no_text_and_stops_no_other():
    results = side_by_side({"crashes": lambda: int(PASSWORD), "other": list}, 60)

    assert (results["crashes"][0].outcome, results["other"]) == ("failed", [])
    assert PASSWORD not in str(results)
