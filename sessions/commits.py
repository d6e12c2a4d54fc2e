"""Committing a change: its events, its projections, the work that follows and the outbox, all or nothing."""

from collections.abc import Callable
from typing import NamedTuple

from django.db import transaction

from ledger.append import append, lock_stream
from sessions import work
from sessions.governor import context_now, governor_of
from sessions.leases import Lease
from sessions.states import load_state
from stateward._engine.commands import Command
from stateward._engine.decide import Change, decide
from stateward._engine.state import SessionState


class Follower(NamedTuple):
    """Writes something of its own in the same transaction as the changes that it wants.

    With `clear` it is a projection, which a rebuild clears and feeds again. Without, it is fed once.
    """

    wants: Callable[[Change], object]
    write: Callable[[Change], None]
    clear: Callable[[str], object] | None = None


followers: list[Follower] = []


def register_follower(follower: Follower) -> None:
    followers.append(follower)


def commit(change: Change, lease: Lease | None = None) -> None:
    """Raises Conflict if the stream has moved on, or if the lease is lost."""
    if not change.events:
        return
    guard = lease.guard if lease else None
    interested = [follower for follower in followers if follower.wants(change)]
    moved = work.moved_branches(change)
    if not interested and not moved:
        append(change.events, guard)
        return
    with transaction.atomic(savepoint=False):
        append(change.events, guard)
        for follower in interested:
            follower.write(change)
        work.schedule(change.after, moved, held=lease.branch if lease else None)


def execute(tenant: str, session: str, command: Command) -> SessionState:
    """Run a command on the session's latest state. The caller has checked that it is this tenant's."""
    governor = governor_of(tenant)
    with transaction.atomic():
        lock_stream(session)
        change = decide(load_state(session), command, context_now(governor))
        commit(change)
    return change.after
