from decimal import Decimal

import pytest

from stateward import COMPLETED, REJECTED, Budget, Reply, Route, Step
from stateward.testing import ScriptedModel, call
from tests.sdk.support import Probe
from tests.sdk.workflows import Bank, Shop, clerk, errand, shop

GUESS = call("propose", guess="again")


def polling(bank, **options):
    check = errand(bank, "none")._tools["send"]
    ready = Route("ready", when={"receipt == 'ready'": COMPLETED}, otherwise="check")
    return shop(Step("check", check, then="ready"), ready, **options)


def guessing(line=GUESS, **budget):
    return shop(clerk(writes=[Shop.guess]), script=lambda _: line, budget=Budget(**budget))


def test_the_step_budget_escalates_and_a_person_renews_it():
    session = Probe(polling(bank := Bank("a", "b", "c", "ready"), budget=Budget(steps=4)))
    assert (session.halt, len(bank.calls)) == ("steps", 2)
    session.retry()
    assert session.status == "completed"


def test_the_same_node_on_the_same_state_is_a_cycle():
    session = Probe(polling(bank := Bank()))
    assert (session.halt, len(bank.calls)) == ("cycle", 2)


def test_the_turn_budget_stops_a_model_that_never_leaves():
    session = Probe(guessing(turns=3))
    assert (session.halt, len(session.bodies("model.asked"))) == ("turns", 3)


def test_tokens_count_for_the_whole_session():
    session = Probe(guessing(Reply(calls=[GUESS], input_tokens=900, output_tokens=100), tokens=5_000))
    spent = session.state.tokens
    session.retry()
    assert session.halt == "tokens"
    assert 0 < session.state.tokens == spent <= 5_000


def test_a_model_cannot_earn_tokens_back():
    session = Probe(guessing(Reply("Hi.", input_tokens=-900, output_tokens=-900)))
    assert session.said == ["Hi."]
    assert session.state.tokens > 0


def test_a_lost_model_call_stays_charged():
    session = Probe(shop(clerk(), script=[], budget=Budget(retries=1)))
    first, second = session.bodies("model.asked")
    assert (session.halt, session.state.tokens) == ("failed", first["tokens"] + second["tokens"])


@pytest.mark.parametrize(("price", "calls"), [(Decimal("0.40"), 2), (None, 0)])
def test_the_money_budget_escalates_and_so_does_an_unknown_price(price, calls):
    model = ScriptedModel({"clerk": lambda _: GUESS})
    model.cost = lambda *tokens: price
    session = Probe(guessing(money=Decimal(1)), model=model)
    assert (session.halt, len(session.bodies("model.asked"))) == ("money", calls)


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        ({"limit": 11}, "completed"),
        ({"limit": 6}, "rejected"),
        ({"limit": 1}, "cancelled"),
        ({}, "escalated"),
    ],
)
def test_a_route_takes_the_first_edge_that_holds_and_never_guesses(facts, status):
    route = Route("size", when={"limit > 10": COMPLETED, "limit > 5": REJECTED}, otherwise="cancelled")
    assert Probe(shop(route), facts=facts).status == status
