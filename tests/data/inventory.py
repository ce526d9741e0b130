"""What a database holds, read through today's models. `python -m tests.data.inventory` prints it as JSON."""

import hashlib
import json
from datetime import date, timedelta

import msgspec
from django.apps import apps

from health.state.recent_past import History
from health.usage.readings import NodeReadings
from kubevitals.runtime.startup import start_django


def tables():
    """For each model, its number of rows and a digest of each column, which pairs every value with its row's id."""
    listed = {}
    for model in apps.get_models(include_auto_created=True):
        rows = sorted(model._base_manager.values(), key=lambda row: row[model._meta.pk.attname])
        columns = {
            field.attname: _digest([(row[model._meta.pk.attname], row[field.attname]) for row in rows])
            for field in model._meta.concrete_fields
        }
        listed[model._meta.label] = {"rows": len(rows), "columns": columns}
    return listed


def decoded():
    """Decodes all that is stored in a format of our own, and counts it."""
    from alerts.deciding.state import Incident
    from alerts.models import IncidentRecord
    from store import models
    from store.polls.leases import latest_heartbeats
    from store.polls.rows import TABLES

    memories = models.ClusterMemory.objects.all()
    values = {
        "objects": [version.object for table in set(TABLES.values()) for version in table.objects.all()],
        "node loads": [version.load for version in models.NodeVersion.objects.exclude(load_json="")],
        "findings": [version.as_finding() for version in models.FindingVersion.objects.all()],
        "evictions": [record.as_eviction() for record in models.EvictionRecord.objects.all()],
        "histories": [msgspec.json.decode(memory.history, type=History) for memory in memories],
        "heartbeats": list(latest_heartbeats([memory.pk for memory in memories]).values()),
        "readings": [msgspec.json.decode(row.body, type=NodeReadings) for row in models.NodeReading.objects.all()],
        "incidents": msgspec.convert(list(IncidentRecord.objects.values(*Incident.__struct_fields__)), list[Incident]),
    }
    return {name: len(each) for name, each in values.items()}


def inventory():
    return {"tables": tables(), "decoded": decoded()}


def _digest(values):
    def plain(value):
        if isinstance(value, timedelta):
            return value.total_seconds()
        return value.isoformat() if isinstance(value, date) else bytes(value).hex()

    return hashlib.sha256(json.dumps(values, sort_keys=True, default=plain).encode()).hexdigest()[:16]


if __name__ == "__main__":
    start_django()
    print(json.dumps(inventory()))
