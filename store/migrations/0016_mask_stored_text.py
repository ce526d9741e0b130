"""Mask the credentials in stored events, statuses, findings and ledgers."""

from typing import Any

from django.db import migrations

from store.upkeep.masking import in_json, in_values, mask_rows

_TEXT_COLUMNS = {
    "EvictionRecord": ("message",),
    "ProbeFailureRecord": ("message",),
    "ChangeRecord": ("old", "new", "change_cause"),
    "Cluster": ("error", "missing", "not_checked"),
}


def _in_remedy(remedy: str) -> str:
    """A command is ours, and may show where a password goes."""
    return "\n".join(step if step.startswith("$ ") else in_values(step) for step in remedy.split("\n"))


def mask(apps: Any, schema_editor: Any) -> None:
    def rows(model: str) -> Any:
        return apps.get_model("store", model).objects.all()

    for kind in ("Node", "Pod", "Workload", "Event", "Other"):
        mask_rows(rows(f"{kind}Version"), body=in_json("message", "output", "kubernetes.io/change-cause"))
    mask_rows(rows("FindingVersion"), summary=in_values, evidence=in_values, facts=in_values, remedy=_in_remedy)
    for model, columns in _TEXT_COLUMNS.items():
        mask_rows(rows(model), **dict.fromkeys(columns, in_values))


class Migration(migrations.Migration):
    dependencies = [("store", "0015_identities_and_freshness")]

    operations = [migrations.RunPython(mask, migrations.RunPython.noop)]
