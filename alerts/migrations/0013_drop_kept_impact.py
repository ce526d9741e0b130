"""The downtime ledger has it now. PostgreSQL can't alter a table in the transaction that has just filled others."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("alerts", "0012_true_times")]

    operations = [migrations.RemoveField(model_name="incidentrecord", name="impact")]
