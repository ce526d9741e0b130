import os
import signal
import socket

import pytest
import requests

from tests.support.instance import QUICK, group_members
from tests.support.processes import eventually, free_port, is_listening
from workers.demo.recordings import scenario_names


def child(supervisor, command):
    members = group_members(supervisor.popen.pid)
    return min((pid for pid, args in members.items() if f"kubevitals {command}" in args), default=None)


def test_with_no_kubeconfig_it_shows_the_demo_restarts_children_and_stops_on_ctrl_c(install, mail):
    instance = install(QUICK, first_start=True, EMAIL_URL=mail.url, KUBEVITALS_ALERT_TO="oncall@example.com")
    supervisor = instance.run()

    front_page = requests.get(instance.sign_in_link, timeout=60)
    assert (front_page.url, "Demo" in front_page.text) == (f"{instance.url}/", True)
    assert "/sign-in/" in requests.get(instance.sign_in_link, timeout=60).url
    assert sorted(cluster["name"] for cluster in instance.results("clusters")) == scenario_names()
    assert instance.alarms(cluster="node-loss")["node-down", "worker-1"] == "powered-off"

    for command in ("worker", "beat", "web"):
        before = child(supervisor, command)
        os.kill(before, signal.SIGKILL)
        eventually(lambda: f"{command} exited" in supervisor.output() and child(supervisor, command))  # noqa: B023
    assert instance.get("/readyz").status == 200

    os.killpg(supervisor.popen.pid, signal.SIGINT)
    assert supervisor.popen.wait(60) == 0
    eventually(lambda: not group_members(supervisor.popen.pid), what="the children to end")
    assert "Traceback" not in supervisor.output()
    assert mail.messages == []
    assert (instance.folder / "data").stat().st_mode & 0o077 == 0


def test_dead_clusters_are_blind_with_the_reason_while_a_live_one_is_watched(install, lab, mail):
    lab.add_node("worker-1")
    with socket.create_server(("127.0.0.1", 0), backlog=100) as never_answers:
        servers = {f"hung-{number}": never_answers.getsockname()[1] for number in range(9)} | {"refused": free_port()}
        files = {
            name: lab.api.write_kubeconfig(f"{name}.conf", server=f"https://127.0.0.1:{port}")
            for name, port in servers.items()
        }
        clusters = [
            {"name": name, "kubeconfig": str(path)} for name, path in (files | {"live": lab.api.kubeconfig}).items()
        ]
        instance = install(QUICK | {"clusters": clusters}, EMAIL_URL=mail.url, KUBEVITALS_ALERT_TO="oncall@example.com")
        supervisor = instance.run()

        eventually(lambda: instance.alarms() == {("cluster-blind", name): "unreachable" for name in servers})
        del lab.alive["worker-1"]
        eventually(
            lambda: any("worker-1" in message["Subject"] for message in mail.messages), what="the live cluster's mail"
        )

    assert "Connection refused" in " ".join(instance.results("findings", cluster="refused")[0]["evidence"])
    supervisor.kill()
    eventually(lambda: not is_listening(instance.port), what="the children to follow a killed supervisor")


def test_broker_files_that_a_full_disk_left_empty_stop_nothing(install, lab):
    instance = install(QUICK, KUBECONFIG=lab.api.kubeconfig)
    (instance.folder / "data/broker").mkdir(parents=True)
    for queue in ("polls", "mail"):
        (instance.folder / f"data/broker/{queue}.exchange").touch()

    supervisor = instance.run()

    eventually(lambda: "lab: watching" in supervisor.output() or "exited" in supervisor.output())
    assert "Traceback" not in supervisor.output()


def test_a_restarted_worker_goes_on_although_one_context_has_gone_wrong(install, lab):
    instance = install(QUICK | {"clusters": [{"name": "lab"}]}, KUBECONFIG=lab.api.kubeconfig)
    supervisor = instance.run()
    eventually(lambda: "lab: watching" in supervisor.output())
    instance.configure(QUICK | {"clusters": [{"name": "lab"}, {"name": "mistyped"}]})

    os.kill(child(supervisor, "worker"), signal.SIGKILL)
    lab.add_node("added")

    eventually(lambda: instance.results("nodes", name="added") or "exited with 2" in supervisor.output())
    assert "exited with 2" not in supervisor.output()
    eventually(lambda: instance.alarms() == {("cluster-blind", "mistyped"): "unauthorized"})


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        pytest.param(["--kubeconfig", "absent"], {}, "absent does not exist", id="missing-kubeconfig"),
        pytest.param([], {"KUBECONFIG": "broken"}, "not valid YAML", id="broken-kubeconfig"),
        pytest.param(["--context", "prod"], {}, "no context 'prod'", id="unknown-context"),
        pytest.param(["--port", "70000"], {}, "not a port", id="impossible-port"),
        pytest.param([], {"KUBEVITALS_DATA_DIR": "broken/data"}, "can't write to the data folder", id="data-folder"),
        pytest.param([], {"KUBEVITALS_CONFIG": "broken"}, "broken", id="broken-configuration"),
        pytest.param([], {"DATABASE_URL": "mysql://me:hunter2@db/x"}, "DATABASE_URL", id="wrong-database"),
        pytest.param(
            [], {"DATABASE_URL": "postgres://me:hunter2@127.0.0.1:1/x"}, "can't use the database", id="database-down"
        ),
        pytest.param([], {"DATABASE_URL": "sqlite:///broken"}, "not a database", id="damaged-database"),
        pytest.param([], {"REDIS_URL": "localhost"}, "REDIS_URL", id="wrong-redis"),
        pytest.param([], {"EMAIL_URL": "smtp://me:hunter2@host:port"}, "EMAIL_URL", id="wrong-mail-server"),
        pytest.param([], {"KUBEVITALS_ALERT_TO": "oncall"}, "KUBEVITALS_ALERT_TO", id="wrong-recipient"),
        pytest.param([], {"KUBEVITALS_BASE_URL": "example.com"}, "KUBEVITALS_BASE_URL", id="wrong-base-url"),
    ],
)
def test_bad_input_gets_one_line(install, arguments, environment, message):
    instance = install(**environment)
    (instance.folder / "broken").write_text("a: [" * 50)

    result = instance.call("run", "--port", instance.port, *arguments)

    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert message in result.stderr
    assert "hunter2" not in result.stderr


def test_a_port_in_use_gets_one_line(install):
    instance = install(first_start=True)
    with socket.create_server(("127.0.0.1", instance.port)):
        result = instance.call("run", "--demo", "--port", instance.port)

    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert f"port {instance.port}: Address already in use" in result.stderr
