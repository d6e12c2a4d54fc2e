import django.db.models.deletion
from django.db import migrations, models

APPEND_ONLY = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_logleaf
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_checkpoint
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0004_unsealed"),
    ]

    operations = [
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "size", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("tenant_id", models.UUIDField()),
                ("size", models.BigIntegerField()),
                ("note", models.TextField()),
                ("made_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Sealer",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="ledger.tenant",
                    ),
                ),
                ("trouble", models.TextField(default="", help_text="Why the last round was refused.")),
                (
                    "unsent",
                    models.BooleanField(
                        default=False, help_text="The last checkpoint is not yet in the outbox."
                    ),
                ),
                ("sent_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="LogLeaf",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id", "position", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("tenant_id", models.UUIDField()),
                ("position", models.BigIntegerField()),
                ("stream_id", models.UUIDField()),
                ("seq", models.IntegerField()),
                ("hash", models.CharField(max_length=64)),
                (
                    "subtrees",
                    models.BinaryField(
                        help_text="The hashes of the subtrees that this leaf completes, by height."
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["stream_id", "seq"], name="leaf_of_stream")],
            },
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("requested_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("ok", models.BooleanField(default=False)),
                ("message", models.TextField(default="")),
                ("sessions", models.BigIntegerField(default=0)),
                ("events", models.BigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("finished_at", None)),
                        fields=("tenant",),
                        name="one_check_at_a_time",
                    )
                ],
            },
        ),
        migrations.RunSQL([APPEND_ONLY]),
    ]
