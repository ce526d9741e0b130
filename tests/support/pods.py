"""Run a pod's containers as plain processes, with their command, environment, mounts, user and probes.

Volumes are folders, and a Service is a port on loopback. So paths and addresses are changed, and nothing else.
"""

import base64
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import urllib3

from tests.support.processes import EXTRA_FOLDERS, ROOT, Process, eventually, free_port, is_listening

_DOCKERFILE = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
# The PATH is this machine's.
_IMAGE_ENVIRONMENT = dict(pair.split("=") for pair in re.search(r"^ENV PATH=\S+ (.*)", _DOCKERFILE, re.M)[1].split())
_WORKING_FOLDER = re.search(r"^WORKDIR (.*)", _DOCKERFILE, re.M)[1]
_ENTRYPOINT = re.search(r'^ENTRYPOINT \["(.*)"\]', _DOCKERFILE, re.M)[1]
_PATH = os.pathsep.join(map(str, [Path(sys.executable).parent, *EXTRA_FOLDERS, os.environ["PATH"]]))


class Machine:
    """Takes a kubelet's place for one namespace."""

    def __init__(self, api, namespace):
        self.api, self.namespace = api, namespace
        # They lead to the servers on loopback.
        self.addresses, self.environment = {}, {}
        # pytest's own folders are closed to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="kubevitals-pods-"))
        self.folder.chmod(0o755)
        self.containers = []

    def pod(self, resource, name, **environment):
        """Of a Deployment or a Job."""
        group = {"deployments": "apps", "jobs": "batch"}[resource]
        owner = self.api.get(f"/apis/{group}/v1/namespaces/{self.namespace}/{resource}/{name}")
        return Pod(self, name, owner["spec"]["template"]["spec"], self.environment | environment)

    def content_of(self, resource, name):
        data = self.api.get(f"/api/v1/namespaces/{self.namespace}/{resource}/{name}")["data"]
        return {key: base64.b64decode(text).decode() if resource == "secrets" else text for key, text in data.items()}

    def logs(self):
        return "\n".join(f"--- {each.process.log}\n{each.process.output()}" for each in self.containers)

    def close(self):
        for container in self.containers:
            with suppress(ProcessLookupError):
                os.killpg(container.process.popen.pid, signal.SIGKILL)
            container.wait()
        # pytest shows this if the test failed.
        print(self.logs())
        shutil.rmtree(self.folder)


class Pod:
    def __init__(self, machine, name, spec, environment):
        self.machine, self.security, self.environment = machine, spec["securityContext"], environment
        self.folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=machine.folder))
        self.folder.chmod(0o755)
        self.volumes = {each["name"]: self._folder_for(each) for each in spec.get("volumes", ())}
        self.first = [Container(self, each) for each in spec.get("initContainers", ())]
        (self.main,) = (Container(self, each) for each in spec["containers"])
        for settings in self.folder.glob("*/kubevitals.yaml"):
            settings.write_text(self.main.mapped(settings.read_text()))

    def _folder_for(self, volume):
        claim = volume.get("persistentVolumeClaim")
        folder = self.machine.folder / claim["claimName"] if claim else self.folder / volume["name"]
        folder.mkdir(exist_ok=True)
        if claim and os.geteuid() == 0:
            os.chown(folder, 0, self.security["fsGroup"])
        folder.chmod(0o2770 if claim else 0o777 if "emptyDir" in volume else 0o755)
        for kind, resource, key in (("configMap", "configmaps", "name"), ("secret", "secrets", "secretName")):
            for name, text in self.machine.content_of(resource, volume[kind][key]).items() if kind in volume else ():
                (folder / name).write_text(text)
        return folder


def start_pods(*pods):
    """Side by side, each after its init containers."""
    for container in [container.start() for pod in pods for container in pod.first]:
        assert container.wait() == 0, container.process.output()
    return [pod.main.start() for pod in pods]


class Container:
    def __init__(self, pod, spec):
        self.pod, self.spec, self.port = pod, spec, free_port()
        self.paths = {each["mountPath"]: str(pod.volumes[each["name"]]) for each in spec.get("volumeMounts", ())}
        variables = dict(_IMAGE_ENVIRONMENT)
        for source in spec.get("envFrom", ()):
            variables |= pod.machine.content_of("secrets", source["secretRef"]["name"])
        for variable in spec["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                variables[variable["name"]] = pod.machine.content_of("secrets", reference["name"])[reference["key"]]
            else:
                variables[variable["name"]] = _expanded(variable.get("value", ""), variables)
        self.command = [
            _expanded(each, variables) for each in spec.get("command", [_ENTRYPOINT]) + spec.get("args", [])
        ]
        if "ports" in spec:
            self.command += ["--port", str(self.port)]
        self.environment = {name: self.mapped(text) for name, text in variables.items()}
        self.environment |= {"PATH": _PATH, **pod.environment}
        self.folder = self.paths.get(_WORKING_FOLDER, pod.folder)

    def start(self, *more):
        log = self.pod.folder / f"{self.spec['name']}.log"
        options = {"cwd": self.folder, "env": self.environment, "start_new_session": True}
        self.process = Process(self._as_its_user([*self.command, *more]), log, **options)
        self.pod.machine.containers.append(self)
        return self

    def wait(self):
        return self.process.popen.wait(180)

    def execute(self, *command, **options):
        """As `kubectl exec` does."""
        argv = self._as_its_user(command)
        return subprocess.run(argv, cwd=self.folder, env=self.environment, capture_output=True, timeout=120, **options)

    def failing_probes(self):
        assert self.process.popen.poll() is None, self.process.output()
        return [name for name, probe in self.spec.items() if name.endswith("Probe") and not self._passes(probe)]

    def wait_until_ready(self):
        eventually(lambda: not self.failing_probes(), what=f"the probes of {self.pod.folder.name}")

    def get(self, path, **headers):
        """A kubelet and a scraper name the pod's address as the host."""
        url = f"http://127.0.0.1:{self.port}{path}"
        return urllib3.request("GET", url, headers={"Host": "10.244.0.7:8000", **headers}, redirect=False, timeout=60)

    def _passes(self, probe):
        if "exec" in probe:
            return self.execute(*probe["exec"]["command"]).returncode == 0
        if "tcpSocket" in probe:
            return is_listening(int(self.mapped(f":{probe['tcpSocket']['port']}")[1:]))
        assert {each["name"]: each["containerPort"] for each in self.spec["ports"]}[probe["httpGet"]["port"]] == 8000
        return is_listening(self.port) and self.get(probe["httpGet"]["path"]).status == 200

    def mapped(self, text):
        changes = self.paths | self.pod.machine.addresses | {"0.0.0.0": "127.0.0.1"}
        found = "|".join(rf"(?<![\w/]){re.escape(each)}\b" if each[0] == "/" else re.escape(each) for each in changes)
        return re.sub(found, lambda inside: changes[inside[0]], text)

    def _as_its_user(self, command):
        ids = (self.pod.security[key] for key in ("runAsUser", "runAsGroup", "fsGroup"))
        return [*_becoming(*ids), *map(self.mapped, command)]


@cache
def _becoming(user, group, volumes_group):
    """What to put before a command. Nothing unless we may change the user, which takes root with its capabilities."""
    ids = [f"--reuid={user}", f"--regid={group}", f"--groups={volumes_group}"]
    # Python and this checkout may be in root's own folders.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    prefix = ["setpriv", *ids, *reading, "--no-new-privs", "--"]
    return prefix if subprocess.run([*prefix, sys.executable, "-V"], capture_output=True).returncode == 0 else []


def _expanded(text, variables):
    """As Kubernetes does: `$(NAME)` if there is such a variable, and `$$` for `$`."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)
