"""The agent of the voice example."""

from examples.scripted import Line
from stateward import ModelRequest
from stateward.testing import ScriptedModel, call

_BY_TURN: dict[str, Line] = {
    "processing": call("take_the_floor"),
    "speaking": "We are open from nine to six, Monday to Saturday.",
    "disconnected": call("finish"),
}


def _assistant(request: ModelRequest) -> Line:
    return _BY_TURN.get(request.state["turn"], "Mm-hm.")


ASSISTANT = ScriptedModel({"assistant": _assistant})
