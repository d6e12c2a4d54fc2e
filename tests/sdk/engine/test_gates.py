from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from stateward import COMPLETED, Policy
from stateward._engine.due import due
from stateward.testing import call
from tests.sdk.support import Probe, signing
from tests.sdk.workflows import (
    CANCEL,
    FINISH,
    PROPOSE,
    Bank,
    Shop,
    cancellations,
    clerk,
    errand,
    refunds,
    review,
    shop,
)

DAY = timedelta(days=1)


def gated_step(bank, policy=None):
    return errand(bank, gate=policy or Policy())


every_gated_effect = pytest.mark.parametrize("workflow", [refunds, cancellations, gated_step])


@every_gated_effect
def test_an_effect_waits_for_its_signature_and_runs_once_with_what_was_signed(workflow):
    session = Probe(workflow(bank := Bank()))
    assert (session.status, bank.calls) == ("waiting_for_approval", [])
    assert due(session.state) == {"main": session.gate.expires}
    [statement] = session.gates
    session.approve()
    assert [arguments for _, arguments in bank.calls] == [statement["calls"][0]["args"]]
    assert (session.status, session.get(Shop.receipt), due(session.state)) == ("completed", "done", {})


@pytest.mark.parametrize("workflow", [refunds, gated_step])
def test_a_rejection_ends_the_session_with_no_effect(workflow):
    session = Probe(workflow(bank := Bank()))
    session.reject("No.")
    assert (session.status, bank.calls, session.get(Shop.approved)) == ("rejected", [], None)


def test_an_agent_hears_a_rejections_message_but_not_its_reason():
    session = Probe(cancellations(bank := Bank(), script=[CANCEL, "Sorry."]))
    session.reject("Suspected fraud", message="It has shipped.")
    heard = " ".join(turn.text for turn in session.branch.scratch)
    assert "It has shipped." in heard
    assert "fraud" not in heard
    assert (session.said, bank.calls) == (["Sorry."], [])


def test_the_same_call_meant_twice_needs_two_decisions_and_gets_two_keys():
    twice = [replace(CANCEL, id="same")] * 2
    session = Probe(cancellations(bank := Bank(), script=[twice, FINISH]))
    session.approve()
    assert (len(bank.calls), session.status) == (1, "waiting_for_approval")
    session.approve()
    assert len(set(bank.keys)) == 2


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        ({"limit": Decimal("19.90")}, "completed"),
        ({"limit": Decimal("19.89")}, "waiting_for_approval"),
        ({}, "waiting_for_approval"),
    ],
)
def test_the_governor_signs_only_where_unless_is_known_to_hold(facts, status):
    session = Probe(refunds(Bank(), Policy(unless="refund.amount <= limit")), facts=facts)
    signers = [event["actor"] for event in session.events if event["kind"] == "gate.signed"]
    assert (session.status, signers) == (status, ["governor"] * (status == "completed"))


def test_unless_sees_a_calls_arguments():
    script = [CANCEL, call("cancel", order="B2")]
    session = Probe(cancellations(bank := Bank(), Policy(unless="args.order == 'A1'"), script=script))
    assert [arguments["order"] for _, arguments in bank.calls] == ["A1"]
    assert session.status == "waiting_for_approval"


@every_gated_effect
def test_a_quorum_counts_people(workflow):
    session = Probe(workflow(bank := Bank(), Policy(quorum=2)))
    session.approve(by="ann")
    with session.refuses("already_signed"):
        session.submit(signing(session.gate, "ann"))  # with another key
    assert bank.calls == []
    session.approve(by="bob")
    assert len(bank.calls) == 1


@every_gated_effect
def test_expiry_is_checked_when_signing_and_its_timer_escalates(workflow):
    session = Probe(workflow(bank := Bank()))
    session.paused, first = True, session.gate
    session.wait(DAY)
    with session.refuses("expired"):
        session.approve()
    session.go_on()
    assert (session.halt, bank.calls) == ("expired", [])
    session.retry()
    assert session.gate.id != first.id


@every_gated_effect
@pytest.mark.parametrize(
    "meanwhile",
    [lambda s: s.wait(DAY), lambda s: s.send(facts={"limit": 5}), lambda s: s.say("Don't!")],
    ids=["expiry", "evidence", "message"],
)
def test_a_signed_call_that_has_not_begun_goes_back_to_a_person(workflow, meanwhile):
    session = Probe(workflow(bank := Bank()))
    session.paused = True
    session.approve()
    meanwhile(session)
    session.go_on()
    assert (session.status, bank.calls) == ("waiting_for_approval", [])
    session.approve()
    assert (session.status, len(bank.calls)) == ("completed", 1)


@every_gated_effect
def test_only_changed_evidence_supersedes_a_gate_and_its_signatures_lapse(workflow):
    session = Probe(workflow(Bank(), Policy(quorum=2)))
    session.approve(by="ann")
    first = session.gate
    session.send({"note": "Not cited"}, facts={"limit": "100.00"})
    assert session.gate == first
    session.send(facts={"limit": 99})
    assert (session.gate.signers, session.gates[0]["evidence"][-1]["value"]) == ((), 99)
    with session.refuses("gate_closed"):
        session.submit(signing(first, "bob"))


@every_gated_effect
def test_a_signer_must_acknowledge_the_customers_message(workflow):
    session = Probe(workflow(Bank()))
    unaware = signing(session.gate)
    session.say("Don't!")
    with session.refuses("unacknowledged"):
        session.submit(unaware)


def test_a_message_holds_a_call_that_the_governor_signed_and_a_rejection_withdraws_it():
    session = Probe(refunds(bank := Bank(), Policy(unless="True")), paused=True)
    session.runner.step("main")
    assert session.gate.approved
    session.say("Don't!")
    session.send(facts={"limit": 5})  # the new gate must not forget the message
    session.go_on()
    session.reject("They asked us not to.")
    assert (session.status, bank.calls) == ("rejected", [])


def test_rejecting_a_held_decision_takes_the_rejected_edge():
    session = Probe(refunds(bank := Bank()))
    session.paused = True
    session.approve()
    session.say("Don't!")
    session.reject("They asked us not to.")
    assert (session.status, bank.calls) == ("rejected", [])


def test_a_gate_that_cites_a_decision_is_superseded_when_that_decision_lapses():
    pay = refunds(Bank())._tools["pay"]
    nodes = [clerk(writes=[Shop.refund], tools=[pay], then="review"), review(policy=Policy(unless="True"))]
    session = Probe(shop(*nodes, script=[[PROPOSE, FINISH]], ending=Policy(expires=3 * DAY)))
    first = session.gate
    session.wait(DAY)
    session.send({"note": "Any event"})
    assert session.get(Shop.approved) is None
    assert session.gate.id != first.id


def test_an_ending_can_demand_a_person():
    session = Probe(errand(Bank(), ending=Policy()))
    assert session.gates[0]["calls"] == [{"tool": None, "args": {"outcome": COMPLETED}}]
    session.reject("Not yet.")
    assert session.halt == "ending_rejected"
    session.retry()
    session.approve()
    assert session.status == "completed"
    with session.refuses("ended"):
        session.say("One more thing")


def test_a_gate_with_nothing_to_review_escalates():
    assert Probe(shop(review())).halt == "missing"


def test_a_new_request_replaces_an_unspent_decision():
    pay = refunds(bank := Bank())._tools["pay"]
    nodes = [clerk(writes=[Shop.refund], tools=[pay], then="review"), review(approved="clerk")]
    session = Probe(shop(*nodes, script=[[PROPOSE, FINISH], FINISH]))
    session.approve()
    assert [gate.approved for gate in session.state.gates.values()] == [False]
    assert (session.get(Shop.approved), bank.calls) == (None, [])
