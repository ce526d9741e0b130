"""What release 0.2 knew of downtime is in the ledger after the upgrade, and each loss is there once."""

import json

import pytest

from tests.data.conftest import MANIFESTS
from tests.data.test_filled_columns import query

STORIES = """
import json
from kubevitals.runtime.startup import start_django
start_django()
from alerts.history.story import story_of
from alerts.models import IncidentRecord
from store.accounts.viewer import COMMAND_LINE
from store.queries.viewpoint import Viewpoint
stories = [story_of(each, Viewpoint(COMMAND_LINE)) for each in IncidentRecord.objects.filter(pk__in=("one", "two"))]
print(json.dumps({s.incident.pk: [f"{s.span.end:%T}", *(loss.sentence for loss in s.losses)] for s in stories}))
"""


def spell(start, end, available):
    return {"start": f"2026-01-01T{start}Z", "end": f"2026-01-01T{end}Z", "available": available, "desired": 2}


@pytest.mark.parametrize("release", MANIFESTS[1:2], indirect=True, ids=["release-0.2"])
def test_an_ended_incident_keeps_its_impact_and_an_alarm_its_time(release, install):
    instance = install()
    database = release.unpack(instance.database)
    ((cluster,),) = query(database, "SELECT min(id) FROM store_cluster WHERE NOT demo")
    impacts = {
        "one": ("10:00:00", [spell("10:00:00", "10:01:00", 0), spell("10:01:00", "10:02:00", 1)]),
        "two": ("10:01:00", [spell("10:01:00", "10:02:30", 1)]),
    }
    for name, (opened, spells) in impacts.items():
        loss = {"cluster_id": cluster, "kind": "Deployment", "namespace": "old", "name": "web", "spells": spells}
        query(
            database,
            "INSERT INTO alerts_incidentrecord (id, [group], cluster_id, opened_at, impact, quiet_since, ended_at, key,"
            " finding_id, rule, title, severity, alarm_count, standing, notices)"
            " VALUES (?, ?, ?, ?, ?, '2026-01-01 10:03:00', '2026-01-01 10:04:20', '', '', '', '', 'warning', 1,"
            " 'told', '{}')",
            *(name, name, cluster, f"2026-01-01 {opened}", json.dumps([loss])),
        )
    dead = "SELECT DISTINCT name FROM store_findingversion WHERE rule = 'node-down' AND severity != 'info'"
    lasting = f"{dead} AND resolved_at IS NULL AND valid_to IS NOT NULL"

    instance.succeed("migrate")

    assert json.loads(instance.python("-c", STORIES)) == {
        "one": ["10:03:00", "Deployment old/web was down for 60 s and short for 60 s (at worst 1 of 2)."],
        "two": ["10:03:00", "Deployment old/web was short for 30 s (at worst 1 of 2)."],
    }
    in_ledger = query(database, "SELECT name FROM store_downtimespell WHERE kind = 'Node' AND [end] > start")
    assert set(in_ledger) >= set(query(database, lasting)) != set()
