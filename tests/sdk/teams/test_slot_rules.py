from stateward import COMPLETED, JOIN, REJECTED, Parallel, Policy, Step
from stateward.testing import call
from tests.sdk.teams.workflows import Team, agent, gives, sign_off, start, team, told
from tests.sdk.workflows import FINISH

WAITING = sign_off(COMPLETED, REJECTED)


def test_an_input_follows_its_transitions():
    session = start(team(WAITING), amount=1)
    for illegal, legal in (("busy", "idle"), ("idle", "busy"), ("other", "idle")):
        with session.refuses("slot_rule"):
            session.send({"mode": illegal})
        session.send({"mode": legal})
        assert session.get(Team.mode) == legal


def test_an_invariant_waits_for_its_slots_and_then_holds():
    session = start(team(WAITING, invariants={"amount <= limit": "Too much."}), amount=5)
    with session.refuses("slot_rule"):
        session.send(facts={"limit": 4})
    session.send(facts={"limit": 5})
    with session.refuses("slot_rule"):
        session.send({"amount": 6})


def test_a_model_is_told_which_rule_it_broke():
    script = [call("propose", guess=value) for value in (5, 4, 6)]
    session = start(team(agent(writes=[Team.guess]), script={"think": [*script, FINISH]}))
    assert told(session) == ["guess is 5 and only rises, so it cannot become 4."]
    assert (session.status, session.get(Team.guess)) == ("completed", 6)


def lowering(effect="none", **fields):
    step = Step(
        "lower", gives("lower", Team.count, 1, effect=effect), then=COMPLETED, refused=REJECTED, **fields
    )
    return start(team(step), facts={"count": 5})


def test_a_tool_with_no_effect_is_refused():
    session = lowering()
    assert (session.status, session.get(Team.count)) == ("rejected", 5)


def test_an_effects_result_is_kept_for_a_person():
    session = lowering("once")
    assert (session.halt, session.get(Team.count)) == ("outcome_unknown", 5)
    assert session.bodies("effect.late")[0]["value"] == 1
    with session.refuses("slot_rule"):
        session.settle("happened", 1)
    session.settle("happened", 6)
    assert (session.status, len(session.bodies("effect.started"))) == ("completed", 1)


def test_a_reset_lets_a_counter_fall():
    assert lowering(resets=[Team.count]).get(Team.count) == 1


def test_an_invariant_on_a_log_is_checked_at_the_join_and_not_before():
    workflow = team(
        Parallel("all", "size", over=Team.jobs, then=COMPLETED),
        Step("size", gives("size", Team.sizes, 5), then=JOIN),
        invariants={"0 < sum(sizes) <= 10": "Too large."},
    )
    assert start(workflow, jobs=[1, 2]).get(Team.sizes) == [5, 5]
    session = start(workflow, jobs=[1, 2, 3])
    assert (session.escalation, session.get(Team.sizes)) == ("Too large.", [])


def test_a_decision_that_would_break_a_rule_is_left_for_a_person():
    gate = sign_off(COMPLETED, REJECTED, policy=Policy(unless="True"))
    session = start(team(gate, invariants={"approved < 5": "Too much."}), amount=9)
    with session.refuses("slot_rule"):
        session.approve()
    session.reject("Too much.")
    assert session.status == "rejected"
