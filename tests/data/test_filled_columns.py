"""Columns that are newer than a release are filled in for the rows that it stored."""

import sqlite3
from contextlib import closing

import pytest

from tests.data.conftest import MANIFESTS


def query(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.mark.parametrize("release", MANIFESTS[:1], indirect=True, ids=["release-0.1"])
def test_stored_rows_get_the_new_columns(release, install):
    instance = install()
    database = release.unpack(instance.database)
    messages = {
        ("a@example.com", "[CRITICAL] prod: Node"): ("mail", "critical"),
        ("webhook:chat", "[WARNING] prod: [CRITICAL]"): ("webhook", "warning"),
        ("webhook@example.com", "Resolved: prod: Node"): ("mail", ""),
    }
    for number, (recipient, subject) in enumerate(messages):
        query(
            database,
            "INSERT INTO alerts_message (message_id, recipient, subject, kind, cluster, text, html, [references],"
            " created_at, state, due_at, attempts, error)"
            " VALUES (?, ?, ?, 'alarm', 'new', '', '', '[]', '2026-01-01', 'sent', '2026-01-01', 1, '')",
            *(number, recipient, subject),
        )
    specs = {
        '{"affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{}]}}}': (1, 0),
        '{"containers":[{"name":"app","ports":[{"hostPort":80}]}]}': (0, 1),
        '{"containers":[{"name":"hostPort"}]}': (0, 0),
    }
    pods = [pk for (pk,) in query(database, "SELECT id FROM store_podversion ORDER BY id LIMIT 3")]
    for pk, spec in zip(pods, specs, strict=True):
        query(database, "UPDATE store_podversion SET body = ? WHERE id = ?", f'{{"spec":{spec}}}', pk)

    instance.succeed("migrate")

    filled = query(database, "SELECT channel, severity FROM alerts_message WHERE cluster = 'new' ORDER BY id")
    assert filled == list(messages.values())
    filled = query(database, "SELECT repels_others, holds_host_port FROM store_podversion ORDER BY id LIMIT 3")
    assert filled == list(specs.values())


@pytest.mark.parametrize("release", MANIFESTS[1:2], indirect=True, ids=["release-0.2"])
def test_an_incident_that_was_lowered_is_known_to_have_been_critical(release, install):
    instance = install()
    database = release.unpack(instance.database)
    critical = query(database, "SELECT id FROM alerts_incidentrecord WHERE severity = 'critical' ORDER BY id")
    query(database, "UPDATE alerts_incidentrecord SET severity = 'warning', notices = '{}'")

    instance.succeed("migrate")

    assert critical
    assert query(database, "SELECT id FROM alerts_incidentrecord WHERE critical_at IS NOT NULL ORDER BY id") == critical
