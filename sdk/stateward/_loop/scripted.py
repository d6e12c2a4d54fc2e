"""A model that follows a script."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from stateward._loop.models import ModelRequest, Reply, ToolCall

Line = str | ToolCall | Sequence[ToolCall] | Reply
Script = Mapping[str, Sequence[Line] | Callable[[ModelRequest], Line]]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A line of a script that calls a tool, or "propose", "finish" or "handoff_to_NODE"."""
    return ToolCall(name, arguments)


class ScriptedModel:
    """For each agent, its replies in order, or a function from the request to a reply.

    A reply is text, a call, or a list of calls. The model keeps nothing between calls: the ledger says
    which line is next, so a script survives a crash and serves many sessions at once.
    """

    name = "scripted"
    calls_tools = True

    def __init__(self, script: Script) -> None:
        self._script = script

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal | None:
        return Decimal(0)

    def reply(self, request: ModelRequest) -> Reply:
        lines = self._script.get(request.node, ())
        if not callable(lines) and request.turn >= len(lines):
            raise LookupError(f"The script has no reply {request.turn + 1} for {request.node}.")
        line = lines(request) if callable(lines) else lines[request.turn]
        if isinstance(line, Reply):
            return line
        if isinstance(line, str):
            return Reply(line)
        return Reply(calls=[line] if isinstance(line, ToolCall) else line)
