"""Pydantic AI's deferred tools, answered in Stateward."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from stateward._errors import Refused
from stateward.adapters._calls import Calls, Ran, edit_notice, key_of, needs_extra, recorded, refusal
from stateward.adapters._held import Held, is_held, is_open, mark, marked
from stateward.client import Approval, Client

try:
    from pydantic_ai import (
        AgentRunResult,
        ApprovalRequired,
        DeferredToolRequests,
        DeferredToolResults,
        ModelResponse,
        ModelRetry,
        RunContext,
        ToolCallPart,
        ToolDefinition,
        ToolDenied,
        ToolFailed,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
except ImportError as missing:
    raise needs_extra("pydantic-ai") from missing

__all__ = ["Approvals", "held"]


def held(result: AgentRunResult[Any] | DeferredToolRequests) -> list[Held]:
    """The calls that a run waits for."""
    output = result.output if isinstance(result, AgentRunResult) else result
    return marked(output.metadata.values()) if isinstance(output, DeferredToolRequests) else []


class Approvals(AbstractCapability[Any]):
    """A capability. To go on with a paused run, run the agent again on its messages, with no prompt.

    `policy` is one name, for every call that requires approval, or maps tools to hold to their policies.
    """

    def __init__(self, *, policy: str | Mapping[str, str], client: Client | None = None) -> None:
        self._policy = policy
        self._calls = Calls(client)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = DeferredToolResults()
        for call in requests.approvals:
            call_id = call.tool_call_id
            if not (policy := self._policy_for(call)):
                continue
            approval = await self._ask(ctx, call, requests.validated_args[call_id], policy)
            if isinstance(approval, str):
                results.approvals[call_id] = ToolDenied(approval)
            elif is_held(approval):
                requests.metadata[call_id] = requests.metadata.get(call_id, {}) | mark(approval)
            elif approval.status in ("approved", "done"):
                results.approvals[call_id] = True
            else:
                results.approvals[call_id] = ToolDenied(refusal(approval))
        return results if results.approvals else None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        policy = self._policy_for(call)
        if not policy or (isinstance(self._policy, str) and not ctx.tool_call_approved):
            return await handler(args)
        if not ctx.tool_call_approved:
            raise ApprovalRequired

        async def effect(claim: Approval) -> Any:
            return await handler(await _edited(ctx, call, claim) if claim.edited else args)

        # Asked again, since anyone who resumes a run can tell Pydantic AI that a call is approved.
        approval = await self._ask(ctx, call, _jsonable(args), policy)
        if isinstance(approval, str):
            raise ToolFailed(approval)
        outcome = await self._calls.arun(approval, effect, _record)
        if isinstance(outcome, Ran):
            return _noting_edit(outcome.value, outcome.claim)
        if is_open(outcome):
            raise ApprovalRequired(mark(outcome))
        if outcome.status == "done":
            return _noting_edit(recorded(outcome), outcome)
        raise ToolFailed(refusal(outcome))

    def _policy_for(self, call: ToolCallPart) -> str | None:
        return self._policy if isinstance(self._policy, str) else self._policy.get(call.tool_name)

    async def _ask(
        self, ctx: RunContext[Any], call: ToolCallPart, validated: dict[str, Any], policy: str
    ) -> Approval | str:
        turn = next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
        schema = ctx.tools[call.tool_name].parameters_json_schema
        fields = schema.get("properties", {})
        # The fields of a tool's only parameter, if that is a model, are the tool's arguments.
        if len(validated) == 1 and not validated.keys() & fields:
            [only] = validated.values()
            validated = only if isinstance(only, dict) else validated
        editable = validated.keys() <= fields.keys()
        return await asyncio.to_thread(
            self._calls.ask,
            call.tool_name,
            validated,
            policy=policy,
            key=key_of(
                "pydantic-ai", turn.run_id, turn.timestamp.timestamp(), call.tool_call_id, call.tool_name
            ),
            editable=editable,
            schema=schema if editable else None,
        )


async def _edited(ctx: RunContext[Any], call: ToolCallPart, claim: Approval) -> dict[str, Any]:
    """A reviewer's arguments pass the same validators as a model's, and no hook may rewrite them."""
    assert ctx.tool_manager is not None
    try:
        checked = await ctx.tool_manager.validate_tool_call(
            replace(call, args=claim.plain_arguments), approved=True, wrap_validation_errors=False
        )
    except (ValidationError, ModelRetry, ToolFailed) as error:
        raise Refused(f"The tool does not accept the reviewer's arguments: {error}") from error
    assert checked.tool is not None
    signed = checked.tool.args_validator.validate_python(
        claim.plain_arguments, context=ctx.validation_context
    )
    if checked.deferral or checked.validated_args is None or checked.validated_args != signed:
        raise Refused("The tool would not get the arguments that the reviewer signed.")
    return checked.validated_args


def _jsonable(value: object) -> Any:
    """The form in which `DeferredToolRequests` holds validated arguments."""
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def _record(result: object) -> object:
    return _jsonable(result.return_value if isinstance(result, ToolReturn) else result)


def _noting_edit(result: object, approval: Approval) -> object:
    if not approval.edited:
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=[edit_notice(approval), result.return_value])
    return [edit_notice(approval), result]
