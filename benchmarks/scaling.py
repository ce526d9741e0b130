"""Whether `kubevitals check` grows faster than its input, on clusters that are large in one unusual way."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.json import encode

from benchmarks.check import CHECK
from benchmarks.harness import Cost, cost_of, report, scratch_folder
from benchmarks.objects import Json
from tests.support.builders import NOW, ago, lease, manifest, merged, node
from tests.support.call_builders import REFUSED, app, crashing, database, env, service, well, written
from tests.support.pod_builders import unscheduled

_CALLS_IT = env(DB_HOST="db.data")


def long_chain(size: int) -> Iterator[Json]:
    """Each workload crashes without the one before."""
    for number in range(size):
        needed = f"app-{number - 1}.shop"
        said = REFUSED.replace("db.data", needed) if number else ""
        yield from app(f"shop/app-{number}", *[crashing(200, said)] * 2, container=env(BACKEND_HOST=needed))
        yield service(f"shop/app-{number}", ip=f"10.96.{number // 250}.{number % 250 + 1}")


def large_database_with_many_callers(size: int) -> Iterator[Json]:
    yield from database(*[crashing(250)] * size)
    for number in range(size):
        yield from app(f"shop/app-{number}", crashing(200, REFUSED), container=_CALLS_IT)


def many_policies(size: int) -> Iterator[Json]:
    """In one namespace, each workload has a policy of its own. The database's let each in, by a mistyped port."""
    yield from database(well(), well())
    for number in range(size):
        name, new = f"app-{number}", {"creationTimestamp": ago(210)}
        yield from app(f"shop/{name}", *[crashing(200, REFUSED)] * 2, container=_CALLS_IT)
        own = {"matchLabels": {"app": name}}
        yield manifest("NetworkPolicy", name, "shop", metadata=new, spec={"podSelector": own, "egress": [{}]})
        letting_in = {
            "podSelector": {},
            "ingress": [{"from": [{"namespaceSelector": {}, "podSelector": own}], "ports": [{"port": 5433}]}],
        }
        yield manifest("NetworkPolicy", name, "data", metadata=new, spec=letting_in)


def one_policy_for_all(size: int) -> Iterator[Json]:
    yield from database(well(), well())
    yield manifest("NetworkPolicy", "wall", "data", metadata={"creationTimestamp": ago(210)}, spec={"podSelector": {}})
    for number in range(size):
        yield from app(f"shop/app-{number}", *[crashing(200, REFUSED)] * 2, container=_CALLS_IT)


def config_map_that_all_read(size: int) -> Iterator[Json]:
    yield manifest("ConfigMap", "settings", "shop", metadata=written(230, **{"f:data": {}}))
    reads_it = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    for number in range(size):
        yield from app(f"shop/app-{number}", crashing(200), well(), container=reads_it)


def bad_release_of_many_pods(size: int) -> Iterator[Json]:
    yield from app("shop/web", *[crashing(200, "panic: no")] * size * 2, old=[well()] * size, released=220)


def one_outside_address(size: int) -> Iterator[Json]:
    said = "dial tcp 203.0.113.7:443: i/o timeout"
    for number in range(size):
        yield from app(f"team-{number}/web", *[crashing(200, said)] * 2)


def many_pods_with_no_node(size: int) -> Iterator[Json]:
    for number in range(size):
        yield from app(f"team-{number}/web", *[unscheduled(400)] * 2)


SHAPES = (
    *(long_chain, large_database_with_many_callers, many_policies, one_policy_for_all, config_map_that_all_read),
    *(bad_release_of_many_pods, one_outside_address, many_pods_with_no_node),
)
USUAL = 300


def checked(shape: Callable[[int], Iterator[Json]], size: int, folder: Path) -> Cost:
    nodes, dump = max(size // 10, 1), folder / "dump.json"
    with dump.open("wb") as file:
        for number in range(nodes):
            file.writelines(encode(make(f"node-{number}")) + b"\n" for make in (node, lease))
        for number, item in enumerate(shape(size)):
            is_placed = item["kind"] == "Pod" and item["spec"].get("nodeName")
            placed = merged(item, {"spec": {"nodeName": f"node-{number % nodes}"}}) if is_placed else item
            file.write(encode(placed) + b"\n")
    return cost_of([*CHECK, dump, "--at", NOW.isoformat()])


def main() -> None:
    print(f"check, offline: ten times the size, from {USUAL} workloads, less the cost of starting")
    with scratch_folder() as folder:
        idle = checked(lambda _: iter(()), 1, folder)
        for shape in SHAPES:
            usual, large = (checked(shape, size, folder) for size in (USUAL, 10 * USUAL))
            name = shape.__name__.replace("_", " ")
            report(f"{name}: CPU at ten times", large.cpu, "s")
            report(f"{name}: CPU", (large.cpu - idle.cpu) / (usual.cpu - idle.cpu), "x", 15)
            report(f"{name}: peak memory", large.peak_mib / usual.peak_mib, "x", 10)
