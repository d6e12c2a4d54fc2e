"""Tenants never meet: every route and socket is listed here, and tried with another tenant's ids."""

import re
from types import SimpleNamespace

import pytest
from django.urls import URLResolver, get_resolver

from console.sockets import routes as socket_routes
from examples.refund import refund
from ledger.models import Stream
from tests.browser.pages import stranger
from tests.browser.sockets import cookie_of, is_accepted
from tests.support.cast import Cast, open_gate
from tests.support.chat import Chat

OPEN_TO_ALL = {"sign-in/", "sign-out/", "api/v1/", "chat/", "demo/"}
PAGES = {
    "": "GET",
    "keys/": "POST",
    "inbox/": "GET",
    "inbox/count/": "GET",
    "inbox/<uuid:gate_id>/": "GET",
    "inbox/<uuid:gate_id>/standing/": "GET",
    "inbox/<uuid:gate_id>/sign/": "POST",
    "sessions/": "GET",
    "sessions/<uuid:session_id>/": "GET",
    "sessions/<uuid:session_id>/updates/": "GET",
    "sessions/<uuid:session_id>/earlier/": "GET",
    "sessions/<uuid:session_id>/events/<int:seq>/": "GET",
    "sessions/<uuid:session_id>/retry/": "POST",
}
API = {
    "api/v1/gates": "GET",
    "api/v1/gates/<uuid:gate_id>": "GET",
    "api/v1/sessions": "GET",
    "api/v1/sessions/<uuid:session_id>": "GET",
    "api/v1/sessions/<uuid:session_id>/events": "GET",
    "api/v1/sessions/<uuid:session_id>/inputs": "POST",
    "api/v1/sessions/<uuid:session_id>/settle": "POST",
    "api/v1/sessions/<uuid:session_id>/retry": "POST",
    "api/v1/sessions/<uuid:session_id>/customer-token": "POST",
}
CHAT = {
    "api/v1/chat/messages": "POST",
    "api/v1/chat/confirmations/<uuid:gate_id>": "POST",
    "api/v1/chat/events": "GET",
}
SOCKETS = {"live/", "live/sessions/<uuid:session_id>/", ""}


@pytest.fixture(scope="module")
def ours(database):
    cast = Cast()
    session = cast.start(refund, message="INV-1001")
    return SimpleNamespace(
        cast=cast,
        customer=Chat(cast, session),
        ids={"session_id": session.pk, "gate_id": open_gate(session).id, "seq": 1},
    )


def routes_in(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern)
        yield from routes_in(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def address(route, ours):
    return "/" + re.sub(r"<\w+:(\w+)>", lambda found: str(ours.ids[found[1]]), route)


def ask(client, route, ours, method=None):
    method = method or (PAGES | API | CHAT)[route]
    return client.generic(method, address(route, ours), b"{}", "application/json")


def client_of(cast, route):
    return cast.api.client if route in API else cast.supervisor.client


def test_every_route_and_socket_is_listed():
    assert set(routes_in(get_resolver().url_patterns)) == {*OPEN_TO_ALL, *PAGES, *API, *CHAT}
    assert set(routes_in(socket_routes)) == SOCKETS


@pytest.mark.parametrize("route", [route for route in PAGES | API if "<" in route])
def test_another_tenants_id_is_not_found(ours, route):
    head = Stream.objects.get(id=ours.ids["session_id"]).head
    assert ask(client_of(ours.cast.outsiders, route), route, ours).status_code == 404
    assert Stream.objects.get(id=ours.ids["session_id"]).head == head
    assert ask(client_of(ours.cast, route), route, ours).status_code in (200, 201, 302, 409, 422)


@pytest.mark.parametrize("route", [route for route in PAGES | API if "<" not in route])
def test_no_list_holds_another_tenants_rows(ours, route):
    shown = ask(client_of(ours.cast.outsiders, route), route, ours).text
    assert str(ours.ids["session_id"]) not in shown
    assert str(ours.ids["gate_id"]) not in shown


@pytest.mark.parametrize("route", sorted(route for route in SOCKETS if "<" in route))
def test_another_tenants_socket_is_refused(ours, route):
    assert is_accepted(address(route, ours), cookie_of(ours.cast.supervisor))
    assert not is_accepted(address(route, ours), cookie_of(ours.cast.outsiders.supervisor))


@pytest.mark.parametrize("route", PAGES | API | CHAT)
def test_nothing_answers_a_stranger(ours, route):
    response = ask(stranger(), route, ours)
    assert response.status_code in (401, 403) or response.url.startswith("/sign-in/")


@pytest.mark.parametrize("route", PAGES | API)
def test_a_customer_token_opens_nothing_but_the_chat(ours, route):
    response = ask(ours.customer.api.client, route, ours)
    assert response.status_code in (401, 403) or response.url.startswith("/sign-in/")


@pytest.mark.parametrize("route", CHAT)
def test_the_chat_takes_only_a_customer_token_and_one_method(ours, route):
    assert ask(ours.cast.api.client, route, ours).status_code == 401
    assert ask(ours.cast.supervisor.client, route, ours).status_code == 401
    assert ask(ours.customer.api.client, route, ours, "PUT").status_code == 405


@pytest.mark.parametrize("route", PAGES)
def test_a_page_is_not_cached_and_takes_one_method(ours, route):
    client = ours.cast.supervisor.client
    assert "no-store" in ask(client, route, ours).headers["Cache-Control"]
    assert ask(client, route, ours, "GET" if PAGES[route] == "POST" else "POST").status_code == 405


@pytest.mark.parametrize("route", [route for route, method in PAGES.items() if method == "POST"])
def test_a_post_needs_the_csrf_token(ours, route):
    client = stranger(enforce_csrf_checks=True)
    client.cookies["sessionid"] = ours.cast.supervisor.client.cookies["sessionid"].value
    assert ask(client, route, ours).status_code == 403
