"""`kubevitals check` of a dump in which every pod is in a crash loop, beside the same dump with healthy pods."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.json import encode

from benchmarks import objects
from benchmarks.check import CHECK
from benchmarks.harness import Subject, cost_of, heading, report, scratch_folder
from benchmarks.objects import Json
from health.rules.catalogue import RULES

PODS = 50_000
NODES = PODS // objects.PODS_PER_NODE + 1
_ERROR = "cannot start: open /var/lib/app/state: permission denied"


def write_dump(path: Path, *, is_crashing: bool, error: str = "") -> Path:
    workloads = range(PODS // objects.REPLICAS)
    lost = objects.unavailable if is_crashing else dict
    pods = (objects.pod(number, NODES) for number in range(PODS))
    kinds = {
        "Node": map(objects.node, range(NODES)),
        "Deployment": map(lost, map(objects.deployment, workloads)),
        "ReplicaSet": map(lost, map(objects.replica_set, workloads)),
        "Pod": (objects.crashing_alone(pod, error) for pod in pods) if is_crashing else pods,
    }
    return write_items(path, kinds)


def write_items(path: Path, kinds: Mapping[str, Iterable[Json]]) -> Path:
    """Line by line, as a child process would inherit this one's peak memory."""
    with path.open("wb") as file:
        separator = b'{"kind": "List", "items": [\n'
        for kind, items in kinds.items():
            for item in items:
                # As `kubectl get -o json` leaves them out.
                item["metadata"].pop("managedFields", None)
                file.write(separator + encode({"kind": kind} | item))
                separator = b",\n"
        file.write(b"]}")
    return path


def main() -> None:
    heading(f"check, offline: {PODS:,} crashing pods, and as many healthy ones")
    with scratch_folder() as folder:
        healthy = cost_of([*CHECK, write_dump(folder / "healthy.json", is_crashing=False)])
        dump = write_dump(folder / "crashing.json", is_crashing=True)
        failing = cost_of([*CHECK, dump])
        talking = cost_of([*CHECK, write_dump(folder / "talking.json", is_crashing=True, error=_ERROR)])
        others = {rule: {"enabled": False} for rule in RULES if rule != "container-failing"}
        (config := folder / "one-rule.yaml").write_bytes(encode({"rules": others}))
        least = None if Subject.is_earlier else cost_of(["env", f"KUBEVITALS_CONFIG={config}", *CHECK, dump])
    for name, cost in (("healthy", healthy), ("crashing", failing), ("crashing, each with log lines", talking)):
        report(f"{name}: CPU", cost.cpu, "s")
        report(f"{name}: peak memory", cost.peak_mib, "MiB")
    report("crashing / healthy, CPU", failing.cpu / healthy.cpu, "x", 2)
    report("the same if each has log lines of its own", talking.cpu / healthy.cpu, "x", 2)
    if least:
        report("with no log lines, and no rule but container-failing", least.cpu / healthy.cpu, "x")
