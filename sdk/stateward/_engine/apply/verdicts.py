"""Folding a signature on a gate: a reviewer's, the Governor's, or a customer's confirmation."""

from dataclasses import replace
from decimal import Decimal

from stateward._codec import Json, JsonObject
from stateward._engine.apply.gates import check_still_valid, close, leave_gate, open_gate, refuse_calls
from stateward._engine.apply.moves import enter, judge_proposal, person_acted, write
from stateward._engine.queries import chosen_arguments, holds
from stateward._engine.state import Call, Halt, OpenGate, SessionState
from stateward._errors import RuleViolation, require
from stateward._manifest import JOIN, Ending, GateSpec, StepSpec
from stateward._record.events import Header
from stateward._record.signatures import (
    APPROVE,
    EDIT,
    GOVERNOR,
    REJECT,
    SEND_BACK,
    VERDICTS,
    Signature,
    ballot_digest,
    note_digest,
)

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
        or signature.verdict not in VERDICTS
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
    signature = check_ballot(
        header, note_digest(gate.salt, gate.seen, body["reason"], body["message"], body.get("edit", ""))
    )
    require(
        signature.verdict in verdicts_for(state, gate), "bad_verdict", "This gate does not take that verdict."
    )
    if header.actor == GOVERNOR:
        allowed = signature.verdict == APPROVE and needs_no_person(state, gate)
        require(allowed, "person_needed", "The policy asks for a person here.")
    else:
        _check_signer(state, gate, header.actor, signature, body)
        person_acted(state)
        _expire_previews(state, gate)
        state.acknowledged = max(state.acknowledged, gate.seen)
    signers = (*gate.signers, header.actor)
    if signature.verdict == REJECT:
        _reject(state, gate, body["message"])
    elif signature.verdict == SEND_BACK:
        _send_back(state, gate, body["message"])
    elif signature.verdict == EDIT:
        _edit(state, header, gate, body["edited"])
    elif header.actor == GOVERNOR or len(signers) >= gate.policy.quorum:
        _approve(state, header, replace(gate, signers=signers, approved=True))
    else:
        state.gates[gate.id] = replace(gate, signers=signers)


def _proposer(state: SessionState, gate: OpenGate) -> str | None:
    """The agent to which this can be sent back."""
    node = state.manifest.nodes.get(gate.node)
    if not isinstance(node, GateSpec):
        return gate.node if state.manifest.agent(gate.node) else None
    sort, _, name = state.cells[node.proposal].source.partition(":")
    branch = state.branches[gate.branch]
    same_side = (name in state.manifest.branch_nodes) == bool(branch.parent)
    return name if sort == "agent" and branch.gate == gate.id and same_side else None


def verdicts_for(state: SessionState, gate: OpenGate) -> list[str]:
    manifest = state.manifest
    if isinstance(node := manifest.nodes.get(gate.node), GateSpec):
        slot = manifest.slots[node.proposal]
        has_guesses = (slot.kind, slot.shape) == ("proposal", "single")
    else:
        tools = [manifest.tools[call["tool"]] for call in gate.calls if manifest.agent(gate.node)]
        has_guesses = any(tool.parameters.get("properties") for tool in tools)
    return [
        APPROVE,
        REJECT,
        *[SEND_BACK] * bool(_proposer(state, gate)),
        *[EDIT] * (has_guesses and gate.policy.editable),
    ]


def is_beyond(gate: OpenGate, limit: Decimal | int | None) -> bool:
    """An amount that could not be worked out is beyond every limit."""
    return (
        limit is not None
        and bool(gate.price)
        and (gate.price["amount"] is None or gate.price["amount"] > limit)
    )


def _check_signer(
    state: SessionState, gate: OpenGate, signer: str, signature: Signature, body: JsonObject
) -> None:
    policy, verdict = gate.policy, signature.verdict
    require(
        signature.role in policy.roles, "role", f"Signing this needs the role {' or '.join(policy.roles)}."
    )
    require(signer != state.started_by, "own_request", "Whoever asked for something may not sign for it.")
    require(signer not in gate.signers, "already_signed", "You have already signed this gate.")
    require(verdict != REJECT or body["reason"].strip(), "reason_needed", "A rejection needs a reason.")
    require(
        verdict != SEND_BACK or body["message"].strip(), "reason_needed", "Tell the agent what to change."
    )
    require(
        signature.by_passkey or not policy.passkey,
        "passkey_needed",
        "This gate must be signed with a passkey.",
    )
    together = policy.batch and verdict == APPROVE and not gate.messages
    require(len(signature.digests) == 1 or together, "no_batch", "This gate must be signed by itself.")
    require(
        verdict != APPROVE or not is_beyond(gate, body.get("limit")),
        "over_limit",
        f"This is beyond your limit of {body.get('limit')}. Someone with a higher one must approve it.",
    )


def _keep_from_governor(state: SessionState, gate: OpenGate) -> None:
    state.rejected = dict.fromkeys(gate.subjects, ()) | state.rejected


def _send_back(state: SessionState, gate: OpenGate, message: str) -> None:
    words, proposer = f"A reviewer sent this back for another try: {message}", _proposer(state, gate)
    _keep_from_governor(state, gate)
    if isinstance(node := state.manifest.nodes[gate.node], GateSpec) and proposer:
        judge_proposal(state, node.proposal, "rejected", words)
        enter(state, close(state, gate, decision="lapsed"), proposer)
    else:
        _turn_down(state, gate, Halt("rejected", words))


def _edit(state: SessionState, header: Header, gate: OpenGate, edited: Json) -> None:
    """It approves nothing: the new values get a gate of their own, at the tier of their own amount."""
    _keep_from_governor(state, gate)
    branch = close(state, gate, decision="lapsed")
    if isinstance(node := state.manifest.nodes[gate.node], GateSpec):
        write(state, header, node.proposal, edited, "proposal")
        return
    changes = {call["position"]: args for call, args in zip(gate.calls, edited, strict=True)}

    def revised(calls: tuple[Call, ...]) -> tuple[Call, ...]:
        return tuple(
            replace(call, args=changes[call.position], edited_by=header.actor)
            if call.position in changes
            else call
            for call in calls
        )

    branch.calls = revised(branch.calls)
    branch.scratch = tuple(replace(turn, calls=revised(turn.calls)) for turn in branch.scratch)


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
    _keep_from_governor(state, gate)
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
