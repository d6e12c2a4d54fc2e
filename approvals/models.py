"""The inbox: a projection of every gate that any session has opened."""

from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models

from ledger.models import Stream, Tenant
from stateward._codec import JsonObject, loads_stored


class GateStatus(models.TextChoices):
    AWAITING_CUSTOMER = "awaiting_customer"
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    DECLINED = "declined"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class Gate(models.Model):
    id = models.UUIDField(primary_key=True)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    stream = models.ForeignKey(Stream, models.CASCADE)
    text = models.TextField(help_text="The statement, exactly as it is signed.")
    digest = models.CharField(max_length=64)
    roles = ArrayField(models.CharField(max_length=50))
    asked_by = models.CharField(max_length=50, default="")
    signers = ArrayField(
        models.CharField(max_length=50), default=list, help_text="While it is open, whose signatures count."
    )
    status = models.CharField(max_length=20, choices=GateStatus)
    signed_in = ArrayField(
        models.IntegerField(), default=list, help_text="The events that hold its signatures."
    )
    opened_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    closed_by = models.CharField(max_length=50, default="")

    class Meta:
        indexes = (models.Index(fields=["tenant", "status", "opened_at"]),)

    def __str__(self) -> str:
        return f"Gate {self.id}"

    @cached_property
    def statement(self) -> JsonObject:
        return dict(loads_stored(self.text.encode()))
