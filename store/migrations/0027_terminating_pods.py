"""So that the terminating pods of a storm are listed and counted without reading them."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0026_groups_by_namespace"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True), ("deletion_at__isnull", False)),
                fields=["deletion_at", "key", "cluster", "namespace"],
                name="podversion_terminating",
            ),
        ),
    ]
