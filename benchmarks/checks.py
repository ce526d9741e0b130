"""What users' CEL checks add for each object, in `check` and in a first poll, on a real API server."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from benchmarks import objects
from benchmarks.check import CHECK, as_submitted
from benchmarks.harness import cost_of, report, scratch_folder
from benchmarks.replay_server import stamp
from tests.support.control_plane import ControlPlane
from tests.support.lab import Lab, pods_path
from tests.support.operators import Operator

OBJECTS, NODES = 600, 20
# The last of each reads something in which no two objects agree.
OF_PODS = (
    "object.status.containerStatuses.exists(c, c.restartCount > {number} && !c.ready)",
    "object.spec.containers.exists(c, c.image.endsWith(':dev{number}'))",
    "object.metadata.annotations['debug-{number}'] == 'on'",
    "object.spec.containers.exists(c, !has(c.resources.limits.memory) && c.name != 'job-{number}')",
    "object.metadata.name.endsWith('-debug{number}')",
)
OF_A_CUSTOM_KIND = (
    "object.status.conditions.exists(c, c.type == 'Backup{number}' && c.status == 'False')",
    "object.status.readyInstances + {number} < object.spec.instances",
    "object.status.phase == 'Failed{number}'",
    "!has(object.spec.storage) && object.spec.instances > {number}",
    "timestamp(object.status.lastBackup) < timestamp('2020-01-01T00:00:00Z') + duration('{number}h')",
)
FIRST_POLL = """
import logging, os, shutil, sys
logging.disable(logging.INFO)
shutil.rmtree(os.environ["KUBEVITALS_DATA_DIR"], ignore_errors=True)
shutil.copytree(sys.argv[2], os.environ["KUBEVITALS_DATA_DIR"])
from kubevitals.cli import _collect_garbage_rarely
from kubevitals.runtime.startup import start_django
_collect_garbage_rarely()
start_django()
from store.config.file import current_config
from tests.support.polling import Watcher
sys.exit(0 if Watcher(sys.argv[1], current_config()).poll() else 2)
"""


def fill(lab: Any, operator: Any) -> None:
    def add(number: int) -> None:
        pod = as_submitted(objects.pod(number, NODES))
        path = pods_path(pod["metadata"]["namespace"])
        lab.api.create(path, pod | {"status": {}})
        lab.api.patch(f"{path}/{pod['metadata']['name']}/status", {"status": pod["status"]})
        conditions = [objects.condition(kind, at=stamp(number)) for kind in ("Ready", "Archiving", "Backup0")]
        status = {"phase": "Healthy", "readyInstances": 3, "lastBackup": stamp(number), "conditions": conditions}
        database = {"apiVersion": f"{operator.group}/v1", "kind": "Cluster", "metadata": {"name": f"db-{number}"}}
        lab.api.create(operator.path("v1"), database | {"spec": {"instances": 3, "storage": "1Gi"}, "status": status})

    operator.install()
    for workload in range(OBJECTS // objects.REPLICAS):
        lab.add_namespace(objects.place_of(workload)[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(OBJECTS)))
    for number in range(NODES):
        lab.add_node(objects.node_name(number), **as_submitted(objects.node(number)))


def measure(folder: Path, kubeconfig: Path, custom_kind: str) -> None:
    config, empty = folder / "kubevitals.yaml", folder / "empty"
    env = ("env", f"KUBEVITALS_CONFIG={config}", f"KUBEVITALS_DATA_DIR={folder / 'data'}")
    commands = {
        "check": [*env, *CHECK, "--kubeconfig", kubeconfig],
        "a worker's start and first poll": [*env, sys.executable, "-c", FIRST_POLL, kubeconfig, empty],
    }

    def cpu_with(command: list[Any], kind: str, expressions: list[str]) -> float:
        checks = [{"id": f"own-{number}", "kind": kind, "when": when} for number, when in enumerate(expressions)]
        config.write_text(yaml.safe_dump({"checks": checks, "custom_resources": [custom_kind]}))
        return cost_of(command, runs=1 if checks else 3).cpu

    cost_of(["env", f"KUBEVITALS_DATA_DIR={empty}", sys.executable, "-m", "kubevitals", "migrate"], runs=1)
    for name, command in commands.items():
        without = cpu_with(command, "", [])
        report(f"{name}, with no check, CPU", without, "s")
        for words, kind, forms in (("pods", "pods", OF_PODS), ("a custom kind", custom_kind, OF_A_CUSTOM_KIND)):
            for count in (1, 10, 100):
                cpu = cpu_with(command, kind, [forms[n % len(forms)].format(number=n) for n in range(count)])
                report(f"  with {count} on {words}, against none", cpu / without, "x")
            report("  one of those 100 on one object", 1e6 * (cpu - without) / count / OBJECTS, "us", 100)


def main() -> None:
    print(f"CEL checks: {OBJECTS:,} pods and as many custom resources on a real API server")
    with scratch_folder() as folder:
        api = ControlPlane(folder)
        lab, operator = Lab(api, renew_every=10), Operator(api)
        try:
            api.start()
            fill(lab, operator)
            measure(folder, api.kubeconfig, operator.name)
        finally:
            lab.close()
            api.stop()
