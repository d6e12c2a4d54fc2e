import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

TRIGGERS = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON agent_sessions_storedmanifest
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
"""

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
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ErasedKey",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workflow", "version", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("workflow", models.CharField(max_length=50)),
                ("version", models.IntegerField()),
                ("manifest", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="StoredManifest",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="KeptArtifact",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "sha256", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("sha256", models.CharField(db_index=True, max_length=64)),
                ("size", models.BigIntegerField()),
                ("media_type", models.CharField(max_length=200)),
                ("uri", models.TextField()),
                (
                    "stream",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Milestone",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("version", models.IntegerField()),
                ("data", models.BinaryField()),
                (
                    "stream",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RequestKey",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "scope", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("scope", models.UUIDField()),
                ("key", models.CharField(max_length=200)),
                ("fingerprint", models.CharField(max_length=64)),
                (
                    "stream",
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Subject",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "subject", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("subject", models.CharField(db_index=True, max_length=200)),
                (
                    "stream",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="ledger.stream",
                    ),
                ),
            ],
        ),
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
                        condition=models.Q(("grams__isnull", True)), fields=["tenant"], name="search_new"
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        condition=models.Q(("grams__isnull", False)),
                        fastupdate=False,
                        fields=["grams"],
                        name="search_grams",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "stream",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="session",
                        serialize=False,
                        to="ledger.stream",
                    ),
                ),
                ("manifest", models.CharField(max_length=64)),
                ("workflow", models.CharField(max_length=50)),
                ("reference", models.CharField(max_length=200)),
                ("parent", models.UUIDField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("waiting_for_input", "Waiting for input"),
                            ("waiting_for_approval", "Waiting for approval"),
                            ("paused", "Paused"),
                            ("escalated", "Escalated"),
                            ("completed", "Completed"),
                            ("rejected", "Rejected"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=30,
                    ),
                ),
                ("reason", models.TextField(help_text="Why it waits or is escalated, in words.")),
                (
                    "with_people",
                    models.BooleanField(default=False, help_text="Handed to a person, or taken over by one."),
                ),
                (
                    "erasure",
                    models.CharField(
                        choices=[("ordered", "Ordered"), ("done", "Done")], default="", max_length=10
                    ),
                ),
                ("late_results", models.IntegerField(default=0)),
                ("started_at", models.DateTimeField()),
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
                    models.Index(fields=["tenant", "started_at"], name="agent_sessi_tenant__e4317f_idx"),
                    models.Index(
                        fields=["tenant", "status", "started_at"], name="agent_sessi_tenant__73c7e9_idx"
                    ),
                    models.Index(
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
                    models.Index(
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
                    models.Index(
                        condition=models.Q(("parent__isnull", False)), fields=["parent"], name="session_forks"
                    ),
                    models.Index(
                        condition=models.Q(("erasure", "ordered")),
                        fields=["erasure"],
                        name="session_to_erase",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Work",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("branch", models.CharField(max_length=200)),
                ("manifest", models.CharField(max_length=64)),
                ("due_at", models.DateTimeField(null=True)),
                ("woken_at", models.DateTimeField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("fence", models.BigIntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                (
                    "holds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Its permits, while its lease lasts.",
                        size=None,
                    ),
                ),
                ("waits_for", models.TextField(default="")),
                ("waits_until", models.DateTimeField(null=True)),
                (
                    "stream",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="ledger.stream",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="work_due"
                    ),
                    models.Index(
                        condition=models.Q(("waits_for", ""), _negated=True),
                        fields=["waits_for", "due_at"],
                        name="work_waiting",
                    ),
                    models.Index(
                        condition=models.Q(("holds", []), _negated=True), fields=["id"], name="work_holding"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("stream", "branch"), name="one_work_row_for_a_branch")
                ],
            },
        ),
        migrations.RunSQL([TRIGGERS]),
        migrations.RunSQL([SEARCH]),
    ]
