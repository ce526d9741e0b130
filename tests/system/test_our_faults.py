"""Our own parts fail while the cluster keeps changing. Work resumes by itself, and nothing is lost or repeated."""

import os
import resource
import signal
import threading
from itertools import count
from pathlib import Path

import psycopg
import pytest
from redis import Redis

from tests.support import proxy as faults
from tests.support.data_servers import Postgres
from tests.support.instance import QUICK, group_members
from tests.support.polling import served_state
from tests.support.processes import eventually, is_listening

OVERCOMMITTED = {("node-overcommitted", "worker-1"): "requests"}
# Faults may last a while on a slow machine, which is no reason for a second kind of alarm here.
PATIENT = QUICK | {"rules": {"cluster-blind": {"thresholds": {"no_progress": "1h"}}}}


class Scene:
    def __init__(self, lab, instance, mail):
        self.lab, self.instance, self.mail = lab, instance, mail
        self.evicted = []
        self._serial = count()
        lab.add_node("worker-1")
        greedy = {"name": "app", "image": "registry.example/app:1", "resources": {"requests": {"cpu": "4"}}}
        lab.add_pod("greedy", "worker-1", spec={"containers": [greedy]})

    def change_the_cluster(self):
        number = next(self._serial)
        brief = self.lab.add_pod(f"brief-{number}", "worker-1")
        self.lab.evict(brief)
        self.lab.remove_pod(brief)
        self.evicted.append(brief["metadata"]["name"])
        self.lab.add_pod(f"staying-{number}", "worker-1")

    def assert_whole(self):
        served = [(name, uid) for _, _, name, uid, _, _ in served_state(self.lab.api, "Pod")]

        def has_caught_up():
            answer = self.instance.get("/api/v1/pods/")
            return answer.status == 200 and sorted((p["name"], p["uid"]) for p in answer.json()["results"]) == served

        eventually(has_caught_up, 180)
        assert sorted(eviction["name"] for eviction in self.instance.results("evictions")) == self.evicted
        assert self.instance.alarms(state="all") == OVERCOMMITTED
        [finding] = self.instance.results("findings", rule="node-overcommitted")
        timeline = self.instance.get(f"/api/v1/findings/{finding['id']}/").json()["timeline"]
        assert {step["state"] for step in timeline} == {"open"}
        assert len(eventually(lambda: self.mail.messages)) == 1


@pytest.fixture
def own_postgres():
    server = Postgres("fsync=off")
    yield server
    server.close()


def test_two_workers_and_two_beats_outlive_redis_and_postgresql(install, lab, mail, redis, own_postgres):
    servers = {"DATABASE_URL": own_postgres.new_database(), "REDIS_URL": redis.url, "EMAIL_URL": mail.url}
    instance = install(PATIENT, KUBECONFIG=lab.api.kubeconfig, KUBEVITALS_ALERT_TO="oncall@example.com", **servers)
    scene = Scene(lab, instance, mail)
    instance.run()
    instance.start("worker")
    instance.start("beat")
    scene.assert_whole()

    scene.change_the_cluster()
    with Redis.from_url(redis.url) as client:
        client.flushall()
    scene.change_the_cluster()
    scene.assert_whole()

    redis.process.kill()
    scene.change_the_cluster()
    eventually(lambda: "Connection refused" in instance.logs())
    redis.process.start()
    eventually(lambda: is_listening(redis.port))
    scene.assert_whole()

    own_postgres.shut_down()
    scene.change_the_cluster()
    assert (instance.get("/healthz").status, instance.get("/readyz").status) == (200, 503)
    eventually(lambda: "OperationalError" in instance.processes[1].output())
    own_postgres.start_again()
    scene.assert_whole()


def test_a_cluster_stays_with_one_worker_and_moves_on_when_that_is_killed(install, lab, mail, redis, own_postgres):
    database = own_postgres.new_database()
    servers = {"DATABASE_URL": database, "REDIS_URL": redis.url, "EMAIL_URL": mail.url}
    instance = install(PATIENT, KUBECONFIG=lab.api.kubeconfig, KUBEVITALS_ALERT_TO="oncall@example.com", **servers)
    scene = Scene(lab, instance, mail)
    instance.call("migrate")
    instance.start("web", "--port", instance.port)
    workers = [instance.start("worker"), instance.start("worker")]
    with psycopg.connect(database, autocommit=True) as connection:
        eventually(lambda: connection.execute("SELECT count(last_seen_at) FROM store_workerslot").fetchone() == (2,))
    instance.start("beat")
    eventually(lambda: is_listening(instance.port))
    scene.assert_whole()
    for _ in range(3):
        scene.change_the_cluster()
        scene.assert_whole()

    [holder] = [worker for worker in workers if is_connected(worker.popen.pid, lab.api.port)]
    holder.kill()
    scene.change_the_cluster()
    scene.assert_whole()
    assert instance.results("gaps") == []
    # Longer than a new incident would wait for its mail.
    threading.Event().wait(6)
    assert len(mail.messages) == 1


def is_connected(pid, port):
    sockets = {os.path.realpath(link).rpartition("/")[2] for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(row[2].endswith(f":{port:04X}") and f"socket:[{row[9]}]" in sockets for row in rows)


def test_kill_9_in_mid_poll_and_then_a_full_disk(install, lab, mail, proxy):
    instance = install(
        PATIENT, KUBECONFIG=proxy.kubeconfig, KUBEVITALS_ALERT_TO="oncall@example.com", EMAIL_URL=mail.url
    )
    scene = Scene(lab, instance, mail)
    group = instance.run().popen.pid
    scene.assert_whole()

    # The Leases come last, so by now the poll has read the changes, and has stored none.
    in_mid_poll = threading.Event()
    proxy.inject(lambda handler: (in_mid_poll.set(), faults.hang(handler)), "/leases")
    scene.change_the_cluster()
    assert in_mid_poll.wait(90)
    [worker] = [pid for pid, command in group_members(group).items() if "kubevitals worker" in command]
    os.kill(worker, signal.SIGKILL)
    proxy.mend()
    scene.assert_whole()

    # A file size limit of nothing makes every write fail, to the database and the broker alike.
    for pid in group_members(group):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    scene.change_the_cluster()
    threading.Event().wait(8)
    for pid in group_members(group):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    scene.assert_whole()
