"""The agents of the refund and support examples."""

import re

from examples.scripted import Line, find, heard, just_told
from stateward import ModelRequest
from stateward.testing import ScriptedModel, call

_INVOICE = r"INV-\d+"
_WHICH_INVOICE = "Which invoice is this about? Its number starts with INV-."


def _ask_for_refund(request: ModelRequest, reason: str) -> Line:
    return [
        call("propose", refund={"amount": request.state["invoice"]["total"], "reason": reason}),
        call("finish", message="Thanks. I have asked for your refund."),
    ]


def _desk(request: ModelRequest) -> Line:
    if invoice := request.state["invoice"]:
        return _ask_for_refund(request, f"The customer returned: {invoice['item']}")
    number = find(_INVOICE, heard(request))
    return call("find_invoice", number=number) if number and not just_told(request)[0] else _WHICH_INVOICE


def _triage(request: ModelRequest) -> Line:
    words = heard(request)
    if find(r"\b(person|human)\b", words) and not just_told(request)[0]:
        return call("handoff_to_person", reason="The customer asked for one.")
    if not find(rf"refund|money|return|broke|crack|{_INVOICE}", words):
        return "I can help with refunds, or get you a person. What has happened?"
    number = find(_INVOICE, words)
    return [
        call("propose", intent={"name": "refund"}, entities={"invoice": number} if number else {}),
        call("handoff_to_billing", problem=words[:300]),
    ]


def _auth(request: ModelRequest) -> Line:
    if request.state["identity"]:
        return call("finish", message=f"Thank you, {request.state['identity']['user']}.")
    if just_told(request)[0]:
        return "That code is not right. Please try again."
    if code := find(r"\b\d{6}\b", heard(request)):
        return call("check_code", code=code)
    return (
        "First I need to know that it is you. What is the six-digit code that we sent you? (Ada's is 481516.)"
    )


def _billing(request: ModelRequest) -> Line:
    if request.state["invoice"]:
        return _ask_for_refund(request, request.payload.get("problem", "The customer asked for it."))
    if refusal := just_told(request)[1]:
        return f"{refusal} {_WHICH_INVOICE}"
    number = find(_INVOICE, heard(request)) or request.state["entities"].get("invoice")
    return call("find_invoice", number=number) if number else _WHICH_INVOICE


def _good_news(request: ModelRequest) -> Line:
    payout = request.state["payout"]
    return call(
        "finish",
        message=f"Your refund of ${payout['amount']} is on its way. The reference is {payout['reference']}.",
    )


def _bad_news(request: ModelRequest) -> Line:
    passed_on = re.findall(r"A reviewer rejected this\.(.*?)</refused>", request.messages[0].text, re.DOTALL)
    return call("finish", message=f"I am sorry, but we cannot refund this.{''.join(passed_on)}")


DESK = ScriptedModel({"billing": _desk})
SUPPORT = ScriptedModel(
    {"triage": _triage, "auth": _auth, "billing": _billing, "good_news": _good_news, "bad_news": _bad_news}
)
