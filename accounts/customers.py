"""A customer's token: signed and not stored, good for one session's chat and for nothing else."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from django.core import signing
from django.utils import timezone

from accounts.models import ApiToken

USUAL_SECONDS = 4 * 60 * 60
_PURPOSE = "stateward/customer-token/1"


class Customer(NamedTuple):
    id: str
    session: str
    issuer: str
    """The API token that asked for this one. This one ends no later, whether that expires or is revoked."""
    expires: int

    @property
    def actor(self) -> str:
        return f"customer:{self.id}"

    @property
    def expires_at(self) -> datetime:
        return datetime.fromtimestamp(self.expires, UTC)

    @property
    def token(self) -> str:
        return signing.Signer(salt=_PURPOSE).sign_object(self)

    def is_admitted(self) -> bool:
        if timezone.now() >= self.expires_at:
            return False
        return ApiToken.objects.filter(id=self.issuer, revoked_at=None).exists()


def new_customer(issuer: ApiToken, session: object, seconds: int = USUAL_SECONDS) -> Customer:
    """The caller has checked that the session is the issuer's tenant's."""
    expires = timezone.now() + timedelta(seconds=seconds)
    expires = min(expires, issuer.expires_at or expires)
    return Customer(str(uuid4()), str(session), str(issuer.id), int(expires.timestamp()))


def customer_with(token: str) -> Customer | None:
    try:
        customer = Customer(*signing.Signer(salt=_PURPOSE).unsign_object(token))
    except signing.BadSignature:
        return None
    return customer if customer.is_admitted() else None
