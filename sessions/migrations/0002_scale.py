import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

# See sessions/search.py.
SEARCH = """
CREATE FUNCTION stateward_search_session() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        DELETE FROM agent_sessions_searchentry WHERE id = OLD.stream_id;
    ELSIF NEW.reference <> '' THEN
        INSERT INTO agent_sessions_searchentry (id, tenant_id, kind, text)
        VALUES (NEW.stream_id, NEW.tenant_id, 'session', upper(NEW.reference));
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER search AFTER INSERT OR DELETE ON agent_sessions_session
    FOR EACH ROW EXECUTE FUNCTION stateward_search_session();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0001_initial"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=10)),
                ("text", models.TextField(help_text="In upper case.")),
                (
                    "grams",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        help_text="Null until a worker has indexed it.",
                        null=True,
                        size=None,
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                models.F("tenant"),
                models.Case(
                    models.When(status__in=["escalated"], then=0),
                    models.When(status__in=["paused"], then=1),
                    models.When(status__in=["waiting_for_approval"], then=2),
                    models.When(status__in=["running", "waiting_for_input"], then=3),
                    models.When(status__in=["completed", "rejected", "cancelled"], then=4),
                ),
                models.OrderBy(models.F("started_at"), descending=True),
                name="session_board",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                models.F("tenant"),
                models.Case(
                    models.When(status__in=["escalated"], then=0),
                    models.When(status__in=["paused"], then=1),
                    models.When(status__in=["waiting_for_approval"], then=2),
                    models.When(status__in=["running", "waiting_for_input"], then=3),
                    models.When(status__in=["completed", "rejected", "cancelled"], then=4),
                ),
                models.F("started_at"),
                condition=models.Q(("with_people", True)),
                name="session_queue",
            ),
        ),
        migrations.AddField(
            model_name="searchentry",
            name="tenant",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                to="ledger.tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="searchentry",
            index=models.Index(
                condition=models.Q(("grams__isnull", True)), fields=["tenant"], name="search_new"
            ),
        ),
        migrations.AddIndex(
            model_name="searchentry",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("grams__isnull", False)),
                fastupdate=False,
                fields=["grams"],
                name="search_grams",
            ),
        ),
        migrations.RunSQL([SEARCH]),
    ]
