from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("agent_sessions", "0004_record_artifacts"),)

    operations = (
        migrations.AddField(
            model_name="session",
            name="with_people",
            field=models.BooleanField(default=False, help_text="Handed to a person, or taken over by one."),
        ),
    )
