"""The simulation with people in it: staff who step in, reviewers who edit, and admins who tighten."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stateward import COMPLETED, Budget, Policy, Step, Tier
from stateward._engine import commands
from stateward._engine.due import due, need
from tests.sdk.simulation.scenarios import Scenario, book_twice, moving_prices
from tests.sdk.simulation.test_parallel import USUAL
from tests.sdk.simulation.test_simulation import simulate
from tests.sdk.simulation.world import World
from tests.sdk.support import SUE, cancelling, editing, signing
from tests.sdk.teams.workflows import Team, fan_out, gives, payment, sign_off, signed_in_a_branch, team
from tests.sdk.workflows import FINISH, TWO_LEGS, errand, refunds

SEEDS = 25
MINUTE = timedelta(minutes=1)
TIMED = Policy(remind_after=MINUTE, escalate_after=3 * MINUTE, escalate_to="manager")
TIERED = replace(TIMED, amount="refund.amount", tiers=[Tier(over=100, role="supervisor", quorum=2)])
STEPPING_IN = (
    commands.Pause(actor=SUE),
    commands.Pause(actor=SUE, take_over=True),
    commands.SayAsStaff(actor=SUE, text="I am here."),
    commands.Unpause(actor=SUE),
    commands.Unpause(actor=SUE),
    commands.Unpause(actor=SUE, message="Go on."),
    commands.LeaveNote(actor=SUE, text="Watching."),
    commands.CorrectInput(actor=SUE, inputs={"note": "right"}, reason="Typo"),
    commands.CorrectInput(actor=SUE, inputs={"amount": 6}, reason="Typo"),
    commands.RaiseBudget(actor=SUE, budget={"prompt_tokens": 1_000_000}),
)


def ageing(bank):
    return team(
        Step("fetch", gives("fetch", Team.rate, 1), then="sign"),
        sign_off("pay", COMPLETED, evidence=[Team.rate, Team.limit], policy=TIMED),
        Step("pay", payment(bank), then=COMPLETED),
    )


def book_and_talk(request):
    return (TWO_LEGS, "Well?", TWO_LEGS, FINISH)[min(request.turn, 3)]


SCENARIOS = {
    "tiers and a signed ending": Scenario(refunds, policy=TIERED, effect="once", ending=TIMED),
    "gated step": Scenario(errand, gate=replace(TIMED, unless="limit < 10")),
    "plan": Scenario(moving_prices, policy=replace(TIMED, plan=True), script=book_twice, effect="once"),
    "confirmed plan in a chat": Scenario(
        moving_prices,
        policy=replace(TIMED, plan=True, confirm=True, unless="preview.amount <= 10"),
        script=book_and_talk,
        budget=Budget(idle=10 * MINUTE),
    ),
    "fan-out": Scenario(fan_out, gate=replace(TIMED, unless="args.job < 5"), tolerate=1, **USUAL),
    "signed in a branch": Scenario(signed_in_a_branch, **USUAL),
    "ageing evidence": Scenario(ageing, **USUAL),
}


class StaffedWorld(World):
    def actions(self):
        return super().actions() | {self.step_in: 3, self.object: 1.5, self.tighten: 0.3, self.cancel: 0.15}

    def step_in(self):
        self.attempt(self.random.choice(STEPPING_IN))

    def cancel(self):
        self.attempt(cancelling(self, roles=["supervisor"]))

    def tighten(self):
        name = self.random.choice(["review", "book", "send", "work", "sign", "ending"])
        self.tightenings[name] = self.random.choice([{"quorum": 2}, {"person": True}, {}])
        self.attempt(commands.Tick())

    def object(self):
        """Offered or not: a verdict that the gate does not take must be refused cleanly."""
        for gate in list(self.state.gates.values()):
            legs = [{"leg": self.random.choice(["north", "north", "moon"])} for _ in gate.calls]
            edited = legs if gate.kind == "call" else {"amount": self.random.choice([5, 500])}
            ballot = self.random.choice(
                [editing(gate, edited), signing(gate, verdict="send_back", message="Again.")]
            )
            (self.attempt if self.chance(0.7) else self.ballots.append)(ballot)

    def operate(self):
        super().operate()
        if not self.stormy and self.state.paused_by:
            self.attempt(commands.Unpause(actor=SUE))

    def append(self, command):
        super().append(command)
        state = self.state
        if state.status == "running":
            working = [
                name for name, each in state.branches.items() if need(state, each) in ("tool", "model")
            ]
            assert working, "It runs, and nothing is due."
            assert all(due(state)[name] <= state.branches[name].not_before for name in working)
        if state.status == "waiting_for_approval":
            assert any(gate.awaits_reviewer for gate in state.gates.values()), "Nobody is asked."


def check_nothing_begins_while_held(world, events):
    paused, cancelled, begun = False, False, set()
    for header, body, *_ in events:
        paused = header.kind in ("session.paused", "staff.took_over") or (
            paused and header.kind != "session.unpaused"
        )
        cancelled |= header.kind == "cancel.signed"
        if paused or cancelled:
            assert header.kind not in ("model.asked", "model.replied", "gate.opened", "branches.forked")
            if header.kind == "effect.started":
                assert body["key"] in begun
                assert world.state.manifest.tools[body["tool"]].effect == "idempotent"
        if header.kind == "effect.started":
            begun.add(body["key"])
    assert not cancelled or world.state.status == "cancelled"


def check_ended_or_waiting(world, events):
    assert world.state.ended or world.state.status in ("waiting_for_input", "escalated"), (
        "It never came to rest."
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_promises_hold_whoever_steps_in(name):
    checks = check_nothing_begins_while_held, check_ended_or_waiting
    seen = simulate(name, SCENARIOS[name], SEEDS, *checks, world_class=StaffedWorld)
    assert all(seen[kind] for kind in ("effect.started", "session.unpaused", "cancel.signed"))
