"""Indexes that keep the pages quick with a long history."""

import django.db.models.expressions
import django.db.models.lookups
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def _index_findings(editor: BaseDatabaseSchemaEditor, condition: str) -> None:
    """A resolved finding's last version never ends, so nearly all that are valid at any moment are resolved."""
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP INDEX findingversion_interval")
        period = "gist (tstzrange(valid_from, valid_to))"
        editor.execute(f"CREATE INDEX findingversion_interval ON store_findingversion USING {period} {condition}")


def _index_open_findings(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    _index_findings(editor, "WHERE resolved_at IS NULL")


def _index_all_findings(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    _index_findings(editor, "")


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0011_worker_slots"),
    ]

    operations = [
        migrations.RunPython(_index_open_findings, _index_all_findings),
        migrations.RemoveIndex(
            model_name="podversion",
            name="podversion_node",
        ),
        migrations.RemoveIndex(
            model_name="podversion",
            name="podversion_workload",
        ),
        migrations.RemoveIndex(
            model_name="podversion",
            name="podversion_trouble",
        ),
        migrations.AddIndex(
            model_name="changerecord",
            index=models.Index(condition=models.Q(("topic", "revision")), fields=["at"], name="change_rollout"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["name"], name="podversion_name", opclasses=["text_pattern_ops"]),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["node", "valid_to", "valid_from"], name="podversion_node"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                fields=["namespace", "workload_name", "valid_to", "valid_from"], name="podversion_workload"
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("repels_others", True)),
                fields=["valid_to", "valid_from"],
                name="podversion_repelling",
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("ready", False), ("deletion_at__isnull", False), _connector="OR"),
                fields=["valid_to", "valid_from"],
                name="podversion_trouble",
            ),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["seconds", "at"], name="termination_length"),
        ),
        migrations.AddIndex(
            model_name="evictionrecord",
            index=models.Index(condition=models.Q(("workload_name", "")), fields=["at"], name="evictionrecord_bare"),
        ),
        migrations.AddIndex(
            model_name="probefailurerecord",
            index=models.Index(
                condition=models.Q(("workload_name", "")), fields=["at"], name="probefailurerecord_bare"
            ),
        ),
        migrations.AddIndex(
            model_name="restartrecord",
            index=models.Index(condition=models.Q(("workload_name", "")), fields=["at"], name="restartrecord_bare"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(condition=models.Q(("workload_name", "")), fields=["at"], name="terminationrecord_bare"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(
                condition=models.Q(
                    django.db.models.lookups.Exact(
                        django.db.models.expressions.CombinedExpression(models.F("id"), "%%", models.Value(17)), 0
                    )
                ),
                fields=["at", "recorded_at", "cluster", "kubelet_version", "seconds"],
                name="termination_sample",
            ),
        ),
    ]
