"""The agent of the airline example."""

import json

from examples.scripted import Line, find, heard, just_told
from stateward import ModelRequest
from stateward.testing import ScriptedModel, call

_MENU = "I can change your flight, add bags or cancel the booking. What would you like?"


def _report(request: ModelRequest) -> str:
    tool, (tag, text) = request.messages[-1].calls[0].name, just_told(request)
    if tag == "refused":
        return f"I could not do that. {text.partition('Do not call it again.')[2].strip() or text}"
    if tool == "list_flights":
        flights = "; ".join(f"{each['number']} at {each['departs']}" for each in json.loads(text))
        return f"These flights serve your route: {flights}. Which would you like?"
    return _MENU if tool == "find_booking" else f"Done. {text} Is there anything else?"


def _agent(request: ModelRequest) -> Line:
    words = heard(request)
    just_found = just_told(request)[0] == "result" and request.messages[-1].calls[0].name == "find_booking"
    if just_told(request)[0] and not just_found:
        return _report(request)
    if not request.state["traveller"]:
        reference = find(r"\bBK\d{4}\b", words)
        return (
            call("find_booking", reference=reference)
            if reference
            else "What is your booking reference? (Try BK1001.)"
        )
    if find(r"don'?t|do not", words):
        return "Understood. I will leave it as it is."
    if find("cancel", words):
        return call("cancel_booking")
    flight, bags = find(r"\bSW\d{3}\b", words), find(r"\b(\d|an?)(?= (more |extra )?bags?)", words)
    changes = [call("change_flight", flight=flight)] if flight else []
    changes += [call("add_bags", count=int(bags) if bags.isdigit() else 1)] if bags else []
    if changes:
        return changes
    if find("change|flight|later|earlier", words):
        return call("list_flights")
    return (
        call("finish", message="Have a good trip.")
        if find(r"\b(no|bye|thanks|that's all)\b", words)
        else _MENU
    )


AIRLINE = ScriptedModel({"agent": _agent})
