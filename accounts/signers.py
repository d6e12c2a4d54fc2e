"""What a member holds at the moment of signing."""

from decimal import Decimal
from typing import NamedTuple

from accounts.models import Member, PublicKey
from ledger.append import hold_position
from stateward import RuleViolation


class Credentials(NamedTuple):
    public_key: str
    roles: list[str]
    limit: Decimal | None
    roster: int


def hold_credentials(member: Member, tenant: str, key: str) -> Credentials:
    """Nobody can take the key, the roles or the limit away until the transaction ends."""
    position = hold_position(tenant)
    current = Member.objects.filter(tenant__id=tenant, id=member.id).first()
    held = PublicKey.objects.filter(tenant__id=tenant, holder=member.actor, revoked_at=None)
    public = dict(held.values_list("key_id", "public")).get(key)
    if public is None or current is None:
        raise RuleViolation("bad_key", "This key is not one of yours, or it has been revoked.")
    return Credentials(public, current.roles, current.limit, position)
