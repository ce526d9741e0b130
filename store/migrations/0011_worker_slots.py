from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0010_usage_and_restarts"),
    ]

    operations = [
        migrations.CreateModel(
            name="WorkerSlot",
            fields=[
                ("number", models.IntegerField(primary_key=True, serialize=False)),
                ("seen_at", models.DateTimeField(null=True)),
                ("joined_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="cluster",
            name="worker",
            field=models.IntegerField(null=True),
        ),
    ]
