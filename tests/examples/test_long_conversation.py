"""With `pytest -s`, this prints the figures in docs/performance.md."""

from examples.support import support
from stateward._loop.prompts import state_lines
from stateward._loop.tokens import estimate_tokens
from stateward.testing import MemorySession

TURNS = 200


def test_prompts_stay_flat_and_the_state_small():
    session = MemorySession(support, {"message": "I want a refund for a desk that came cracked."})
    session.say("481516")
    sizes = []
    for turn in range(TURNS):
        session.say(f"I am still looking for the invoice. It is not in drawer {turn}.")
        sizes.append(session._store.events[-2].body["prompt"]["tokens"])
    assert len(session.said) > TURNS
    assert len(set(sizes[10:])) == 1
    assert max(sizes) < 1.2 * sizes[-1]

    session.say("Found it: INV-1001")
    session.approve()
    assert session.status == "completed"
    state = session._store.state
    every_slot = estimate_tokens("\n".join(state_lines(state, tuple(state.manifest.slots))))
    assert every_slot < 1_000
    print({turn: sizes[turn - 1] for turn in (1, 10, 100, 200)}, "largest:", max(sizes), "state:", every_slot)
