"""What a customer can do: speak, and answer a request for confirmation."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, StrictBool
from rest_framework.exceptions import MethodNotAllowed

from accounts.api import read_json, read_shape
from accounts.customers import Customer
from accounts.rates import RatePerMinute, TooFast
from ledger.vault import keyed_digest
from sessions.actions import confirm_gate, send_input
from sessions.chat.access import REFUSALS, calling_customer, refusal_response
from sessions.chat.disclosure import coarse_status
from sessions.models import Session
from stateward import _limits as limits
from stateward._codec import label, text_within
from stateward._engine.state import SessionState
from stateward._errors import BadValue, RuleViolation
from stateward._manifest import MESSAGE_SLOT

POSTS = RatePerMinute(30, "messages and answers")
_UNREAD_RETRY_SECONDS = 30

_NOT_OPEN = ("not_open", "This no longer waits for your answer.")
# The engine's own words name slots and nodes, so none of them is passed on.
_TOLD = {
    "ended": ("ended", "This conversation has ended."),
    "key_reused": ("key_reused", "This idempotency key was already used for a different message."),
    **dict.fromkeys(["gate_closed", "expired", "superseded"], _NOT_OPEN),
}
_OTHERWISE = ("not_accepted", "This conversation cannot take that.")

Action = Callable[[Session], SessionState]


class MessageRequest(BaseModel):
    text: str


class AnswerRequest(BaseModel):
    agreed: StrictBool


def _customer_post(read_request: Callable[..., Action]) -> Callable[..., HttpResponse]:
    """A fault in the request is explained in full. A refusal of the action that it asks for is not."""

    @csrf_exempt
    @never_cache
    @wraps(read_request)
    def view(request: HttpRequest, **route: Any) -> HttpResponse:
        try:
            customer = calling_customer(request)
            if request.method != "POST":
                raise MethodNotAllowed(str(request.method))
            POSTS.count(customer.session)
            state = _discreetly(read_request(request, customer, **route), customer)
        except (*REFUSALS, RuleViolation) as error:
            return refusal_response(error)
        return JsonResponse({"status": coarse_status(state)})

    return view


def _discreetly(action: Action, customer: Customer) -> SessionState:
    try:
        return action(Session.objects.get(pk=UUID(customer.session)))
    except RuleViolation as violation:
        if violation.code == "too_many_messages":
            reason = f"{limits.UNANSWERED_MESSAGES} messages already wait to be read."
            raise TooFast(reason, _UNREAD_RETRY_SECONDS) from None
        raise RuleViolation(*_TOLD.get(violation.code, _OTHERWISE)) from None


@_customer_post
def messages(request: HttpRequest, customer: Customer) -> Action:
    text = read_shape(MessageRequest, read_json(request)).text
    if not text_within(text, limits.MESSAGE_CHARACTERS, "The message").strip():
        raise BadValue("The message is empty.")
    key = label(request.headers.get("Idempotency-Key", ""), "The idempotency key")
    # Keyed, so that a customer cannot use up a key that the backend is about to send.
    own_key = f"customer:{keyed_digest(key.encode())}" if key else None
    inputs = {MESSAGE_SLOT: text}
    return lambda session: send_input(session, actor=customer.actor, inputs=inputs, key=own_key).state


@_customer_post
def confirmation(request: HttpRequest, customer: Customer, gate_id: UUID) -> Action:
    agreed = read_shape(AnswerRequest, read_json(request)).agreed
    return lambda session: confirm_gate(session, str(gate_id), customer=customer.actor, agreed=agreed)
