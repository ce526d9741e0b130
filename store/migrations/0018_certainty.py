"""Say how sure each finding is of its cause."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0017_findings_as_data")]

    operations = [migrations.AddField("findingversion", "certainty", models.TextField(db_default="", default=""))]
