"""What staff can do to a session."""

from datetime import timedelta

import pytest

from stateward import Budget, Policy
from stateward._engine import commands
from stateward._engine.decide.calls import unknown_outcomes
from tests.sdk.support import SUE, Probe, cancelling, refusal_of
from tests.sdk.workflows import Bank, Shop, clerk, errand, refunds, shop


def chat(**options):
    seen = []
    return Probe(shop(clerk(), script=lambda request: seen.append(request) or "Yes?", **options)), seen


def test_nothing_starts_while_paused_not_even_what_is_signed():
    session = Probe(refunds(bank := Bank()))
    session.submit(commands.Pause(actor=SUE))
    session.approve()
    assert (session.status, bank.calls) == ("paused", [])
    session.submit(commands.Unpause(actor=SUE))
    assert (session.status, len(bank.calls)) == ("completed", 1)


def test_an_effect_that_has_begun_finishes_under_a_pause():
    session = Probe(errand(bank := Bank()), paused=True)
    bank.during = lambda: session.store.submit(commands.Pause(actor=SUE))
    session.go_on()
    assert (session.status, session.get(Shop.receipt)) == ("paused", "done")


def test_a_chat_is_taken_over_and_handed_back():
    session, seen = chat()
    with session.refuses("not_taken_over"):
        session.submit(commands.SayAsStaff(actor=SUE, text="Hi"))
    session.submit(commands.Pause(actor=SUE, take_over=True))
    session.say("Anyone there?")
    with session.refuses("not_taken_over"):
        session.submit(commands.SayAsStaff(actor="member:other", text="Hi"))
    session.submit(commands.SayAsStaff(actor=SUE, text="I am."))
    session.submit(commands.LeaveNote(actor=SUE, text="for colleagues"))
    session.wait(timedelta(days=3))
    session.submit(commands.Unpause(actor=SUE))
    assert (session.status, len(seen)) == ("waiting_for_input", 1)
    session.say("Thanks")
    assert ("I am." in str(seen[-1].messages), "for colleagues" in str(seen[-1])) == (True, False)


def test_a_reply_in_flight_at_a_take_over_never_reaches_the_customer():
    def slow(request):
        session.store.submit(commands.Pause(actor=SUE, take_over=True))
        return "From the model"

    session = Probe(shop(clerk(), script=slow), paused=True)
    session.go_on()
    assert (session.said, len(session.bodies("model.discarded"))) == ([], 1)


def test_an_input_is_corrected_but_not_the_customers_words_or_a_fact():
    session, _ = chat()
    session.submit(commands.CorrectInput(actor=SUE, inputs={"note": "right"}, reason="Typo"))
    assert session.state.cells["note"].source == SUE
    for inputs in ({"message": "I agree"}, {"limit": 1}):
        with session.refuses("slot_kind"):
            session.submit(commands.CorrectInput(actor=SUE, inputs=inputs, reason="No"))


def test_a_budget_is_raised_but_never_lowered():
    session, seen = chat(budget=Budget(tokens=100))
    assert session.halt == "tokens"
    for budget in ({"tokens": 99}, {"retries": 99}, {"money": 5}):
        with session.refuses("bad_value"):
            session.submit(commands.RaiseBudget(actor=SUE, budget=budget))
    session.submit(commands.RaiseBudget(actor=SUE, budget={"tokens": 50_000}))
    session.retry()
    assert (session.status, len(seen)) == ("waiting_for_input", 1)


def test_cancelling_is_signed_and_closes_the_gates():
    session = Probe(refunds(bank := Bank()))
    for code, command in [
        ("role", cancelling(session, roles=["auditor"])),
        ("reason_needed", cancelling(session, reason=" ")),
        ("bad_signature", cancelling(session, of=Probe(refunds(Bank())))),
    ]:
        with session.refuses(code):
            session.submit(command)
    session.submit(cancelling(session))
    assert (session.status, session.gates, bank.calls) == ("cancelled", [], [])
    assert refusal_of(*session.tamper("session.ended", {"outcome": "completed"})) == "no_decision"


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (Policy(role="finance"), "role"),
        (Policy(role="support", quorum=2), "role"),
        (Policy(role="support", passkey=True), "passkey_needed"),
    ],
)
def test_cancelling_does_not_get_round_an_endings_policy(ending, code):
    session = Probe(refunds(Bank(), ending=ending))
    with session.refuses(code):
        session.submit(cancelling(session))


def test_cancelling_waits_for_an_open_intent_and_a_persons_word_is_no_fact():
    session = Probe(errand(bank := Bank(TimeoutError())))
    (key,) = unknown_outcomes(session.state)
    session.submit(cancelling(session))
    assert session.status == "escalated"
    assert (
        refusal_of(session.state, session.forge("session.ended", {"outcome": "cancelled"})) == "effect_open"
    )
    with session.refuses("cancelling"):
        session.submit(commands.Settle(actor=SUE, key=key, outcome="retry"))
    session.submit(commands.Settle(actor=SUE, key=key, outcome="happened", value="made up"))
    assert (session.status, session.get(Shop.receipt), len(bank.calls)) == ("cancelled", None, 1)
