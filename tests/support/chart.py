"""Render the Helm chart, or install it into a real API server."""

import secrets
import subprocess

import yaml

from tests.support.data_servers import Postgres
from tests.support.pods import Machine
from tests.support.processes import ROOT, free_port, program

CHART = ROOT / "deploy/helm/kubevitals"
# As 0.2 had it, less its schema and notes. Tests must also run where there is no git history.
RELEASED_CHART = ROOT / "tests/data/chart-0.2"
PROCESSES = ("web", "worker", "mailer", "beat")


def helm(*arguments, values=""):
    return subprocess.run([program("helm"), *map(str, arguments)], input=values, capture_output=True, text=True)


def rendered(*options, values="", chart=CHART):
    done = helm("template", "kubevitals", chart, "--values=-", "--set=existingSecret=ours", *options, values=values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def of_kind(kind, objects):
    return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == kind}


def templates_in(objects):
    """Of pods, by the name of their Deployment, Job or CronJob."""
    specs = {each["metadata"]["name"]: each.get("spec", {}) for each in objects}
    specs = {name: spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec for name, spec in specs.items()}
    return {name: spec["template"] for name, spec in specs.items() if "template" in spec}


def pods_in(objects):
    deployments = (each for each in objects if each.get("kind", "Deployment") == "Deployment")
    return {name: template["spec"] for name, template in templates_in(deployments).items()}


class Release:
    """In a namespace of its own, which enforces restricted security."""

    def __init__(self, api):
        self.api, self.namespace = api, f"vitals-{secrets.token_hex(3)}"
        self.core = f"/api/v1/namespaces/{self.namespace}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.create("/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}})
        self.machine, self.postgres = Machine(api, self.namespace), None

    def helm(self, *arguments, values=""):
        done = helm(*arguments, f"--kubeconfig={self.api.kubeconfig}", f"--namespace={self.namespace}", values=values)
        assert done.returncode == 0, done.stderr

    def install(self, values, *options, chart=CHART):
        self.helm("upgrade", "--install", "kubevitals", chart, "--values=-", *options, values=yaml.safe_dump(values))

    def listed(self, group, resource):
        items = self.api.get(f"/apis/{group}/namespaces/{self.namespace}/{resource}")["items"]
        return {each["metadata"]["name"]: each for each in items}

    def add_secret(self, name, **content):
        self.api.create(f"{self.core}/secrets", {"metadata": {"name": name}, "stringData": content})

    def add_kubeconfig(self):
        """With the rights of the chart's ServiceAccount, whose token can't be put where a pod has it."""
        token = self.api.create(f"{self.core}/serviceaccounts/kubevitals/token", {"spec": {}})["status"]["token"]
        self.add_secret("clusters", lab=self.api.write_kubeconfig("account.conf", user={"token": token}).read_text())

    def start_servers(self):
        """Redis by its own command. What PostgreSQL's image does at its start is done by hand."""
        self.postgres, port = Postgres("fsync=off"), free_port()
        addresses = {"kubevitals-postgresql": "127.0.0.1", "kubevitals-redis": "127.0.0.1", ":6379": f":{port}"}
        self.machine.addresses, self.machine.environment = addresses, {"PGPORT": str(self.postgres.port)}
        self.database = self.pod("postgresql").main
        self.postgres.set_up_as_the_image_does(
            *map(self.database.environment.get, ("POSTGRES_USER", "POSTGRES_PASSWORD"))
        )
        # In its own container PostgreSQL is reached by a socket, which needs no password.
        self.database.environment |= {
            "PGHOST": "127.0.0.1",
            "PGPASSWORD": self.database.environment["POSTGRES_PASSWORD"],
        }
        assert self.database.execute(*self.database.spec["readinessProbe"]["exec"]["command"]).returncode == 0
        self.pod("redis").main.start("--bind", "127.0.0.1", "--port", str(port)).wait_until_ready()

    def pod(self, component, **environment):
        return self.machine.pod("deployments", f"kubevitals-{component}", **environment)

    def close(self):
        for each in filter(None, (self.machine, self.postgres)):
            each.close()
        helm("uninstall", "kubevitals", f"--kubeconfig={self.api.kubeconfig}", f"--namespace={self.namespace}")
        # One that was made by hand and failed would be an alarm in the next test.
        self.api.delete(f"/apis/batch/v1/namespaces/{self.namespace}/jobs", propagationPolicy="Background")
