"""LangChain's human-in-the-loop middleware, answered in Stateward."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ValidationError

from stateward._errors import Refused
from stateward.adapters._calls import (
    Calls,
    Ran,
    as_received,
    edit_notice,
    key_of,
    needs_extra,
    recorded,
    refusal,
)
from stateward.adapters._held import is_open
from stateward.client import Approval, Client

try:
    from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langgraph.runtime import get_runtime
    from langgraph.types import Command

    from stateward.adapters.langgraph import _pause, _task, held
except ImportError as missing:
    raise needs_extra("langchain") from missing

__all__ = ["ApprovalMiddleware", "held"]

_Result = ToolMessage | Command[Any]


class ToolError(Exception):
    """The tool failed, and LangChain turned the exception into a message."""


class ApprovalMiddleware(HumanInTheLoopMiddleware[Any, Any, Any]):
    """Takes the place of `HumanInTheLoopMiddleware`, with the same `interrupt_on`."""

    def __init__(
        self, interrupt_on: dict[str, bool | InterruptOnConfig], *, policy: str, client: Client | None = None
    ) -> None:
        super().__init__(interrupt_on, interrupt_mode="per_call")
        for name, config in self.interrupt_on.items():
            if "approve" not in config["allowed_decisions"]:
                raise ValueError(f"interrupt_on[{name!r}] must allow 'approve': Stateward asks for approval.")
        self._policy = policy
        self._calls = Calls(client)

    @property
    def name(self) -> str:
        # An agent's middleware must differ in name, and it may have one for each policy.
        return f"{super().name}[{self._policy}]"

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        asked = self._ask(request)
        if not isinstance(asked, Approval):
            return asked or handler(request)

        def effect(claim: Approval) -> _Result:
            return _succeeded(handler(_signed(request, claim)))

        return _answer(request, self._calls.run(asked, effect, _content))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        asked = await asyncio.to_thread(self._ask, request)
        if not isinstance(asked, Approval):
            return asked or await handler(request)

        async def effect(claim: Approval) -> _Result:
            return _succeeded(await handler(_signed(request, claim)))

        return _answer(request, await self._calls.arun(asked, effect, _content))

    def _ask(self, request: ToolCallRequest) -> Approval | ToolMessage | None:
        """None if the call needs no approval, and a message if it is not worth a person's time."""
        call = request.tool_call
        config = self.interrupt_on.get(call["name"])
        if config is None or ("when" in config and not config["when"](request)):
            return None
        if problem := _misfit(request, call["args"]):
            return _message(request, problem, failed=True)
        description = config.get("description")
        if callable(description):
            description = description(call, request.state, get_runtime())
        schema = _schema(request)
        asked = self._calls.ask(
            call["name"],
            as_received(call["args"], schema),
            policy=self._policy,
            key=key_of("langchain", *_task(), self._policy, call["id"], call["name"], call["args"]),
            evidence={"description": description} if description else None,
            editable="edit" in config["allowed_decisions"],
            schema=schema or None,
        )
        return _message(request, asked, failed=True) if isinstance(asked, str) else asked


def _model(request: ToolCallRequest) -> Any:
    return request.tool and request.tool.tool_call_schema


def _schema(request: ToolCallRequest) -> dict[str, Any]:
    model = _model(request) or {}  # A later middleware may supply the tool.
    return model if isinstance(model, dict) else model.model_json_schema()


def _misfit(request: ToolCallRequest, arguments: dict[str, Any]) -> str:
    model = _model(request)
    if isinstance(model, type) and issubclass(model, BaseModel):
        try:
            model.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return f"The arguments do not fit the tool. {'; '.join(problems)}"
    return ""


def _signed(request: ToolCallRequest, claim: Approval) -> ToolCallRequest:
    if problem := _misfit(request, claim.plain_arguments):
        raise Refused(problem)
    return request.override(tool_call={**request.tool_call, "args": claim.plain_arguments})


def _messages(result: _Result) -> list[ToolMessage]:
    if isinstance(result, ToolMessage):
        return [result]
    update = getattr(result, "update", None)
    messages = update.get("messages") if isinstance(update, dict) else None
    return [each for each in messages if isinstance(each, ToolMessage)] if isinstance(messages, list) else []


def _succeeded(result: _Result) -> _Result:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise ToolError(result.text)
    return result


def _noting_edit(result: _Result, approval: Approval) -> _Result:
    for message in _messages(result) if approval.edited else ():
        if isinstance(message.content, str):
            message.content = f"{edit_notice(approval)}\n\n{message.content}"
        else:
            message.content = [{"type": "text", "text": edit_notice(approval)}, *message.content]
    return result


def _content(result: _Result) -> str:
    return "\n".join(message.text for message in _messages(result))


def _answer(request: ToolCallRequest, outcome: Ran[_Result] | Approval) -> _Result:
    if isinstance(outcome, Ran):
        return _noting_edit(outcome.value, outcome.claim)
    if is_open(outcome):
        _pause(outcome)
    if outcome.status == "done":
        return _noting_edit(_message(request, recorded(outcome), failed=False), outcome)
    return _message(request, refusal(outcome), failed=True)


def _message(request: ToolCallRequest, text: str, *, failed: bool) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        text, name=call["name"], tool_call_id=call["id"], status="error" if failed else "success"
    )
