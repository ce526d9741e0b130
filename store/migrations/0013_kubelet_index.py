"""The index that finds the rare kubelet versions among many terminations."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0012_indexes_by_period"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["kubelet_version", "at"], name="termination_kubelet"),
        ),
    ]
