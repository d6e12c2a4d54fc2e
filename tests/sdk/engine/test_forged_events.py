"""`apply` alone must hold the rules, since it is all that the verifier has."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stateward import COMPLETED, REJECTED, Budget, Policy, Route
from stateward._codec import dumps, loads_stored
from stateward._engine import commands
from stateward._engine.apply import apply
from stateward._engine.queries import effect_key
from stateward._record.signatures import ballot_digest, note_digest, statement_digest
from stateward.testing import call
from tests.sdk.support import CALLER, GOVERNOR, START, Probe, refusal_of
from tests.sdk.workflows import CANCEL, FINISH, Bank, cancellations, clerk, errand, refunds, shop

LATER = START + timedelta(days=1)


@pytest.fixture(scope="module")
def paid():
    session = Probe(refunds(Bank()))
    session.approve()
    return session


def test_an_event_that_is_only_hashed_again_is_accepted(paid):
    before, event = paid.tamper("effect.started")
    assert apply(before, event).seq == before.seq + 1


@pytest.mark.parametrize(
    ("kind", "body", "header", "code"),
    [
        ("session.started", {}, {"manifest": "other"}, "manifest"),
        ("fact.vouched", {}, {"actor": "agent:clerk"}, "actor"),
        ("fact.vouched", {}, {"stream": "other"}, "tampered"),
        ("fact.vouched", {}, {"seq": 3}, "tampered"),
        ("fact.vouched", {}, {"prev": "0" * 64}, "tampered"),
        ("fact.vouched", {}, {"kind": "fact.invented"}, "format"),
        ("fact.vouched", {}, {"at": START - timedelta(seconds=1)}, "order"),
        ("fact.vouched", {}, {"status": "completed"}, "status"),
        ("fact.vouched", {}, {"slots": ()}, "slots"),
        ("fact.vouched", {}, {"slots": ("limit", "message")}, "slots"),
        ("model.asked", {"tokens": 10**9}, {}, "budget"),
        ("model.asked", {"tokens": -1}, {}, "budget"),
        ("model.asked", {}, {"visit": 0}, "stale"),
        ("model.asked", {"values": {}}, {"kind": "proposal.made", "actor": "agent:clerk"}, "stale"),
        ("model.asked", {}, {"kind": "model.replied", "actor": "agent:other"}, "actor"),
        ("model.replied", {"money": -1}, {}, "budget"),
        ("proposal.made", {"values": {"receipt": "paid"}}, {"slots": ("receipt",)}, "slot_kind"),
        ("proposal.made", {"values": {"guess": "x"}}, {"slots": ("guess",)}, "undeclared_slot"),
        ("proposal.made", {"values": {"refund": {"amount": 999}}}, {}, "arguments"),
        ("proposal.made", {}, {"kind": "agent.finished"}, "stale"),
        ("gate.opened", {}, {"statement": "0" * 64}, "statement"),
        ("gate.opened", {}, {"gate": "other"}, "statement"),
        ("gate.signed", {}, {"statement": "0" * 64}, "bad_signature"),
        ("gate.signed", {}, {"signature": None}, "bad_signature"),
        ("gate.signed", {}, {"actor": "member:other"}, "bad_signature"),
        ("gate.signed", {"reason": "Put in their mouth"}, {}, "bad_signature"),
        ("gate.signed", {}, {"at": LATER}, "expired"),
        ("gate.signed", {}, {"kind": "gate.expired", "actor": "engine"}, "not_expired"),
        ("gate.signed", {}, {"kind": "gate.superseded", "actor": "engine", "gate": "other"}, "gate_closed"),
        ("effect.started", {"args": {"refund": {"amount": 999}}}, {}, "arguments"),
        ("effect.started", {"key": "other"}, {}, "effect_key"),
        ("effect.started", {"tool": "other"}, {}, "undeclared_tool"),
        ("effect.started", {}, {"gate": ""}, "no_decision"),
        ("effect.started", {}, {"at": LATER}, "expired"),
        ("effect.started", {"to": COMPLETED}, {"kind": "gate.revisited"}, "no_edge"),
        ("effect.started", {"reason": "", "fault": False}, {"kind": "call.refused"}, "stale"),
        ("effect.started", {"unspent": True}, {"kind": "attempt.failed"}, "stale"),
        ("tool.returned", {}, {"actor": "tool:other"}, "actor"),
        ("tool.returned", {"outcome": "retry"}, {"kind": "effect.settled", "actor": CALLER}, "not_unknown"),
        ("session.ended", {}, {"signature": None}, "no_decision"),
        ("session.ended", {}, {"actor": "engine"}, "no_decision"),
        ("session.ended", {}, {"statement": "0" * 64}, "no_decision"),
        ("session.ended", {"outcome": REJECTED}, {}, "no_edge"),
    ],
)
def test_a_changed_event(paid, kind, body, header, code):
    assert refusal_of(*paid.tamper(kind, body, **header)) == code


def signature_in(session, kind):
    return session.tamper(kind)[1].header.signature


def test_a_signer_without_the_role(paid):
    signature = replace(signature_in(paid, "gate.signed"), role="admin")
    assert refusal_of(*paid.tamper("gate.signed", signature=signature)) == "role"


def test_an_ending_that_the_governor_rejected(paid):
    header = paid.store.events[-1].header
    digests = (ballot_digest(header.statement, "reject", "governor", note_digest("")),)
    signature = replace(header.signature, verdict="reject", digests=digests)
    assert refusal_of(*paid.tamper("session.ended", signature=signature)) == "no_decision"


def test_a_statement_that_shows_other_arguments(paid):
    statement = loads_stored(paid.bodies("gate.opened")[0]["statement"].encode())
    text = dumps(statement | {"calls": [{"tool": "pay", "args": {"refund": {"amount": 1}}}]}).decode()
    assert (
        refusal_of(*paid.tamper("gate.opened", {"statement": text}, statement=statement_digest(text)))
        == "statement"
    )


def test_a_second_verdict_or_a_signature_replayed_on_another_gate():
    session = Probe(cancellations(Bank(), script=[CANCEL, call("cancel", order="B2")]))
    session.approve()
    _, first = session.tamper("gate.signed")
    for gate, statement, code in [
        (first.header.gate, first.header.statement, "gate_closed"),
        (session.gate.id, first.header.statement, "bad_signature"),
        (session.gate.id, session.gate.statement, "bad_signature"),
    ]:
        signature = replace(first.header.signature, note=note_digest(session.gate.salt))
        signature = replace(
            signature,
            digests=(ballot_digest(first.header.statement, "approve", first.header.actor, signature.note),),
        )
        event = session.forge(
            "gate.signed", first.body, first.header.actor, gate=gate, statement=statement, signature=signature
        )
        assert refusal_of(session.state, event) == code


def intent(session, args, **header):
    waiting = session.branch.calls[0]
    body = {"tool": waiting.name, "args": args, "key": effect_key(session.state, session.branch, waiting)}
    return session.forge("effect.started", body, **header)


def test_an_effect_at_a_gate_that_nobody_signed():
    session = Probe(cancellations(Bank()))
    assert refusal_of(session.state, intent(session, {"order": "A1"}, gate=session.gate.id)) == "no_decision"


def test_an_effect_on_evidence_that_changed():
    session = Probe(cancellations(Bank()))
    session.paused = True
    session.approve()
    session.store.state = apply(
        session.state, session.forge("fact.vouched", {"facts": {"limit": 1}}, CALLER, slots=("limit",))
    )
    assert refusal_of(session.state, intent(session, {"order": "A1"}, gate=session.gate.id)) == "superseded"


def test_an_ungated_effect_with_other_arguments_or_that_claims_a_decision():
    session = Probe(errand(Bank()), paused=True)
    assert refusal_of(session.state, intent(session, {"limit": 1})) == "arguments"
    assert refusal_of(session.state, intent(session, {"limit": 100}, gate="invented")) == "no_gate"


def test_an_effect_while_escalated_or_on_an_empty_slot():
    session = Probe(errand(Bank()), facts={})
    assert refusal_of(session.state, intent(session, {"limit": None})) == "escalated"
    session.store.state = apply(session.state, session.forge("session.resumed", {}, CALLER, status="running"))
    assert refusal_of(session.state, intent(session, {"limit": None})) == "missing"


def test_an_ending_that_needs_a_person():
    session = Probe(errand(Bank(), ending=Policy()))
    signature = GOVERNOR.sign(session.gate.statement, note_digest(""))
    early = session.forge(
        "session.ended", {"outcome": COMPLETED}, "governor", gate=session.gate.id, signature=signature
    )
    assert refusal_of(session.state, early) == "no_decision"
    assert refusal_of(session.state, session.forge("gate.opened", {}, gate="second")) == "gate_open"
    session.approve()
    assert refusal_of(*session.tamper("session.ended", at=LATER)) == "expired"


def test_a_route_that_the_conditions_do_not_take_or_beyond_the_budget():
    routes = [
        Route("a", when={"limit > 1": "b"}, otherwise=REJECTED),
        Route("b", when={"True": COMPLETED}, otherwise=REJECTED),
    ]
    session = Probe(shop(*routes, budget=Budget(steps=1)))
    assert refusal_of(*session.tamper("route.taken", {"to": REJECTED})) == "route"
    assert refusal_of(*session.tamper("session.escalated", {"to": COMPLETED}, kind="route.taken")) == "budget"


@pytest.mark.parametrize(
    ("line", "kind"), [(call("handoff_to_pay"), "agent.handed_off"), (FINISH, "agent.finished")]
)
def test_leaving_by_an_undeclared_edge(line, kind):
    out = Route("out", when={"True": COMPLETED}, otherwise=REJECTED)
    session = Probe(shop(clerk(then=None, handoffs=["out"]), out, script=[line, "Oh."]))
    assert (
        refusal_of(*session.tamper("call.refused", {"to": "pay"}, kind=kind, actor="agent:clerk"))
        == "no_edge"
    )


def test_text_from_an_agent_that_has_no_customer():
    session = Probe(shop(clerk(chats=False), script=["Hi.", FINISH]))
    assert refusal_of(*session.tamper("model.replied", {"fault": ""})) == "no_customer"


def test_a_farewell_that_buries_an_unread_message():
    script = [[CANCEL, call("finish", message="Bye.")], "Oh."]
    session = Probe(cancellations(Bank(), script=script))
    session.submit(commands.Provide(actor="customer", inputs={"message": "Wait!"}))
    session.approve()
    forged = session.tamper("call.refused", {"said": "Bye."}, kind="agent.finished", actor="agent:clerk")
    assert refusal_of(*forged) == "wait"


def test_an_effect_whose_arguments_are_not_the_signed_ones(paid):
    before, event = paid.tamper("effect.started", {"args": {"refund": {"amount": 999}}})
    # Changed behind the gate's back, so that only the comparison with the statement can notice.
    before.cells["approved"] = replace(before.cells["approved"], value={"amount": 999})
    assert refusal_of(before, event) == "arguments"


def test_a_gate_where_none_is_needed():
    session = Probe(errand(Bank()), paused=True)
    text = '{"salt":""}'
    event = session.forge("gate.opened", {"statement": text}, gate="g", statement=statement_digest(text))
    assert refusal_of(session.state, event) == "no_gate"
