"""Projections that only the overview reads."""

from django.db import models

from ledger.models import Stream, Tenant


class Usage(models.Model):
    """What a session had spent on models when it last waited, ended or met a gate."""

    stream = models.OneToOneField(Stream, models.CASCADE, primary_key=True, related_name="usage")
    tokens = models.BigIntegerField()
    money = models.DecimalField(max_digits=30, decimal_places=10)

    def __str__(self) -> str:
        return f"{self.tokens} tokens in {self.stream_id}"


class Verdict(models.Model):
    """One person's signature on a gate."""

    pk = models.CompositePrimaryKey("stream_id", "seq")
    stream = models.ForeignKey(Stream, models.CASCADE, db_index=False)
    seq = models.IntegerField()
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    gate = models.UUIDField()
    verdict = models.CharField(max_length=20)
    signer = models.CharField(max_length=50)
    at = models.DateTimeField()

    class Meta:
        indexes = (models.Index(fields=["tenant", "at"]),)

    def __str__(self) -> str:
        return f"{self.verdict} on {self.gate}"
