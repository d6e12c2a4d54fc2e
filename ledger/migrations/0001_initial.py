import uuid

import django.db.models.deletion
from django.db import migrations, models

TRIGGERS = """
CREATE FUNCTION stateward_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The ledger is append-only: % on % is refused', TG_OP, TG_TABLE_NAME
        USING ERRCODE = 'restrict_violation';
END $$;

CREATE FUNCTION stateward_conflict() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'Another writer came first. This is harmless: Stateward will try again' USING ERRCODE = 'SW409';
END $$;

CREATE FUNCTION stateward_require_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM changed WHERE salt IS NOT NULL OR body IS NOT NULL) OR EXISTS (
        SELECT FROM (SELECT stream_id, max(seq) AS seq FROM changed GROUP BY stream_id) last_emptied
        WHERE NOT EXISTS (
            SELECT FROM ledger_stream stream
            JOIN ledger_event event ON event.stream_id = stream.id AND event.seq = stream.seq
            WHERE stream.id = last_emptied.stream_id AND stream.seq > last_emptied.seq
                AND convert_from(event.header, 'UTF8')::json ->> 'kind' = 'session.erased'
        )
    ) THEN
        RAISE EXCEPTION 'The ledger is append-only: a body is only ever emptied, and never without an erasure'
            USING ERRCODE = 'restrict_violation';
    END IF;
    RETURN NULL;
END $$;

-- With pg_temp last, a temporary table cannot stand in for the ledger's.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION stateward_require_erasure() SET search_path = %I, pg_temp', current_schema());
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OF stream_id, seq, header OR DELETE OR TRUNCATE ON ledger_event
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER only_by_erasure AFTER UPDATE ON ledger_event REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_require_erasure();

CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON ledger_stream
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
-- The sealer clears its flag without moving the head.
CREATE TRIGGER only_forward AFTER UPDATE ON ledger_stream FOR EACH ROW
    WHEN (NEW.seq < OLD.seq OR (NEW.seq = OLD.seq AND NEW.head <> OLD.head)
        OR NEW.id <> OLD.id OR NEW.tenant_id <> OLD.tenant_id)
    EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="StoredEvent",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("stream_id", models.UUIDField()),
                ("seq", models.IntegerField()),
                ("header", models.BinaryField()),
                ("salt", models.BinaryField(null=True)),
                ("body", models.BinaryField(null=True)),
            ],
            options={
                "db_table": "ledger_event",
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream_id",
                        "reference",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("stream_id", models.UUIDField()),
                ("reference", models.CharField(max_length=32)),
                ("sealed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Stream",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("seq", models.IntegerField(default=0)),
                ("head", models.CharField(default="", max_length=64)),
                ("updated_at", models.DateTimeField(null=True)),
                ("unsealed", models.BooleanField(db_default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "stream",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="ledger.stream",
                    ),
                ),
                ("seq", models.IntegerField()),
                ("version", models.IntegerField()),
                ("size", models.IntegerField()),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="OutboxMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("topic", models.CharField(max_length=100)),
                ("payload", models.BinaryField()),
                ("attempts", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True)),
                (
                    "stream",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="ledger.stream"),
                ),
            ],
        ),
        migrations.AddField(
            model_name="stream",
            name="tenant",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="ledger.tenant"),
        ),
        migrations.AddIndex(
            model_name="stream",
            index=models.Index(
                condition=models.Q(("unsealed", True)), fields=["tenant"], name="stream_unsealed"
            ),
        ),
        migrations.RunSQL([TRIGGERS]),
    ]
