from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.db import connection

from accounts.actions import revoke_token
from examples.refund import refund
from sessions.models import Session, Subject
from stateward import COMPLETED, Budget, Fact, State, Step, Workflow, tool
from stateward import _limits as limits
from tests.support.cast import Api, open_gate, state_of
from tests.support.running import run_to_rest

START = {"workflow": "refund", "inputs": {"message": "Hello"}}
INVOICE = {"number": "1", "customer": "c", "item": "i", "total": Decimal("19.90")}


def refusal(response):
    assert response["Content-Type"] == "application/problem+json"
    return response.status_code, response.data["code"]


def test_a_session_is_started_given_input_and_read(cast):
    started = cast.api.post("sessions", START | {"subjects": ["ada"], "reference": "Order 7"})
    assert started.status_code == 201
    path = f"sessions/{started.data['id']}"
    assert started["Location"] == f"/api/v1/{path}"
    assert Subject.objects.get(stream=started.data["id"]).subject == "ada"
    run_to_rest(started.data["id"])
    assert cast.api.get(path).data["status"] == "waiting_for_input"

    assert cast.api.post(f"{path}/inputs/", {"inputs": {"message": "INV-1001"}}).data["status"] == "running"
    run_to_rest(started.data["id"])
    now = cast.api.get(path).data
    assert (now["status"], now["state"]["invoice"]["source"]) == ("waiting_for_approval", "tool:find_invoice")
    assert [gate["id"] for gate in cast.api.get("gates").data["items"]] == now["gates"]
    assert list(cast.api.get(path, at=1).data["state"]) == ["message"]


def test_events_come_in_pages_with_no_gap(cast):
    session = cast.start(refund, message="INV-1002")
    seen, after = [], 0
    while after is not None:
        page = cast.api.get(f"sessions/{session.pk}/events", after=after, limit=4).data
        seen, after = seen + page["items"], page["next"]
    assert [event["header"]["seq"] for event in seen] == list(range(1, state_of(session).seq + 1))
    assert [event["header"]["prev"] for event in seen[1:]] == [event["hash"] for event in seen[:-1]]


def test_a_list_goes_on_after_its_last_row_has_left_the_filter(cast):
    sessions = [cast.start(refund, message="INV-1001") for _ in range(3)]
    first = cast.api.get("gates", limit=1).data
    cast.supervisor.sign(open_gate(sessions[0]))
    rest = cast.api.get("gates", after=first["next"]).data
    assert [gate["session"] for gate in first["items"] + rest["items"]] == [str(each.pk) for each in sessions]
    assert rest["next"] is None
    assert len(cast.api.get("sessions", status="waiting_for_approval").data["items"]) == 2


def test_a_stale_version_is_refused(cast):
    session = cast.start(refund, message="Hello")
    path, before = f"sessions/{session.pk}", state_of(session)
    body = {"inputs": {"message": "Again"}}
    assert refusal(cast.api.post(f"{path}/inputs", body, **{"If-Match": '"1"'})) == (412, "stale_version")
    assert state_of(session) == before
    assert (
        cast.api.post(f"{path}/inputs", body, **{"If-Match": cast.api.get(path)["ETag"]}).status_code == 200
    )


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"inputs": {"mesage": "x"}}, "undeclared_slot", "Did you mean 'message'?"),
        ({"inputs": {"invoice": INVOICE}}, "slot_kind", "is a Fact"),
        ({"inputs": {"refund": {"amount": 1, "reason": "r"}}}, "slot_kind", "is a Proposal"),
        ({"facts": {"approved": {"amount": 1, "reason": "r"}}}, "slot_kind", "is a Decision"),
        ({"inputs": {"message": 5}}, "bad_value", "valid string"),
        ({"inputs": {"message": " "}}, "bad_value", "empty"),
        ({"inputs": {"message": "x" * (limits.MESSAGE_CHARACTERS + 1)}}, "bad_value", "limit"),
        ({"facts": {"invoice": INVOICE | {"totl": 1}}}, "bad_value", "totl"),
        ({"input": {}}, "bad_value", "request.input"),
        ({}, "bad_value", "Nothing was sent"),
        (b"{", "bad_value", "not valid JSON"),
        (b"[]", "bad_value", "request"),
        (b"[" * 100_000, "bad_value", "nested"),
        (b" " * (limits.REQUEST_BYTES + 1), "too_large", "1,048,576"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_cause_and_changes_nothing(cast, body, code, words):
    session = cast.start(refund, message="Hello")
    before = state_of(session)
    response = cast.api.post(f"sessions/{session.pk}/inputs", body)
    assert refusal(response)[1] == code
    assert words in response.data["detail"]
    assert state_of(session) == before


@pytest.mark.parametrize(
    "change",
    [{"workflow": "refnd"}, {"reference": "a\0b"}, {"subjects": ["x"] * 21}, {"inputs": {"nope": 1}}],
)
def test_a_refused_start_leaves_no_session(cast, change):
    assert cast.api.post("sessions", START | change).status_code == 422
    assert not Session.objects.filter(tenant=cast.tenant).exists()


@pytest.mark.parametrize(
    "query", [{"limit": 0}, {"limit": 201}, {"limit": "²"}, {"status": "a\0"}, {"after": "x"}]
)
def test_a_bad_query_is_named(cast, query):
    for path in ("sessions", "gates"):
        response = cast.api.get(path, **query)
        assert response.status_code == 422
        assert next(iter(query)) in response.data["detail"]


def test_an_ended_session_takes_no_input(cast):
    session = cast.start(refund, message="INV-1002")
    assert refusal(cast.api.post(f"sessions/{session.pk}/inputs", {"inputs": {"message": "x"}})) == (
        409,
        "ended",
    )


def test_racing_requests_with_one_idempotency_key_act_once(cast):
    def post(path, body):
        def once(_):
            response = Api(cast.api.secret).post(path, body, **{"Idempotency-Key": "k"})
            connection.close()
            return response

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(once, range(4)))

    starts = post("sessions", START)
    assert sorted(response.status_code for response in starts) == [200, 200, 200, 201]
    session = Session.objects.get(tenant=cast.tenant)
    post(f"sessions/{session.pk}/inputs", {"inputs": {"message": "Again"}})
    assert state_of(session).seq == 2
    other = cast.api.post("sessions", START | {"reference": "other"}, **{"Idempotency-Key": "k"})
    assert refusal(other) == (422, "key_reused")
    assert cast.outsiders.api.post("sessions", START, **{"Idempotency-Key": "k"}).status_code == 201


def test_a_token_is_needed_and_is_not_stored(cast):
    assert cast.api.secret not in repr(vars(cast.token))
    assert Api("").get("sessions").status_code == Api("stw_wrong").get("sessions").status_code == 401
    assert cast.supervisor.client.get("/api/v1/sessions").status_code == 401
    revoke_token(cast.token)
    assert cast.api.get("sessions").status_code == 401


def test_each_scope_allows_only_its_own(cast):
    session = cast.start(refund, message="Hello")
    assert refusal(cast.api_with("write").get("sessions")) == (403, "scope")
    assert refusal(cast.api_with("read").post("sessions", START)) == (403, "scope")
    writer = cast.api_with("read", "write")
    assert refusal(writer.post("sessions", START | {"facts": {"invoice": INVOICE}})) == (403, "scope")
    assert refusal(writer.post(f"sessions/{session.pk}/inputs", {"facts": {"invoice": INVOICE}})) == (
        403,
        "scope",
    )
    assert refusal(writer.post(f"sessions/{session.pk}/retry", {})) == (403, "scope")
    assert refusal(writer.post(f"sessions/{session.pk}/settle", {})) == (403, "scope")


def test_lists_hold_only_the_tokens_own_tenant(cast):
    session = cast.start(refund, message="INV-1001")
    assert cast.outsiders.api.get("sessions").data["items"] == []
    assert cast.outsiders.api.get("gates", session=session.pk).data["items"] == []
    assert cast.outsiders.api.get("sessions", after=session.pk).status_code == 422


class Wire(State):
    receipt: Fact[str]


@pytest.fixture
def unknown(cast):
    """A session whose `once` tool raised, the tool's calls, and the effect's key."""
    calls = []

    @tool(writes=Wire.receipt, effect="once")
    def send() -> str:
        calls.append(1)
        if len(calls) == 1:
            raise TimeoutError("no answer")
        return "second try"

    session = cast.start(
        Workflow("wire", Wire, start="send", budget=Budget(), nodes=[Step("send", send, then=COMPLETED)])
    )
    return session, calls, cast.api.get(f"sessions/{session.pk}").data["unknown_outcomes"][0]["key"]


@pytest.mark.parametrize(
    ("outcome", "receipt", "runs"), [("happened", "seen at the bank", 1), ("retry", "second try", 2)]
)
def test_an_unknown_outcome_is_settled(cast, unknown, outcome, receipt, runs):
    session, calls, key = unknown
    assert refusal(cast.api.post(f"sessions/{session.pk}/retry", {})) == (409, "outcome_unknown")
    body = {"key": key, "outcome": outcome, "result": "seen at the bank"}
    assert cast.api.post(f"sessions/{session.pk}/settle", body).status_code == 200
    assert refusal(cast.api.post(f"sessions/{session.pk}/settle", body)) == (409, "not_unknown")
    assert run_to_rest(session.pk).status == "completed"
    assert (state_of(session).value("receipt"), len(calls)) == (receipt, runs)


def test_settling_writes_a_fact_only_for_a_token_that_may_vouch(cast, unknown):
    session, _, key = unknown
    body = {"key": key, "outcome": "happened", "result": "trust me"}
    assert refusal(cast.api_with("settle").post(f"sessions/{session.pk}/settle", body)) == (403, "scope")
    assert refusal(cast.api.post(f"sessions/{session.pk}/settle", body | {"result": 5})) == (422, "bad_value")
    assert state_of(session).status == "escalated"


def test_messages_sent_at_once_are_all_kept_and_heard_in_the_ledgers_order(cast):
    session = cast.start(refund, message="Hello")

    def post(number):
        Api(cast.api.secret).post(
            f"sessions/{session.pk}/inputs", {"inputs": {"message": f"Message {number}"}}
        )
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(post, range(4)))
    events = cast.api.get(f"sessions/{session.pk}/events").data["items"]
    stored = [event["body"]["inputs"]["message"] for event in events[-4:]]
    assert sorted(stored) == [f"Message {number}" for number in range(4)]
    assert [turn.text for turn in state_of(session).branches["main"].scratch[-4:]] == stored
