from agents.providers import connect
from stateward._loop.models import Message, ModelRequest


def ask(spec, **changes):
    request = {
        "system": "Be brief.",
        "messages": [Message("user", "Hi")],
        "tools": [],
        "max_tokens": 321,
        "timeout": 60,
        "session": "session",
        "node": "node",
        "turn": 0,
        "state": {},
    }
    return connect(spec).reply(ModelRequest(**request | changes))
