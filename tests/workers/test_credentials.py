"""Each way in which a kubeconfig can hold credentials, against a real API server."""

import base64
import shutil
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from kubernetes.config import incluster_config

from health.errors import InputError
from tests.support.connecting import kubectl_get, nodes_seen, plugin, printing
from tests.support.polling import Watcher, open_alarms
from tests.support.processes import free_port
from tests.support.proxy import relay
from workers.client import credentials
from workers.client.connection import Connection
from workers.targets import Target


@pytest.fixture
def api(lab):
    lab.add_node("worker-1")
    return lab.api


@pytest.fixture
def certificate(api):
    issued = api.authority.issue_cert("operator", common_name="operator", organization_name="system:masters")
    return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()


def test_a_client_certificate_given_as_data(api, certificate):
    encoded = [base64.b64encode(pem).decode() for pem in certificate]
    user = dict(zip(("client-certificate-data", "client-key-data"), encoded, strict=True))

    assert nodes_seen(api.write_kubeconfig("certificate.conf", user=user)) == ["worker-1"]


def test_no_private_key_is_left_among_the_temporary_files(db, api, certificate, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    status = {"clientCertificateData": certificate[0].decode(), "clientKeyData": certificate[1].decode()}
    watcher = Watcher(api.write_kubeconfig("exec.conf", user=plugin(tmp_path, printing(status))))
    watcher.poller.session.connect(watcher.target)

    assert list(scratch.iterdir()) == []
    plugin(tmp_path, "raise SystemExit('the credentials are still good')")

    assert [watcher.poll(), watcher.poll()] == [True, True]


def test_impersonation_with_groups(api):
    user = {"token": api.tokens["admin"], "as": "nobody", "as-groups": ["staff", "system:masters"]}

    assert nodes_seen(api.write_kubeconfig("as.conf", user=user)) == ["worker-1"]


def test_a_server_name_for_tls(api):
    by_name = {"server": f"https://localhost:{api.port}"}

    assert nodes_seen(api.write_kubeconfig("named.conf", **by_name, **{"tls-server-name": "127.0.0.1"})) == ["worker-1"]
    with pytest.raises(InputError, match="TLS failed"):
        nodes_seen(api.write_kubeconfig("unnamed.conf", **by_name))


def test_a_server_under_a_path(api, proxy):
    def strip_prefix(handler):
        handler.path = handler.path.removeprefix("/k8s/c-1")
        relay(handler)

    proxy.inject(strip_prefix, "/k8s/c-1/")

    assert nodes_seen(api.write_kubeconfig("prefix.conf", server=f"{proxy.url}/k8s/c-1/")) == ["worker-1"]
    assert all(path.startswith("/k8s/c-1/") for _, path in proxy.requests)


def test_a_token_file_relative_to_the_kubeconfig(api):
    (api.folder / "token").write_text(api.tokens["admin"] + "\n")

    assert nodes_seen(api.write_kubeconfig("file.conf", user={"tokenFile": "token"})) == ["worker-1"]


def test_a_plugin_that_prints_a_certificate(api, certificate, tmp_path):
    status = {"clientCertificateData": certificate[0].decode(), "clientKeyData": certificate[1].decode()}

    assert nodes_seen(api.write_kubeconfig("exec.conf", user=plugin(tmp_path, printing(status)))) == ["worker-1"]


@pytest.fixture
def pod_token(api, tmp_path, monkeypatch):
    """Makes this process look like a pod of the test's cluster."""
    (token := tmp_path / "token").write_text(api.tokens["admin"])
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", shutil.copy(api.folder / "ca.crt", tmp_path))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
    return token


def test_in_cluster_credentials(pod_token):
    assert nodes_seen(None) == ["worker-1"]


def test_a_pods_rotated_token_is_used_within_two_minutes(api, pod_token, monkeypatch):
    pod_token.write_text("about-to-be-rotated")
    with closing(Connection(Target("here", in_cluster=True).endpoint())) as connection:
        pod_token.write_text(api.tokens["admin"])
        later = SimpleNamespace(datetime=SimpleNamespace(now=lambda: datetime.now() + timedelta(minutes=2)))  # noqa: DTZ005
        monkeypatch.setattr(incluster_config, "datetime", later)

        assert b"worker-1" in connection.get("/api/v1/nodes").body


def test_a_token_file_wins_over_a_token_and_is_read_again_on_the_same_connection(db, api, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "TOKEN_FILE_SECONDS", 0)
    (token := tmp_path / "token").write_text(api.tokens["reader"])
    watcher = Watcher(api.write_kubeconfig("both.conf", user={"token": "outdated", "tokenFile": str(token)}))
    connection = watcher.poller.session.connect(watcher.target)

    token.write_text(api.tokens["admin"])

    assert (watcher.poll(), watcher.cluster.error) == (True, "")
    assert watcher.poller.session.connect(watcher.target) is connection


def test_a_plugin_beside_a_client_certificate_is_not_run(db, api, certificate, tmp_path):
    (tmp_path / "both.pem").write_bytes(b"".join(certificate))
    user = dict.fromkeys(("client-certificate", "client-key"), str(tmp_path / "both.pem"))
    path = api.write_kubeconfig("both.conf", user=user | plugin(tmp_path, "exit('ran')", interactiveMode="Never"))

    assert kubectl_get(path, "/api/v1/nodes").returncode == 0
    assert nodes_seen(path) == ["worker-1"]
    assert Watcher(path).poll()


@pytest.mark.parametrize(
    "user", [{"tokenFile": "absent.pem"}, {"client-certificate": "absent.pem"}], ids=["token", "certificate"]
)
def test_a_missing_file_is_named(db, api, user):
    watcher = Watcher(api.write_kubeconfig("absent.conf", user=user))

    assert not watcher.poll()
    assert (watcher.cluster.error_cause, "absent.pem" in watcher.cluster.error) == ("unauthorized", True)


def test_a_server_certificate_from_another_authority_is_refused(api):
    path = api.write_kubeconfig("untrusted.conf", **{"certificate-authority": None})

    with pytest.raises(InputError, match=r"TLS failed.*certificate verify failed"):
        nodes_seen(path)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        pytest.param("import sys; sys.exit('run the login first')", "exited with 1: run the login first", id="fails"),
        pytest.param("print('secret-token')", "printed no ExecCredential", id="prints-junk"),
        pytest.param("import time; time.sleep(600)", "gave no answer", id="hangs"),
        pytest.param(printing({"token": "secret-token"}), "answered 401", id="rejected"),
        pytest.param(printing({"token": "secret-\ntoken"}), "HTTP can't carry", id="newline-in-token"),
    ],
)
def test_a_bad_plugin_makes_the_cluster_blind_until_it_is_mended(db, api, tmp_path, monkeypatch, script, reason):
    if "sleep" in script:
        monkeypatch.setattr(credentials, "EXEC_TIMEOUT_SECONDS", 1)
    watcher = Watcher(api.write_kubeconfig("exec.conf", user=plugin(tmp_path, script)))

    assert not watcher.poll()
    assert open_alarms() == {("cluster-blind", "lab"): "unauthorized"}
    assert reason in watcher.cluster.error
    assert "secret-" not in watcher.cluster.error

    monkeypatch.undo()
    plugin(tmp_path, printing({"token": api.tokens["admin"]}))
    assert watcher.poll()
    assert open_alarms() == {}


def test_a_token_that_was_rotated_early_is_fetched_again_within_the_poll(db, api, tmp_path):
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    api.create(accounts, {"metadata": {"name": "short-lived"}})
    first = api.create(f"{accounts}/short-lived/token", {"spec": {}})["status"]["token"]
    watcher = Watcher(api.write_kubeconfig("exec.conf", user=plugin(tmp_path, printing({"token": first}))))
    watcher.poller.session.connect(watcher.target)

    api.delete(f"{accounts}/short-lived")
    plugin(tmp_path, printing({"token": api.tokens["admin"]}))

    assert watcher.poll()
    assert watcher.cluster.failures == 0


def test_a_plugin_runs_again_only_when_its_token_expires(db, api, tmp_path):
    runs = tmp_path / "runs"

    def runs_in_two_polls(expiry):
        runs.write_text("")
        script = f"open({str(runs)!r}, 'a').write('x')\n" + printing(
            {"token": api.tokens["admin"], "expirationTimestamp": expiry}
        )
        watcher = Watcher(api.write_kubeconfig("exec.conf", user=plugin(tmp_path, script)))
        assert [watcher.poll(), watcher.poll()] == [True, True]
        return len(runs.read_text())

    assert runs_in_two_polls("2099-01-01T00:00:00Z") == 1
    assert runs_in_two_polls("2001-01-01T00:00:00Z") == 2


def test_a_cluster_that_never_answered_is_blind_at_once_with_the_reason(db, api):
    watcher = Watcher(api.write_kubeconfig("dead.conf", server=f"https://127.0.0.1:{free_port()}"))

    assert not watcher.poll()

    assert open_alarms() == {("cluster-blind", "lab"): "unreachable"}
    assert "Connection refused" in watcher.cluster.error


def test_an_auth_providers_saved_token_is_used_and_its_absence_is_named(api):
    def with_provider(config):
        return api.write_kubeconfig("provider.conf", user={"auth-provider": {"name": "oidc", "config": config}})

    assert nodes_seen(with_provider({"id-token": api.tokens["admin"]})) == ["worker-1"]
    with pytest.raises(InputError, match="auth-provider holds no token"):
        nodes_seen(with_provider({}))
