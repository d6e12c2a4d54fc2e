"""A refund desk. An agent proposes the refund, a supervisor signs it, and the payout runs once."""

from datetime import timedelta

from examples.scripted.shop import DESK
from examples.shop import INVOICES, Invoice, Payout, Refund, pay_back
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
    Proposal,
    Refused,
    State,
    Step,
    Workflow,
    read,
    tool,
)


class Desk(State):
    message: Input[str]
    invoice: Fact[Invoice]
    refund: Proposal[Refund]
    approved: Decision[Refund]
    payout: Fact[Payout]


@tool(writes=Desk.invoice, effect="none")
def find_invoice(number: str) -> Invoice:
    """Look up an invoice by its number."""
    if number not in INVOICES:
        raise Refused(f"There is no invoice {number}.")
    return INVOICES[number]


@tool(writes=Desk.payout, effect="idempotent")
def pay(
    key: EffectKey, refund: Refund = read(Desk.approved), invoice: Invoice = read(Desk.invoice)
) -> Payout:
    """Pay a refund back to the card that paid the invoice."""
    return pay_back(key, refund)


refunds = Policy(
    role="supervisor",
    amount="refund.amount",
    currency="USD",
    expires=timedelta(hours=4),
    unless="refund.amount <= 100 and refund.amount <= invoice.total",
)

refund = Workflow(
    "refund",
    Desk,
    start="billing",
    model=DESK,
    nodes=[
        Agent(
            "billing",
            instructions="Find the customer's invoice, propose a refund for it, then finish.",
            reads=[Desk.message, Desk.invoice],
            writes=[Desk.refund],
            tools=[find_invoice],
            then="review",
        ),
        Gate(
            "review",
            proposal=Desk.refund,
            writes=Desk.approved,
            policy=refunds,
            approved="pay",
            rejected=REJECTED,
        ),
        Step("pay", pay, then=COMPLETED),
    ],
)
