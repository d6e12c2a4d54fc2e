"""Every kind of event is rendered, from sessions in memory, where time can pass and workers can lag."""

from datetime import timedelta

from django.template.loader import render_to_string
from django.utils.html import escape

from examples.airline import airline
from examples.closure import closure
from examples.support import support
from sessions.timeline import _row
from stateward._engine import commands
from stateward._engine.kinds import Kind
from stateward.testing import MemorySession
from tests.sdk.workflows import Bank, clerk, errand, refunds, shop


def conversations():
    refund = MemorySession(support, {"message": "Refund INV-1001"})
    refund.say("000000")
    refund.say("481516")
    refund.approve()
    trip = MemorySession(airline, {"message": "Cancel BK1002"})
    trip.say("Add a bag")
    trip.say("Make that 2 bags")
    trip.confirm()
    trip.wait(timedelta(days=2))
    return [refund, trip]


def mishaps():
    expired = MemorySession(closure, {"account": "A"})
    expired.wait(timedelta(days=2))
    expired.retry()
    unknown = MemorySession(errand(Bank(TimeoutError())), facts={"limit": 1})
    unknown._store.submit(
        commands.RecordLateResult(commands.Place("main", 1, 0), "send", "key", "late", None)
    )
    unknown.settle("happened", "sent")
    lapsed = MemorySession(refunds(Bank()), {"message": "Refund"}, facts={"limit": 1})
    lapsed._run = lambda: None
    lapsed.approve()
    lapsed.send(facts={"limit": 2})
    interruptions = []

    def interrupt(request):
        if interruptions:
            interrupted._store.submit(interruptions.pop())
        return "Yes?"

    interrupted = MemorySession(shop(clerk(), script=interrupt), {"message": "Hello"})
    interruptions.append(commands.Provide(actor="token:test", inputs={"message": "And"}, facts={}))
    interrupted.say("Also")
    return [expired, unknown, lapsed, interrupted, MemorySession(errand(Bank()))]


def test_every_kind_is_rendered(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEWARD_HOME", str(tmp_path))
    rendered = set()
    for session in (*conversations(), *mishaps()):
        for event in session._store.events:
            row = _row(event, "Someone")
            context = {
                "session": {"pk": event.header.stream},
                "rows": [row],
                "event": event,
                "body": event.body,
            }
            assert escape(row.sentence) in render_to_string("sessions/_events.html", context)
            assert event.hash in render_to_string("sessions/_event.html", context)
            rendered.add(event.header.kind)
    assert rendered == set(Kind)
