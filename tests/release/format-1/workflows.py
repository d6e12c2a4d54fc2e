"""The workflows that the fixture's sessions run, as a user wrote them for format 1."""

from datetime import timedelta
from decimal import Decimal
from hashlib import sha256

from pydantic import BaseModel, SecretStr

from stateward import (
    COMPLETED,
    JOIN,
    PERSON,
    REJECTED,
    Agent,
    Artifact,
    Budget,
    Convert,
    CustomerSession,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Handoff,
    Identity,
    Input,
    Keyed,
    Log,
    Migration,
    Parallel,
    Policy,
    Preview,
    Refused,
    Require,
    Route,
    State,
    Step,
    Tier,
    Workflow,
    each,
    read,
    rules,
    tool,
)
from stateward.testing import ScriptedModel, call

HOUR, YEAR = timedelta(hours=1), timedelta(days=365)
INVOICE = "A fictional invoice: 1 teapot, 20.00 € \0"


class Money(BaseModel):
    amount: Decimal
    currency: str


class OldPayout(State):
    cents: Input[int]
    note: Input[str]
    pin: Input[SecretStr]
    approved: Decision[int]


class Payout(State):
    price: Input[Money]
    pin: Input[SecretStr]
    invoice: Fact[Artifact]
    approved: Decision[Money]
    receipt: Fact[str]


@tool(effect="idempotent")
def pay_cents(cents: int = read(OldPayout.approved)) -> None:
    pass


@tool(writes=Payout.invoice, effect="none")
def fetch_invoice() -> Artifact:
    return Artifact(INVOICE)


@tool(writes=Payout.receipt, effect="idempotent")
def pay(
    price: Money = read(Payout.approved),
    pin: SecretStr = read(Payout.pin),
    invoice: Artifact = read(Payout.invoice),
) -> str:
    return f"{price.amount} {price.currency}, PIN backwards {pin.get_secret_value()[::-1]}. {invoice.read_text()}"


old_payout = Workflow(
    "payout",
    OldPayout,
    start="check",
    nodes=[
        Gate(
            "check",
            proposal=OldPayout.cents,
            writes=OldPayout.approved,
            policy=Policy(expires=4 * HOUR, remind_after=HOUR, escalate_after=2 * HOUR, escalate_to="admin"),
            approved="pay",
            rejected=REJECTED,
        ),
        Step("pay", pay_cents, then=COMPLETED),
    ],
)
in_euros = Convert(
    OldPayout.cents, Payout.price, lambda cents: Money(amount=Decimal(cents) / 100, currency="EUR")
)
payout = Workflow(
    "payout",
    Payout,
    version=2,
    start="sort",
    migrations=[Migration(1, convert=[in_euros], drop=[OldPayout.note], nodes={"check": "fetch"})],
    invariants={"price.amount >= 0": "A price cannot be negative."},
    nodes=[
        Route("sort", when={"price.amount == 0": REJECTED}, otherwise="fetch"),
        Step("fetch", fetch_invoice, then="review"),
        Gate(
            "review",
            proposal=Payout.price,
            writes=Payout.approved,
            evidence=[Payout.invoice],
            policy=Policy(
                expires=YEAR,
                amount="price.amount",
                currency="EUR",
                unless="price.amount <= 10",
                batch=True,
                tiers=[Tier(over=1000, role="supervisor", quorum=2)],
            ),
            approved="pay",
            rejected=REJECTED,
        ),
        Step("pay", pay, then=COMPLETED),
    ],
)


class Case(BaseModel):
    order: str


class Desk(CustomerSession):
    invoice: Fact[Artifact]


@tool(writes=Desk.identity, effect="none")
def check_code(code: str) -> Identity:
    if code != "4815":
        raise Refused("That is not the code.")
    return Identity(user="fictional-customer", level=1, token=SecretStr("a fictional token"))


@tool(writes=Desk.invoice, effect="none")
def find_invoice() -> Artifact:
    return Artifact(INVOICE)


@tool(effect="none")
def price_refund(amount: Decimal) -> Preview:
    return Preview(summary="Refund a teapot", amount=amount, currency="EUR", after={"refunded": True})


@tool(
    effect="idempotent",
    gate=Policy(confirm=True, plan=True),
    preview=price_refund,
    deny={"args.amount > 1000": "That is too much."},
)
def refund(amount: Decimal, key: EffectKey) -> str:
    return "Refunded."


BILLING = [
    call("propose", intent={"name": "refund"}),
    call("find_invoice"),
    call("read_artifact", artifact=sha256(INVOICE.encode()).hexdigest()[:12]),
    call("refund", amount=5000),
    call("refund", amount=20),
]


def triage(request):
    if request.state["message"] == "A person, please":
        return call("handoff_to_person", reason="They asked for one.")
    return call("handoff_to_billing", order="A-1") if request.state["message"] == "A-1" else "Which order?"


def billing(request):
    return BILLING[request.turn] if request.turn < len(BILLING) else "Anything else?"


auth = [call("check_code", code="0000"), call("check_code", code="4815"), call("finish")]
desk = Workflow(
    "desk",
    Desk,
    start="triage",
    budget=Budget(idle=2 * 24 * HOUR),
    model=ScriptedModel({"triage": triage, "auth": auth, "billing": billing}),
    nodes=[
        Agent(
            "triage", instructions="Ask.", reads=[Desk.message], handoffs=[Handoff("billing", Case), PERSON]
        ),
        Agent("auth", instructions="Check the code.", reads=[Desk.message], tools=[check_code]),
        Agent(
            "billing",
            instructions="Refund it.",
            reads=[Desk.message, Desk.invoice],
            writes=[Desk.intent],
            tools=[find_invoice, refund],
            requires=[Require("identity.level >= 1", otherwise="auth")],
            then=COMPLETED,
        ),
    ],
)


class Depot(State):
    parcels: Input[list[str]]
    fee: Input[int]
    limit: Fact[int]
    stock: Fact[int] = rules(max_age=HOUR)
    meter: Fact[int] = rules(rises=True)
    shipped: Fact[Log[str]]
    labels: Fact[Keyed[str]]
    approved: Decision[int]


@tool(writes=Depot.stock, effect="none")
def count() -> int:
    return 2**63 - 1


@tool(effect="none")
def weigh(parcel: str = each(Depot.parcels)) -> None:
    if parcel == "lost":
        raise Refused("There is no such parcel.")


@tool(writes=Depot.shipped, effect="once", gate=Policy(expires=YEAR, unless="args.parcel == 'small'"))
def ship(parcel: str = each(Depot.parcels), stock: int = read(Depot.stock)) -> str:
    return parcel


shipping = Workflow(
    "shipping",
    Depot,
    start="count",
    nodes=[
        Step("count", count, then="all"),
        Parallel("all", "weigh", over=Depot.parcels, then=COMPLETED, tolerate=1),
        Step("weigh", weigh, then="ship"),
        Step("ship", ship, then=JOIN),
    ],
)


@tool(writes=Depot.labels, effect="none")
def label() -> dict[str, str]:
    return {"first": "fragile"}


@tool(effect="once")
def charge(fee: int = read(Depot.approved)) -> None:
    pass


fees = Workflow(
    "fees",
    Depot,
    start="both",
    ending=Policy(),
    nodes=[
        Parallel("both", ["review", "label"], then="charge"),
        Gate(
            "review",
            proposal=Depot.fee,
            writes=Depot.approved,
            evidence=[Depot.limit],
            policy=Policy(),
            approved=JOIN,
            rejected=JOIN,
        ),
        Step("label", label, then=JOIN),
        Step("charge", charge, then=COMPLETED),
    ],
)


@tool(writes=Depot.meter, effect="once")
def read_meter() -> int:
    return 1


metering = Workflow("metering", Depot, start="read", nodes=[Step("read", read_meter, then=COMPLETED)])


@tool(effect="none")
def ask_carrier() -> None:
    raise ConnectionError("The carrier is down.")


tracking = Workflow(
    "tracking",
    Depot,
    start="ask",
    budget=Budget(retries=0),
    nodes=[Step("ask", ask_carrier, then=COMPLETED, unavailable=REJECTED)],
)
