import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models

# See sessions/search.py.
SEARCH = """
CREATE FUNCTION stateward_search_gate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        DELETE FROM agent_sessions_searchentry WHERE id = OLD.id;
    ELSE
        INSERT INTO agent_sessions_searchentry (id, tenant_id, kind, text)
        VALUES (NEW.id, NEW.tenant_id, 'gate', upper(concat_ws(
            ' ', NEW.words, (SELECT reference FROM agent_sessions_session WHERE stream_id = NEW.stream_id)
        )));
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER search AFTER INSERT OR DELETE ON approvals_gate
    FOR EACH ROW EXECUTE FUNCTION stateward_search_gate();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agent_sessions", "0001_initial"),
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
                ("workflow", models.CharField(default="", max_length=50)),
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
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"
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
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                condition=models.Q(("status", "open")), fields=["tenant", "expires_at"], name="gate_open"
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                condition=models.Q(("status", "open")),
                fields=["tenant", "workflow", "expires_at"],
                name="gate_open_workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                models.F("tenant"),
                models.OrderBy(models.F("amount"), descending=True, nulls_last=True),
                models.F("expires_at"),
                condition=models.Q(("status", "open")),
                name="gate_open_amount",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                condition=models.Q(("closed_at__isnull", False)),
                fields=["tenant", "-closed_at"],
                name="gate_done",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                condition=models.Q(("closed_at__isnull", False)),
                fields=["tenant", "workflow", "-closed_at"],
                name="gate_done_workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                models.F("tenant"),
                models.OrderBy(models.F("amount"), descending=True, nulls_last=True),
                models.OrderBy(models.F("closed_at"), descending=True),
                condition=models.Q(("closed_at__isnull", False)),
                name="gate_done_amount",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                models.F("tenant"),
                models.OrderBy(
                    django.db.models.expressions.CombinedExpression(
                        models.F("closed_at"), "-", models.F("opened_at")
                    ),
                    descending=True,
                ),
                condition=models.Q(("closed_by__startswith", "member:")),
                name="gate_waited",
            ),
        ),
        migrations.AddIndex(
            model_name="gate",
            index=django.contrib.postgres.indexes.GinIndex(
                fastupdate=False, fields=["roles"], name="gate_roles"
            ),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(fields=["tenant", "holder"], name="claim_holder"),
        ),
        migrations.RunSQL([SEARCH]),
    ]
