from django.db import migrations

FORWARD = """
CREATE FUNCTION stateward_require_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM (SELECT stream_id, max(seq) AS seq FROM gone GROUP BY stream_id) last_gone
        WHERE NOT EXISTS (
            SELECT FROM ledger_stream stream
            JOIN ledger_eventheader header ON header.stream_id = stream.id AND header.seq = stream.seq
            WHERE stream.id = last_gone.stream_id AND stream.seq > last_gone.seq
                AND convert_from(header.data, 'UTF8')::json ->> 'kind' = 'session.erased'
        )
    ) THEN
        RAISE EXCEPTION 'The ledger is append-only: DELETE on % is refused without an erasure', TG_TABLE_NAME
            USING ERRCODE = 'restrict_violation';
    END IF;
    RETURN NULL;
END $$;

DROP TRIGGER append_only ON ledger_eventbody;
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON ledger_eventbody
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER only_by_erasure AFTER DELETE ON ledger_eventbody REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_require_erasure();

-- With pg_temp last, a temporary table cannot stand in for the ledger's.
DO $$ BEGIN
    EXECUTE format('ALTER FUNCTION stateward_require_erasure() SET search_path = %I, pg_temp', current_schema());
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_refuse_changes")]
    operations = [migrations.RunSQL([FORWARD])]
