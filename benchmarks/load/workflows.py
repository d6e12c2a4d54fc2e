"""A chat that answers each message in five steps, and a request that waits at a gate."""

import secrets
import time

from pydantic import BaseModel

from stateward import (
    COMPLETED,
    REJECTED,
    Agent,
    Budget,
    Decision,
    Fact,
    Gate,
    Input,
    ModelRequest,
    Policy,
    Proposal,
    Reply,
    State,
    Workflow,
    tool,
)
from stateward.testing import ScriptedModel, call

STEPS_IN_A_TURN = 5
CALL_SECONDS = 0.1


class Order(BaseModel):
    number: int
    status: str
    remarks: str


class Desk(State):
    message: Input[str]
    order: Fact[Order]
    parcel: Fact[str]
    refund: Proposal[int]
    approved: Decision[int]


@tool(writes=Desk.order, effect="none")
def find_order(number: int) -> Order:
    """Look up an order."""
    time.sleep(CALL_SECONDS)
    return Order(number=number, status="shipped", remarks=secrets.token_urlsafe(225))


@tool(writes=Desk.parcel, effect="none")
def track_parcel(number: int) -> str:
    """Say where an order's parcel is."""
    time.sleep(CALL_SECONDS)
    return secrets.token_urlsafe(225)


def _clerk(request: ModelRequest) -> Reply:
    time.sleep(CALL_SECONDS)
    replies = (
        Reply("It left our warehouse yesterday, and should be with you tomorrow."),
        Reply("", [call("find_order", number=request.turn)]),
        Reply("", [call("track_parcel", number=request.turn)]),
    )
    return replies[request.turn % len(replies)]


_CLERK = Agent(
    "clerk",
    instructions="Find the order, track its parcel, and tell the customer.",
    reads=[Desk.message, Desk.order, Desk.parcel],
    writes=[Desk.refund],
    tools=[find_order, track_parcel],
    memory=2,
    then="review",
)
_REVIEW = Gate(
    "review",
    proposal=Desk.refund,
    writes=Desk.approved,
    policy=Policy(role="supervisor"),
    approved=COMPLETED,
    rejected=REJECTED,
)

chat = Workflow(
    "chat",
    Desk,
    start="clerk",
    model=ScriptedModel({"clerk": _clerk}),
    budget=Budget(tokens=100_000_000),
    nodes=[_CLERK, _REVIEW],
)

refund = Workflow(
    "refund",
    Desk,
    start="clerk",
    model=ScriptedModel(
        {"clerk": lambda _: Reply("", [call("propose", refund=120), call("finish", message="I have asked.")])}
    ),
    nodes=[_CLERK, _REVIEW],
)
