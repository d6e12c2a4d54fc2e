import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

# What each row adds to the overview's tallies: see console/overview/tallies.py.
_TALLY = """
RETURNS TABLE (
    tenant_id uuid, measure text, at timestamptz, workflow text, label text,
    number bigint, tokens bigint, money numeric, seconds numeric
) LANGUAGE sql STABLE
"""
TALLIES = f"""
CREATE FUNCTION stateward_tally(agent_sessions_session) {_TALLY} AS $$
    SELECT $1.tenant_id, 'sessions', date_trunc('day', $1.started_at, 'UTC'), $1.workflow, $1.status, 1, 0, 0, 0
$$;
CREATE FUNCTION stateward_tally(console_usage) {_TALLY} AS $$
    SELECT $1.tenant_id, 'usage', date_trunc('day', $1.started_at, 'UTC'), $1.workflow, '', 1, $1.tokens, $1.money, 0
$$;
CREATE FUNCTION stateward_tally(console_verdict) {_TALLY} AS $$
    SELECT $1.tenant_id, 'verdicts', date_trunc('day', $1.at, 'UTC'), '', $1.verdict, 1, 0, 0, 0
$$;
CREATE FUNCTION stateward_tally(approvals_gate) {_TALLY} AS $$
    SELECT $1.tenant_id, 'waiting', date_bin('10 minutes', $1.opened_at, 'epoch'), '', '', 1, 0, 0, 0
    WHERE $1.status = 'open'
    UNION ALL
    SELECT $1.tenant_id, 'decided', date_trunc('day', $1.closed_at, 'UTC'), '',
        (waited - mod(waited, CASE
            WHEN waited < 60 THEN 10 WHEN waited < 1200 THEN 60 WHEN waited < 7200 THEN 300
            WHEN waited < 86400 THEN 3600 ELSE 21600
        END))::bigint::text, 1, 0, 0, waited
    FROM (SELECT greatest(extract(epoch FROM $1.closed_at - $1.opened_at), 0) AS waited) gate
    WHERE $1.status IN ('approved', 'rejected') AND starts_with($1.closed_by, 'member:')
$$;

CREATE FUNCTION stateward_note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO console_tallychange (tenant_id, measure, at, workflow, label, number, tokens, money, seconds)
        SELECT tenant_id, measure, at, workflow, label, -number, -tokens, -money, -seconds FROM stateward_tally(OLD);
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO console_tallychange (tenant_id, measure, at, workflow, label, number, tokens, money, seconds)
        SELECT * FROM stateward_tally(NEW);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER tally AFTER INSERT OR DELETE ON agent_sessions_session
    FOR EACH ROW EXECUTE FUNCTION stateward_note_change();
CREATE TRIGGER tally_anew AFTER UPDATE ON agent_sessions_session FOR EACH ROW
    WHEN (OLD.status <> NEW.status OR OLD.started_at <> NEW.started_at) EXECUTE FUNCTION stateward_note_change();
CREATE TRIGGER tally AFTER INSERT OR UPDATE OR DELETE ON approvals_gate
    FOR EACH ROW EXECUTE FUNCTION stateward_note_change();
CREATE TRIGGER tally AFTER INSERT OR UPDATE OR DELETE ON console_usage
    FOR EACH ROW EXECUTE FUNCTION stateward_note_change();
CREATE TRIGGER tally AFTER INSERT OR UPDATE OR DELETE ON console_verdict
    FOR EACH ROW EXECUTE FUNCTION stateward_note_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Lane",
            fields=[
                ("id", models.UUIDField(help_text="The endpoint's.", primary_key=True, serialize=False)),
                (
                    "closed_until",
                    models.DateTimeField(
                        help_text="A worker has it, or the receiver is given a rest.", null=True
                    ),
                ),
                ("resting", models.BooleanField(default=False)),
                (
                    "turn",
                    models.BigIntegerField(
                        default=0, help_text="Fences out a worker that has had it for too long."
                    ),
                ),
                (
                    "alarm",
                    models.BigIntegerField(
                        help_text="The outbox message that will take it up again.", null=True
                    ),
                ),
                (
                    "failures",
                    models.IntegerField(
                        default=0, help_text="Attempts in a row that found the receiver down."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=300)),
                (
                    "events",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=50), size=None
                    ),
                ),
                ("url", models.CharField(max_length=32)),
                ("secret", models.CharField(max_length=32)),
                ("former_secret", models.CharField(default="", max_length=32)),
                ("added_at", models.DateTimeField()),
                ("rotated_at", models.DateTimeField(null=True)),
                ("paused_by", models.CharField(default="", max_length=50)),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TallyChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("measure", models.TextField()),
                (
                    "at",
                    models.DateTimeField(
                        help_text="The start of its day, or for waiting gates of its ten minutes."
                    ),
                ),
                ("workflow", models.TextField()),
                (
                    "label",
                    models.TextField(
                        help_text="A status, a verdict, or the least wait of its band in seconds."
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("money", models.DecimalField(decimal_places=10, max_digits=40)),
                ("seconds", models.DecimalField(decimal_places=6, max_digits=30)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="ledger.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("type", models.CharField(max_length=50)),
                ("at", models.DateTimeField()),
                (
                    "data",
                    models.JSONField(
                        help_text="Ids and statuses alone, so erasure has nothing to take from it."
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("pending", "Pending"), ("delivered", "Delivered"), ("failed", "Failed")],
                        default="pending",
                        max_length=20,
                    ),
                ),
                ("queued_at", models.DateTimeField(db_index=True, help_text="First, or by a redelivery.")),
                ("due_at", models.DateTimeField()),
                ("failures", models.IntegerField(default=0, help_text="Since it was queued.")),
                (
                    "attempts",
                    models.JSONField(
                        default=list, help_text="The latest few: when, how long, and what came of it."
                    ),
                ),
                (
                    "endpoint",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="console.endpoint",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["endpoint", "at"], name="delivery_log"),
                    models.Index(
                        condition=models.Q(("status", "delivered"), _negated=True),
                        fields=["endpoint", "status", "due_at"],
                        name="delivery_unfinished",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("measure", models.TextField()),
                (
                    "at",
                    models.DateTimeField(
                        help_text="The start of its day, or for waiting gates of its ten minutes."
                    ),
                ),
                ("workflow", models.TextField()),
                (
                    "label",
                    models.TextField(
                        help_text="A status, a verdict, or the least wait of its band in seconds."
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("money", models.DecimalField(decimal_places=10, max_digits=40)),
                ("seconds", models.DecimalField(decimal_places=6, max_digits=30)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "tenant_id",
                        "measure",
                        "at",
                        "workflow",
                        "label",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="ledger.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("number", 0)), fields=["tenant"], name="tally_empty")
                ],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "stream",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="usage",
                        serialize=False,
                        to="ledger.stream",
                    ),
                ),
                ("workflow", models.CharField(max_length=50)),
                ("started_at", models.DateTimeField()),
                ("tokens", models.BigIntegerField()),
                ("money", models.DecimalField(decimal_places=10, max_digits=30)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="ledger.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["tenant", "workflow", "-tokens", "-started_at"], name="usage_dearest"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("gate", models.UUIDField()),
                ("verdict", models.CharField(max_length=20)),
                ("signer", models.CharField(max_length=50)),
                ("at", models.DateTimeField()),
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
                "indexes": [models.Index(fields=["tenant", "at"], name="console_ver_tenant__70921e_idx")],
            },
        ),
        migrations.RunSQL([TALLIES]),
    ]
