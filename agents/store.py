"""The agent loop's Store, on PostgreSQL and under a lease."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace

from django.db import connection, transaction

from agents.admission import Gatekeeper
from agents.heartbeat import heartbeat
from ledger.append import Conflict, lock_stream
from ledger.vault import SessionVault
from sessions.commits import commit, execute
from sessions.governor import context_now, governor_of
from sessions.leases import Lease
from sessions.states import catch_up
from stateward import RuleViolation
from stateward._engine.commands import Command, RecordFailure, RecordLateResult
from stateward._engine.decide import decide
from stateward._engine.state import SessionState
from stateward._loop.admission import Admission
from stateward._loop.store import LeaseLost


class LeasedStore:
    def __init__(self, lease: Lease, state: SessionState) -> None:
        self.state = state
        self.vault = SessionVault(lease.session, lease.tenant)
        self._lease = lease
        self._gatekeeper = Gatekeeper(lease)

    def submit(self, command: Command) -> None:
        if isinstance(command, RecordFailure) and self._gatekeeper.excused:
            command = replace(command, excused=True)
        # Nearly always nobody else has written, and the state in memory is the latest.
        with suppress(Conflict, RuleViolation):
            self.state = self._commit(command)
            return
        try:
            with transaction.atomic():
                lock_stream(self._lease.session)
                self.state = catch_up(self.state)
                if not self._lease.is_held():
                    raise LeaseLost
                after = self._commit(command)
        except Conflict:
            raise LeaseLost from None
        self.state = after

    def _commit(self, command: Command) -> SessionState:
        change = decide(self.state, command, context_now(governor_of(self._lease.tenant)))
        commit(change, self._lease)
        return change.after

    def submit_late(self, command: RecordLateResult) -> None:
        self.state = execute(self._lease.tenant, self._lease.session, command)

    def admitted(self, admission: Admission) -> AbstractContextManager[object]:
        return self._gatekeeper.admitted(admission)

    @contextmanager
    def calling_out(self) -> Iterator[None]:
        connection.close()  # back to the pool: there are more threads than connections
        try:
            with heartbeat.at_most(self._lease, self.state.manifest.budget.step_seconds):
                yield
        except Exception as error:
            self._gatekeeper.report(error)
            raise
        self._gatekeeper.report(None)
