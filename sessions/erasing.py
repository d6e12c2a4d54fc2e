"""Erasing one session from the database. Finding the sessions, and their files, is the audit app's job."""

from ledger.erasing import erase_contents
from sessions.commits import locked
from stateward._engine.commands import Erase


def erase_session(tenant: object, session: object) -> bool:
    """False while an effect has no outcome: the session is then held, and ends once it has one. Ask again."""
    with locked(tenant, session) as held:
        state = held.execute(Erase())
        if state.erased:
            erase_contents(state.id, state.seq)
        return state.erased
