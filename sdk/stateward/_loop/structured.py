"""For a model that cannot call tools: it is told of them in words, and answers in JSON of a given schema."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from stateward import _limits as limits
from stateward._codec import JsonObject, as_text, loads, text_within
from stateward._errors import BadValue
from stateward._loop.models import Message, Reply, ToolCall, ToolOffer

_SAY = '{"action":{"say":"words for the customer"}}'
_CALL = '{"action":{"call":"a tool\'s name","arguments":{...}}}'


def instructions(tools: Sequence[ToolOffer], *, chats: bool) -> str:
    forms = " or ".join([_SAY] * chats + [_CALL] * bool(tools))
    listed = (f"- {tool.name}: {tool.description} Arguments: {as_text(tool.parameters)}" for tool in tools)
    return "\n".join([f"Answer with JSON only: {forms}", *listed])


def _exactly(**properties: object) -> JsonObject:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def reply_schema(tools: Sequence[ToolOffer], *, chats: bool) -> JsonObject:
    calls = [
        _exactly(call={"type": "string", "enum": [tool.name]}, arguments=tool.parameters) for tool in tools
    ]
    return _exactly(action={"anyOf": [_exactly(say={"type": "string"})] * chats + calls})


def flatten(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Plain turns that alternate, as small models' chat templates demand."""
    sides = groupby(messages, lambda message: message.role == "assistant")
    return tuple(
        Message("assistant" if own else "user", "\n".join(map(_as_words, run))) for own, run in sides
    )


def _as_words(message: Message) -> str:
    if message.role != "assistant":
        return message.text
    actions = [{"call": call.name, "arguments": call.arguments} for call in message.calls] or [
        {"say": message.text}
    ]
    return "\n".join(as_text({"action": action}) for action in actions)


def read_action(reply: Reply) -> Reply:
    match loads(text_within(reply.text, limits.VALUE_BYTES, "Your reply"), "Your reply"):
        case {"action": {"call": str(name), **rest}}:
            return replace(reply, text="", calls=[ToolCall(name, as_text(rest.get("arguments", {})))])
        case {"action": {"say": str(text)}}:
            return replace(reply, text=text, calls=())
    raise BadValue(f"Your reply must be {_SAY} or {_CALL}.")
