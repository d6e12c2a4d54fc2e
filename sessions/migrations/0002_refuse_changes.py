from django.db import migrations

FORWARD = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON agent_sessions_storedmanifest
    FOR EACH STATEMENT EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0001_initial"), ("ledger", "0002_refuse_changes")]
    operations = [migrations.RunSQL([FORWARD])]
