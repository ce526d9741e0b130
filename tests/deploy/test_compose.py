"""No container runs here: Compose reads the file, and its services' commands run as processes."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.support.instance import COMMAND, QUICK, Instance
from tests.support.processes import ROOT, Process, eventually, free_port, is_listening, program

pytestmark = pytest.mark.slow

OURS = ("migrate", "web", "worker", "mailer", "beat")
REQUIRED = {
    "SECRET_KEY": "0123456789abcdef" * 4,
    "POSTGRES_PASSWORD": "awkward/in@a:url",
    "KUBECONFIG_FILE": "./kubeconfig",
    "KUBECONFIG_UID": "1234",
    "KUBEVITALS_ALERT_TO": "oncall@example.com",
}


def compose_config(folder, **values):
    """As a user would have it: .env.example, copied and filled in."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    text = (ROOT / ".env.example").read_text()
    for name, value in values.items():
        text = text.replace(f"\n{name}=\n", f"\n{name}={value}\n")
    (folder / ".env").write_text(text)
    argv = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(argv, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


def services_in(folder, **values):
    done = compose_config(folder, **REQUIRED | values)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", REQUIRED)
def test_a_required_variable_has_no_default_and_says_how_to_set_it(name, tmp_path):
    done = compose_config(tmp_path, **REQUIRED | {name: ""})

    assert done.returncode != 0
    assert f"{name} is missing a value: set it in .env to" in done.stderr


def test_services_are_confined_checked_and_restarted(tmp_path):
    services = services_in(tmp_path)

    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for name, service in services.items():
        assert name == "migrate" or (service["restart"], "test" in service["healthcheck"]) == ("unless-stopped", True)
    for name in OURS:
        assert (services[name]["user"], services[name]["read_only"]) == ("1234:10001", True)
        assert all(volume["read_only"] for volume in services[name]["volumes"])
    assert [name for name in OURS if "/run/kubeconfig" in str(services[name]["volumes"])] == ["worker"]


def test_the_image_is_given_all_that_the_wheel_needs():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}

    assert let_in >= {*wheel["packages"], *wheel["force-include"]}


class Container(Instance):
    """One service's command and environment. Only its addresses and paths are changed."""

    def __init__(self, folder, service, addresses):
        self.service = service
        self.replacements = {volume["target"]: volume["source"] for volume in service["volumes"]} | addresses
        folder.mkdir()
        super().__init__(folder, **{name: self.mapped(value) for name, value in service["environment"].items()})
        # The image's working folder.
        (folder / "kubevitals.yaml").symlink_to(self.mapped("/etc/kubevitals/kubevitals.yaml"))

    def mapped(self, text):
        for inside, outside in self.replacements.items():
            if inside in text:
                return text.replace(inside, outside)
        return text

    @property
    def arguments(self):
        return [self.mapped(argument) for argument in self.service["command"]]

    def is_healthy(self):
        _, name, *arguments = self.service["healthcheck"]["test"]
        argv = [*{"kubevitals": COMMAND, "python": [sys.executable]}[name], *map(self.mapped, arguments)]
        return subprocess.run(argv, cwd=self.folder, env=self.environment, capture_output=True).returncode == 0


def test_the_services_own_commands_find_and_mail_a_dead_node(tmp_path, postgres, mail, lab, request):
    services = services_in(tmp_path, KUBECONFIG_FILE=lab.api.kubeconfig)
    (tmp_path / "config").mkdir()
    (tmp_path / "config/kubevitals.yaml").write_text(yaml.safe_dump(QUICK))
    database = services["postgres"]["environment"]
    postgres.set_up_as_the_image_does(database["POSTGRES_DB"], database["POSTGRES_PASSWORD"])
    redis_port, web_port = free_port(), free_port()
    name, *options = services["redis"]["command"]
    redis = Process(
        [program(name), *options, "--bind", "127.0.0.1", "--port", redis_port], tmp_path / "redis.log", cwd=tmp_path
    )
    request.addfinalizer(redis.kill)
    addresses = {
        "postgres:5432": f"127.0.0.1:{postgres.port}",
        "redis:6379": f"127.0.0.1:{redis_port}",
        "mailpit:1025": f"127.0.0.1:{mail.port}",
        "0.0.0.0": "127.0.0.1",
        "8000": str(web_port),
    }
    containers = {name: Container(tmp_path / name, services[name], addresses) for name in OURS}
    for container in containers.values():
        request.addfinalizer(container.close)
    for name, (inside, outside) in {"postgres": ("5432", postgres.port), "redis": ("6379", redis_port)}.items():
        _, check, *arguments = services[name]["healthcheck"]["test"]
        argv = [program(check), *(str(outside) if argument == inside else argument for argument in arguments)]
        eventually(lambda argv=argv: subprocess.run(argv, capture_output=True).returncode == 0, what=name)
    lab.add_node("healthy")
    lab.add_node("dying")

    migrate, web = containers.pop("migrate"), containers["web"]
    assert migrate.call(*migrate.arguments).returncode == 0
    assert [name for name in ("web", "worker", "mailer") if containers[name].is_healthy()] == []
    for container in containers.values():
        container.start(*container.arguments)
    web.url = f"http://127.0.0.1:{web_port}"
    eventually(lambda: is_listening(web_port) and len(web.results("nodes")) == 2, what="both nodes")
    del lab.alive["dying"]

    eventually(lambda: web.alarms() == {("node-down", "dying"): "lease-stale"}, what="the finding")
    message = eventually(lambda: next((m for m in mail.messages if "dying" in m["Subject"]), None), what="its mail")
    assert message["To"] == "oncall@example.com"
    assert f"{web.url}/" in message.get_body(("plain",)).get_content()
    eventually(lambda: "Sent to oncall@example.com" in containers["mailer"].logs(), what="the mailer to be the sender")
    assert [name for name, container in containers.items() if not container.is_healthy()] == []
    for container in containers.values():
        assert "Traceback" not in container.logs()
