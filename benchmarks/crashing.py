"""`kubevitals check` of a dump in which every pod is in a crash loop, beside the same dump with healthy pods."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.json import encode

from benchmarks import objects
from benchmarks.check import CHECK
from benchmarks.harness import cost_of, report, scratch_folder
from benchmarks.objects import Json
from benchmarks.replay_server import stamp

PODS = 50_000
NODES = PODS // objects.PODS_PER_NODE + 1


def crashing(pod: Json) -> Json:
    status = pod["status"]
    run = {"exitCode": 1, "reason": "Error", "startedAt": stamp(65), "finishedAt": stamp(60)}
    message = f"back-off 5m0s restarting failed container=app pod={pod['metadata']['name']}"
    status["containerStatuses"][0] |= {
        "ready": False,
        "started": False,
        "restartCount": 12,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": message}},
        "lastState": {"terminated": run},
    }
    status["conditions"][2:4] = [objects.condition(kind, "False", stamp(60)) for kind in ("Ready", "ContainersReady")]
    return pod


def write_dump(path: Path, *, is_crashing: bool) -> Path:
    workloads = range(PODS // objects.REPLICAS)
    lost = {"status": {"replicas": objects.REPLICAS, "updatedReplicas": objects.REPLICAS}} if is_crashing else {}
    pods = (objects.pod(number, NODES) for number in range(PODS))
    kinds = {
        "Node": map(objects.node, range(NODES)),
        "Deployment": (objects.deployment(number) | lost for number in workloads),
        "ReplicaSet": (objects.replica_set(number) | lost for number in workloads),
        "Pod": map(crashing, pods) if is_crashing else pods,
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
    print(f"check, offline: {PODS:,} crashing pods, and as many healthy ones")
    with scratch_folder() as folder:
        healthy = cost_of([*CHECK, write_dump(folder / "healthy.json", is_crashing=False)])
        failing = cost_of([*CHECK, write_dump(folder / "crashing.json", is_crashing=True)])
    for name, cost in (("healthy", healthy), ("crashing", failing)):
        print(f"  {name:<48}{cost.cpu:>8.2f} s CPU{cost.wall:>8.2f} s wall{cost.peak_mib:>7.0f} MiB peak")
    report("crashing / healthy, CPU", failing.cpu / healthy.cpu, "x", 2)
