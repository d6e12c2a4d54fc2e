"""Folding a signature on a gate: a reviewer's, the Governor's, or a customer's confirmation."""

from dataclasses import replace

from stateward._codec import JsonObject
from stateward._engine.apply.gates import check_still_valid, close, leave_gate, open_gate, refuse_calls
from stateward._engine.apply.moves import enter, judge_proposal, person_acted, write
from stateward._engine.queries import chosen_arguments, holds
from stateward._engine.state import Halt, OpenGate, SessionState
from stateward._errors import RuleViolation, require
from stateward._manifest import JOIN, Ending, GateSpec, StepSpec
from stateward._record.events import Header
from stateward._record.signatures import APPROVE, GOVERNOR, REJECT, Signature, ballot_digest, note_digest

REJECTED_TEXT = "A reviewer rejected this call, so it did not run. Do not call it again."
DECLINED_TEXT = "The customer declined this call, so it did not run."


def needs_no_person(state: SessionState, gate: OpenGate) -> bool:
    unless = gate.policy.unless
    # Once a person has said no, a model cannot get round them by asking for a little less.
    if unless is None or gate.messages or gate.awaits_customer or state.rejected.keys() & gate.subjects:
        return False
    return all(
        holds(state, unless, state.at, args=call["args"], preview=call.get("preview")) for call in gate.calls
    )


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


def _gate_to_sign(state: SessionState, header: Header) -> OpenGate:
    gate = open_gate(state, header.gate)
    check_still_valid(state, gate)
    require(header.statement == gate.statement, "bad_signature", "The signature is over another statement.")
    return gate


def confirmed(state: SessionState, header: Header, body: JsonObject) -> None:
    gate = _gate_to_sign(state, header)
    require(gate.awaits_customer, "gate_closed", "Nothing here waits for the customer's confirmation.")
    signature = check_ballot(header, note_digest(gate.salt))
    person_acted(state)
    if signature.verdict == APPROVE:
        state.gates[gate.id] = replace(gate, confirmed=True)
        _expire_previews(state, gate)
    else:
        _turn_down(state, gate, Halt("declined", DECLINED_TEXT))


def signed(state: SessionState, header: Header, body: JsonObject) -> None:
    gate = _gate_to_sign(state, header)
    require(not gate.awaits_customer, "unconfirmed", "The customer has not confirmed this yet.")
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
        _expire_previews(state, gate)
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


def _expire_previews(state: SessionState, gate: OpenGate) -> None:
    """A person takes time, and the world may have moved meanwhile."""
    branch = state.branches[gate.branch]
    branch.calls = tuple(
        replace(call, previewed=False) if call.gate == gate.id else call for call in branch.calls
    )


def _approve(state: SessionState, header: Header, gate: OpenGate) -> None:
    state.gates[gate.id] = gate
    node = state.manifest.nodes.get(gate.node)
    if not isinstance(node, GateSpec):
        return
    write(state, header, node.writes, state.value(node.proposal), "decision", source=f"gate:{gate.node}")
    judge_proposal(state, node.proposal, "accepted")
    if node.writes not in state.manifest.spenders:
        del state.gates[gate.id]
    branch = state.branches[gate.branch]
    if branch.gate == gate.id:
        leave_gate(state, branch, node.approved)


def _reject(state: SessionState, gate: OpenGate, message: str) -> None:
    branch, node = state.branches[gate.branch], state.manifest.nodes.get(gate.node)
    state.rejected = dict.fromkeys(gate.subjects, ()) | state.rejected
    if gate.kind == "call":
        for call in branch.calls:
            if call.gate == gate.id and call.intent is None:
                state.rejected[call.name] += (chosen_arguments(state, call.name, call.args, call.item),)
        _turn_down(state, gate, Halt("rejected", f"{REJECTED_TEXT} {message}".strip()))
        return
    waiting_here = branch.gate == gate.id
    close(state, gate, decision="withheld")
    if not isinstance(node, GateSpec):
        branch.halt = Halt("ending_rejected", f"A reviewer refused to let the session end as {gate.node}.")
        return
    judge_proposal(state, node.proposal, "rejected", f"A reviewer rejected this. {message}".strip())
    if waiting_here:
        leave_gate(state, branch, node.rejected)


def _turn_down(state: SessionState, gate: OpenGate, refusal: Halt) -> None:
    branch, node = state.branches[gate.branch], state.manifest.nodes[gate.node]
    refuse_calls(branch, gate.id, refusal)
    close(state, gate, decision="withheld")
    if isinstance(node, StepSpec):
        enter(state, branch, node.refused or (JOIN if branch.parent else Ending.REJECTED.value))
