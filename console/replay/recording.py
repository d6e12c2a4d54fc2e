"""Reads recorded runs, and turns each into a script for the model, the customer and the tools."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, model_validator

from console.files import read_records, read_text
from stateward import _limits as limits
from stateward._codec import JsonObject, as_text, check_size, label, loads, text_within
from stateward._errors import BadValue

_NOTHING_RECORDED = "(nothing recorded)"

_Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else as_text(value))]


def _tidied(given: JsonObject) -> JsonObject:
    """Any letter case, and OpenAI's way of nesting a tool under "function"."""
    fields = {key.strip().lower(): value for key, value in given.items() if value is not None}
    return fields | _tidied(nested) if isinstance(nested := fields.get("function"), dict) else fields


class _Record(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        return _tidied(given) if isinstance(given, dict) else given


class RecordedTool(_Record):
    name: str
    description: str = ""
    parameters: JsonObject


class RecordedCall(_Record):
    name: str
    arguments: JsonObject | str


class _Message(_Record):
    role: Annotated[
        Literal["system", "user", "assistant", "tool"],
        BeforeValidator(lambda role: str(role).strip().lower()),
    ]
    content: _Text = ""
    tool_calls: list[RecordedCall] = []


class _Run(_Record):
    run_id: _Text
    messages: list[_Message]


class RecordedReply(BaseModel):
    text: str
    calls: list[RecordedCall]
    answer: str = ""
    """What the customer said next."""


class Script(BaseModel):
    opening: str = ""
    replies: list[RecordedReply] = []
    results: list[str] = []
    """By position. Call ids cannot pair calls with results, since real logs repeat them."""


class Recording(BaseModel):
    instructions: str
    tools: list[RecordedTool]
    runs: dict[str, Script]


def read_recording(path: Path) -> Recording:
    runs = list(islice(read_records(path, _Run), limits.RECORDED_RUNS + 1))
    if not 0 < len(runs) <= limits.RECORDED_RUNS:
        held = "too many" if runs else "0"
        raise BadValue(f"{path} holds {held} runs. A replay takes from 1 to {limits.RECORDED_RUNS:,}.")
    tools = [tool for _, tool in read_records(_beside(path, "tools.json"), RecordedTool)]
    scripts: dict[str, Script] = {}
    for place, run in runs:
        try:
            if label(run.run_id, "The run_id") in scripts:
                raise BadValue(f"The run_id {run.run_id!r} was already used.")
            scripts[run.run_id] = _script(run, {tool.name for tool in tools})
        except BadValue as error:
            raise BadValue(f"{place}: {error}") from None
    policy = _beside(path, "policy.md")
    instructions = read_text(policy) if policy.exists() else "Help the customer."
    return Recording(instructions=instructions, tools=tools, runs=scripts)


def _beside(path: Path, name: str) -> Path:
    return next((file for file in path.parent.iterdir() if file.name.lower() == name), path.with_name(name))


def _script(run: _Run, tools: set[str]) -> Script:
    script, calls = Script(), 0
    for number, message in enumerate(run.messages, 1):
        where = f"Message {number}"
        if message.role == "tool":
            if len(script.results) == calls:
                raise BadValue(f"{where} is a tool's result, but no call is waiting for one.")
            check_size(message.content, where)
            script.results.append(message.content)
        elif len(script.results) < calls:
            raise BadValue(f"{where} comes before the result of the call ahead of it.")
        elif message.role == "user":
            _add_customer(script, message.content.strip() and message.content, where)
        elif message.role == "assistant":
            _add_reply(script, message, tools, where)
            calls += len(message.tool_calls)
    script.results += [""] * (calls - len(script.results))  # a recording may be cut off at a call
    return script


def _joined(earlier: str, later: str, where: str) -> str:
    return text_within("\n\n".join(filter(None, [earlier, later])), limits.MESSAGE_CHARACTERS, where)


def _add_customer(script: Script, text: str, where: str) -> None:
    if not script.replies:
        script.opening = _joined(script.opening, text, where)
        return
    if script.replies[-1].calls:
        script.replies.append(RecordedReply(text=_NOTHING_RECORDED, calls=[]))
    last = script.replies[-1]
    last.answer = _joined(last.answer, text or _NOTHING_RECORDED, where)


def _add_reply(script: Script, message: _Message, tools: set[str], where: str) -> None:
    for call in message.tool_calls:
        if call.name not in tools:
            raise BadValue(f"{where} calls {call.name!r}, which is not in tools.json.")
        if isinstance(call.arguments, str):
            call.arguments = loads(call.arguments or "{}", f"{where}'s arguments")
    # Text that the customer did not answer runs on into the next reply.
    unanswered = script.replies and not script.replies[-1].calls and not script.replies[-1].answer
    text = _joined(script.replies.pop().text if unanswered else "", message.content, where)
    script.replies.append(
        RecordedReply(
            text=text if text.strip() or message.tool_calls else _NOTHING_RECORDED, calls=message.tool_calls
        )
    )
