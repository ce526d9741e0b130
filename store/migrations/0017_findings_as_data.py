"""Give findings a title and marks, and their facts types."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db import migrations, models
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Concat

_BATCH = 1000
_PAST_EVENTS = Q(rule="pod-evicted") | Q(rule="node-down", cause="vanished") | Q(rule="job-failed", kind="Job")
_TIMES = ("counted_from", "failed_at", "killed_at", "killed_before_at", "reported", "shutdown", "since", "up_since")
_TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_TIMES, lambda text: datetime.fromisoformat(text).isoformat()),
    **dict.fromkeys(("breaks_pods", "events", "filled", "impact", "silent"), bool),
    **dict.fromkeys(("stalled", "zones"), str.split),
    "down": lambda text: [each.split("/", 2) for each in text.split()],
    "exit_code": int,
}
_NEW_NAMES = {"impact": "has_impact", "pool": "group_key"}
# The next poll works these out again.
_DROPPED = ("dns", "driver", "largest", "obstacle", "said", "total")
_STALLS = {
    "a volume can't be attached": "attach",
    "a volume can't be mounted": "mount",
    "a volume can't be mapped": "map",
    "a device can't be prepared": "device",
    "the node's network is not ready": "node_network",
    "its network can't be set up": "pod_network",
    "its sandbox can't be created": "sandbox",
    "its cgroup can't be created": "cgroup",
}
# By rule, the facts that were words and are now a `Text`.
_TEXTS = {"probe-failing": ("why", "step"), "running-out": ("sign",), "workload-unavailable": ("harmless",)}


def _typed(facts: dict[str, str], rule: str, namespace: str) -> dict[str, object]:
    """An empty log was read and held nothing. Any other empty fact is as good as none."""
    kept = {name: text for name, text in facts.items() if (text or name == "log") and name not in _DROPPED}
    typed = {_NEW_NAMES.get(name, name): _TYPES.get(name, str)(text) for name, text in kept.items()}
    if rule == "pod-pending" and (stall := _STALLS.get(str(typed.pop("why", "")))):
        typed["stall"] = stall
    return typed | {name: [[["quote", kept[name], namespace]]] for name in _TEXTS.get(rule, ()) if name in kept}


def convert(apps: Any, schema_editor: Any) -> None:
    findings = apps.get_model("store", "FindingVersion").objects
    name = Case(When(Q(kind="Pod") & ~Q(workload_name=""), then=F("workload_name")), default=F("name"))
    namespace = Case(When(namespace="", then=F("namespace")), default=_text(F("namespace"), Value("/")))
    findings.update(title=_text(namespace, name, Value(": "), F("rule"), Value(" ("), F("cause"), Value(")")))
    findings.filter(_PAST_EVENTS).update(is_past_event=True)
    findings.filter(rule="workload-unavailable", cause="no-replicas").update(is_outage=True)
    rows, last = findings.order_by("pk").values_list("pk", "facts", "rule", "namespace"), 0
    while batch := list(rows.filter(pk__gt=last)[:_BATCH]):
        changed = [findings.model(pk=pk, facts=_typed(*fields)) for pk, *fields in batch if fields[0]]
        findings.bulk_update(changed, ["facts"], batch_size=100)
        last = batch[-1][0]


def _text(*parts: Any) -> Concat:
    return Concat(*parts, output_field=models.TextField())


class Migration(migrations.Migration):
    dependencies = [("store", "0016_mask_stored_text")]

    operations = [
        migrations.AddField("findingversion", "backed_by", models.TextField(db_default="", default="")),
        migrations.AddField("findingversion", "is_outage", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("findingversion", "is_past_event", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("findingversion", "marks", models.TextField(db_default="", default="")),
        migrations.AddField("findingversion", "title", models.TextField(db_default="", default="")),
        migrations.RunPython(convert),
    ]
