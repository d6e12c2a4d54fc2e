"""Erasing one session from the database. Finding the sessions, and their files, is the audit app's job."""

from ledger.erasing import erase_contents
from ledger.prepared import select
from ledger.vault import keyed_digest
from sessions.commits import locked
from sessions.models import ErasedKey, RequestKey
from stateward._engine.commands import Erase


def erase_session(tenant: object, session: object) -> bool:
    """False while an effect has no outcome: the session is then held, and ends once it has one. Ask again."""
    with locked(tenant, session) as held:
        state = held.execute(Erase())
        if state.erased:
            keys = RequestKey.objects.filter(scope=state.tenant, stream__id=state.id).values_list(
                "key", flat=True
            )
            ErasedKey.objects.bulk_create(
                (ErasedKey(_digest(state.tenant, key)) for key in keys), ignore_conflicts=True
            )
            erase_contents(state.id, state.seq)
        return state.erased


def started_an_erased_session(tenant: str, key: str) -> bool:
    return bool(select(ErasedKey, "digest = %(digest)s", digest=_digest(tenant, key)))


def _digest(tenant: str, key: str) -> str:
    return keyed_digest(f"erased key\n{tenant}\n{key}".encode())
