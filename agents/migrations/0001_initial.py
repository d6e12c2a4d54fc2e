import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StepTime",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "sort", "bound", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("sort", models.CharField(max_length=10)),
                ("bound", models.FloatField()),
                ("count", models.BigIntegerField()),
                ("seconds", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="Breaker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=300)),
                ("failures", models.IntegerField(default=0, help_text="In a row.")),
                ("first_failed_in", models.UUIDField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                (
                    "error",
                    models.CharField(
                        default="",
                        help_text="Its type alone: a message may hold personal data.",
                        max_length=100,
                    ),
                ),
                ("opened_at", models.DateTimeField(null=True)),
                ("probes", models.IntegerField(default=0)),
                ("probe_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "name"), name="one_breaker_for_a_name")
                ],
            },
        ),
    ]
