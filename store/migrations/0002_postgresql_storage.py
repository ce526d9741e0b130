"""What only PostgreSQL has, to keep a large cluster's lists quick."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# Each change, and how to undo it.
CHANGES = {
    # For `store.queries.dialects.valid_at`.
    f"CREATE INDEX {table}_interval ON store_{table} USING gist (tstzrange(valid_from, valid_to))": (
        f"DROP INDEX {table}_interval"
    )
    for table in ("nodeversion", "podversion", "workloadversion", "findingversion")
} | {
    # This moves the bodies out of the table, so that a search or a sort reads a quarter of the pages.
    "ALTER TABLE store_podversion SET (toast_tuple_target = 512)": (
        "ALTER TABLE store_podversion RESET (toast_tuple_target)"
    )
}


def apply(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in CHANGES if editor.connection.vendor == "postgresql" else ():
        editor.execute(statement)


def undo(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in CHANGES.values() if editor.connection.vendor == "postgresql" else ():
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("store", "0001_initial")]
    operations = [migrations.RunPython(apply, undo)]
