"""Terminating pods are listed without being read, and the order of findings costs less to keep."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0026_groups_by_namespace"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="findingversion",
            name="finding_order",
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True)), fields=["-severity_rank"], name="finding_order"
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True), ("deletion_at__isnull", False)),
                fields=["deletion_at", "key", "cluster", "namespace"],
                name="podversion_terminating",
            ),
        ),
    ]
