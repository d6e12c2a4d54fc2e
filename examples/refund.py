"""A refund desk. An agent proposes the refund, a supervisor signs it, and the payout runs once."""

import re
from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel, Field

from stateward import (
    COMPLETED,
    REJECTED,
    Agent,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Input,
    ModelRequest,
    Policy,
    Proposal,
    Refused,
    State,
    Step,
    ToolCall,
    Workflow,
    read,
    tool,
)
from stateward.testing import ScriptedModel, call


class Invoice(BaseModel):
    number: str
    customer: str
    item: str
    total: Decimal


class Refund(BaseModel):
    amount: Decimal = Field(gt=0)
    reason: str


class Payout(BaseModel):
    reference: str
    amount: Decimal


class Desk(State):
    message: Input[str]
    invoice: Fact[Invoice]
    refund: Proposal[Refund]
    approved: Decision[Refund]
    payout: Fact[Payout]


# Fictional customers and invoices.
INVOICES = {
    number: Invoice(number=number, customer=customer, item=item, total=Decimal(total))
    for number, customer, item, total in [
        ("INV-1001", "Ada Example", "Standing desk", "480.00"),
        ("INV-1002", "Ben Sample", "USB-C cable", "19.90"),
        ("INV-1003", "Cleo Placeholder", "Espresso machine", "1249.00"),
        ("INV-1004", "Dev Specimen", "Office chair", "315.50"),
    ]
}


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
    # A real payment provider takes `key` as its idempotency key.
    return Payout(reference=f"PAY-{key[:8].upper()}", amount=refund.amount)


def billing_script(request: ModelRequest) -> str | ToolCall | list[ToolCall]:
    """Stands in for a model, so that the demo needs no key."""
    if invoice := request.state["invoice"]:
        refund = {"amount": invoice["total"], "reason": f"The customer returned: {invoice['item']}"}
        return [
            call("propose", refund=refund),
            call("finish", message="Thanks. I have asked for your refund."),
        ]
    number = re.search(r"INV-\d+", request.state["message"])
    if number and request.messages[-1].role != "tool":
        return call("find_invoice", number=number[0])
    return "Which invoice is this about? Its number starts with INV-."


refunds = Policy(
    role="supervisor",
    expires=timedelta(hours=4),
    unless="refund.amount <= 100 and refund.amount <= invoice.total",
)

refund = Workflow(
    "refund",
    Desk,
    start="billing",
    model=ScriptedModel({"billing": billing_script}),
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
