"""Opening gates, taking signatures, retiring gates that no longer hold, and ending a session."""

from stateward._codec import dumps
from stateward._engine.apply import gates as rules
from stateward._engine.apply import slot_rules
from stateward._engine.apply.verdicts import needs_no_person
from stateward._engine.commands import Confirm, Sign
from stateward._engine.decide.draft import Draft
from stateward._engine.kinds import Kind
from stateward._engine.plans import why_calls_lapsed
from stateward._engine.queries import gate_writing, outdated_evidence, unmet_requirement
from stateward._engine.state import Branch, OpenGate
from stateward._engine.statements import build_statement
from stateward._errors import BadValue, RuleViolation
from stateward._manifest import GateSpec
from stateward._record.ballots import Ballot
from stateward._record.signatures import (
    APPROVE,
    GOVERNOR,
    REJECT,
    Signature,
    check_signature,
    ending_digest,
    key_id,
    note_digest,
    statement_digest,
)


def open_gate(draft: Draft, branch: Branch) -> None:
    gate_id, salt = draft.new_id(), draft.context.random(16).hex()
    statement = build_statement(draft.state, branch, gate_id, salt, draft.now)
    text = dumps(statement).decode()
    read = tuple(sorted({citation["seq"] for citation in statement["evidence"] if "seq" in citation}))
    try:
        draft.emit(
            Kind.GATE_OPENED,
            {"statement": text},
            branch,
            gate=gate_id,
            statement=statement_digest(text),
            read=read,
        )
    except BadValue as error:
        draft.escalate(branch, "too_large", f"The gate's statement is too large. {error.reason}")
        return
    _approve_if_no_person_is_needed(draft, gate_id)


def _approve_if_no_person_is_needed(draft: Draft, gate_id: str) -> None:
    gate = draft.state.gates[gate_id]
    if needs_no_person(draft.state, gate):
        signature = draft.context.governor.sign(gate.statement, note_digest(gate.salt))
        try:
            _record_signature(draft, gate, GOVERNOR, signature, Ballot(verdict=APPROVE))
        except RuleViolation as violation:
            # A Decision that would break a rule is left for a person, who can reject it.
            if violation.code != slot_rules.CODE:
                raise


def open_value_gate(draft: Draft, branch: Branch, node: GateSpec) -> None:
    if branch.gate:
        return
    if node.proposal not in draft.state.cells:
        draft.escalate(branch, "missing", f"{branch.node} has nothing to review: {node.proposal} is empty.")
    elif older := gate_writing(draft.state, node.writes):
        supersede(draft, older, "A new request for the same Decision replaces it.")
    else:
        open_gate(draft, branch)


def confirm(draft: Draft, command: Confirm) -> None:
    gate = rules.open_gate(draft.state, command.gate)
    verdict = APPROVE if command.agreed else REJECT
    signature = draft.context.governor.sign(gate.statement, note_digest(gate.salt), verdict, command.customer)
    draft.emit(
        Kind.GATE_CONFIRMED,
        {},
        draft.state.branches[gate.branch],
        actor=command.customer,
        gate=gate.id,
        statement=gate.statement,
        signature=signature,
    )
    if command.agreed:
        _approve_if_no_person_is_needed(draft, gate.id)


def sign(draft: Draft, command: Sign) -> None:
    gate = rules.open_gate(draft.state, command.gate)
    ballot = command.ballot
    signature = Signature(
        key=key_id(command.public_key),
        role=next((role for role in gate.policy.roles if role in command.roles), ""),
        roster=command.roster,
        verdict=ballot.verdict,
        note=ballot.note(gate.salt),
        digests=ballot.digests(gate.statement, gate.salt, command.signer),
        value=command.signature,
    )
    _record_signature(draft, gate, command.signer, signature, ballot)
    check_signature(command.public_key, signature.digests, signature.value)


def _record_signature(
    draft: Draft, gate: OpenGate, signer: str, signature: Signature, ballot: Ballot
) -> None:
    node = draft.state.manifest.nodes.get(gate.node)
    decisive = signer == GOVERNOR or len(gate.signers) + 1 >= gate.policy.quorum
    slots = (node.writes,) if isinstance(node, GateSpec) and decisive and signature.verdict == APPROVE else ()
    draft.emit(
        Kind.GATE_SIGNED,
        {"reason": ballot.reason, "message": ballot.message, "seen": ballot.seen},
        draft.state.branches[gate.branch],
        actor=signer,
        gate=gate.id,
        statement=gate.statement,
        signature=signature,
        slots=slots,
    )


def review_open_gates(draft: Draft) -> None:
    for gate in list(draft.state.gates.values()):
        if outdated := outdated_evidence(draft.state, gate):
            supersede(draft, gate, f"The evidence changed: {', '.join(outdated)}.")
        elif gate.kind == "call" and unmet_requirement(
            draft.state, draft.state.branches[gate.branch], draft.now
        ):
            supersede(draft, gate, "A requirement of the agent is no longer met.", withdrawn=True)
        elif reason := why_calls_lapsed(draft.state, gate, draft.now):
            supersede(draft, gate, reason)
        elif (
            gate.awaits_customer
            and draft.state.manifest.agent(gate.node)
            and (draft.state.unheard or draft.now >= gate.expires)
        ):
            supersede(draft, gate, "The customer did not confirm this, so it did not run.", withdrawn=True)
        elif draft.now >= gate.expires and gate.approved:
            supersede(draft, gate, "The Decision expired before it was used.")
        elif draft.now >= gate.expires:
            draft.emit(Kind.GATE_EXPIRED, {}, draft.state.branches[gate.branch], gate=gate.id)


def supersede(draft: Draft, gate: OpenGate, reason: str, *, withdrawn: bool = False) -> None:
    body = {"reason": reason, "withdrawn": withdrawn}
    draft.emit(Kind.GATE_SUPERSEDED, body, draft.state.branches[gate.branch], gate=gate.id)


def end_session(draft: Draft, branch: Branch) -> None:
    state, body = draft.state, {"outcome": branch.node}
    if state.manifest.ending is None:
        statement = ending_digest(state.id, state.head, branch.node)
        signature = draft.context.governor.sign(statement, note_digest(""))
        draft.emit(Kind.SESSION_ENDED, body, branch, actor=GOVERNOR, statement=statement, signature=signature)
    elif not branch.gate:
        open_gate(draft, branch)
    elif state.gates[branch.gate].approved:
        draft.emit(Kind.SESSION_ENDED, body, branch, gate=branch.gate)
