"""Each tenant's Merkle log. Triggers refuse any change to a leaf or a checkpoint."""

from django.db import models

from ledger.models import Tenant


class LogLeaf(models.Model):
    pk = models.CompositePrimaryKey("tenant_id", "position")
    # No foreign keys: checking one would lock the row of each stream that is sealed.
    tenant_id = models.UUIDField()
    position = models.BigIntegerField()
    stream_id = models.UUIDField()
    seq = models.IntegerField()
    hash = models.CharField(max_length=64)
    subtrees = models.BinaryField(help_text="The hashes of the subtrees that this leaf completes, by height.")

    class Meta:
        indexes = (models.Index(fields=["stream_id", "seq"], name="leaf_of_stream"),)

    def __str__(self) -> str:
        return f"leaf {self.position}"


class Checkpoint(models.Model):
    pk = models.CompositePrimaryKey("tenant_id", "size")
    tenant_id = models.UUIDField()
    size = models.BigIntegerField()
    note = models.TextField()
    made_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.note


class Sealer(models.Model):
    """Whoever has locked this row is the tenant's one sealer."""

    tenant = models.OneToOneField(Tenant, models.PROTECT, primary_key=True)
    trouble = models.TextField(default="", help_text="Why the last round was refused.")
    unsent = models.BooleanField(default=False, help_text="The last checkpoint is not yet in the outbox.")
    sent_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"the sealer of {self.tenant_id}"


class Check(models.Model):
    """One run of the verifier over the database's own record."""

    tenant = models.ForeignKey(Tenant, models.PROTECT)
    requested_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    ok = models.BooleanField(default=False)
    message = models.TextField(default="")
    sessions = models.BigIntegerField(default=0)
    events = models.BigIntegerField(default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["tenant"], condition=models.Q(finished_at=None), name="one_check_at_a_time"
            ),
        )

    def __str__(self) -> str:
        return self.message
