import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("action", models.TextField()),
                ("target", models.TextField()),
                ("detail", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("demo", models.BooleanField(default=False)),
                ("context", models.TextField(default="")),
                ("watched_since", models.DateTimeField(default=django.utils.timezone.now)),
                ("removed_at", models.DateTimeField(null=True)),
                ("polled_at", models.DateTimeField(null=True)),
                ("poll_seconds", models.FloatField(null=True)),
                ("attempted_at", models.DateTimeField(null=True)),
                ("progress_at", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("error_cause", models.TextField(default="")),
                ("error", models.TextField(default="")),
                ("retry_at", models.DateTimeField(null=True)),
                ("claim", models.TextField(default="")),
                ("claimed_until", models.DateTimeField(null=True)),
                ("identity", models.TextField(default="")),
                ("server_version", models.TextField(default="")),
                ("clock_offset_seconds", models.FloatField(default=0)),
                ("api_back_at", models.DateTimeField(null=True)),
                ("cursors", models.JSONField(default=dict)),
                ("missing", models.JSONField(default=dict)),
                ("not_checked", models.JSONField(default=list)),
                ("advice_refreshed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="EventVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("key", models.TextField()),
                ("uid", models.TextField()),
                ("created_at", models.DateTimeField(null=True)),
                ("body", models.TextField()),
                ("about", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="EvictionRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("recorded_at", models.DateTimeField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("uid", models.TextField()),
                ("node", models.TextField()),
                ("workload_kind", models.TextField()),
                ("workload_name", models.TextField()),
                ("eviction_id", models.TextField()),
                ("cause", models.TextField()),
                ("reason", models.TextField()),
                ("message", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="FindingVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("finding_id", models.TextField()),
                ("rule", models.TextField()),
                ("cause", models.TextField()),
                (
                    "severity",
                    models.TextField(choices=[("info", "info"), ("warning", "warning"), ("critical", "critical")]),
                ),
                ("severity_rank", models.SmallIntegerField()),
                ("node", models.TextField()),
                ("workload_kind", models.TextField()),
                ("workload_name", models.TextField()),
                ("since", models.DateTimeField()),
                ("opened_at", models.DateTimeField()),
                ("resolved_at", models.DateTimeField(null=True)),
                ("summary", models.TextField()),
                ("evidence", models.JSONField()),
                ("remedy", models.TextField()),
                ("caused_by", models.TextField()),
                ("facts", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Gap",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                (
                    "reason",
                    models.TextField(
                        choices=[
                            ("not-polled", "The cluster was not polled"),
                            ("relisted", "The API server no longer had the changes"),
                            ("rebuilt", "The cluster was rebuilt or restored"),
                        ]
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="NodeReading",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("node", models.TextField()),
                ("at", models.DateTimeField()),
                ("body", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="NodeVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("key", models.TextField()),
                ("uid", models.TextField()),
                ("created_at", models.DateTimeField(null=True)),
                ("body", models.TextField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("ready", "Ready"),
                            ("silent", "Silent"),
                            ("not-ready", "Not Ready"),
                            ("unreachable", "Unreachable"),
                            ("powered-off", "Powered Off"),
                            ("out-of-service", "Out Of Service"),
                            ("unknown", "Unknown"),
                        ]
                    ),
                ),
                ("silent_since", models.DateTimeField(null=True)),
                ("cordoned", models.BooleanField()),
                ("shutdown_taint", models.TextField()),
                ("zone", models.TextField()),
                ("pool", models.TextField()),
                ("kubelet_version", models.TextField()),
                ("runtime_version", models.TextField()),
                ("kernel_version", models.TextField()),
                ("cpu_capacity", models.BigIntegerField(null=True)),
                ("memory_capacity", models.BigIntegerField(null=True)),
                ("cpu_allocatable", models.BigIntegerField(null=True)),
                ("memory_allocatable", models.BigIntegerField(null=True)),
                ("pods_allocatable", models.BigIntegerField(null=True)),
                ("cpu_requests", models.BigIntegerField(null=True)),
                ("memory_requests", models.BigIntegerField(null=True)),
                ("cpu_limits", models.BigIntegerField(null=True)),
                ("memory_limits", models.BigIntegerField(null=True)),
                ("pod_count", models.IntegerField(null=True)),
                ("terminating_count", models.IntegerField(null=True)),
                ("commitment", models.FloatField(null=True)),
                ("load_json", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="OtherVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("key", models.TextField()),
                ("uid", models.TextField()),
                ("created_at", models.DateTimeField(null=True)),
                ("body", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PodVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("key", models.TextField()),
                ("uid", models.TextField()),
                ("created_at", models.DateTimeField(null=True)),
                ("body", models.TextField()),
                ("node", models.TextField()),
                ("phase", models.TextField()),
                ("status", models.TextField()),
                ("ready", models.BooleanField()),
                ("restarts", models.BigIntegerField()),
                ("deletion_at", models.DateTimeField(null=True)),
                ("workload_kind", models.TextField()),
                ("workload_name", models.TextField()),
                ("cpu_requests", models.BigIntegerField()),
                ("memory_requests", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ProbeFailureRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("recorded_at", models.DateTimeField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("uid", models.TextField()),
                ("node", models.TextField()),
                ("workload_kind", models.TextField()),
                ("workload_name", models.TextField()),
                ("container", models.TextField()),
                ("probe", models.TextField()),
                ("count", models.BigIntegerField()),
                ("message", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Profile",
            fields=[
                (
                    "role",
                    models.TextField(
                        choices=[("viewer", "Viewer"), ("operator", "Operator"), ("admin", "Admin")], default="viewer"
                    ),
                ),
                ("clusters", models.JSONField(blank=True, null=True)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="profile",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("issuer", models.TextField(default="")),
                ("subject", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("seconds", models.IntegerField()),
                ("nodes", models.IntegerField(null=True)),
                ("nodes_down", models.IntegerField(null=True)),
                ("pods", models.IntegerField(null=True)),
                ("pods_pending", models.IntegerField(null=True)),
                ("pods_terminating", models.IntegerField(null=True)),
                ("pods_stuck", models.IntegerField(null=True)),
                ("critical", models.IntegerField(null=True)),
                ("warning", models.IntegerField(null=True)),
                ("lease_age_median", models.IntegerField(null=True)),
                ("lease_age_max", models.IntegerField(null=True)),
                ("cpu_requests", models.BigIntegerField(null=True)),
                ("cpu_allocatable", models.BigIntegerField(null=True)),
                ("memory_requests", models.BigIntegerField(null=True)),
                ("memory_allocatable", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.TextField(unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="TerminationRecord",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("recorded_at", models.DateTimeField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("uid", models.TextField()),
                ("node", models.TextField()),
                ("workload_kind", models.TextField()),
                ("workload_name", models.TextField()),
                ("requested_at", models.DateTimeField()),
                ("seconds", models.FloatField()),
                ("grace_seconds", models.BigIntegerField()),
                ("kubelet_version", models.TextField()),
                ("runtime_version", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.TextField(
                        choices=[("viewer", "Viewer"), ("operator", "Operator"), ("admin", "Admin")], default="viewer"
                    ),
                ),
                ("clusters", models.JSONField(blank=True, null=True)),
                ("name", models.TextField()),
                ("digest", models.TextField(unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("created_by", models.TextField(default="")),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("used_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="WorkloadVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("valid_from", models.DateTimeField()),
                ("valid_to", models.DateTimeField(null=True)),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("label_text", models.TextField()),
                ("key", models.TextField()),
                ("uid", models.TextField()),
                ("created_at", models.DateTimeField(null=True)),
                ("body", models.TextField()),
                ("desired", models.BigIntegerField()),
                ("available", models.BigIntegerField()),
                ("owner_kind", models.TextField()),
                ("owner_name", models.TextField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ClusterMemory",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="memory",
                        serialize=False,
                        to="store.cluster",
                    ),
                ),
                ("history", models.TextField(default="{}")),
                ("heartbeats", models.BinaryField(default=b"")),
            ],
        ),
        migrations.AddConstraint(
            model_name="cluster",
            constraint=models.UniqueConstraint(fields=("name", "demo"), name="cluster_name"),
        ),
        migrations.AddField(
            model_name="eventversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="evictionrecord",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="findingversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="gap",
            name="cluster",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="store.cluster"),
        ),
        migrations.AddField(
            model_name="nodereading",
            name="cluster",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="store.cluster"),
        ),
        migrations.AddField(
            model_name="nodeversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="otherversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="podversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="probefailurerecord",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddConstraint(
            model_name="profile",
            constraint=models.UniqueConstraint(
                condition=models.Q(("issuer", ""), _negated=True), fields=("issuer", "subject"), name="one_identity"
            ),
        ),
        migrations.AddField(
            model_name="sample",
            name="cluster",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="store.cluster"),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="user",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="terminationrecord",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="owner",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="tokens",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="workloadversion",
            name="cluster",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="store.cluster"
            ),
        ),
        migrations.AddIndex(
            model_name="eventversion",
            index=models.Index(fields=["cluster", "valid_from"], name="eventversion_from"),
        ),
        migrations.AddIndex(
            model_name="eventversion",
            index=models.Index(fields=["cluster", "valid_to"], name="eventversion_to"),
        ),
        migrations.AddIndex(
            model_name="eventversion",
            index=models.Index(fields=["about"], name="eventversion_about"),
        ),
        migrations.AddConstraint(
            model_name="eventversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)), fields=("key", "cluster"), name="eventversion_current"
            ),
        ),
        migrations.AddIndex(
            model_name="evictionrecord",
            index=models.Index(fields=["cluster", "at"], name="evictionrecord_time"),
        ),
        migrations.AddIndex(
            model_name="evictionrecord",
            index=models.Index(fields=["at"], name="evictionrecord_at"),
        ),
        migrations.AddIndex(
            model_name="evictionrecord",
            index=models.Index(fields=["name"], name="evictionrecord_pod"),
        ),
        migrations.AddConstraint(
            model_name="evictionrecord",
            constraint=models.UniqueConstraint(fields=("cluster", "eviction_id"), name="eviction_once"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["cluster", "valid_from"], name="findingversion_from"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["cluster", "valid_to"], name="findingversion_to"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["finding_id", "valid_from"], name="finding_timeline"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True), ("resolved_at__isnull", True)),
                fields=["cluster", "severity_rank"],
                name="finding_open",
            ),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True)),
                fields=["-severity_rank", "since", "finding_id"],
                name="finding_order",
            ),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["caused_by"], name="finding_root"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["name"], name="finding_object"),
        ),
        migrations.AddConstraint(
            model_name="findingversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)), fields=("finding_id", "cluster"), name="finding_current"
            ),
        ),
        migrations.AddConstraint(
            model_name="nodereading",
            constraint=models.UniqueConstraint(fields=("cluster", "node"), name="reading_node"),
        ),
        migrations.AddIndex(
            model_name="nodeversion",
            index=models.Index(fields=["cluster", "valid_from"], name="nodeversion_from"),
        ),
        migrations.AddIndex(
            model_name="nodeversion",
            index=models.Index(fields=["cluster", "valid_to"], name="nodeversion_to"),
        ),
        migrations.AddIndex(
            model_name="nodeversion",
            index=models.Index(fields=["key", "valid_from"], name="nodeversion_history"),
        ),
        migrations.AddConstraint(
            model_name="nodeversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)), fields=("key", "cluster"), name="nodeversion_current"
            ),
        ),
        migrations.AddIndex(
            model_name="otherversion",
            index=models.Index(fields=["cluster", "valid_from"], name="otherversion_from"),
        ),
        migrations.AddIndex(
            model_name="otherversion",
            index=models.Index(fields=["cluster", "valid_to"], name="otherversion_to"),
        ),
        migrations.AddConstraint(
            model_name="otherversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)), fields=("key", "cluster"), name="otherversion_current"
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["cluster", "valid_from"], name="podversion_from"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["cluster", "valid_to"], name="podversion_to"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["key", "valid_from"], name="podversion_history"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["node"], name="podversion_node"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(fields=["namespace", "workload_name"], name="podversion_workload"),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("deletion_at__isnull", False)), fields=["deletion_at"], name="podversion_deletion"
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("valid_to__isnull", True)), fields=["-restarts", "key"], name="podversion_restarts"
            ),
        ),
        migrations.AddIndex(
            model_name="podversion",
            index=models.Index(
                condition=models.Q(("ready", False), ("deletion_at__isnull", False), _connector="OR"),
                fields=["key"],
                name="podversion_trouble",
            ),
        ),
        migrations.AddConstraint(
            model_name="podversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)), fields=("key", "cluster"), name="podversion_current"
            ),
        ),
        migrations.AddIndex(
            model_name="probefailurerecord",
            index=models.Index(fields=["cluster", "at"], name="probefailurerecord_time"),
        ),
        migrations.AddIndex(
            model_name="probefailurerecord",
            index=models.Index(fields=["at"], name="probefailurerecord_at"),
        ),
        migrations.AddIndex(
            model_name="probefailurerecord",
            index=models.Index(fields=["name"], name="probefailurerecord_pod"),
        ),
        migrations.AddIndex(
            model_name="sample",
            index=models.Index(fields=["cluster", "at"], name="sample_time"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["cluster", "at"], name="terminationrecord_time"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["at"], name="terminationrecord_at"),
        ),
        migrations.AddIndex(
            model_name="terminationrecord",
            index=models.Index(fields=["name"], name="terminationrecord_pod"),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(fields=["cluster", "valid_from"], name="workloadversion_from"),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(fields=["cluster", "valid_to"], name="workloadversion_to"),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(fields=["key", "valid_from"], name="workloadversion_history"),
        ),
        migrations.AddIndex(
            model_name="workloadversion",
            index=models.Index(fields=["namespace", "owner_name"], name="workloadversion_owner"),
        ),
        migrations.AddConstraint(
            model_name="workloadversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("valid_to__isnull", True)),
                fields=("key", "cluster"),
                name="workloadversion_current",
            ),
        ),
    ]
