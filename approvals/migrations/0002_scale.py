import django.contrib.postgres.indexes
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
    dependencies = [
        ("agent_sessions", "0002_scale"),
        ("approvals", "0001_initial"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="gate",
            name="workflow",
            field=models.CharField(default="", max_length=50),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(fields=["tenant", "holder"], name="claim_holder"),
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
            index=django.contrib.postgres.indexes.GinIndex(
                fastupdate=False, fields=["roles"], name="gate_roles"
            ),
        ),
        migrations.RunSQL([SEARCH]),
    ]
