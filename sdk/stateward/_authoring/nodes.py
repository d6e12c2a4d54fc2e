"""The nodes of a workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from stateward._authoring.policy import Policy, compile_policy
from stateward._authoring.slots import Decision, Proposal, Slot, slot_name
from stateward._authoring.tools import Tool
from stateward._codec import JsonObject
from stateward._errors import WorkflowError

T = TypeVar("T")


@dataclass(frozen=True)
class Agent:
    """A model that sees `reads`, proposes `writes`, calls `tools`, and leaves by a handoff or to `then`.

    Where the state has a `message` slot, its text goes to the customer and it waits for their answer,
    unless `chats` is False.
    """

    name: str
    _: KW_ONLY
    instructions: str
    reads: Sequence[Slot[Any]] = ()
    writes: Sequence[Proposal[Any]] = ()
    tools: Sequence[Tool] = ()
    handoffs: Sequence[str] = ()
    then: str | None = None
    chats: bool | None = None


@dataclass(frozen=True)
class Step:
    """Calls one tool with arguments from the state. Without a `refused` edge, a refusal escalates."""

    name: str
    tool: Tool
    _: KW_ONLY
    then: str
    refused: str | None = None


@dataclass(frozen=True)
class Gate(Generic[T]):
    """Puts `proposal` before reviewers, with `evidence`. Once signed, it becomes the Decision in `writes`."""

    name: str
    _: KW_ONLY
    proposal: Slot[T]
    writes: Decision[T]
    policy: Policy
    approved: str
    rejected: str
    evidence: Sequence[Slot[Any]] = ()


@dataclass(frozen=True)
class Route:
    """Takes the first edge in `when` whose condition holds. One that cannot be worked out escalates."""

    name: str
    _: KW_ONLY
    when: Mapping[str, str]
    otherwise: str


Node = Agent | Step | Gate[Any] | Route


def tools_of(node: Node) -> Sequence[Tool]:
    found = node.tools if isinstance(node, Agent) else [node.tool] if isinstance(node, Step) else []
    for candidate in found:
        if not isinstance(candidate, Tool):
            raise WorkflowError(f"Node {node.name!r} is given {candidate!r}. Decorate it with @tool(...).")
    return found


def compile_node(node: Node, *, has_customer: bool) -> JsonObject:
    match node:
        case Agent():
            return {
                "kind": "agent",
                "instructions": node.instructions,
                "reads": _names(node.reads),
                "writes": _names(node.writes),
                "tools": [each.name for each in node.tools],
                "handoffs": node.handoffs,
                "then": node.then,
                "chats": has_customer if node.chats is None else node.chats,
            }
        case Step():
            return {"kind": "step", "tool": node.tool.name, "then": node.then, "refused": node.refused}
        case Gate():
            return {
                "kind": "gate",
                "proposal": slot_name(node.proposal),
                "writes": slot_name(node.writes),
                "evidence": _names(node.evidence),
                "policy": compile_policy(node.policy),
                "approved": node.approved,
                "rejected": node.rejected,
            }
        case Route():
            return {"kind": "route", "cases": list(node.when.items()), "otherwise": node.otherwise}


def _names(slots: Sequence[Slot[Any]]) -> list[str]:
    return [slot_name(slot) for slot in slots]
