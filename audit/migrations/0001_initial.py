import django.db.models.deletion
from django.db import migrations, models

TRIGGERS = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_logleaf
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_checkpoint
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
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
            name="RetentionRule",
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
                ("days", models.IntegerField()),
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
            name="Hold",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("matter", models.CharField(max_length=200)),
                ("session", models.UUIDField(null=True)),
                ("subject", models.CharField(default="", help_text="A keyed digest.", max_length=64)),
                (
                    "digest_key",
                    models.CharField(
                        default="", help_text="Tells which key made that digest.", max_length=16
                    ),
                ),
                ("placed_by", models.CharField(max_length=50)),
                ("placed_at", models.DateTimeField()),
                ("lifted_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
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
            name="PendingErasure",
            fields=[
                (
                    "stream",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="pending_erasure",
                        serialize=False,
                        to="ledger.stream",
                    ),
                ),
                ("ordered_by", models.CharField(max_length=50)),
                ("ordered_at", models.DateTimeField()),
                ("with_forks", models.BooleanField()),
                (
                    "waits_for",
                    models.CharField(
                        choices=[
                            ("worker", "It is in the queue."),
                            (
                                "effect",
                                "An effect has no outcome yet. If that is unknown, settle it on the session's page.",
                            ),
                            ("hold", "A legal hold was placed after it was ordered."),
                            (
                                "fault",
                                "The last try failed. It will be tried again, and the server's log says why.",
                            ),
                        ],
                        default="worker",
                        max_length=10,
                    ),
                ),
                (
                    "erased",
                    models.BooleanField(default=False, help_text="All that is left is the second look."),
                ),
                ("due_at", models.DateTimeField(db_index=True)),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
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
        migrations.CreateModel(
            name="TrailEntry",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("kind", models.TextField()),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("decisions", "Verdicts"),
                            ("gates", "Gates opened and lapsed"),
                            ("effects", "Effects that needed a Decision"),
                            ("staff", "Staff stepping in"),
                            ("sessions", "Endings and escalations"),
                            ("access", "Members, keys and tokens"),
                            ("settings", "Policies and settings"),
                            ("record", "Exports, holds and erasure"),
                        ],
                        max_length=20,
                    ),
                ),
                ("actor", models.TextField()),
                (
                    "about",
                    models.TextField(default="", help_text="The member or token that a change concerns."),
                ),
                ("workflow", models.TextField(default="")),
                ("branch", models.TextField(default="")),
                ("gate", models.UUIDField(null=True)),
                (
                    "tools",
                    models.TextField(
                        default="", help_text="Sorted, with spaces between. A plan may have several."
                    ),
                ),
                ("verdict", models.TextField(default="")),
                ("role", models.TextField(default="")),
                ("key", models.TextField(default="")),
                ("by_passkey", models.BooleanField(default=False)),
                ("statement", models.TextField(default="", help_text="Its digest.")),
                (
                    "manifest",
                    models.TextField(
                        default="", help_text="For a gate's opening, the version that it opened under."
                    ),
                ),
                ("title", models.TextField(default="")),
                ("detail", models.TextField(default="")),
                ("amount", models.TextField(default="", help_text='Exactly as it was signed, or "unknown".')),
                (
                    "size",
                    models.DecimalField(
                        decimal_places=6, help_text="The amount, to filter by.", max_digits=30, null=True
                    ),
                ),
                ("currency", models.TextField(default="")),
                (
                    "stream",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="ledger.stream",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["tenant", "at", "stream", "seq"], name="trail_time"),
                    models.Index(
                        condition=models.Q(("topic__gt", "")),
                        fields=["tenant", "topic", "at", "stream", "seq"],
                        name="trail_topic",
                    ),
                    models.Index(
                        condition=models.Q(("actor__gt", "")),
                        fields=["tenant", "actor", "at", "stream", "seq"],
                        name="trail_actor",
                    ),
                    models.Index(
                        condition=models.Q(("about__gt", "")),
                        fields=["tenant", "about", "at", "stream", "seq"],
                        name="trail_about",
                    ),
                    models.Index(
                        condition=models.Q(("workflow__gt", "")),
                        fields=["tenant", "workflow", "at", "stream", "seq"],
                        name="trail_workflow",
                    ),
                    models.Index(
                        condition=models.Q(("tools__gt", "")),
                        fields=["tenant", "tools", "at", "stream", "seq"],
                        name="trail_tools",
                    ),
                    models.Index(
                        condition=models.Q(("verdict__gt", "")),
                        fields=["tenant", "verdict", "at", "stream", "seq"],
                        name="trail_verdict",
                    ),
                    models.Index(
                        condition=models.Q(("size__isnull", False)),
                        fields=["tenant", "size"],
                        name="trail_size",
                    ),
                    models.Index(
                        condition=models.Q(("gate__isnull", False)), fields=["gate"], name="trail_gate"
                    ),
                ],
            },
        ),
        migrations.RunSQL([TRIGGERS]),
    ]
