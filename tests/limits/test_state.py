"""What counts towards the size of a state, and what happens when a tool's result does not fit."""

import pytest

from stateward import COMPLETED, Fact, Keyed, Log, Policy, RuleViolation, State, Step, Workflow, tool
from stateward import _limits as limits
from tests.sdk.support import Probe


class Shelf(State):
    title: Fact[str]
    lines: Fact[Log[str]]
    boxes: Fact[Keyed[str]]


@tool(writes=Shelf.lines, effect="none")
def add_line() -> str:
    return "x" * 600


shelf = Workflow("shelf", Shelf, start="a", nodes=[Step("a", add_line, then=COMPLETED)], ending=Policy())


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setattr(limits, "STATE_BYTES", 1000)
    return Probe(shelf, paused=True, inputs={}, facts={"title": "x" * 450})


def test_what_is_replaced_takes_no_room_and_what_is_added_does(session):
    for _ in range(50):
        session.send(facts={"title": "y" * 450, "boxes": {"a": "x" * 450}})
    for facts in ({"boxes": {"b": "x" * 100}}, {"lines": "x" * 100}):
        with pytest.raises(RuleViolation, match="1,000 bytes"):
            session.send(facts=facts)
    session.send(facts={"boxes": {"a": "", "b": "x" * 100}, "lines": "x" * 100})


def test_a_result_that_does_not_fit_escalates(session):
    session.go_on()
    assert session.status == "escalated"
    assert "1,000 bytes" in session.branch.halt.reason
