"""An event names its actor by a random id. This finds the name that people know them by."""

from collections.abc import Iterable

from accounts.models import ApiToken, Member
from ledger.prepared import run

_NAMES = "SELECT id, name FROM {table} WHERE tenant_id = %(tenant)s AND id = ANY(%(ids)s)"
_FIXED = {
    "engine": "Stateward",
    "governor": "The Governor",
    "operator": "The operator",
    "customer": "The customer",
    "sso": "Single sign-on",
}


def actor_names(tenant: object, actors: Iterable[str]) -> dict[str, str]:
    parts = {actor: actor.partition(":") for actor in set(actors)}
    names = {actor: _FIXED.get(sort, name) for actor, (sort, _, name) in parts.items()}
    for wanted, model in (("member", Member), ("token", ApiToken)):
        if ids := [name for sort, _, name in parts.values() if sort == wanted]:
            found = run(_NAMES.format(table=model._meta.db_table), tenant=str(tenant), ids=ids)
            names |= {f"{wanted}:{identity}": name for identity, name in found}
    return names
