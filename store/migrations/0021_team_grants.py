"""Let users and tokens be limited to teams."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0020_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="profile",
            name="teams",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="token",
            name="teams",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddIndex(
            model_name="otherversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True)), fields=["kind"], name="otherversion_kind"
            ),
        ),
    ]
