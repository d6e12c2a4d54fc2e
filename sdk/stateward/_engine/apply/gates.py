"""Folding a gate: its statement, its signatures, and the spending or lapsing of its Decision."""

from dataclasses import replace
from datetime import datetime

from stateward._codec import JsonObject, loads_stored, same
from stateward._engine.apply.moves import (
    end_call,
    enter,
    mark,
    next_call,
    person_acted,
    working_branch,
    write,
)
from stateward._engine.queries import gate_for, gate_writing, holds, outdated_evidence
from stateward._engine.state import Branch, Call, Halt, OpenGate, SessionState
from stateward._engine.statements import build_statement, request_of
from stateward._errors import RuleViolation, require
from stateward._manifest import GateSpec, StepSpec
from stateward._record.events import Header
from stateward._record.signatures import (
    APPROVE,
    GOVERNOR,
    REJECT,
    Signature,
    ballot_digest,
    note_digest,
    statement_digest,
)

REJECTED_TEXT = "A reviewer rejected this call, so it did not run. Do not call it again."


def opened(state: SessionState, header: Header, body: JsonObject) -> None:
    branch = working_branch(state, header)
    require(not branch.gate and header.gate not in state.gates, "gate_open", "A gate is already open here.")
    require(
        statement_digest(body["statement"]) == header.statement, "statement", "The statement was changed."
    )
    statement = loads_stored(body["statement"].encode())
    truthful = build_statement(state, branch, header.gate, statement["salt"], header.at)
    require(same(statement, truthful), "statement", "The statement is not what the session asks for.")
    request = request_of(state, branch)
    unread = max(state.heard, state.acknowledged)
    state.gates[header.gate] = OpenGate(
        id=header.gate,
        kind=request.kind,
        branch=branch.id,
        node=branch.node,
        statement=header.statement,
        salt=statement["salt"],
        policy=request.policy,
        expires=datetime.fromisoformat(statement["expires"]),
        calls=tuple(request.calls),
        cited={slot: state.changed(slot) for slot in request.evidence},
        messages=tuple(turn for turn in state.unanswered if turn.seq > unread),
    )
    if request.kind == "call":
        positions = {call["position"] for call in request.calls}
        branch.calls = tuple(
            replace(call, gate=header.gate) if call.position in positions else call for call in branch.calls
        )
    else:
        branch.gate = header.gate


def open_gate(state: SessionState, gate_id: str) -> OpenGate:
    gate = state.gates.get(gate_id)
    if gate is None or gate.approved:
        raise RuleViolation("gate_closed", "This gate is no longer open.")
    return gate


def needs_no_person(state: SessionState, gate: OpenGate) -> bool:
    unless = gate.policy.unless
    if unless is None or gate.messages:
        return False
    return all(holds(state, unless, state.at, args=call["args"]) for call in gate.calls)


def check_ballot(header: Header, note: str) -> Signature:
    """Tie a header's signature to its statement, verdict, signer and words. The key is checked elsewhere."""
    signature = header.signature
    if (
        signature is None
        or signature.verdict not in (APPROVE, REJECT)
        or signature.note != note
        or ballot_digest(header.statement, signature.verdict, header.actor, note) not in signature.digests
    ):
        raise RuleViolation("bad_signature", "The signature is not over this statement, verdict and reason.")
    return signature


def check_still_valid(state: SessionState, gate: OpenGate) -> None:
    require(state.at < gate.expires, "expired", "The gate has expired.")
    require(
        not outdated_evidence(state, gate), "superseded", "The evidence has changed since the gate opened."
    )


def signed(state: SessionState, header: Header, body: JsonObject) -> None:
    gate = open_gate(state, header.gate)
    check_still_valid(state, gate)
    require(header.statement == gate.statement, "bad_signature", "The signature is over another statement.")
    require(
        body["seen"] == gate.seen,
        "unacknowledged",
        "The customer has written since. Read and acknowledge their message before signing.",
    )
    signature = check_ballot(header, note_digest(gate.salt, gate.seen, body["reason"], body["message"]))
    if header.actor == GOVERNOR:
        allowed = signature.verdict == APPROVE and needs_no_person(state, gate)
        require(allowed, "person_needed", "The policy asks for a person here.")
    else:
        _check_signer(state, gate, header.actor, signature, body["reason"])
        person_acted(state)
        state.acknowledged = max(state.acknowledged, gate.seen)
    signers = (*gate.signers, header.actor)
    if signature.verdict == REJECT:
        _reject(state, gate, body["message"])
    elif header.actor == GOVERNOR or len(signers) >= gate.policy.quorum:
        _approve(state, header, replace(gate, signers=signers, approved=True))
    else:
        state.gates[gate.id] = replace(gate, signers=signers)


def _check_signer(
    state: SessionState, gate: OpenGate, signer: str, signature: Signature, reason: str
) -> None:
    roles = gate.policy.roles
    require(signature.role in roles, "role", f"Signing this needs the role {' or '.join(roles)}.")
    require(signer != state.started_by, "own_request", "Whoever asked for something may not sign for it.")
    require(signer not in gate.signers, "already_signed", "You have already signed this gate.")
    require(signature.verdict == APPROVE or reason.strip(), "reason_needed", "A rejection needs a reason.")


def _approve(state: SessionState, header: Header, gate: OpenGate) -> None:
    state.gates[gate.id] = gate
    node = state.manifest.nodes.get(gate.node)
    if not isinstance(node, GateSpec):
        return
    write(state, header, node.writes, state.value(node.proposal), "decision", source=f"gate:{gate.node}")
    _judge_proposal(state, node, "accepted")
    if node.writes not in state.manifest.spenders:
        del state.gates[gate.id]
    branch = state.branches[gate.branch]
    if branch.gate == gate.id:
        enter(state, branch, node.approved)


def _judge_proposal(state: SessionState, node: GateSpec, status: str) -> None:
    if state.manifest.slots[node.proposal].kind == "proposal":
        mark(state, node.proposal, status)


def _reject(state: SessionState, gate: OpenGate, message: str) -> None:
    branch, node = state.branches[gate.branch], state.manifest.nodes.get(gate.node)
    waiting_here = branch.gate == gate.id
    rejected_calls = sum(call.gate == gate.id and call.intent is None for call in branch.calls)
    _close(state, gate, decision="withheld")
    if isinstance(node, GateSpec):
        _judge_proposal(state, node, "rejected")
        if waiting_here:
            enter(state, branch, node.rejected)
    elif node is None:
        branch.halt = Halt("ending_rejected", f"A reviewer refused to let the session end as {gate.node}.")
    elif isinstance(node, StepSpec):
        enter(state, branch, node.refused or "rejected")
    else:
        for _ in range(rejected_calls):
            end_call(state, branch, f"{REJECTED_TEXT} {message}".strip(), ok=False)


def _close(state: SessionState, gate: OpenGate, *, decision: str) -> Branch:
    del state.gates[gate.id]
    node, branch = state.manifest.nodes.get(gate.node), state.branches[gate.branch]
    if isinstance(node, GateSpec):
        mark(state, node.writes, decision)
    if branch.gate == gate.id:
        branch.gate = ""
    branch.calls = tuple(replace(call, gate="") if call.gate == gate.id else call for call in branch.calls)
    return branch


def superseded(state: SessionState, header: Header, body: JsonObject) -> None:
    require(header.gate in state.gates, "gate_closed", "This gate is no longer open.")
    _close(state, state.gates[header.gate], decision="lapsed")


def expired(state: SessionState, header: Header, body: JsonObject) -> None:
    gate = open_gate(state, header.gate)
    require(state.at >= gate.expires, "not_expired", "The gate has not expired.")
    awaited = state.branches[gate.branch].gate == gate.id or gate.kind == "call"
    branch = _close(state, gate, decision="lapsed")
    if awaited:
        branch.halt = Halt("expired", "Nobody signed before the gate expired.")


def way_back(state: SessionState, decision: str) -> str | None:
    """Where a Step goes when the Decision that it needs has lapsed, or was withdrawn by a rejection."""
    cell = state.cells.get(decision)
    if cell is None or cell.status not in ("lapsed", "withheld") or gate_writing(state, decision):
        return None
    name = cell.source.removeprefix("gate:")
    node = state.manifest.nodes[name]
    return node.rejected if cell.status == "withheld" and isinstance(node, GateSpec) else name


def revisited(state: SessionState, header: Header, body: JsonObject) -> None:
    branch = working_branch(state, header)
    call = next_call(branch)
    decision = state.manifest.decision_spent_by(state.manifest.tools[call.name])
    allowed = decision and call.intent is None and way_back(state, decision) == body["to"]
    require(allowed, "no_edge", "The Decision has not lapsed.")
    state.last_seen = {}
    enter(state, branch, body["to"])


def spend(state: SessionState, header: Header, call: Call, args: JsonObject) -> None:
    """Use up the Decision for one call, which must be exactly the call that was signed."""
    gate = gate_for(state, call)
    if gate is None or not gate.approved or header.gate != gate.id:
        raise RuleViolation("no_decision", f"{call.name} needs a signed Decision of its own, and has none.")
    check_still_valid(state, gate)
    allowed, *rest = gate.calls
    exact = allowed["tool"] == call.name and same(allowed["args"], args)
    require(exact, "arguments", "The arguments are not those that were signed.")
    if rest:
        state.gates[gate.id] = replace(gate, calls=tuple(rest))
    else:
        del state.gates[gate.id]
    if isinstance(node := state.manifest.nodes[gate.node], GateSpec):
        mark(state, node.writes, "spent")
