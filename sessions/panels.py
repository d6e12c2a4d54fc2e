"""What the session page shows of a state: its slots, its budgets, and what it waits for."""

from decimal import Decimal
from typing import Any, NamedTuple

from accounts.names import actor_names
from ledger.reading import read_events
from sessions.models import Session
from sessions.projections import reason_for_waiting
from stateward._engine.decide.calls import unknown_outcomes
from stateward._engine.kinds import Kind
from stateward._engine.state import OUTCOME_UNKNOWN, Cell, SessionState
from stateward._record.events import Event

# A session that waits on an unknown outcome barely moves, so its late result is near the end.
_EVENTS_SEARCHED_FOR_LATE_RESULTS = 150


class SlotView(NamedTuple):
    name: str
    kind: str
    cell: Cell | None
    source: str


class Spending(NamedTuple):
    label: str
    spent: int | Decimal
    limit: int | Decimal | None


def state_panel(state: SessionState) -> dict[str, Any]:
    names = actor_names(state.tenant, (cell.source for cell in state.cells.values()))
    slots = []
    for name, spec in state.manifest.slots.items():
        cell = state.cells.get(name)
        slots.append(SlotView(name, spec.kind, cell, names[cell.source] if cell else ""))
    budget = state.budget
    budgets = [
        Spending("Steps", state.steps, budget.steps),
        Spending("Model calls", state.turns, budget.turns),
        Spending("Tokens", state.tokens, budget.tokens),
        Spending("US dollars", state.money, budget.money),
    ]
    return {
        "seq": state.seq,
        "status": state.status,
        "slots": slots,
        "routing": state.routing,
        "handed_over": [branch for branch in state.branches.values() if branch.payload],
        "budgets": budgets,
    }


def banner(session: Session, state: SessionState) -> dict[str, Any]:
    halts = [branch.halt for branch in state.branches.values() if branch.halt]
    return {
        "reason": reason_for_waiting(state),
        "gates": [gate.id for gate in state.gates.values() if gate.awaits_reviewer],
        "retryable": any(halt.code != OUTCOME_UNKNOWN for halt in halts),
        "unknown": [(key, branch.calls[0]) for key, branch in unknown_outcomes(state).items()],
        "late": _late_results(state) if session.late_results else [],
    }


def _late_results(state: SessionState) -> list[Event]:
    recent = read_events(state.id, max(state.seq - _EVENTS_SEARCHED_FOR_LATE_RESULTS, 0), state.seq)
    return [event for event in recent if event.header.kind == Kind.EFFECT_LATE]
