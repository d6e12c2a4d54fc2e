from django.db import models
from django.utils import timezone

from ledger.models import Tenant


class Breaker(models.Model):
    """What all workers know of one model's or tool's health. Each tenant has its own, so none can trip another's."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    name = models.CharField(max_length=300)
    failures = models.IntegerField(default=0, help_text="In a row.")
    first_failed_in = models.UUIDField(null=True)
    failed_at = models.DateTimeField(null=True)
    error = models.CharField(
        max_length=100, default="", help_text="Its type alone: a message may hold personal data."
    )
    opened_at = models.DateTimeField(null=True)
    probes = models.IntegerField(default=0)
    probe_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["tenant", "name"], name="one_breaker_for_a_name"),)

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        if self.probe_at is None:
            return "closed"
        return "open" if timezone.now() < self.probe_at else "half_open"


class StepTime(models.Model):
    """One bucket of a histogram: the steps that took up to `bound` seconds, and longer than the bound before."""

    pk = models.CompositePrimaryKey("sort", "bound")
    sort = models.CharField(max_length=10)
    bound = models.FloatField()
    count = models.BigIntegerField()
    seconds = models.FloatField()

    def __str__(self) -> str:
        return f"{self.sort} up to {self.bound}"
