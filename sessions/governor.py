"""The Governor: the server's own key, which signs where a policy asks for no person."""

import os
from functools import partial

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actions import add_key
from accounts.models import PublicKey, Tightening
from ledger.append import Conflict, lock_stream
from ledger.keyfiles import current_key, held_key
from stateward._codec import JsonObject
from stateward._engine.decide import Context, Governor
from stateward._record.signatures import GOVERNOR, SigningKey

_HOLD = """
SELECT 1 FROM accounts_publickey WHERE tenant_id = %s AND key_id = %s AND revoked_at IS NULL FOR SHARE
"""
_known: dict[str, Governor] = {}


def governor_of(tenant: str) -> Governor:
    """The key joins the tenant's stream before it first signs there."""
    if tenant in _known:
        return _known[tenant]
    held = governor_keys(tenant).first() or _first_key(tenant)
    governor = Governor(held_key(GOVERNOR, held.key_id), held.added_seq)
    transaction.on_commit(partial(_known.__setitem__, tenant, governor))
    return governor


def governor_keys(tenant: str) -> QuerySet[PublicKey]:
    return PublicKey.objects.filter(tenant__id=tenant, holder=GOVERNOR, revoked_at=None).order_by(
        "-added_seq"
    )


@transaction.atomic
def _first_key(tenant: str) -> PublicKey:
    lock_stream(tenant)
    return governor_keys(tenant).first() or add_governor_key(tenant, current_key(GOVERNOR))


def add_governor_key(tenant: str, key: SigningKey) -> PublicKey:
    return add_key(tenant, GOVERNOR, key.public, "The Governor")


def hold_governor_key(tenant: str, key: str) -> None:
    """Nobody can revoke the key until the transaction ends. If it is too late, this process lets go of it."""
    with connection.cursor() as cursor:
        cursor.execute(_HOLD, [tenant, key])
        if cursor.fetchone() is None:
            _known.pop(tenant, None)
            raise Conflict


def _tightenings(tenant: str, workflow: str) -> dict[str, JsonObject]:
    return dict(Tightening.objects.filter(tenant__id=tenant, workflow=workflow).values_list("gate", "rules"))


def context_now(governor: Governor) -> Context:
    return Context(timezone.now(), os.urandom, governor, _tightenings)
