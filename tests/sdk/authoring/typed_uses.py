"""Read by mypy, never run. Each ignore marks a use that must be refused with that code."""

from typing import assert_type

from stateward import (
    COMPLETED,
    REJECTED,
    Agent,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Input,
    Keyed,
    Log,
    Policy,
    Proposal,
    State,
    Step,
    Tool,
    Workflow,
    read,
    tool,
)
from stateward.testing import MemorySession, ScriptedModel, call


class S(State):
    message: Input[str]
    amount: Proposal[int]
    title: Proposal[str]
    approved: Decision[int]
    total: Fact[int]
    lines: Fact[Log[str]]
    prices: Fact[Keyed[int]]


@tool(writes=S.total, effect="once")
def good(key: EffectKey, amount: int = read(S.approved), lines: list[str] = read(S.lines)) -> int:
    return amount


@tool(writes=S.total, effect="none")
async def good_async(total: int | None = read(S.total, optional=True)) -> int:
    return 1


@tool(writes=S.lines, effect="none")
def good_entry() -> str:
    return ""


@tool(writes=S.prices, effect="none")
def good_keys() -> dict[str, int]:
    return {}


@tool(effect="none")
def wrong_read(amount: str = read(S.approved)) -> None: ...  # type: ignore[assignment]


@tool(effect="none")
def wrong_optional(total: int = read(S.total, optional=True)) -> None: ...  # type: ignore[assignment]


@tool(writes=S.total, effect="none")  # type: ignore[arg-type]
def wrong_result() -> str:
    return ""


@tool(writes=S.total, effect="none")  # type: ignore[arg-type]
async def wrong_async_result() -> str:
    return ""


@tool(writes=S.lines, effect="none")  # type: ignore[arg-type]
def wrong_entry() -> list[str]:
    return []


@tool(writes=S.prices, effect="none")  # type: ignore[arg-type]
def wrong_keys() -> dict[str, str]:
    return {}


tool(writes=S.amount, effect="none")  # type: ignore[call-overload]
tool(effect="twice")  # type: ignore[call-overload]
Agent("a", instructions="", writes=[S.total])  # type: ignore[list-item]
Gate("g", proposal=S.title, writes=S.approved, policy=Policy(), approved="s", rejected=REJECTED)  # type: ignore[misc]
Gate("g", proposal=S.amount, writes=S.total, policy=Policy(), approved="s", rejected=REJECTED)  # type: ignore[arg-type]

late = Tool.from_schema("late", {}, lambda arguments, key: key.session, effect="none")
workflow = Workflow(
    "w",
    S,
    start="a",
    model=ScriptedModel({"a": ["Hello", call("finish")]}),
    nodes=[
        Agent(
            "a",
            instructions="",
            reads=[S.message, S.total],
            writes=[S.amount, S.title],
            tools=[late],
            then="g",
        ),
        Gate(
            "g",
            proposal=S.amount,
            writes=S.approved,
            evidence=[S.lines],
            policy=Policy(),
            approved="s",
            rejected=REJECTED,
        ),
        Step("s", good, then=COMPLETED),
    ],
)
assert_type(MemorySession(workflow).get(S.total), int | None)
