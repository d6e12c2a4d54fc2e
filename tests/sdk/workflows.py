"""Small workflows that the SDK's tests share."""

from decimal import Decimal

from pydantic import BaseModel

from stateward import (
    COMPLETED,
    REJECTED,
    Agent,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Input,
    Policy,
    Preview,
    Proposal,
    State,
    Step,
    Workflow,
    read,
    tool,
)
from stateward.testing import ScriptedModel, call

SUPERVISOR = Policy()
FINISH = call("finish")
PROPOSE = call("propose", refund={"amount": "19.90"})
CANCEL = call("cancel", order="A1")
PLAN = Policy(plan=True)
TWO_LEGS = [call("book", leg="out"), call("book", leg="back")]


class Refund(BaseModel):
    amount: Decimal


class Shop(State):
    message: Input[str]
    note: Input[str]
    limit: Fact[Decimal]
    guess: Proposal[str]
    refund: Proposal[Refund]
    approved: Decision[Refund]
    receipt: Fact[str]


class Bank:
    """The world outside the ledger. It counts the calls that really ran."""

    def __init__(self, *outcomes):
        self.calls = []
        self.outcomes = list(outcomes)
        self.during = lambda: None

    @property
    def keys(self):
        return [key for key, _ in self.calls]

    def act(self, key, **arguments):
        self.calls.append((str(key), arguments))
        self.during()
        outcome = self.outcomes.pop(0) if self.outcomes else "done"
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def clerk(**fields):
    return Agent("clerk", **{"instructions": "Help.", "reads": [Shop.message], "then": COMPLETED} | fields)


def review(**fields):
    usual = {"proposal": Shop.refund, "writes": Shop.approved, "policy": SUPERVISOR}
    return Gate("review", **usual | {"approved": COMPLETED, "rejected": REJECTED} | fields)


def shop(*nodes, script=(), **options):
    model = ScriptedModel({"clerk": script})
    return Workflow("shop", Shop, nodes=nodes, **{"start": nodes[0].name, "model": model} | options)


def refunds(bank, policy=SUPERVISOR, effect="idempotent", script=lambda _: [PROPOSE, FINISH], **options):
    """A Gate node signs a value, and a Step spends that Decision."""

    @tool(writes=Shop.receipt, effect=effect)
    def pay(key: EffectKey, refund: Refund = read(Shop.approved)) -> str:
        return bank.act(key, refund=refund.model_dump())

    return shop(
        clerk(writes=[Shop.refund], then="review"),
        review(policy=policy, evidence=[Shop.limit], approved="pay"),
        Step("pay", pay, then=COMPLETED),
        script=script,
        **options,
    )


def cancellations(bank, policy=SUPERVISOR, effect="idempotent", script=(CANCEL, FINISH), **options):
    """A model calls a tool that carries its own gate."""

    @tool(writes=Shop.receipt, effect=effect, gate=policy, evidence=[Shop.limit])
    def cancel(key: EffectKey, order: str) -> str:
        return bank.act(key, order=order)

    return shop(clerk(tools=[cancel]), script=script, **options)


def errand(bank, effect="once", refused=None, gate=None, **options):
    """One Step, with no model."""

    @tool(writes=Shop.receipt, effect=effect, gate=gate)
    def send(key: EffectKey, limit: Decimal = read(Shop.limit)) -> str:
        return bank.act(key, limit=limit)

    return shop(Step("send", send, then=COMPLETED, refused=refused), **options)


def trips(bank, policy=PLAN, script=(TWO_LEGS, FINISH), quote=lambda leg: 10, agent=None, **options):
    """A model calls a gated tool that has a preview and conditions that deny it."""

    @tool(effect="none")
    def price(leg: str) -> Preview:
        return Preview(summary=f"Book {leg}", amount=quote(leg))

    deny = {"args.leg == 'moon'": "We do not go there.", "preview.amount > 1000": "That is too dear."}
    effect = options.pop("effect", "idempotent")

    @tool(effect=effect, gate=policy, preview=price, deny=deny, evidence=[Shop.limit])
    def book(key: EffectKey, leg: str) -> str:
        return bank.act(key, leg=leg)

    return shop(clerk(tools=[book], **agent or {}), script=script, **options)
