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
    dependencies = [
        ("approvals", "0002_scale"),
        ("console", "0001_initial"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="usage",
            name="started_at",
            field=models.DateTimeField(default=None),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="usage",
            name="tenant",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                default=None,
                on_delete=django.db.models.deletion.DO_NOTHING,
                to="ledger.tenant",
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="usage",
            name="workflow",
            field=models.CharField(default=None, max_length=50),
            preserve_default=False,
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
        migrations.RunSQL([TALLIES]),
    ]
