"""Give findings a `detail` and a `group`, and work out the group of those that are stored."""

from hashlib import blake2b
from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_ROWS_AT_ONCE = 5000
_COLUMNS = ("finding_id", "rule", "severity", "kind", "namespace", "name", "workload_kind", "workload_name")
# As info, these are no part of their workload's incident.
_ASIDE = ("pod-evicted", "probe-risk", "static-pod-unprotected")


def _fill_groups(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """A copy of `health.engine.grouping` as it is now, since a migration must not change when that does."""
    update = 'UPDATE store_findingversion SET "group" = %s WHERE id = %s'
    for cluster_id, cluster in apps.get_model("store", "Cluster").objects.values_list("pk", "name"):
        versions = apps.get_model("store", "FindingVersion").objects.filter(cluster=cluster_id).order_by("pk")
        rows = versions.values("pk", "caused_by", "facts__pool", *_COLUMNS)
        # An old version's root is taken in its latest state.
        roots = rows.filter(finding_id__in=versions.order_by().values("caused_by"))
        latest = {row["finding_id"]: row for row in roots.iterator()}
        done = 0
        while batch := list(rows.filter(pk__gt=done)[:_ROWS_AT_ONCE]):
            with editor.connection.cursor() as cursor:
                cursor.executemany(update, [(_group_of(cluster, _top_of(row, latest)), row["pk"]) for row in batch])
            done = batch[-1]["pk"]


def _top_of(row: dict[str, Any], latest: dict[str, dict[str, Any]]) -> dict[str, Any]:
    passed = {row["finding_id"]}
    while row["caused_by"] in latest and row["caused_by"] not in passed:
        passed.add(row["caused_by"])
        row = latest[row["caused_by"]]
    return row


def _group_of(cluster: str, top: dict[str, Any]) -> str:
    if top["facts__pool"]:
        subject = f"{top['rule']}/{top['facts__pool']}"
    elif top["workload_name"] and top["kind"] != "Node":
        subject = f"{top['workload_kind']}/{top['namespace']}/{top['workload_name']}"
    elif top["namespace"]:
        subject = f"{top['kind']}/{top['namespace']}/{top['name']}"
    else:
        subject = top["finding_id"]
    if top["severity"] == "info" and top["rule"] in _ASIDE:
        subject = f"{top['rule']}/{subject}"
    return blake2b(f"{cluster}\0{subject}".encode(errors="replace"), digest_size=10).hexdigest()


class Migration(migrations.Migration):
    dependencies = [("store", "0002_postgresql_storage")]
    operations = [
        migrations.AddField("findingversion", "detail", models.TextField(db_default="", default="")),
        migrations.AddField("findingversion", "group", models.TextField(db_default="", default="")),
        migrations.RunPython(_fill_groups, migrations.RunPython.noop),
        migrations.AddIndex("findingversion", models.Index(fields=["group"], name="finding_group")),
    ]
