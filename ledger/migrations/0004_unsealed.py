from django.db import migrations, models

# The sealer clears its flag without moving the head.
FORWARD = """
DROP TRIGGER only_forward ON ledger_stream;
CREATE TRIGGER only_forward BEFORE UPDATE ON ledger_stream FOR EACH ROW
    WHEN (NEW.seq < OLD.seq OR (NEW.seq = OLD.seq AND NEW.head <> OLD.head)
        OR NEW.id <> OLD.id OR NEW.tenant_id <> OLD.tenant_id)
    EXECUTE FUNCTION stateward_refuse_change();
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_allow_erasure")]
    operations = [
        migrations.AddField("stream", "unsealed", models.BooleanField(db_default=True)),
        migrations.AddIndex(
            "stream",
            models.Index(fields=["tenant"], condition=models.Q(unsealed=True), name="stream_unsealed"),
        ),
        migrations.RunSQL([FORWARD]),
    ]
