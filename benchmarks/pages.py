"""Every page and API list of the largest cluster, with a week of history, through gunicorn on PostgreSQL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode

import psycopg
import requests

from benchmarks import objects
from benchmarks.harness import MeasuredWorker, Replay, postgres, report, scratch_folder
from benchmarks.large import NODES
from benchmarks.week import add_a_week, copy_rows
from tests.support.instance import Instance
from tests.support.processes import eventually, is_listening

REQUESTS = 20
TARGET_MS = 250
_OWN_TARGETS_MS = {"what_if": 500, "plan": 10_000}
CLUSTER, POOL = "bench-0", "upgrading"
SIGNALS = ("leases", "terminations", "evictions", "probes", "reservations", "shutdowns", "versions")
OTHER_PAGES = ("changes", "restarts", "downtime", "review", "alerts")
LISTS = ("clusters", "nodes", "pods", "workloads", "findings", "evictions", "probe-failures", "terminations")
OTHER_LISTS = ("reservations", "series", "changes", "restarts", "downtime", "review", "leases", "versions")
LEDGER_PAGES = ("terminations", "evictions", "probes", "restarts", "changes", "downtime")
NAMESPACES_OF_A_TEAM = 5
# Each has the namespace of the pod and the workload that are looked at.
TEAMS_OF_VIEWERS = {"one-team": range(50, 51), "forty-teams": range(20, 60)}
ALL_TEAMS = range(100)
STORM_NODES = NODES // 3
# It is always about now.
HANDOVER = "/handover/"

Address = tuple[str, dict[str, str]]


def main_paths() -> list[Address]:
    """For the smaller rounds: limited viewers, and a storm."""
    namespace, service = objects.place_of(7500)
    lists = ("findings", "nodes", "pods", "workloads", "terminations", "downtime", "review", "api/v1/pods")
    objects_pages = (f"nodes/{CLUSTER}/{objects.node_name(7)}", f"workloads/{CLUSTER}/{namespace}/Deployment/{service}")
    return [("/", {}), ("/alerts/", {}), (HANDOVER, {}), *((f"/{page}/", {}) for page in (*lists, *objects_pages))]


def paths(finding: str, incident: str) -> list[Address]:
    pod = objects.pod(75_001, NODES)["metadata"]
    namespace, service = objects.place_of(7500)
    pages = [
        "/",
        f"/clusters/{CLUSTER}/",
        "/findings/",
        f"/findings/{finding}/",
        f"/incidents/{incident}/",
        HANDOVER,
        "/nodes/",
        f"/nodes/{CLUSTER}/{objects.node_name(7)}/",
        "/pods/",
        f"/pods/{CLUSTER}/{pod['namespace']}/{pod['name']}/",
        "/workloads/",
        f"/workloads/{CLUSTER}/{namespace}/Deployment/{service}/",
        *[f"/{signal}/" for signal in (*SIGNALS, *OTHER_PAGES)],
        *[f"/api/v1/{resource}/" for resource in (*LISTS, *OTHER_LISTS)],
    ]
    narrowed = [
        {"namespace": namespace},
        {"search": service},
        {"selector": f"app={service}"},
        {"ordering": "-restarts"},
        {"ordering": "-created_at"},
    ]
    return [
        *((path, {}) for path in pages),
        *((path, query) for path in ("/pods/", "/api/v1/pods/") for query in narrowed),
        ("/search/", {"search": "matches-nothing"}),
        ("/search/", {"search": service}),
        # Every pod's name starts with it.
        ("/search/", {"search": service.rstrip("0123456789")}),
        ("/api/v1/upgrades/", {}),
        ("/workloads/", {"degraded": "true"}),
        *((f"/{page}/", {"range": "7d"}) for page in (f"clusters/{CLUSTER}", *LEDGER_PAGES)),
        ("/api/v1/terminations/", {"ordering": "-seconds"}),
        (f"/nodes/{CLUSTER}/{objects.node_name(7)}/", {"what_if": "drain"}),
        ("/versions/", {"pool": POOL}),
        ("/versions/", {"plan": POOL, "batch": "10"}),
    ]


def add_an_upgrade(connection: Any) -> None:
    """Make a pool of 500 nodes. The 400 that have the newer kubelet got it in place, in the last 20 hours."""
    connection.execute(
        "UPDATE store_nodeversion SET pool = %s, body = replace(body, pool, %s) WHERE name < %s",
        [POOL, POOL, objects.node_name(500)],
    )
    connection.execute(
        "CREATE TEMP TABLE drained AS SELECT DISTINCT ON (key) id, cluster_id, kind, namespace, name, valid_to"
        f" FROM store_nodeversion WHERE pool = '{POOL}' AND kubelet_version = 'v1.34.3'"
        " AND valid_to < now() - abs(hashtext(name)) % 20 * interval '1 hour' ORDER BY key, valid_to DESC"
    )
    connection.execute(
        "UPDATE store_nodeversion v SET kubelet_version = 'v1.33.6', body = replace(body, 'v1.34.3', 'v1.33.6')"
        " FROM drained d WHERE v.key = 'Node/' || d.name AND v.valid_to <= d.valid_to"
    )
    unset = dict.fromkeys(("container", "by", "change_cause"), "''") | {"superseded_at": "NULL", "steps": "1"}
    for minutes, *texts in (
        (-3, "cordon", "cordoned", "no", "yes"),
        (0, "version", "kubelet version", "v1.33.6", "v1.34.3"),
        (1, "cordon", "cordoned", "yes", "no"),
    ):
        at = f"valid_to + {minutes} * interval '1 minute'"
        change = {column: f"'{text}'" for column, text in zip(("topic", "field", "old", "new"), texts, strict=True)}
        copy_rows(
            connection, "store_changerecord", "drained", **unset, **change, how="'changed'", at=at, recorded_at=at
        )
    connection.execute("VACUUM ANALYZE store_nodeversion, store_changerecord")


def measure(session: requests.Session, url: str) -> tuple[float, float]:
    """The p95 in milliseconds and the size in KB, uncompressed. What takes seconds is asked for less often."""
    times: list[float] = []
    while len(times) < (4 if min(times, default=0) > 2000 else REQUESTS + 2):
        started = time.perf_counter()
        response = session.get(url, timeout=120, allow_redirects=False)
        times.append(1000 * (time.perf_counter() - started))
        if response.status_code != 200:
            raise RuntimeError(f"{url} answered {response.status_code}")
    return quantiles(times[2:], n=20, method="inclusive")[-1], len(response.content) / 1000


def add_teams(connection: Any) -> None:
    connection.execute(
        "UPDATE store_otherversion SET label_text = label_text || 'team=squad-' || substr(name, 6)::int / %s || ','"
        " WHERE kind = 'Namespace' AND name ~ '^team-[0-9]+$'",
        [NAMESPACES_OF_A_TEAM],
    )


def signed_in(instance: Any, *user_command: str) -> requests.Session:
    session = requests.Session()
    link = next(word for word in instance.call("user", *user_command).stdout.split() if "/sign-in/" in word)
    session.get(link, timeout=120)
    return session


def browse(session: requests.Session, site: str, addresses: list[Address], *, rewinds: bool = True) -> None:
    rewound = [{"at": f"{datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M:%SZ}"}] if rewinds else []
    baseline, _ = measure(session, f"{site}/readyz")
    print(f"  {'p95 in ms':<72}{'KB':>6}{'now':>9}{'rewound' if rewinds else '':>9}")
    times, largest, too_slow = [], 0.0, 0
    for path, query in addresses:
        moments = [{}] if path == HANDOVER else [{}, *rewound]
        own, sizes = zip(*(measure(session, f"{site}{path}?{urlencode(query | at)}") for at in moments), strict=True)
        address = f"{path}?{urlencode(query)}".removesuffix("?")
        print(f"  {address[:70]:<72}{sizes[0]:>6.0f}{''.join(f'{taken:>9.0f}' for taken in own)}", flush=True)
        times += own
        target = max(TARGET_MS, *(ms * (name in query) for name, ms in _OWN_TARGETS_MS.items()))
        too_slow += sum(taken > target for taken in own)
        largest = max(largest, sizes[0])
    report("median p95", median(times), "ms")
    report("median p95 / that of /readyz", median(times) / baseline, "x")
    report("slowest p95", max(times), "ms")
    report(f"of {len(times)} addresses, over {TARGET_MS} ms (a what-if 500, a plan 10 s)", too_slow, most=0)
    report("largest answer", largest, "KB", 500)


def polled(folder: Path, database: str, dead_nodes: int, nodes: int = NODES) -> Any:
    with Replay(folder, nodes) as replay:
        instance = Instance(folder, KUBECONFIG=replay.kubeconfig, DATABASE_URL=database)
        with MeasuredWorker(instance.environment) as worker:
            worker.do("poll")
            replay.order(kill=dead_nodes)
            worker.do("poll")
            worker.do("alerts")
    return instance


@contextmanager
def serving(instance: Any) -> Iterator[None]:
    # Nothing polls from here on, and the cluster must not turn stale or blind.
    instance.configure({"poll_interval": "1h", "rules": {"cluster-blind": {"enabled": False}}})
    instance.environment["KUBEVITALS_BASE_URL"] = instance.url
    web = instance.start("web", "--port", instance.port)
    try:
        eventually(lambda: is_listening(instance.port))
        yield
    finally:
        web.stop()


def browse_as_a_viewer(instance: Any, name: str, teams: range, *, rewinds: bool = True) -> None:
    print(f"The main pages for a viewer of {len(teams) * NAMESPACES_OF_A_TEAM} namespaces, through teams")
    viewer = signed_in(instance, "create", name, "--role=viewer", *(f"--team=squad-{team}" for team in teams))
    browse(viewer, instance.url, main_paths(), rewinds=rewinds)


def browse_a_week(instance: Any) -> None:
    with serving(instance):
        admin = signed_in(instance, "link", "admin")
        finding, incident = (
            admin.get(f"{instance.url}/api/v1/{query}", timeout=120).json()["results"][0]["id"]
            for query in ("findings/?state=all", "incidents/?state=open")
        )
        browse(admin, instance.url, paths(finding, incident))
        for name, teams in TEAMS_OF_VIEWERS.items():
            browse_as_a_viewer(instance, name, teams)


def browse_a_storm(instance: Any) -> None:
    print(f"The main pages with {STORM_NODES:,} of those nodes dead, and no history")
    with serving(instance):
        browse(signed_in(instance, "link", "admin"), instance.url, main_paths(), rewinds=False)
        browse_as_a_viewer(instance, "all-teams", ALL_TEAMS, rewinds=False)


def main() -> None:
    print(f"Pages and API lists: {NODES:,} nodes and {NODES * objects.PODS_PER_NODE:,} pods, with a week of history")
    with postgres() as server, scratch_folder() as folder:
        database = server.new_database()
        instance = polled(folder, database, dead_nodes=20)
        with psycopg.connect(database, autocommit=True) as connection:
            for table, rows in add_a_week(connection).items():
                report(f"rows in {table}", rows / 1000, "k")
            add_an_upgrade(connection)
            add_teams(connection)
        browse_a_week(instance)
    with postgres() as server, scratch_folder() as folder:
        database = server.new_database()
        instance = polled(folder, database, dead_nodes=STORM_NODES)
        with psycopg.connect(database, autocommit=True) as connection:
            add_teams(connection)
            # As autovacuum does within minutes.
            connection.execute("VACUUM ANALYZE")
        browse_a_storm(instance)
