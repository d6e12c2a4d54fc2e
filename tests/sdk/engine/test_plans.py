"""Previews, `deny`, plans and the customer's confirmation."""

from datetime import timedelta
from io import BytesIO

import pytest

from stateward import Policy, Refused
from stateward._engine import commands
from stateward._engine.queries import effect_key
from stateward._verifier import verify
from stateward.testing import call
from tests.sdk.exports import export
from tests.sdk.models import Spy
from tests.sdk.support import CALLER, Probe, refusal_of, signing
from tests.sdk.workflows import FINISH, TWO_LEGS, Bank, trips

OUT = TWO_LEGS[0]
THEN_TALK = [TWO_LEGS, "Well.", "Well."]
CONFIRM = Policy(plan=True, confirm=True, unless="preview.amount <= 50")


class Killed(BaseException):
    pass


class Prices(dict):
    def __init__(self, **prices):
        super().__init__({"out": 10, "back": 10} | prices)
        self.asked = []

    def __call__(self, leg):
        self.asked.append(leg)
        if isinstance(self[leg], BaseException):
            raise self[leg]
        return self[leg]


@pytest.fixture
def bank():
    return Bank()


def booked(bank):
    return [arguments["leg"] for _, arguments in bank.calls]


def waiting(session):
    return [
        (each["args"]["leg"], each["preview"]["amount"]) for gate in session.gates for each in gate["calls"]
    ]


def refusals(session):
    return [body["code"] for body in session.bodies("call.refused")]


def interrupt(session, bank):
    """The customer writes while the first call runs."""
    bank.during = lambda: (
        len(bank.calls) == 1
        and session.store.submit(commands.Provide(actor=CALLER, inputs={"message": "Stop!"}))
    )


def test_a_plan_has_one_decision_and_is_previewed_again_after_the_wait(bank):
    session = Probe(trips(bank, quote=(prices := Prices())))
    assert waiting(session) == [("out", 10), ("back", 10)]
    session.approve()
    assert (booked(bank), prices.asked) == (["out", "back"], ["out", "back"] * 2)
    assert (len(session.bodies("gate.signed")), len(set(bank.keys)), session.status) == (1, 2, "completed")


def test_without_a_plan_each_call_has_its_own_verdict(bank):
    session = Probe(trips(bank, Policy(), THEN_TALK))
    session.reject("No.")
    assert waiting(session) == [("back", 10)]
    session.approve()
    assert booked(bank) == ["back"]


def test_a_changed_preview_needs_a_new_signature(bank):
    session = Probe(trips(bank, quote=(prices := Prices())))
    prices["back"] = 99
    session.approve()
    assert (booked(bank), waiting(session)) == ([], [("out", 10), ("back", 99)])


@pytest.mark.parametrize("leg", ["out", "back"])
@pytest.mark.parametrize(("price", "code"), [(Refused("Sold out."), "refused"), (5000, "denied")])
@pytest.mark.parametrize("signed", [False, True])
def test_one_member_that_cannot_run_stops_the_whole_plan(bank, leg, price, code, signed):
    prices = Prices() if signed else Prices(**{leg: price})
    session = Probe(trips(bank, script=THEN_TALK, quote=prices))
    if signed:
        prices[leg] = price
        session.approve()
    assert (booked(bank), session.gates, refusals(session), session.said) == ([], [], [code], ["Well."])


def test_deny_tells_the_model_why_before_any_preview(bank):
    model = Spy(clerk=[call("book", leg="moon"), "Sorry."])
    session = Probe(trips(bank, quote=(prices := Prices())), model=model)
    assert model.last.endswith("<refused>We do not go there.</refused>")
    assert (prices.asked, session.bodies("gate.opened")) == ([], [])


def test_only_a_rejections_message_reaches_the_model(bank):
    session = Probe(trips(bank), model=(model := Spy(clerk=THEN_TALK)))
    session.reject("Suspected fraud", message="Try next week.")
    assert (booked(bank), refusals(session)) == ([], ["rejected"] * 2)
    assert "Try next week." in model.last
    assert "fraud" not in repr(model.requests)


def test_a_member_refused_midway_stops_the_rest():
    session = Probe(trips(bank := Bank(Refused("Full.")), script=THEN_TALK))
    session.approve()
    assert (booked(bank), session.gates, session.said) == (["out"], [], ["Well."])


def test_a_member_that_fails_is_retried_under_the_same_decision():
    session = Probe(trips(bank := Bank("done", TimeoutError())))
    session.approve()
    assert (booked(bank), bank.keys[1], session.status) == (
        ["out", "back", "back"],
        bank.keys[2],
        "completed",
    )


def test_the_rest_is_previewed_again_once_an_unknown_outcome_is_settled():
    session = Probe(trips(bank := Bank(TimeoutError()), quote=(prices := Prices()), effect="once"))
    session.approve()
    prices["back"] = 99
    session.settle("happened", "done")
    assert (booked(bank), waiting(session)) == (["out"], [("back", 99)])


def test_a_signed_call_is_previewed_again_after_an_escalation(bank):
    session = Probe(trips(bank, quote=(prices := Prices())))
    prices["back"] = TimeoutError()
    session.approve()
    prices.update(out=99, back=10)
    session.retry()
    assert (booked(bank), waiting(session)) == ([], [("out", 99), ("back", 10)])


def test_a_signed_call_is_previewed_again_after_a_lost_worker(bank):
    session = Probe(trips(bank, script=[OUT], quote=(prices := Prices())))
    session.paused = True
    session.approve()
    session.runner.step("main")
    prices["out"] = 99
    session.runner.recover("main")
    session.go_on()
    assert (booked(bank), waiting(session)) == ([], [("out", 99)])


def test_a_later_preview_that_kills_its_worker_escalates(bank):
    session = Probe(trips(bank, quote=Prices(back=Killed())), paused=True)
    for _ in range(10):
        try:
            session.go_on()
        except Killed:
            session.runner.recover("main")
    assert session.status == "escalated"


def test_a_message_between_calls_holds_the_rest(bank):
    session = Probe(trips(bank, script=THEN_TALK))
    interrupt(session, bank)
    session.approve()
    assert (booked(bank), session.status) == (["out"], "waiting_for_approval")
    with session.refuses("unacknowledged"):
        session.submit(signing(session.gate, seen=0))
    session.approve()
    assert booked(bank) == ["out", "back"]


def test_a_held_plan_that_expires_leaves_an_unknown_outcome_to_be_settled():
    session = Probe(trips(bank := Bank(TimeoutError()), effect="once"))
    interrupt(session, bank)
    session.approve()
    session.wait(timedelta(days=2))
    session.settle("happened", "done")
    assert (booked(bank), waiting(session)) == (["out"], [("back", 10)])


def test_a_confirmation_comes_first_and_is_never_counted_in_a_quorum(bank):
    session = Probe(trips(bank, Policy(plan=True, confirm=True, quorum=2)))
    with session.refuses("unconfirmed"):
        session.approve()
    session.confirm()
    with session.refuses("gate_closed"):
        session.confirm()
    session.approve(by="ann")
    assert booked(bank) == []
    session.approve(by="bob")
    assert booked(bank) == ["out", "back"]


def test_a_price_that_changed_is_confirmed_again(bank):
    session = Probe(trips(bank, CONFIRM, quote=(prices := Prices())))
    prices["out"] = 20
    session.confirm()
    assert (booked(bank), session.status, waiting(session)[0]) == ([], "waiting_for_input", ("out", 20))


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (lambda session: session.confirm(agreed=False), "The customer declined"),
        (lambda session: session.say("Yes, I confirm"), "did not confirm"),
        (lambda session: session.wait(timedelta(days=1)), "did not confirm"),
    ],
)
def test_anything_but_a_confirmation_runs_nothing(bank, answer, told):
    session = Probe(trips(bank, CONFIRM), model=(model := Spy(clerk=THEN_TALK)))
    answer(session)
    assert (booked(bank), session.gates, model.last.count(told)) == ([], [], 2)


def test_an_agent_that_does_not_chat_can_ask_for_a_confirmation(bank):
    session = Probe(trips(bank, CONFIRM, agent={"chats": False}))
    session.confirm()
    assert booked(bank) == ["out", "back"]


def test_a_confirmation_verifies_in_an_export(bank):
    session = Probe(trips(bank, CONFIRM, [TWO_LEGS, FINISH]))
    session.confirm()
    report = verify(BytesIO(export(session.state.manifest, session.store.events)))
    assert (report.signatures, report.gated_effects, report.endings) == (3, 2, 1)


@pytest.mark.parametrize(
    ("kind", "body", "header", "code"),
    [
        ("call.refused", {"also": 1}, {}, "stale"),
        ("preview.made", {}, {"actor": "tool:book"}, "actor"),
        ("preview.made", {"position": 9}, {}, "stale"),
        ("gate.confirmed", {}, {"actor": "agent:clerk"}, "actor"),
        ("gate.confirmed", {}, {"actor": "customer:other"}, "bad_signature"),
        ("gate.confirmed", {}, {"signature": None}, "bad_signature"),
        ("gate.confirmed", {}, {"kind": "gate.signed", "actor": "governor"}, "unconfirmed"),
        ("effect.started", {"args": {"leg": "back"}}, {}, "arguments"),
    ],
)
def test_forged_plans(bank, kind, body, header, code):
    session = Probe(trips(bank, CONFIRM, [call("book", leg="moon"), TWO_LEGS, FINISH]))
    session.confirm()
    assert refusal_of(*session.tamper(kind, body, **header)) == code


def test_an_effect_cannot_skip_the_second_preview(bank):
    session = Probe(trips(bank))
    session.paused = True
    session.approve()
    key = effect_key(session.state, session.branch, session.branch.calls[0])
    body = {"tool": "book", "args": {"leg": "out"}, "key": key}
    assert (
        refusal_of(session.state, session.forge("effect.started", body, gate=session.gate.id)) == "superseded"
    )
