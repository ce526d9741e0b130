"""Releases up to 0.2 stored a finding's facts as strings, and its texts without marks."""

import json

import pytest

from tests.data.conftest import MANIFESTS
from tests.data.test_filled_columns import query

READ = """
import json, msgspec
from kubevitals.runtime.startup import start_django
start_django()
from store.models import FindingVersion
from store.scope.grants import Scope
from store.scope.rows import restricted
rows = FindingVersion.objects.filter(name__startswith="old-").order_by("name")
limited = restricted(rows, Scope(None, frozenset({"shop"})))
print(msgspec.json.encode([[each.as_finding() for each in readable] for readable in (rows, limited)]).decode())
"""
NOON = "2030-01-01T12:00:00Z"
# A rule, its facts as they were stored, and as they are read.
FACTS = [
    (
        "node-down",
        {"ready": "True", "silent": "yes", "counted_from": "2030-01-01 12:00:00+00:00", "impact": "Down: …"}
        | {"down": "Deployment/shop/cart StatefulSet/db/pg"},
        {"ready": "True", "silent": True, "counted_from": NOON, "has_impact": True}
        | {"down": [["Deployment", "shop", "cart"], ["StatefulSet", "db", "pg"]]},
    ),
    (
        "probe-failing",
        {"killed_at": "2030-01-01T12:00:00+00:00", "killed_before_at": "", "exit_code": "0", "why": "slow", "step": ""},
        {"killed_at": NOON, "exit_code": 0, "why": [[["quote", "slow", "shop"]]]},
    ),
    ("container-failing", {"uid": "1", "message": "", "log": ""}, {"uid": "1", "log": ""}),
    ("volume-stuck", {"driver": "csi.example", "pool": "csi.example"}, {"group_key": "csi.example"}),
    ("mass-heartbeat-loss", {"zones": "a b"}, {"zones": ["a", "b"]}),
    ("quota-exhausted", {"pool": "1", "filled": "by terminating pods"}, {"group_key": "1", "filled": True}),
    ("running-out", {"sign": "It was killed."}, {"sign": [[["quote", "It was killed.", "shop"]]]}),
    ("workload-unavailable", {"excuse": "", "harmless": "", "dns": "dated"}, {}),
    ("pod-pending", {"why": "a volume can't be mounted", "said": "1", "obstacle": "[]"}, {"stall": "mount"}),
    ("pod-evicted", {}, {}),
]


@pytest.mark.parametrize("release", MANIFESTS[:2], indirect=True, ids=lambda manifest: manifest.stem)
def test_stored_findings_get_typed_facts_and_a_title(release, install):
    instance = install()
    database = release.unpack(instance.database)
    rows = query(database, "SELECT id FROM store_findingversion WHERE remedy != '' ORDER BY id")
    for number, ((pk,), (rule, facts, _)) in enumerate(zip(rows, FACTS, strict=False)):
        columns = "name = ?, rule = ?, facts = ?, cause = 'any', kind = 'Pod', namespace = 'shop', workload_name = ''"
        values = (f"old-{number}", rule, json.dumps(facts), pk)
        query(database, f"UPDATE store_findingversion SET {columns} WHERE id = ?", *values)

    instance.succeed("migrate")

    whole, limited = json.loads(instance.python("-c", READ))
    assert [each["facts"] for each in whole] == [typed for *_, typed in FACTS]
    assert [each["rule"] for each in whole if each["is_past_event"]] == ["pod-evicted"]
    assert whole[0]["title"] == "shop/old-0: node-down (any)"
    assert all(each["remedy"] and each["summary"] != each["title"] for each in whole)
    assert [(each["summary"], each["evidence"], each["remedy"]) for each in limited] == [
        (each["title"], [], "") for each in whole
    ]
