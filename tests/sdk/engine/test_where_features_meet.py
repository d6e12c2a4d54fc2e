"""Stepping in and the newer verdicts, where they meet retries, ageing, branches and confirmations."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from stateward import COMPLETED, JOIN, Budget, Input, Parallel, Policy, Step, Tier, Workflow
from stateward import _limits as limits
from stateward._engine import commands
from stateward._engine.apply.staff import cancellation_digest
from stateward._engine.apply.verdicts import verdicts_for
from stateward._engine.decide import Context, decide
from stateward._engine.decide.calls import unknown_outcomes
from stateward._errors import NotSent
from stateward._record.events import seal
from stateward.testing import ScriptedModel, call
from tests.sdk.support import (
    GOVERNOR,
    SALT,
    START,
    SUE,
    Probe,
    cancelling,
    editing,
    key_of,
    refusal_of,
    signing,
)
from tests.sdk.teams.workflows import LATER, Team, agent, gives, sign_off, start, team
from tests.sdk.workflows import FINISH, Bank, clerk, errand, refunds, shop, trips

HOUR = timedelta(hours=1)
TAKE_OVER = commands.Pause(actor=SUE, take_over=True)
ANSWER = commands.SayAsStaff(actor=SUE, text="I am here.")
HAND_BACK = commands.Unpause(actor=SUE)


def test_cancelling_does_not_wait_for_a_call_that_was_never_sent():
    session = Probe(errand(bank := Bank(NotSent()), budget=Budget(retries=0)))
    assert session.halt == "failed"
    session.submit(cancelling(session))
    assert (session.status, len(bank.calls)) == ("cancelled", 1)


@pytest.mark.parametrize("stop", [cancelling, lambda _: commands.Pause(actor=SUE)])
def test_a_retry_that_has_not_begun_is_stopped(stop):
    session = Probe(errand(bank := Bank(TimeoutError())))
    (key,) = unknown_outcomes(session.state)
    session.store.submit(commands.Settle(actor=SUE, key=key, outcome="retry"))
    session.submit(stop(session))
    assert len(bank.calls) == 1
    if not session.state.ended:
        forged = session.forge("effect.started", session.bodies("effect.started")[0])
        assert refusal_of(session.state, forged) == "paused"


def test_cancelling_waits_for_an_idempotent_call_that_may_have_landed():
    session = Probe(errand(bank := Bank(TimeoutError()), effect="idempotent"), paused=True)
    session.runner.step("main")
    session.submit(cancelling(session))
    assert not session.state.ended
    session.go_on()
    assert (session.status, len(bank.calls)) == ("cancelled", 2)


@pytest.mark.parametrize(("rules", "code"), [({"quorum": 2}, "role"), ({"passkey": True}, "passkey_needed")])
def test_cancelling_does_not_get_round_a_tightened_ending(rules, code):
    session = Probe(refunds(Bank(), ending=Policy(role="support")))
    with session.refuses(code):
        decide(
            session.state, cancelling(session), Context(START, bytes, GOVERNOR, lambda *_: {"ending": rules})
        )


def test_cancelling_does_not_get_round_an_endings_tier():
    ending = Policy(role="support", amount="limit", tiers=[Tier(over=50, role="finance")])
    session = Probe(refunds(Bank(), ending=ending))
    with session.refuses("role"):
        session.submit(cancelling(session))
    session.submit(cancelling(session, roles=["finance"]))
    assert session.status == "cancelled"


def test_who_started_a_session_may_not_cancel_it_past_an_endings_policy():
    session = Probe(refunds(Bank(), ending=Policy(role="support")), actor=SUE, facts={})
    with session.refuses("own_request"):
        session.submit(cancelling(session))


def test_a_cancellation_cannot_hide_in_a_batch():
    session = Probe(refunds(Bank()))
    alone = cancelling(session)
    batch = (*alone.ballot.digests(cancellation_digest(session.state.id), alone.salt, SUE), "0" * 64)
    with session.refuses("no_batch"):
        session.submit(replace(alone, batch=batch, signature=key_of(SUE).sign(batch)))


def test_a_higher_tier_keeps_the_passkey_of_a_lower_one():
    tiers = [Tier(over=1, role="supervisor", passkey=True), Tier(over=10, role="finance")]
    session = Probe(refunds(Bank(), Policy(amount="refund.amount", tiers=tiers)))
    with session.refuses("passkey_needed"):
        session.approve()


def test_a_long_chat_with_staff_blocks_neither_the_customer_nor_the_agent():
    session = Probe(shop(clerk(), script=lambda _: "Yes?", budget=Budget(prompt_tokens=1_000)))
    session.submit(TAKE_OVER)
    for _ in range(limits.UNANSWERED_MESSAGES + 1):
        session.say("And another thing.")
        session.submit(ANSWER)
    session.submit(HAND_BACK)
    session.say("Thanks")
    assert (session.status, session.said) == ("waiting_for_input", ["Yes?"] * 2)


def test_a_reply_from_before_a_take_over_is_dropped_after_the_hand_back_too():
    def slow(request):
        if "I am here." in str(request.messages):
            return "Fresh"
        for command in (TAKE_OVER, ANSWER, HAND_BACK):
            session.store.submit(command)
        return "Stale"

    session = Probe(shop(clerk(), script=slow), paused=True)
    session.go_on()
    assert session.said == ["Fresh"]


class Talking(Team):
    message: Input[str]


def test_a_refresh_that_staff_overtook_does_not_wait_for_the_idle_time_out():
    fetch = gives("fetch", Talking.rate, 1)
    nodes = [Step("fetch", fetch, then="think"), agent(reads=[Talking.message, Talking.rate])]
    model = ScriptedModel({"think": lambda _: "Yes?"})
    session = Probe(Workflow("talk", Talking, start="fetch", nodes=nodes, model=model), facts={})
    session.wait(LATER)
    session.paused = True
    session.say("Still there?")
    for command in (TAKE_OVER, ANSWER, HAND_BACK):
        session.submit(command)
    assert session.runner.step("main")
    assert (session.status, fetch.runs) == ("waiting_for_input", 2)


def test_reviewers_are_reminded_and_widened_only_once_the_customer_has_confirmed():
    policy = Policy(plan=True, confirm=True, remind_after=HOUR, escalate_after=HOUR, escalate_to="manager")
    session = Probe(trips(Bank(), policy))
    session.wait(2 * HOUR)
    session.confirm()
    assert (session.bodies("gate.reminded"), session.gate.policy.roles) == ([], ("supervisor",))
    session.wait(HOUR)
    assert (len(session.bodies("gate.reminded")), session.gate.policy.roles[-1]) == (1, "manager")
    assert refusal_of(*session.tamper("gate.widened", {"roles": ["intern"]})) == "role"


def test_a_gate_is_not_sent_back_to_an_agent_of_another_branch():
    workflow = team(
        Parallel("first", ["think"], then="second"),
        agent(writes=[Team.guess], then=JOIN),
        Parallel("second", ["sign"], then=COMPLETED),
        sign_off(JOIN, JOIN, proposal=Team.guess),
        script={"think": [[call("propose", guess=1), FINISH]]},
    )
    session = start(workflow)
    assert verdicts_for(session.state, session.gate) == ["approve", "reject", "edit"]


def test_a_gate_is_sent_back_to_an_agent_of_its_own_branch():
    workflow = team(
        Parallel("all", ["think"], then=COMPLETED),
        agent(writes=[Team.guess], then="sign"),
        sign_off(JOIN, JOIN, proposal=Team.guess),
        script={"think": lambda request: [call("propose", guess=request.turn), FINISH]},
    )
    session = start(workflow)
    session.submit(signing(session.gate, verdict="send_back", message="More."))
    assert session.gates[0]["calls"][0]["args"] == {"guess": 1}


def test_a_forged_edit_must_fit_the_schema():
    value, plan = Probe(refunds(Bank())), Probe(trips(Bank()))
    value.submit(editing(value.gate, {"amount": 5}))
    plan.submit(editing(plan.gate, [{"leg": "up"}, {"leg": "down"}]))
    for session, edited in [(value, "all of it"), (plan, [{"leg": "up"}]), (plan, [{"leg": 1}] * 2)]:
        assert refusal_of(*session.tamper("gate.signed", {"edited": edited})) == "bad_value"


def test_an_edit_must_have_signed_its_values():
    session = Probe(refunds(Bank()))
    with session.refuses("bad_value"):
        session.submit(replace(signing(session.gate, verdict="edit"), edited={"amount": 5}))


@pytest.mark.parametrize(
    "budget", [{}, {"money": Decimal("NaN")}, {"money": "9"}, {"money": True}, {"tokens": 10**30}]
)
def test_a_budget_is_raised_only_to_a_number_that_can_be_stored(budget):
    session = Probe(errand(Bank(), gate=Policy(), budget=Budget(money=Decimal("0.5"))))
    with session.refuses("bad_value"):
        session.submit(commands.RaiseBudget(actor=SUE, budget=budget))


@pytest.mark.parametrize(
    ("kind", "body"),
    [("budget.raised", {"budget": {"steps": Decimal("99.5")}}), ("input.corrected", {"inputs": {}})],
)
def test_a_forged_staff_event_with_a_bad_value_is_refused(kind, body):
    session = Probe(refunds(Bank()))
    assert refusal_of(session.state, session.forge(kind, body, SUE)) == "bad_value"


def test_a_paused_session_does_not_end():
    session = Probe(errand(Bank(), ending=Policy()))
    gate = session.gate
    session.submit(commands.Pause(actor=SUE))
    session.approve()
    forged = session.forge("session.ended", {"outcome": "completed"}, gate=gate.id, status="completed")
    assert refusal_of(session.state, forged) == "paused"


def test_a_forged_reply_does_not_reach_a_chat_that_was_taken_over():
    def slow(request):
        session.store.submit(TAKE_OVER)
        return "From the model"

    session = Probe(shop(clerk(), script=slow), paused=True)
    session.go_on()
    before, discarded = session.tamper("model.discarded")
    forged = seal(replace(discarded.header, kind="model.replied"), discarded.body, SALT)
    assert refusal_of(before, forged) == "paused"
