"""Committing a change: its events, its projections, the work that follows and the outbox, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db import transaction

from ledger.append import Conflict, append, lock_stream
from sessions import work
from sessions.governor import context_now, governor_of
from sessions.leases import Lease
from sessions.models import Work
from sessions.states import load_state
from stateward._engine.commands import Command
from stateward._engine.decide import Change, decide
from stateward._engine.state import SessionState


class Follower(NamedTuple):
    """Writes something of its own in the same transaction as the changes that it wants.

    With `clear` it is a projection, which a rebuild clears and feeds again. Without, it is fed once.
    An erasure rebuilds it too, and then feeds it only if `headers_suffice`, since the bodies are empty.
    """

    wants: Callable[[Change], object]
    write: Callable[[Change], None]
    clear: Callable[[str], object] | None = None
    headers_suffice: bool = False


followers: list[Follower] = []


def register_follower(follower: Follower) -> None:
    followers.append(follower)


def commit(change: Change, lease: Lease | None = None) -> None:
    """Raises Conflict if the stream has moved on, or if the lease is lost."""
    if not change.events:
        return
    guard = lease.guard if lease else None
    interested = [follower for follower in followers if follower.wants(change)]
    migrated = change.before.manifest is not change.after.manifest
    moved = list(change.after.branches) if migrated else work.moved_branches(change)
    if not (interested or moved or migrated):
        append(change.events, guard)
        return
    with transaction.atomic(savepoint=False):
        append(change.events, guard)
        for follower in interested:
            follower.write(change)
        if migrated:
            # A lease dies with its row, which shuts out any worker that still runs the old code.
            Work.objects.filter(stream__id=change.after.id).delete()
        work.schedule(change.after, moved, held=lease.branch if lease else None)


def carry_out(tenant: str, state: SessionState, command: Command) -> SessionState:
    """For a session that nobody else can move, so a conflict means that the Governor's key was rotated."""

    def attempt() -> SessionState:
        change = decide(state, command, context_now(governor_of(tenant)))
        with transaction.atomic():
            commit(change)
        return change.after

    try:
        return attempt()
    except Conflict:
        return attempt()


class Locked:
    """A session's latest state, which nobody else can move."""

    def __init__(self, tenant: str, session: str) -> None:
        self._tenant = tenant
        lock_stream(session)
        self.state = load_state(session)

    def execute(self, command: Command) -> SessionState:
        self.state = carry_out(self._tenant, self.state, command)
        return self.state


@contextmanager
def locked(tenant: object, session: object) -> Iterator[Locked]:
    """One transaction. The caller has checked that the session is this tenant's."""
    governor_of(str(tenant))  # it may write to the tenant's stream, which is best done in a commit of its own
    with transaction.atomic():
        yield Locked(str(tenant), str(session))


def execute(tenant: str, session: str, command: Command) -> SessionState:
    with locked(tenant, session) as held:
        return held.execute(command)
