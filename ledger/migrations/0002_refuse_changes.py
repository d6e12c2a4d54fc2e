from django.db import migrations

FORWARD = """
CREATE FUNCTION stateward_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The ledger is append-only: % on % is refused', TG_OP, TG_TABLE_NAME
        USING ERRCODE = 'restrict_violation';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_eventheader
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_eventbody
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON ledger_stream
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
CREATE TRIGGER only_forward BEFORE UPDATE ON ledger_stream FOR EACH ROW
    WHEN (NEW.seq <= OLD.seq OR NEW.id <> OLD.id OR NEW.tenant_id <> OLD.tenant_id)
    EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]
    operations = [migrations.RunSQL([FORWARD])]
