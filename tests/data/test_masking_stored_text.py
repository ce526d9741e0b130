"""What an earlier release stored with a credential in it is masked by the upgrade, and still loads."""

import html
import json

import pytest

from tests.data.conftest import MANIFESTS
from tests.data.test_filled_columns import query

SAID = 'sent {"token": "planted-1"} to amqp://app:planted-2@mq'
MASKED = 'sent {"token": "***"} to amqp://app:***@mq'
COMMAND = "$ kubectl create secret generic db --from-literal=password=VALUE"


def as_stored(text):
    """By table, what one row of it holds."""

    def body(**fields):
        return {"body": json.dumps({"metadata": {"name": "a"}, **fields}, separators=(",", ":"))}

    conditions = {"conditions": [{"message": text}]}
    statuses = {"containerStatuses": [{"lastState": {"terminated": {"output": text}}}]}
    finding = {"summary": text, "evidence": json.dumps([text]), "facts": json.dumps({"log": text})}
    return [
        ("store_eventversion", body(message=text)),
        ("store_podversion", body(status=statuses)),
        *((f"store_{kind}version", body(status=conditions)) for kind in ("node", "workload", "other")),
        ("store_findingversion", finding | {"remedy": f"{text}\n{COMMAND}"}),
        ("store_evictionrecord", {"message": text}),
        ("store_probefailurerecord", {"message": text}),
        ("store_cluster", {"error": text}),
        ("alerts_incidentrecord", {"title": text}),
        ("alerts_message", {"subject": text, "text": text, "html": f'<p class="a">{html.escape(text)}</p>'}),
        ("alerts_message", {"recipient": "webhook:a", "text": json.dumps({"incidents": [{"evidence": [text]}]})}),
    ]


@pytest.mark.parametrize("release", MANIFESTS[:2], indirect=True, ids=lambda manifest: manifest.stem)
def test_stored_credentials_are_masked_and_leave_no_trace_in_the_file(release, install):
    instance = install()
    database = release.unpack(instance.database)
    rows = []
    for table, values in as_stored(SAID):
        pk = next(pk for (pk,) in query(database, f"SELECT id FROM {table}") if (table, pk) not in rows)
        rows.append((table, pk))
        query(database, f"UPDATE {table} SET {' = ?, '.join(values)} = ? WHERE id = ?", *values.values(), pk)
    if "channel" in release.manifest["tables"]["alerts.Message"]["columns"]:
        query(database, "UPDATE alerts_message SET channel = 'webhook' WHERE recipient = 'webhook:a'")

    instance.succeed("migrate")

    for (table, pk), (_, values) in zip(rows, as_stored(MASKED), strict=True):
        assert query(database, f"SELECT {', '.join(values)} FROM {table} WHERE id = ?", pk) == [tuple(values.values())]
    assert b"planted" not in b"".join(path.read_bytes() for path in database.parent.glob("*.sqlite3*"))
    assert instance.inventory()["decoded"]["objects"] == release.manifest["decoded"]["objects"]
