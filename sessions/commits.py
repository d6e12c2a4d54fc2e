"""Committing a change: its events, its projections, the work that follows and the outbox, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db import transaction

from ledger.append import NO_GUARD, Conflict, Guard, append, lock_stream
from ledger.notices import herald
from sessions import work
from sessions.governor import context_now, forget_governor, governed, governor_of, key_guard
from sessions.leases import Lease
from sessions.models import Work
from sessions.states import load_state
from stateward._engine.commands import Command
from stateward._engine.decide import Change, decide
from stateward._engine.kinds import Kind
from stateward._engine.state import SessionState, Status

_ROUTINE_KINDS = frozenset({Kind.EFFECT_STARTED, Kind.TOOL_RETURNED})


class Follower(NamedTuple):
    """Writes something of its own in the same transaction as the changes that it wants.

    With `clear` it is a projection, which a rebuild clears and feeds again. Without, it is fed once.
    An erasure rebuilds it too, and then feeds it only if `headers_suffice`, since the bodies are empty.
    """

    wants: Callable[[Change], object]
    write: Callable[[Change], None]
    clear: Callable[[str], object] | None = None
    headers_suffice: bool = False
    sees_routine: bool = False
    """Whether it may want a tool's call or answer that moves no gate and leaves the session running."""


followers: list[Follower] = []


def register_follower(follower: Follower) -> None:
    followers.append(follower)


def commit(change: Change, lease: Lease | None = None) -> None:
    """Raises Conflict if the stream has moved on, the lease is lost, or the Governor's key was rotated."""
    if not change.events:
        return
    guard = lease.guard if lease else NO_GUARD
    if signed := key_guard(change):
        guard &= signed
    try:
        _write(change, guard, held=lease.branch if lease else None)
    except Conflict:
        if signed:
            forget_governor(change.after.tenant)
        raise


def _is_routine(change: Change) -> bool:
    before, events, after = change
    if before.gates or after.gates or len(events) > 1:
        return False
    return events[0].header.kind in _ROUTINE_KINDS and before.status == after.status == Status.RUNNING


def _write(change: Change, guard: Guard, held: str | None) -> None:
    before, events, after = change
    routine = _is_routine(change)
    interested = [each for each in followers if (each.sees_routine or not routine) and each.wants(change)]
    migrated = before.manifest is not after.manifest
    moved = list(after.branches) if migrated else work.moved_branches(change)
    if not (interested or moved or migrated):
        append(events, guard, notify=held is None)
        if held:
            herald.announce_soon(after.id)
        return
    with transaction.atomic(savepoint=False):
        try:
            append(events, guard, new_in="" if before.seq else after.tenant)
        except Conflict:
            pass  # nothing was written, so a transaction around this one can go on
        else:
            for follower in interested:
                follower.write(change)
            if migrated:
                # A lease dies with its row, which shuts out any worker that still runs the old code.
                Work.objects.filter(stream__id=after.id).delete()
            work.schedule(after, moved, held)
            return
    raise Conflict


def carry_out(tenant: str, state: SessionState, command: Command) -> SessionState:
    """For a session that nobody else can move, so a conflict means that the Governor's key was rotated."""

    def attempt() -> SessionState:
        change = decide(state, command, context_now(governor_of(tenant)))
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
        self.state = load_state(session, lock_stream(session).seq)

    def execute(self, command: Command) -> SessionState:
        self.state = carry_out(self._tenant, self.state, command)
        return self.state


@contextmanager
def locked(tenant: object, session: object) -> Iterator[Locked]:
    """One transaction. The caller has checked that the session is this tenant's."""
    with governed(str(tenant)):
        yield Locked(str(tenant), str(session))


def execute(tenant: str, session: str, command: Command) -> SessionState:
    with locked(tenant, session) as held:
        return held.execute(command)
