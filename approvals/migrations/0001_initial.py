import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Gate",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("text", models.TextField(help_text="The statement, exactly as it is signed.")),
                ("digest", models.CharField(max_length=64)),
                (
                    "roles",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=50), size=None
                    ),
                ),
                (
                    "manifest",
                    models.CharField(
                        default="", help_text="Its session may since have left this one.", max_length=64
                    ),
                ),
                ("branch", models.CharField(default="", max_length=200)),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=6,
                        help_text="For sorting. The statement has the exact one.",
                        max_digits=30,
                        null=True,
                    ),
                ),
                ("words", models.TextField(default="", help_text="What a search looks through.")),
                ("asked_by", models.CharField(default="", max_length=50)),
                (
                    "signers",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=50),
                        default=list,
                        help_text="While it is open, whose signatures count.",
                        size=None,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("awaiting_customer", "Awaiting Customer"),
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("sent_back", "Sent Back"),
                            ("edited", "Edited"),
                            ("declined", "Declined"),
                            ("superseded", "Superseded"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "signed_in",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        default=list,
                        help_text="The events that hold its signatures.",
                        size=None,
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("closed_at", models.DateTimeField(null=True)),
                ("closed_by", models.CharField(default="", max_length=50)),
                (
                    "stream",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Presence",
            fields=[
                ("actor", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("gate", models.UUIDField()),
                ("seen_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                (
                    "gate",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="approvals.gate",
                    ),
                ),
                ("holder", models.CharField(default="", max_length=50)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                fields=["tenant", "status", "opened_at"], name="approvals_g_tenant__76a261_idx"
            ),
        ),
    ]
