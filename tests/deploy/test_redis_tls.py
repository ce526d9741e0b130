"""`rediss://`, against a real Redis whose certificate comes from a private authority."""

import kombu
import pytest
import trustme
from kombu.exceptions import OperationalError
from redis import Redis as Client

from health.errors import InputError
from kubevitals.conf.redis import redis_url
from kubevitals.doctor.servers import check_broker
from tests.support.data_servers import Redis
from tests.support.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("redis"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    server = Redis(folder, certificate=folder / "server.pem")
    server.folder = folder
    yield server
    server.process.kill()


def celery_connects(url):
    try:
        with kombu.Connection(url) as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError:
        return False
    return True


@pytest.mark.parametrize(
    ("host", "query", "outcome", "said"),
    [
        ("127.0.0.1", "", "failed", "not trusted"),
        ("127.0.0.1", "?ssl_ca_certs={}/ca.pem", "ok", "answers"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={}/ca.pem", "ok", "answers"),
        ("127.0.0.1", "?ssl_ca_certs={}/other.pem", "failed", "not trusted"),
        ("127.0.0.1", "?ssl_ca_certs={}/absent.pem", "failed", "absent.pem: No such file"),
        ("localhost", "?ssl_ca_certs={}/ca.pem", "failed", "Hostname mismatch"),
        ("127.0.0.1", "?ssl_cert_reqs=none", "warning", "not checked"),
        ("localhost", "?ssl_cert_reqs=CERT_NONE", "warning", "not checked"),
    ],
)
def test_celery_and_doctor_trust_the_same_servers(server, settings, monkeypatch, host, query, outcome, said):
    monkeypatch.setenv("REDIS_URL", f"rediss://{host}:{server.port}/0{query.format(server.folder)}")
    settings.REDIS_URL = redis_url()

    (result,) = check_broker()

    assert (result.outcome, celery_connects(settings.REDIS_URL)) == (outcome, outcome != "failed")
    assert said in result.text


def test_a_mistyped_option_does_not_turn_the_check_off(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "rediss://127.0.0.1/0?ssl_cert_reqs=requierd")

    with pytest.raises(InputError, match="REDIS_URL: ssl_cert_reqs"):
        redis_url()


@pytest.mark.parametrize("command", [["worker", "--queue=mail"], ["beat"], ["run", "--demo", "--port=0"]], ids=str)
def test_an_unknown_certificate_stops_the_start_and_names_both_ways_on(install, server, command):
    done = install(REDIS_URL=server.url.replace("//", "//:hunter2@")).call(*command)

    assert (done.returncode, done.stderr.count("\n"), "hunter2" in done.stderr) == (2, 1, False)
    assert all(text in done.stderr for text in ("not trusted", "ssl_ca_certs=", "ssl_cert_reqs=none"))


def test_a_worker_takes_beats_tasks_once_the_authority_is_given(install, server):
    url = f"{server.url}?ssl_ca_certs={server.folder}/ca.pem"
    instance, queue = install(REDIS_URL=url), "kubevitals:broker:mail"

    with Client.from_url(url) as client:
        beat = instance.start("beat")
        eventually(lambda: client.llen(queue), what="a task")
        beat.kill()
        instance.start("worker", "--queue=mail")
        eventually(lambda: not client.llen(queue), what="the worker to take it")
