"""What the loop needs from whatever drives it."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

from stateward._engine.commands import Command, RecordLateResult
from stateward._engine.state import SessionState
from stateward._loop.admission import Admission
from stateward._references import Vault


class LeaseLost(Exception):
    """Another worker owns this branch now."""


class Clock(Protocol):
    def __call__(self) -> datetime: ...


class Store(Protocol):
    """One session's stream, as one worker holds it."""

    @property
    def state(self) -> SessionState:
        """The latest state that this worker has seen."""

    @property
    def vault(self) -> Vault: ...

    def submit(self, command: Command) -> None:
        """Decide on the latest state and append, atomically. Raises RuleViolation or LeaseLost."""

    def submit_late(self, command: RecordLateResult) -> None:
        """The one thing that may be appended without the lease."""

    def admitted(self, admission: Admission) -> AbstractContextManager[object]:
        """Wraps a whole step, from before its reservation or intent to after its result. Raises Postponed."""

    def calling_out(self) -> AbstractContextManager[object]:
        """Wraps each call to a model or a tool, which may take up to the workflow's step time."""
