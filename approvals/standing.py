"""Where a gate stands now, for one member: who has signed, what is still needed, and what stops them."""

from typing import Any, NamedTuple

from django.utils import timezone

from accounts.models import Member
from accounts.names import actor_names
from approvals.models import Gate, GateStatus
from ledger.reading import read_events
from sessions.states import load_state
from stateward._engine.kinds import Kind
from stateward._engine.state import OpenGate
from stateward._manifest import Manifest
from stateward._record.events import Event


class Signed(NamedTuple):
    who: str
    event: Event
    lapsed: bool


def why_never(member: Member, gate: Gate) -> str:
    """Why this member cannot sign this gate, whatever becomes of it. The engine has the last word."""
    if set(gate.roles).isdisjoint(member.roles):
        return f"You can read this, but signing it needs the role {' or '.join(gate.roles)}."
    if gate.statement["asked_by"] == member.actor:
        return "You asked for this, so someone else must sign it."
    return ""


def standing(member: Member, gate: Gate, manifest: Manifest) -> dict[str, Any]:
    live = None
    if gate.status == GateStatus.OPEN:
        live = load_state(str(gate.stream_id), manifest=manifest).gates.get(str(gate.id))
    signed = _signature_events(gate)
    # The customer's answer is not a reviewer's signature, and no quorum counts it.
    events = [event for event in signed if event.header.kind == Kind.GATE_SIGNED]
    answer = next((event.header for event in signed if event.header.kind == Kind.GATE_CONFIRMED), None)
    names = actor_names(gate.tenant_id, [gate.closed_by, *(event.header.actor for event in events)])
    # A customer's message wipes the signatures before it, so only the last few may still count.
    lapsed = len(events) - len(live.signers) if live else 0
    obstacle = (why_never(member, gate) or _why_not_now(member, live)) if live else ""
    return {
        "signatures": [
            Signed(names[event.header.actor], event, index < lapsed) for index, event in enumerate(events)
        ],
        "closed_by": names[gate.closed_by],
        "confirmed_at": answer.at if answer and gate.status != GateStatus.DECLINED else None,
        "live": live,
        "needed": live.policy.quorum - len(live.signers) if live else 0,
        "obstacle": obstacle,
        "signable": live is not None and not obstacle,
    }


def _why_not_now(member: Member, live: OpenGate) -> str:
    if member.actor in live.signers:
        return "You have signed. It now waits for someone else."
    return "This gate has expired." if timezone.now() >= live.expires else ""


def follows_a_rejection(gate: Gate) -> bool:
    """Whether a person had already rejected one of its tools, after which the Governor approves it no more."""
    rejected = Gate.objects.filter(stream=gate.stream_id, status=GateStatus.REJECTED)
    earlier = rejected.filter(closed_at__lte=gate.opened_at).exclude(id=gate.id)
    return any(_subjects(gate) & _subjects(other) for other in earlier)


def _subjects(gate: Gate) -> set[str]:
    return {call["tool"] or f"gate:{gate.statement['node']}" for call in gate.statement["calls"]}


def _signature_events(gate: Gate) -> list[Event]:
    if not gate.signed_in:
        return []
    span = read_events(str(gate.stream_id), min(gate.signed_in) - 1, max(gate.signed_in))
    return [event for event in span if event.header.seq in gate.signed_in]
