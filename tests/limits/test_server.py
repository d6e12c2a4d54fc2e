"""The limits that need a database, or a real web process. Its memory is capped, where the system can do that."""

import asyncio
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from itertools import repeat
from pathlib import Path
from time import time
from uuid import uuid4

import pytest
from websockets.asyncio.client import connect

from accounts.actions import add_key, issue_token
from accounts.rates import TooFast
from console.demo_page import STARTS
from console.processes import Children
from console.webhooks.addresses import host_of
from console.webhooks.endpoints import add_endpoint, remove_endpoint
from examples.refund import refund
from gateway import waiting
from gateway.policies import set_policy
from gateway.turns.workflows import register
from sessions.chat.api import POSTS
from sessions.chat.stream import OPENINGS
from stateward import RuleViolation
from stateward import _limits as limits
from stateward._manifest import Manifest, PolicySpec
from stateward._record.signatures import SigningKey
from tests.api.test_rates import allowed
from tests.api.test_schemathesis import is_up
from tests.browser.sockets import cookie_of
from tests.limits.edges import MIB, chain
from tests.support.chat import Chat
from tests.support.installation import free_port
from tests.support.processes import children_of, eventually

pytestmark = pytest.mark.timeout(400)

RATE = 500
ROOM_TO_GROW = 512 * MIB


@pytest.fixture(scope="module")
def ports(database):
    """Of two web processes."""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("STATEWARD_API_RATE", str(RATE))
        found, before = [free_port(), free_port()], children_of(os.getpid())
        for port in found:
            patch.setenv("STATEWARD_PORT", str(port))
            stack.enter_context(Children()).start("web")
        for port in found:
            eventually(lambda port=port: is_up(f"http://127.0.0.1:{port}/api/v1/openapi.json"), 120)
        for pid, command in children_of(os.getpid()).items() if hasattr(resource, "prlimit") else ():
            if pid not in before and command.endswith(" web"):
                used = int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * resource.getpagesize()
                resource.prlimit(pid, resource.RLIMIT_DATA, (used + ROOM_TO_GROW,) * 2)
        yield found


def call(port, method, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = server.getresponse()
        return response.status, response.read().decode()


def spaces(size):
    yield from repeat(b" " * MIB, size // MIB)
    yield b" " * (size % MIB)


def beyond(edge):
    return edge + 1, 100 * edge


@pytest.mark.parametrize("declared", [True, False], ids=["with a length", "in chunks"])
def test_a_request_and_an_upload(cast, ports, declared):
    def post(path, size, start=b""):
        length = {"Content_Length": str(size)} if declared else {}
        body = (piece for pieces in ([start], spaces(size - len(start))) for piece in pieces)
        return call(ports[0], "POST", path, body, Authorization=f"Bearer {cast.api.secret}", **length)

    session = cast.start(refund, message="Hello")
    minting = f"/api/v1/sessions/{session.pk}/customer-token"
    for path, edge, status in (
        (minting, limits.REQUEST_BYTES, 201),
        ("/batches/run/", limits.BATCH_UPLOAD_BYTES, 403),
    ):
        assert post(path, edge, b"{}")[0] == status  # the upload gets as far as the check of who sends it
        for size in beyond(edge):
            refused, problem = post(path, size)
            assert (refused, f"{edge:,} bytes" in json.loads(problem)["detail"]) == (413, True)


def test_a_body_in_chunks_is_read(cast, ports):
    body = iter([b'{"workflow": "refund",', b'"reference": "Order 7"}'])
    assert (
        call(ports[0], "POST", "/api/v1/sessions", body, Authorization=f"Bearer {cast.api.secret}")[0] == 201
    )


def test_headers(ports):
    start = b"GET /api/v1/gates HTTP/1.1\r\nHost: localhost\r\nX-Long: "

    def answers(*sizes):
        with socket.create_connection(("127.0.0.1", ports[0]), 60) as line:
            for size in sizes:
                line.sendall(start + b"x" * (size - len(start) - 4) + b"\r\n\r\n")
                response = HTTPResponse(line)
                response.begin()
                yield response.status, f"{limits.HEADER_BYTES:,} bytes" in response.read().decode()

    for size in beyond(edge := limits.HEADER_BYTES):
        assert list(answers(edge, edge, size)) == [(401, False), (401, False), (431, True)]


def test_the_rate_holds_over_two_web_processes(cast, ports):
    def get(number):
        return call(ports[number % 2], "GET", "/api/v1/gates", Authorization=f"Bearer {cast.api.secret}")

    began = time()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(get, range(RATE + 20)))
    if time() - began > 55:
        pytest.skip("the machine is too busy to make the calls within a minute")
    assert [status for status, _ in answers].count(200) == RATE
    assert all(f"{RATE} calls" in text for status, text in answers if status != 200)


def socket_of(cookie, port):
    address = f"127.0.0.1:{port}"
    return connect(
        f"ws://{address}/live/",
        origin=f"http://{address}",
        additional_headers={"Cookie": cookie},
        proxy=None,
        open_timeout=60,
    )


async def closing_of(line):
    await asyncio.wait_for(line.wait_closed(), 60)
    return line.protocol.close_rcvd


def test_sockets_and_their_messages(cast, ports):
    ours, theirs, edge = cookie_of(cast.support), cookie_of(cast.admin), limits.SOCKETS_OF_A_MEMBER

    async def is_served(cookie):
        async with socket_of(cookie, ports[1]) as line:
            await line.send("x" * limits.SOCKET_MESSAGE_BYTES)
            await (await line.ping())

    async def scenario():
        async with AsyncExitStack() as stack:
            held = [await stack.enter_async_context(socket_of(ours, ports[1])) for _ in range(edge)]
            for _ in range(20):
                async with socket_of(ours, ports[1]) as extra:
                    assert f"{edge} sockets" in (await closing_of(extra)).reason
            await is_served(theirs)
            for line, size in zip(held, beyond(limits.SOCKET_MESSAGE_BYTES), strict=False):
                await line.send("x" * size)
                assert (await closing_of(line)).code == 1009
            await (await held[-1].ping())
            await is_served(ours)

    asyncio.run(scenario())


def test_a_customers_streams(cast, ports):
    token = Chat(cast, cast.start(refund, message="Hello")).api.secret
    with ExitStack() as stack:
        statuses = []
        for _ in range(limits.CHAT_STREAMS + 2):
            server = stack.enter_context(closing(HTTPConnection("127.0.0.1", ports[0], timeout=60)))
            server.request("GET", "/api/v1/chat/events", headers={"Authorization": f"Bearer {token}"})
            response = stack.enter_context(server.getresponse())
            statuses.append(
                (response.status, f"{limits.CHAT_STREAMS} places".encode() in response.readline())
            )
    assert statuses == [(200, False)] * limits.CHAT_STREAMS + [(429, True)] * 2


@pytest.mark.parametrize(
    ("rate", "edge"),
    [
        (POSTS, limits.CHAT_POSTS_A_MINUTE),
        (OPENINGS, limits.CHAT_OPENINGS_A_MINUTE),
        (STARTS, limits.DEMO_CHATS_A_MINUTE),
    ],
)
def test_a_rate(database, rate, edge):
    key = str(uuid4())
    assert allowed(rate, key, 100 * edge) == edge
    with pytest.raises(TooFast, match=f"limit is {edge} "):
        rate.count(key)


def test_numbers_in_a_request(cast):
    session = cast.start(refund, message="Hello")
    set_policy(cast.tenant.id, "p", PolicySpec(roles=("supervisor",), expires_seconds=60))
    approval = cast.api.post("approvals", {"action": "pay", "policy": "p"}).data["id"]
    cast.supervisor.sign(cast.tenant.gate_set.get(stream=approval))
    for edge, attempt in [
        (limits.PAGE_SIZE, lambda size: cast.api.get("sessions", limit=size)),
        (limits.WAIT_SECONDS, lambda seconds: cast.api.get(f"approvals/{approval}", wait=seconds)),
        (
            limits.CUSTOMER_TOKEN_SECONDS,
            lambda seconds: cast.api.post(f"sessions/{session.pk}/customer-token", {"seconds": seconds}),
        ),
    ]:
        assert attempt(edge).status_code < 300
        assert all(str(edge) in attempt(amount).data["detail"] for amount in beyond(edge))


def test_a_tokens_life_and_an_endpoints_address(cast):
    for edge, attempt in [
        (limits.TOKEN_DAYS, lambda days: issue_token(cast.tenant, "Token", ["read"], days=days)),
        (limits.WEBHOOK_URL_CHARACTERS, lambda size: host_of("https://a.example/".ljust(size, "x"))),
    ]:
        attempt(edge)
        for amount in beyond(edge):
            with pytest.raises(RuleViolation, match=f"{edge:,}"):
                attempt(amount)


def test_what_a_tenant_may_have(cast, monkeypatch):
    monkeypatch.setattr(
        "console.webhooks.addresses.getaddrinfo", lambda *_, **__: [(0, 0, 0, "", ("1.2.3.4", 0))]
    )
    monkeypatch.setattr(limits, "REGISTERED_MANIFESTS", 20)
    tenant, holder, manifest = cast.tenant.id, cast.admin.member.actor, chain(1).manifest
    policy = PolicySpec(roles=("supervisor",), expires_seconds=60)
    for edge, held, add in [
        (limits.KEYS_OF_A_MEMBER, 1, lambda _: add_key(tenant, holder, SigningKey().public, "Key")),
        (limits.REQUEST_POLICIES, 0, lambda at: set_policy(tenant, f"p{at}", policy)),
        (limits.WEBHOOK_ENDPOINTS, 0, lambda at: add_endpoint(tenant, f"https://a.example/{at}", [])),
        (
            limits.REGISTERED_MANIFESTS,
            0,
            lambda at: register(cast.token, Manifest.build(manifest | {"version": at + 1})),
        ),
    ]:
        for number in range(held, edge):
            add(number)
        with pytest.raises(RuleViolation, match=f"{edge:,}"):
            add(edge)
    for endpoint in cast.tenant.endpoint_set.all():
        remove_endpoint(endpoint)


def test_a_call_past_those_that_may_wait_is_answered_at_once(cast, monkeypatch):
    session = cast.start(refund, message="Hello")
    monkeypatch.setattr(waiting.time, "sleep", lambda _: 1 / 0)
    with ExitStack() as seats:
        for _ in range(limits.WAITING_CALLS - 1):
            seats.enter_context(waiting._seats)
        with pytest.raises(ZeroDivisionError):
            waiting.waited(session.pk, {"wait": "30"}, lambda: "pending", lambda _: False)
        seats.enter_context(waiting._seats)
        assert waiting.waited(session.pk, {"wait": "30"}, lambda: "pending", lambda _: False) == "pending"
