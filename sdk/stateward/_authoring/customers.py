"""Ready-made types for workflows that serve a customer."""

from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field, SecretStr

from stateward._authoring.slots import Fact, Input, Keyed, Proposal, Routed, State


class Identity(BaseModel):
    user: str
    level: int = Field(default=0, ge=0, description="How well the user is verified. 0 is not at all.")
    token: SecretStr | None = None


class Intent(BaseModel):
    name: str = Field(description="What the customer wants.")
    sub_intents: list[str] = []


class Routing(BaseModel):
    active: str
    visited: list[str]
    handoffs: list[dict[str, str]]
    put_aside: list[str]


class CustomerSession(State):
    """A base for a State: subclass it, and add slots of your own."""

    message: Input[str]
    identity: Fact[Identity]
    intent: Proposal[Intent]
    entities: Proposal[Keyed[str]]
    routing: Routed[Routing]


class Preview(BaseModel):
    """What a gated call would do. Reviewers see it, and so does a customer who is asked to confirm."""

    summary: str
    amount: Decimal | None = None
    currency: str = ""
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}
