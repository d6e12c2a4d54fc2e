import json
from urllib.parse import quote

import pytest
from pydantic import SecretStr

from stateward import (
    COMPLETED,
    Agent,
    CustomerSession,
    Identity,
    Policy,
    Refused,
    RuleViolation,
    Workflow,
    read,
    tool,
)
from stateward.testing import MemorySession, call
from tests.sdk.models import Spy

SECRET = "hunter\\2 'and\" more"
S = CustomerSession
USE = (call("use"), "Done.")


def using(act, token=SECRET, lines=USE):
    @tool(effect="idempotent", gate=Policy(unless="True"))
    def use(identity: Identity = read(S.identity)) -> object:
        return act(identity.token.get_secret_value())

    agent = Agent("a", instructions="", reads=[S.identity], writes=[S.entities], tools=[use], then=COMPLETED)
    model, facts = Spy(a=lines), {"identity": {"user": "ada", "token": token}}
    workflow = Workflow("w", S, start="a", nodes=[agent])
    return MemorySession(workflow, {"message": "Hi"}, facts=facts, model=model), model


def throw(error):
    raise error


def test_a_tool_gets_the_secret_and_a_model_gets_a_mask():
    got = []
    session, model = using(got.append)
    assert got == [SECRET] == [session.get(S.identity).token.get_secret_value()]
    assert '"token":"[secret]"' in model.last
    assert "$secret" not in repr(model.requests)


@pytest.mark.parametrize(
    "act",
    [
        lambda secret: {"echo": [f"Bearer {secret}"]},
        lambda secret: {secret: "as a key"},
        lambda secret: {secret: float("nan")},
        lambda secret: {"again": SecretStr(secret)},
        lambda secret: json.dumps({"token": secret}),
        lambda secret: throw(Refused(f"{secret} is wrong")),
        lambda secret: throw(KeyError(secret)),
        lambda secret: throw(OSError(f"401 for /login?token={quote(secret)}")),
    ],
)
def test_a_secret_never_comes_back_from_a_tool(act, caplog):
    session, model = using(act)
    assert "effect.started" in [event["kind"] for event in session.events]
    assert "hunter" not in repr((session.events, model.requests, session.escalation, caplog.text))


def test_a_model_cannot_pass_a_reference_off_as_a_value():
    session, model = using(print, lines=[call("propose", entities={"$secret": "0"}), "Oh."])
    assert "may not hold a secret" in model.last
    assert session.get(S.entities) == {}


@pytest.mark.parametrize("token", ["x" * 16_385, {"$secret": "0"}])
def test_a_caller_cannot_send_a_huge_secret_or_a_reference(token):
    with pytest.raises(RuleViolation) as refusal:
        using(print, token)
    assert "xxx" not in refusal.value.reason
