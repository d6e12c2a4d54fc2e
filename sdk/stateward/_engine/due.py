"""What should run next, and when. The session's status is derived from the same answer."""

from datetime import datetime
from typing import Literal

from stateward._engine.queries import gate_for
from stateward._engine.state import Branch, SessionState, Status

Need = Literal["person", "approval", "input", "tool", "model", "nothing"]


def need(state: SessionState, branch: Branch) -> Need:
    if branch.halt:
        return "person"
    if branch.gate:
        return "nothing" if state.gates[branch.gate].approved else "approval"
    if branch.calls:
        call = branch.calls[0]
        gate = gate_for(state, call) if call.intent is None else None
        return "approval" if gate and not gate.approved else "tool"
    if branch.listening:
        return "input"
    return "model" if state.manifest.agent(branch.node) else "nothing"


def due(state: SessionState) -> dict[str, datetime]:
    """When each branch next needs a worker. A time in the past means now; one that is absent, never."""
    times = {
        name: branch.not_before
        for name, branch in state.branches.items()
        if need(state, branch) in ("tool", "model")
    }
    for gate in state.gates.values():
        if not gate.approved:
            times[gate.branch] = min(gate.expires, times.get(gate.branch, gate.expires))
    return times


def derived_status(state: SessionState) -> Status:
    if state.ended and state.status:
        return state.status
    needs = {need(state, branch) for branch in state.branches.values()}
    if "person" in needs:
        return Status.ESCALATED
    if needs & {"tool", "model", "nothing"}:
        return Status.RUNNING
    return Status.WAITING_FOR_APPROVAL if "approval" in needs else Status.WAITING_FOR_INPUT
