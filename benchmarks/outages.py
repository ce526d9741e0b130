"""Outages that reach many teams. Each gives a cluster's objects: well, or broken since some second."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.objects import PODS_PER_NODE, REPLICAS, Json
from tests.support.builders import condition, lease, merged, node
from tests.support.call_builders import REFUSED, app, crashing, database, env, service, well
from tests.support.pod_builders import terminating, unscheduled
from tests.support.teams import namespace

_WORKLOADS_PER_TEAM = 5


class Moment(NamedTuple):
    """In seconds on the made-up clock."""

    now: int
    # When the cluster last broke or recovered.
    since: int
    is_broken: bool

    def pod(self, said: str = "", after: int = 0) -> Json:
        return crashing(-self.since - after, said, last=-self.now) if self.is_broken else well(-self.since)


def team_name(number: int) -> str:
    return f"team-{number:03}"


def _teams(count: int) -> Iterator[Json]:
    return (namespace(name, name, "critical") for name in map(team_name, range(count)))


def _one_node(moment: Moment) -> list[Json]:
    return [node(status={"allocatable": {"pods": "10000"}}), lease(age=5 - moment.now)]


def callers(count: int, moment: Moment) -> Iterator[Json]:
    """A database, and workloads that crash without it."""
    teams, pod = count // _WORKLOADS_PER_TEAM, moment.pod(REFUSED, after=5)
    yield from (*_one_node(moment), *_teams(teams), namespace("data", tier="critical"), *database(moment.pod()))
    for number in range(count):
        yield from app(f"{team_name(number % teams)}/app-{number}", pod, pod, container=env(DB_HOST="db.data"))


def chain(length: int, moment: Moment) -> Iterator[Json]:
    """Each workload is another team's, and crashes without the one before."""
    yield from (*_one_node(moment), *_teams(length))
    for number in range(length):
        key, needed = f"{team_name(number)}/app-{number}", f"app-{number - 1}.{team_name(number - 1)}"
        pod = moment.pod(REFUSED.replace("db.data", needed), after=5) if number else moment.pod()
        yield from app(key, *[pod] * REPLICAS, container=env(BACKEND_HOST=needed) if number else None)
        yield service(key, ip=f"10.96.{number // 250}.{number % 250 + 1}")


def storm(nodes: int, moment: Moment) -> Iterator[Json]:
    """A third of the nodes have been dead for ten minutes. Their pods are stuck, and the replacements fit nowhere."""
    teams, age = max(nodes // 10, 1), -moment.since
    dead = range(0, nodes, 3) if moment.is_broken else ()
    yield from _teams(teams)
    for number in range(nodes):
        ready = condition("Ready", "Unknown", age + 550) if number in dead else condition("Ready", since=age)
        yield node(f"node-{number}", status={"conditions": [ready]})
        yield lease(f"node-{number}", age + 600 if number in dead else 5 - moment.now)
    lost = terminating(merged(well(), {"status": {"conditions": [condition("Ready", "False", age + 550)]}}), age + 220)
    waiting = unscheduled(age + 250, f"0/{nodes} nodes are available: {len(dead)} node(s) had untolerated taint(s).")
    for workload in range(nodes * PODS_PER_NODE // REPLICAS):
        homes = [(workload * REPLICAS + place) % nodes for place in range(REPLICAS)]
        pods = [merged(lost if at in dead else well(age), {"spec": {"nodeName": f"node-{at}"}}) for at in homes]
        deployment, *rest = app(
            f"{team_name(workload % teams)}/app-{workload}", *pods, *(waiting for at in homes if at in dead)
        )
        yield from (merged(deployment, {"spec": {"replicas": REPLICAS}}), *rest)


def apart(count: int, moment: Moment) -> Iterator[Json]:
    """Workloads that each crash for a reason of their own, and so are as many incidents."""
    teams = count // _WORKLOADS_PER_TEAM
    yield from (*_one_node(moment), *_teams(teams))
    for number in range(count):
        yield from app(f"{team_name(number % teams)}/app-{number}", moment.pod(f"panic: bad record {number}"))


OUTAGES: dict[str, Callable[[int, Moment], Iterator[Json]]] = {
    each.__name__: each for each in (callers, chain, storm, apart)
}
