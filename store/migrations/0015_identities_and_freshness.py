from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0014_drop_deletion_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="accepted",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="address",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="overdue_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="polled_context",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="seen_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="stranger",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="cluster",
            name="watch_proofs",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="workerslot",
            name="clusters",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="replaced_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="workerslot",
            name="dropped",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="workerslot",
            name="is_of_run",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="gap",
            name="reason",
            field=models.TextField(
                choices=[
                    ("not-polled", "The cluster was not polled"),
                    ("relisted", "The API server no longer had the changes"),
                    ("rebuilt", "The cluster was rebuilt, restored or replaced"),
                    ("watch-behind", "A watch did not deliver the changes"),
                ]
            ),
        ),
    ]
