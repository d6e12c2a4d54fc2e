"""Scripts that stand in for a model, so that the examples run with no key. They see only the prompt's content."""

import re

from stateward import ModelRequest, ToolCall

Line = str | ToolCall | list[ToolCall]


def heard(request: ModelRequest) -> str:
    """What the customer has said since this agent last spoke."""
    words: list[str] = []
    for message in reversed(request.messages):
        if message.role == "assistant" and not message.calls:
            break
        words = re.findall(r"<customer>(.*)</customer>", message.text, re.DOTALL) + words
    return " ".join(words).replace("&lt;", "<")


def just_told(request: ModelRequest) -> tuple[str, str]:
    """The tag ("result" or "refused") and the text of a tool's answer, if that is the last thing in the prompt."""
    found = re.fullmatch(r"<(result|refused)>(.*)</\1>", request.messages[-1].text, re.DOTALL)
    return (found[1], found[2]) if found and request.messages[-1].role == "tool" else ("", "")


def find(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.IGNORECASE)
    return found[0].upper() if found else ""
