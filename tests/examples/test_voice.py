import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise

import pytest
from django.db import connection

from examples.voice import TURNS, Call, voice
from ledger.reading import read_events
from sessions.actions import send_input
from stateward import RuleViolation
from stateward.testing import MemorySession
from tests.support.cast import state_of
from tests.support.processes import eventually


def test_a_turn_goes_round_and_a_late_frame_is_refused():
    session = MemorySession(voice, facts={"turn": "idle", "frame": 0})
    session.send(facts={"turn": "listening", "frame": 5})
    session.send({"message": "When are you open?"}, facts={"turn": "processing", "frame": 9})
    assert (session.get(Call.turn), len(session.said)) == ("speaking", 1)
    with pytest.raises(RuleViolation, match="only rises"):
        session.send(facts={"turn": "listening", "frame": 7})
    session.send({"message": "(hung up)"}, facts={"turn": "disconnected", "frame": 12})
    assert session.status == "completed"


def test_racing_frames_and_generation_never_make_an_illegal_transition(cast, worker):
    session = cast.start(voice, facts={"turn": "idle", "frame": 0}, run=False)
    frames = count(1)

    def send(turn):
        inputs = {"message": "Are you open?"} if turn == "processing" else {}
        try:
            send_input(
                session, actor=cast.token.actor, inputs=inputs, facts={"turn": turn, "frame": next(frames)}
            )
        except RuleViolation as violation:
            return violation.code
        finally:
            connection.close()

    def turns():
        events = read_events(str(session.pk))
        return [
            e.body.get("facts", {}).get("turn") or e.body["value"] for e in events if "turn" in e.header.slots
        ]

    seeded, refusals = random.Random(4), []
    with ThreadPoolExecutor(3) as pool:
        for _ in range(8):
            # The next burst lands while the worker is taking the floor for the last one.
            refusals += pool.map(send, seeded.choices(["idle", "listening", "processing"], k=9))
            send("listening")
            send("processing")
    eventually(lambda: state_of(session).value("turn") == "speaking")

    assert "slot_rule" in refusals
    assert len(turns()) > 16
    assert all(new in TURNS[old] for old, new in pairwise([None, *turns()]))
