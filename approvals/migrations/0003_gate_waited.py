from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0002_scale")]

    operations = [
        migrations.AddIndex(
            model_name="gate",
            index=models.Index(
                models.F("tenant"),
                models.OrderBy(models.F("closed_at") - models.F("opened_at"), descending=True),
                condition=models.Q(("closed_by__startswith", "member:")),
                name="gate_waited",
            ),
        ),
    ]
