"""Workflows that tests start by name. They are loaded beside the examples."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from stateward import COMPLETED, REJECTED, Fact, Input, Policy, State, Step, Workflow, read, tool


class Awkward(BaseModel):
    text: str = ""
    whole: int = 0
    exact: list[Decimal] = []
    when: datetime | None = None
    anything: Any = None


class Echo(State):
    given: Input[Awkward]
    echoed: Fact[Awkward]


@tool(writes=Echo.echoed, effect="once", gate=Policy(role="supervisor"))
def repeat(given: Awkward = read(Echo.given)) -> Awkward:
    """Hand back what was given, once a supervisor has signed for it."""
    return given


echo = Workflow(
    "echo", Echo, start="repeat", nodes=[Step("repeat", repeat, then=COMPLETED, refused=REJECTED)]
)
