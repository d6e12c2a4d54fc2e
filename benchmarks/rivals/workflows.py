"""Our side of each trial, written as a user would."""

import os
import time
from typing import Literal

from benchmarks.rivals.work import new_value
from stateward import (
    COMPLETED,
    REJECTED,
    Budget,
    Decision,
    Fact,
    Gate,
    Log,
    Policy,
    State,
    Step,
    Tool,
    Workflow,
    read,
    tool,
)

_EFFECT: Literal["once", "none"] = "once" if os.environ.get("BENCH_EFFECT") else "none"


class Chain(State):
    values: Fact[Log[str]]


class Gated(State):
    value: Fact[str]
    approved: Decision[str]
    next_step: Fact[tuple[float, str]]


@tool(writes=Chain.values, effect=_EFFECT)
def add() -> str:
    return new_value()


@tool(writes=Chain.values, effect=_EFFECT)
def wait_and_add() -> str:
    return new_value(wait=0.5)


@tool(writes=Gated.value, effect="none")
def prepare() -> str:
    return new_value()


@tool(writes=Gated.next_step, effect=_EFFECT)
def go_on(approved: str = read(Gated.approved)) -> tuple[float, str]:
    return time.time(), new_value()


def _chain(steps: int, action: Tool) -> Workflow:
    names = [f"step{number}" for number in range(steps)]
    nodes = [Step(name, action, then=then) for name, then in zip(names, [*names[1:], COMPLETED], strict=True)]
    return Workflow(f"chain{steps}", Chain, start=names[0], nodes=nodes, budget=Budget(steps=steps))


short, medium, long, waiting = _chain(12, add), _chain(100, add), _chain(1000, add), _chain(6, wait_and_add)
CHAINS: dict[tuple[int, float], Workflow] = {
    (12, 0): short,
    (100, 0): medium,
    (1000, 0): long,
    (6, 0.5): waiting,
}
"""By their steps, and the seconds that each one waits."""

gated = Workflow(
    "gated",
    Gated,
    start="prepare",
    nodes=[
        Step("prepare", prepare, then="review"),
        Gate(
            "review",
            proposal=Gated.value,
            writes=Gated.approved,
            policy=Policy(role="supervisor"),
            approved="go_on",
            rejected=REJECTED,
        ),
        Step("go_on", go_on, then=COMPLETED),
    ],
)
