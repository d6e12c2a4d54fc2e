import pytest

from stateward import Policy
from tests.sdk.simulation.scenarios import Scenario
from tests.sdk.simulation.test_simulation import check_at_rest, simulate
from tests.sdk.teams.workflows import fan_out, signed_in_a_branch

SEEDS = 40
USUAL = {
    "start": {"inputs": {"jobs": [1, 9, 9], "amount": 5}, "facts": {"limit": 100}},
    "disturbances": ({"facts": {"limit": 5}}, {"facts": {"limit": 100}}),
}
SCENARIOS = {
    "fan-out once": Scenario(fan_out, gate=Policy(unless="args.job < 5"), tolerate=1, **USUAL),
    "fan-out by quorum": Scenario(fan_out, effect="idempotent", gate=Policy(quorum=2), **USUAL),
    "signed in a branch": Scenario(signed_in_a_branch, **USUAL),
}


def check_join(world, events):
    """Each branch's result is there once, in the branches' order."""
    results = sorted(
        (header.branch, body["value"])
        for header, body, *_ in events
        if header.slots == ("results",) and header.branch != "main"
    )
    assert len(dict(results)) == len(results)
    joined = [value for _, value in results] if world.seen["branches.joined"] else []
    assert world.state.value("results") == joined
    assert world.state.status in ("completed", "escalated")


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_promises_hold_for_branches_whatever_fails(name):
    seen = simulate(name, SCENARIOS[name], SEEDS, check_join, check_at_rest)
    assert seen["session.ended"] > SEEDS / 2
    assert seen["gate.superseded"]
    assert seen["attempt.failed"]
