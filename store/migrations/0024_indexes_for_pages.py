"""Indexes for storms, searches, rewinds and readers who are limited to some namespaces."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0023_changes_by_kind"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="downtimespell",
            name="downtime_end",
        ),
        migrations.RemoveIndex(
            model_name="findingversion",
            name="finding_open",
        ),
        migrations.RemoveIndex(
            model_name="nodeversion",
            name="nodeversion_history",
        ),
        migrations.RemoveIndex(
            model_name="terminationrecord",
            name="terminationrecord_time",
        ),
        migrations.RemoveIndex(
            model_name="workloadversion",
            name="workloadversion_owner",
        ),
        migrations.AddIndex(
            model_name="downtimespell",
            index=models.Index(fields=["cluster", "end", "start"], name="downtime_end"),
        ),
        migrations.AddIndex(
            model_name="downtimespell",
            index=models.Index(fields=["start"], name="downtime_start"),
        ),
        migrations.AddIndex(
            model_name="downtimespell",
            index=models.Index(condition=models.Q(("available", 0)), fields=["end"], name="downtime_down"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True), ("resolved_at__isnull", True)),
                fields=["cluster", "severity_rank", "kind", "rule", "cause"],
                name="finding_open",
            ),
        ),
        migrations.AddIndex(
            model_name="nodeversion",
            index=models.Index(
                fields=["key", "valid_from"], name="nodeversion_history", opclasses=["text_pattern_ops", ""]
            ),
        ),
        migrations.AddIndex(
            model_name="nodeversion",
            index=models.Index(
                condition=models.Q(("silent_since__isnull", False), ("state", "unreachable"), _connector="OR"),
                fields=["valid_to", "valid_from"],
                name="nodeversion_silent",
            ),
        ),
        migrations.AddIndex(
            model_name="probefailurerecord",
            index=models.Index(fields=["namespace", "at"], name="probefailure_namespace"),
        ),
        migrations.AddIndex(
            model_name="restartrecord",
            index=models.Index(fields=["namespace", "at"], name="restart_namespace"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["cluster", "at", "recorded_at"], name="terminationrecord_time"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["namespace", "at"], name="termination_namespace"),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(fields=["name"], name="workloadversion_name", opclasses=["text_pattern_ops"]),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(
                fields=["namespace", "owner_name"],
                name="workloadversion_owner",
                opclasses=["text_pattern_ops", "text_pattern_ops"],
            ),
        ),
    ]
