"""Read by mypy, never run. Each ignore marks a use that must be refused with that code."""

from typing import assert_type

from stateward import (
    COMPLETED,
    PERSON,
    REJECTED,
    Agent,
    CustomerSession,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Handoff,
    Identity,
    Input,
    Intent,
    Keyed,
    Log,
    Policy,
    Preview,
    Proposal,
    Require,
    State,
    Step,
    Tool,
    Verify,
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


class Chat(CustomerSession):
    total: Fact[int]


@tool(effect="none")
def price(identity: Identity = read(Chat.identity)) -> Preview:
    return Preview(summary=identity.user)


@tool(
    writes=Chat.total,
    effect="once",
    gate=Policy(plan=True, confirm=True),
    preview=price,
    deny={"True": "No."},
)
def buy(intent: Intent = read(Chat.intent)) -> int:
    return 1


Agent(
    "a",
    instructions="",
    reads=[Chat.routing],
    writes=[Chat.intent, Chat.entities],
    handoffs=["b", PERSON, Handoff("c", Intent)],
    requires=[Require("identity.level > 0", otherwise="b")],
    memory=4,
)
Verify("v", buy, proposal=Chat.intent, verified="a", rejected="a")
Verify("v", buy, proposal=Chat.total, verified="a", rejected="a")  # type: ignore[arg-type]
Agent("a", instructions="", writes=[Chat.routing])  # type: ignore[list-item]
Agent("a", instructions="", requires=["identity.level > 0"])  # type: ignore[list-item]
tool(effect="once", preview=print)  # type: ignore[call-overload]
tool(effect="once", deny=["True"])  # type: ignore[call-overload]
assert_type(MemorySession(workflow).get(Chat.identity), Identity | None)
