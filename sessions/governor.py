"""The Governor: the server's own key, which signs where a policy asks for no person."""

import os
from functools import partial

from django.db import transaction
from django.utils import timezone

from accounts.actions import add_key
from accounts.models import Tightening
from ledger.keyfiles import signing_key
from stateward._codec import JsonObject
from stateward._engine.decide import Context, Governor
from stateward._record.signatures import GOVERNOR

_known: dict[str, Governor] = {}


def governor_of(tenant: str) -> Governor:
    """The key joins the tenant's stream before it first signs there."""
    if tenant in _known:
        return _known[tenant]
    key = signing_key(GOVERNOR)
    governor = Governor(key, add_key(tenant, GOVERNOR, key.public, "The Governor").added_seq)
    transaction.on_commit(partial(_known.__setitem__, tenant, governor))
    return governor


def _tightenings(tenant: str, workflow: str) -> dict[str, JsonObject]:
    return dict(Tightening.objects.filter(tenant__id=tenant, workflow=workflow).values_list("gate", "rules"))


def context_now(governor: Governor) -> Context:
    return Context(timezone.now(), os.urandom, governor, _tightenings)
