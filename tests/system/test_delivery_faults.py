"""Mail through a TLS server with a login, while our own parts can't write, freeze, or disagree about the time."""

import os
import resource
import signal
import threading

import psycopg
import pytest
import trustme

from tests.support import proxy as faults
from tests.support.instance import QUICK, group_members
from tests.support.processes import eventually
from tests.support.smtp import MailServer

ALERTS = QUICK["alerts"] | {"first_retry": "1s", "longest_retry": "1s", "watchdog_after": "6s"}
# Makes Celery stamp its tasks a minute early, as on a machine whose clock is behind.
BEAT_BEHIND = """
import datetime, sys, celery
from kubevitals.cli import main
now = celery.Celery.now
celery.Celery.now = lambda app: now(app) - datetime.timedelta(minutes=1)
sys.argv[1:] = ["beat"]
main()
"""


@pytest.fixture
def secure_mail(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = MailServer("smtp+tls", authority.issue_cert("127.0.0.1"), login=("ana", "s3cret")).start()
    server.environment = {
        "EMAIL_URL": server.url.replace("://", "://ana:s3cret@"),
        "SSL_CERT_FILE": tmp_path / "ca.pem",
        "KUBEVITALS_ALERT_TO": "oncall@example.com",
    }
    yield server
    server.stop()


def overcommit(lab, node):
    lab.add_node(node)
    greedy = {"name": "app", "image": "registry.example/app:1", "resources": {"requests": {"cpu": "4"}}}
    lab.add_pod(f"greedy-{node}", node, spec={"containers": [greedy]})


def leave_one_mail_pending(instance, lab, mail):
    mail.on_data = lambda _: "451 later"
    overcommit(lab, "worker-1")
    eventually(lambda: [each for each in instance.results("mail") if each["error"]], what="a first try")


def assert_fault_is_named(instance, cause):
    ready, doctor = instance.get("/readyz"), instance.call("doctor", "database", "alerts")
    assert (ready.status, cause in ready.data.decode()) == (503, True)
    assert (doctor.returncode, "Start `kubevitals" in doctor.stdout) == (1, False)
    return doctor.stdout


def set_read_only(url, value):
    with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET default_transaction_read_only = {value}")
        others = "datname = current_database() AND pid != pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")


def test_two_workers_with_a_read_only_postgresql_and_then_a_frozen_worker(install, lab, secure_mail, redis, postgres):
    mail, database = secure_mail, postgres.new_database()
    servers = {"DATABASE_URL": database, "REDIS_URL": redis.url, "KUBECONFIG": lab.api.kubeconfig}
    instance = install(QUICK | {"alerts": ALERTS}, **servers, **mail.environment)
    assert instance.call("migrate").returncode == 0
    instance.start("web", "--port", instance.port)
    workers = [instance.start("worker") for _ in range(2)]
    instance.command, usual = (instance.command[0], "-c", BEAT_BEHIND), instance.command
    instance.start("beat")
    instance.command = usual
    eventually(lambda: "lab: watching" in instance.logs(), what="a poll, although beat's clock is behind")
    eventually(lambda: instance.get("/readyz").status == 200)
    leave_one_mail_pending(instance, lab, mail)

    set_read_only(database, "on")
    mail.on_data = lambda _: None
    eventually(lambda: instance.logs().count("send_alerts") > 5, what="some cycles to fail")
    assert mail.messages == []
    assert "read-only" in assert_fault_is_named(instance, "read-only")
    set_read_only(database, "off")
    eventually(lambda: instance.results("mail", state="sent"))
    assert len(mail.messages) == 1

    frozen = []

    def freeze_the_sender(_):
        if not frozen:
            with psycopg.connect(database) as connection:
                [(sender,)] = connection.execute("SELECT sender FROM alerts_message WHERE sender != ''")
            frozen.append(int(sender.split()[-1]))
            assert frozen[0] in [worker.popen.pid for worker in workers]
            os.kill(frozen[0], signal.SIGSTOP)

    mail.on_recipient = freeze_the_sender
    overcommit(lab, "worker-2")
    eventually(lambda: frozen)
    overcommit(lab, "worker-3")

    eventually(lambda: len(mail.messages) == 3, what="the frozen worker's mail and a later one")
    assert sorted(subject.split(": ")[-2] for subject in mail.subjects) == ["worker-1", "worker-2", "worker-3"]


def test_a_full_disk_is_named_and_repeats_no_mail(install, lab, secure_mail):
    instance = install(QUICK | {"alerts": ALERTS}, KUBECONFIG=lab.api.kubeconfig, **secure_mail.environment)
    group = instance.run().popen.pid
    leave_one_mail_pending(instance, lab, secure_mail)

    def limit_files(size):
        for pid in group_members(group):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    # Tasks still fit, so the workers go on trying. The database's files are already larger.
    limit_files(4000)
    threading.Event().wait(1)
    secure_mail.on_data = lambda _: None
    threading.Event().wait(6)
    ready = instance.get("/readyz")
    assert (secure_mail.messages, ready.status) == ([], 503)
    assert "The data folder can't be written" in ready.data.decode()

    limit_files(resource.RLIM_INFINITY)
    eventually(lambda: instance.results("mail", state="sent"))
    assert len(secure_mail.messages) == 1


def test_a_slow_api_server_is_mailed_as_slow(install, lab, proxy, secure_mail):
    impatient = {"rules": {"cluster-blind": {"thresholds": {"no_progress": "8s"}}}}
    instance = install(QUICK | impatient, KUBECONFIG=proxy.kubeconfig, **secure_mail.environment)
    supervisor = instance.run()
    eventually(lambda: "lab: watching" in supervisor.output())

    proxy.inject(faults.trickle, "/leases")

    eventually(lambda: secure_mail.messages)
    assert "API server too slow" in secure_mail.subjects[0]
