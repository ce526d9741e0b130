"""SQLite's indexes for `store.queries.dialects.valid_at`. A migration that rebuilds a table must add them again."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

CONDITIONS = {"nodeversion": "", "podversion": "", "workloadversion": "", "findingversion": "WHERE resolved_at IS NULL"}
COLUMNS = "cluster_id, COALESCE(valid_to, '9999'), valid_from"


def apply(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for table, condition in CONDITIONS.items() if editor.connection.vendor == "sqlite" else ():
        editor.execute(f"CREATE INDEX {table}_interval ON store_{table} ({COLUMNS}) {condition}")


def undo(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for table in CONDITIONS if editor.connection.vendor == "sqlite" else ():
        editor.execute(f"DROP INDEX {table}_interval")


class Migration(migrations.Migration):
    dependencies = [("store", "0024_indexes_for_pages")]
    operations = [migrations.RunPython(apply, undo)]
