"""Through this index, a rewound query read every version that was ever terminating. `podversion_trouble` serves."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0013_kubelet_index"),
    ]

    operations = [
        migrations.RemoveIndex(model_name="podversion", name="podversion_deletion"),
    ]
