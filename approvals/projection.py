"""Keeps the inbox's rows in step with the events."""

from datetime import datetime
from decimal import Decimal

from approvals.models import Claim, Gate, GateStatus
from ledger.erasing import register_eraser
from ledger.prepared import insert, select, update
from sessions.commits import Follower, register_follower
from sessions.statement_view import searchable
from stateward._engine.decide import Change
from stateward._engine.kinds import Kind
from stateward._engine.state import SessionState
from stateward._record.events import Event, Header
from stateward._record.signatures import EDIT, REJECT, SEND_BACK

_CLOSED_AS = {Kind.GATE_SUPERSEDED.value: GateStatus.SUPERSEDED, Kind.GATE_EXPIRED.value: GateStatus.EXPIRED}
_SIGNED_AS = {REJECT: GateStatus.REJECTED, SEND_BACK: GateStatus.SENT_BACK, EDIT: GateStatus.EDITED}
_NEVER_CLOSE = (Kind.GATE_OPENED, Kind.GATE_REMINDED, Kind.GATE_WIDENED)
_LARGEST_SORTED_AMOUNT = Decimal(10**20)


def _waiting(state: SessionState) -> dict[str, tuple[GateStatus, list[str]]]:
    """For each gate that waits: for whom, and who has signed so far."""
    return {
        gate.id: (GateStatus.OPEN if gate.awaits_reviewer else GateStatus.AWAITING_CUSTOMER, [*gate.signers])
        for gate in state.gates.values()
        if not gate.approved
    }


def _closed_as(last: Header) -> GateStatus:
    if last.signature and last.signature.verdict in _SIGNED_AS:
        return GateStatus.DECLINED if last.kind == Kind.GATE_CONFIRMED else _SIGNED_AS[last.signature.verdict]
    return _CLOSED_AS.get(last.kind, GateStatus.APPROVED)


def _gate_events(change: Change) -> list[Event]:
    return [event for event in change.events if event.header.gate and event.header.kind.startswith("gate.")]


def _alters_gates(change: Change) -> bool:
    return _waiting(change.before) != _waiting(change.after) or bool(_gate_events(change))


def _write_gates(change: Change) -> None:
    before, after = _waiting(change.before), _waiting(change.after)
    events = _gate_events(change)
    opened = {
        event.header.gate: _new_row(change, event)
        for event in events
        if event.header.kind == Kind.GATE_OPENED
    }
    touched = {gate for gate in before | after if before.get(gate) != after.get(gate)}
    touched |= {event.header.gate for event in events}
    rows = opened | {
        gate: row for gate in touched - opened.keys() for row in select(Gate, "id = %(gate)s", gate=gate)
    }
    for gate, row in rows.items():
        own = [event.header for event in events if event.header.gate == gate]
        row.signed_in += [header.seq for header in own if header.signature]
        row.signers = []
        if any(header.kind == Kind.GATE_WIDENED for header in own):
            row.roles = list(dict.fromkeys([*row.roles, *row.statement["policy"].get("widen_to", [])]))
        if gate in after:
            (row.status, row.signers), row.closed_at, row.closed_by = after[gate], None, ""
        elif own and own[-1].kind not in _NEVER_CLOSE:
            last = own[-1]
            row.status, row.closed_at, row.closed_by = _closed_as(last), last.at, last.actor
        else:
            row.status, row.closed_at, row.closed_by = GateStatus.WITHDRAWN, change.after.at, "engine"
        if gate in opened:
            insert(row)
        else:
            update(Gate, gate, **{name: getattr(row, name) for name in _CHANGING})


_CHANGING = ("status", "roles", "signers", "signed_in", "closed_at", "closed_by")


def _new_row(change: Change, event: Event) -> Gate:
    header = event.header
    row = Gate(
        id=header.gate,
        tenant_id=change.after.tenant,
        stream_id=header.stream,
        text=event.body["statement"],
        digest=header.statement,
        branch=header.branch,
        manifest=change.after.manifest.digest,
        workflow=change.after.manifest.name,
        opened_at=header.at,
    )
    row.roles, row.expires_at = (
        row.statement["policy"]["roles"],
        datetime.fromisoformat(row.statement["expires"]),
    )
    row.asked_by, row.words = row.statement["asked_by"], searchable(row.statement)
    if (amount := row.statement.get("amount")) is not None:
        row.amount = round(min(Decimal(amount), _LARGEST_SORTED_AMOUNT), 6)
    return row


def register() -> None:
    register_eraser(lambda session: Claim.objects.filter(gate__stream__id=session).delete())
    register_follower(
        Follower(
            _alters_gates, _write_gates, lambda session: Gate.objects.filter(stream__id=session).delete()
        )
    )
