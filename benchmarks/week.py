"""Give a stored cluster a week of history in SQL: polling for that long would take a week.

Every pod is replaced once a day, in four versions. Nodes and workloads change accordingly.
"""

from typing import Any

DAYS = 7
# Each object's versions begin at a different time of the day.
SPREAD = "(abs(hashtext(key)) % 86400) * interval '1 second'"
VERSIONS_A_DAY = {"store_podversion": 4, "store_nodeversion": 24, "store_workloadversion": 2}
LEDGER_ROWS = {
    "store_evictionrecord": 20_000,
    "store_probefailurerecord": 200_000,
    "store_restartrecord": 100_000,
    "store_terminationrecord": 1_000_000,
}
# As `benchmarks.usage` finds: how many steps of each length, in seconds, one object has after a week.
USAGE_STEPS = {1500: 14, 3600: 72, 21600: 16}


def copy_rows(connection: Any, table: str, source: str, **replaced: str) -> None:
    listing = "SELECT column_name FROM information_schema.columns WHERE table_name = %s AND is_identity = 'NO'"
    columns = [name for (name,) in connection.execute(listing, [table])]
    values = ", ".join(replaced.get(column, f'"{column}"') for column in columns)
    names = ", ".join(f'"{column}"' for column in columns)
    connection.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {source}")


def add_a_week(connection: Any) -> dict[str, int]:
    connection.execute("SET work_mem = '512MB'; SET maintenance_work_mem = '512MB'; SET synchronous_commit = off")
    for table, per_day in VERSIONS_A_DAY.items():
        _add_versions(connection, table, per_day)
    _add_ledgers(connection)
    _add_incidents(connection)
    _add_downtime(connection)
    _add_changes(connection)
    _add_usage(connection)
    minutes = f"(SELECT * FROM store_sample LIMIT 1) s, generate_series(1, {DAYS * 1440}) n"
    copy_rows(connection, "store_sample", minutes, at="at - n * interval '1 minute'")
    connection.execute("UPDATE store_cluster SET watched_since = now() - interval '8 days'")
    connection.execute("VACUUM ANALYZE")
    connection.execute("CHECKPOINT")
    tables = [*VERSIONS_A_DAY, *LEDGER_ROWS, "store_findingversion", "store_changerecord", "store_usagestep"]
    tables += ["alerts_incidentrecord", "store_downtimespell"]
    return {table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}


def _add_versions(connection: Any, table: str, per_day: int) -> None:
    """Rows go in by time, as polls would write them. Indexes are built afterwards, which is quicker."""
    listing = "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = %s AND indexname NOT LIKE '%%pkey'"
    indexes = connection.execute(listing, [table]).fetchall()
    for name, _ in indexes:
        connection.execute(f"DROP INDEX {name}")
    (options,) = connection.execute("SELECT reloptions FROM pg_class WHERE relname = %s", [table]).fetchone()
    storage = f"WITH ({', '.join(options)})" if options else ""
    connection.execute(
        f"CREATE TEMP TABLE present {storage} AS SELECT * FROM {table} WHERE valid_to IS NULL ORDER BY {SPREAD} DESC"
    )
    connection.execute(f"TRUNCATE {table}")
    step = f"interval '{86400 // per_day} seconds'"
    began = f"valid_from - {SPREAD} / {per_day}"
    for back in range(DAYS * per_day, 0, -1):
        validity = {"valid_from": f"{began} - {back} * {step}", "valid_to": f"{began} - {back - 1} * {step}"}
        life = back // per_day
        renamed = {name: f"{name} || '-{life}'" for name in ("key", "name", "uid")} if life and "pod" in table else {}
        # One pod in a hundred keeps its name, so that a pod's page can be rewound too.
        renamed = {
            name: f"CASE WHEN workload_name LIKE '%00' THEN {name} ELSE {new} END" for name, new in renamed.items()
        }
        copy_rows(connection, table, "present", **validity, **renamed)
    copy_rows(connection, table, "present", valid_from=began)
    connection.execute("DROP TABLE present")
    for _, definition in indexes:
        connection.execute(definition)


def _add_ledgers(connection: Any) -> None:
    details = {
        "eviction_id": "md5(n || uid)",
        "cause": "(ARRAY['api', 'node-pressure', 'preemption'])[1 + id % 3]",
        "probe": "(ARRAY['readiness', 'liveness'])[1 + id % 2]",
        "count": "3",
        "seconds": "id % 30",
        "grace_seconds": "30",
        "is_exact": "true",
        "kubelet_version": "(ARRAY['v1.33.6', 'v1.34.3'])[1 + id % 2]",
        "runtime_version": "'containerd://2.1.4'",
    } | dict.fromkeys(("reason", "message", "container"), "'benchmark'")
    for table, rows in LEDGER_ROWS.items():
        at = f"now() - n * interval '1 day' + {SPREAD}"
        pods = f"(SELECT * FROM store_podversion WHERE valid_to IS NULL LIMIT {rows // DAYS}) p"
        source = f"{pods}, generate_series(1, {DAYS}) n ORDER BY {at}"
        copy_rows(connection, table, source, **details, at=at, recorded_at=at, requested_at=at)


def _add_incidents(connection: Any) -> None:
    """The open findings have been open all week, and ten times as many have come and gone."""
    connection.execute(
        "UPDATE store_findingversion SET valid_from = valid_from - interval '7 days' WHERE valid_to IS NULL"
    )
    ended = "valid_from + n * interval '16 hours'"
    began = f"{ended} - interval '1 hour'"
    renamed = {name: f'left(md5(n || "{name}"), 20)' for name in ("finding_id", "group", "caused_by")}
    renamed["caused_by"] = f"CASE WHEN caused_by = '' THEN '' ELSE {renamed['caused_by']} END"
    connection.execute("CREATE TEMP TABLE open AS SELECT * FROM store_findingversion WHERE valid_to IS NULL")
    for state in ({"valid_from": began, "valid_to": ended}, {"valid_from": ended, "resolved_at": ended}):
        copy_rows(
            connection, "store_findingversion", "open, generate_series(1, 10) n", opened_at=began, **renamed | state
        )
    connection.execute("UPDATE alerts_incidentrecord SET opened_at = opened_at - interval '7 days'")
    over = "opened_at + n * interval '16 hours'"
    copy_rows(
        connection,
        "alerts_incidentrecord",
        "alerts_incidentrecord, generate_series(1, 10) n",
        id="left(md5(n || id), 20)",
        opened_at=f"{over} - interval '1 hour'",
        began_at=f"{over} - interval '1 hour'",
        ended_at=over,
        closed_at=over,
        **{name: renamed[name] for name in ("finding_id", "group")},
    )


def _add_downtime(connection: Any) -> None:
    """Each new version of a Deployment has left it short for half a minute, and one in fifty down."""
    copy_rows(
        connection,
        "store_downtimespell",
        "store_workloadversion WHERE kind = 'Deployment' ORDER BY valid_from",
        start="extract(epoch FROM valid_from)",
        end="extract(epoch FROM valid_from) + 30",
        available="CASE WHEN id % 50 = 0 THEN 0 ELSE desired - 1 END",
        is_watched="true",
        blamed_at="NULL",
        **dict.fromkeys(("outage", "recorded_at", "closed_at"), "valid_from"),
        **dict.fromkeys(("node", "group", "pool", "tenants"), "''"),
    )


def _add_changes(connection: Any) -> None:
    """Each new version of a Deployment is a new image."""
    deployments = "store_workloadversion WHERE kind = 'Deployment' ORDER BY valid_from"
    texts = {"topic": "image", "field": "image", "how": "changed", "container": "app", "by": "helm", "change_cause": ""}
    copy_rows(
        connection,
        "store_changerecord",
        deployments,
        **{column: f"'{text}'" for column, text in texts.items()},
        **{column: f"'registry.example/app:' || left(md5(id || '{column}'), 8)" for column in ("old", "new")},
        at="valid_from",
        recorded_at="valid_from",
        superseded_at="NULL",
        steps="1",
    )


def _add_usage(connection: Any) -> None:
    subjects = " UNION ALL ".join(
        f"SELECT cluster_id, kind, namespace, name FROM {table} WHERE valid_to IS NULL AND kind <> 'ReplicaSet'"
        for table in ("store_nodeversion", "store_workloadversion")
    )
    body = "'[[1500000000,1900000000],[400,900],2560000000,1500,2560000000]'"
    age = sum(seconds * steps for seconds, steps in USAGE_STEPS.items())
    for tier, (seconds, steps) in reversed(list(enumerate(USAGE_STEPS.items()))):
        start = f"extract(epoch FROM now())::bigint - {age} + n * {seconds}"
        source = f"generate_series(0, {steps - 1}) n, ({subjects}) s ORDER BY n"
        step = {"start": start, "seconds": str(seconds), "readings": str(seconds // 1500), "tier": str(tier)}
        copy_rows(connection, "store_usagestep", source, **step, body=body)
        age -= seconds * steps
