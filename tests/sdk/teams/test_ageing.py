import pytest

from stateward import COMPLETED, JOIN, REJECTED, Budget, Parallel, Policy, Refused, Route, Step, read, tool
from stateward._engine import commands
from tests.sdk.teams.workflows import LATER, Team, agent, children, gives, payment, sign_off, start, team
from tests.sdk.workflows import FINISH, Bank


@tool(writes=Team.limit, effect="once")
def use(rate: int = read(Team.rate)) -> int:
    return rate


def after_a_wait(fetch, *nodes, paused=False, **options):
    """The Fact is fetched, and ages behind a gate that does not cite it."""
    target = nodes[0].name if nodes else COMPLETED
    workflow = team(Step("fetch", fetch, then="sign"), sign_off(target, REJECTED), *nodes, **options)
    session = start(workflow, amount=1)
    session.wait(LATER)
    assert fetch.runs == 1, "A Fact is fetched when it is needed, not each time that it ages."
    session.paused = paused
    session.approve()
    return session


def rates(*values):
    return gives("fetch", Team.rate, *values)


def test_before_a_tool():
    assert after_a_wait(rates(1, 2), Step("use", use, then=COMPLETED)).get(Team.limit) == 2


def test_before_a_route():
    route = Route("pick", when={"rate == 2": COMPLETED}, otherwise=REJECTED)
    assert after_a_wait(rates(1, 2), route).status == "completed"


def test_before_a_model():
    seen = []
    script = {"think": lambda request: seen.append(request.state) or FINISH}
    after_a_wait(rates(1, 2), agent(reads=[Team.rate]), script=script)
    assert seen == [{"rate": 2}]


def test_before_a_gate_opens():
    step = Step("act", gives("act", None, 1, gate=Policy(), evidence=[Team.rate]), then=COMPLETED)
    session = after_a_wait(rates(1, 2), step)
    assert session.gates[0]["evidence"][0]["value"] == 2
    assert session.bodies("gate.superseded") == []


def test_before_a_fan_out():
    nodes = (
        Parallel("all", "note", over=Team.queue, then=COMPLETED),
        Step("note", gives("note", Team.sizes, 0), then=JOIN),
    )
    assert after_a_wait(gives("fetch", Team.queue, [1], [1, 2]), *nodes).get(Team.sizes) == [0, 0]


def test_before_a_signed_ending():
    fetch = rates(1, 2, 3)
    session = after_a_wait(fetch, ending=Policy())
    session.wait(LATER)
    session.approve()
    assert (session.status, fetch.runs) == ("waiting_for_approval", 3)
    session.approve()
    assert session.status == "completed"


@pytest.mark.parametrize(("second", "reopened"), [(1, 0), (2, 1)])
def test_only_a_changed_value_reopens_the_gate(second, reopened):
    bank, fetch = Bank(), rates(1, second)
    nodes = Step("fetch", fetch, then="sign"), sign_off("pay", REJECTED, evidence=[Team.rate])
    session = start(team(*nodes, Step("pay", payment(bank), then=COMPLETED)), amount=1)
    session.wait(LATER)
    session.approve()
    assert (fetch.runs, len(session.bodies("gate.superseded")), len(bank.calls)) == (
        2,
        reopened,
        1 - reopened,
    )
    if reopened:
        session.approve()
    assert (session.status, len(bank.calls)) == ("completed", 1)


def test_an_equal_value_is_no_transition():
    route = Route("pick", when={"level == 1": COMPLETED}, otherwise=REJECTED)
    assert after_a_wait(gives("fetch", Team.level, 1), route).status == "completed"


def test_a_refusal_empties_the_fact():
    session = after_a_wait(rates(1, Refused("Gone.")), Step("use", use, then=COMPLETED))
    assert (session.halt, session.get(Team.rate), session.get(Team.limit)) == ("missing", None, None)


def test_a_failure_names_the_fact():
    session = after_a_wait(
        rates(1, OSError("down"), 3), Step("use", use, then=COMPLETED), budget=Budget(retries=0)
    )
    assert session.escalation == "Fetching rate again failed: OSError: down"
    session.retry()
    assert session.get(Team.limit) == 3


def test_a_vouched_fact_must_be_vouched_for_again():
    session = start(
        team(sign_off("use", REJECTED), Step("use", use, then=COMPLETED)), amount=1, facts={"rate": 1}
    )
    session.wait(LATER)
    session.approve()
    assert session.halt == "aged"
    session.send(facts={"rate": 2})
    session.retry()
    assert session.get(Team.limit) == 2


def test_vouching_in_time_spares_the_fetch():
    session = after_a_wait(rates(1, 2), Step("use", use, then=COMPLETED), paused=True)
    session.send(facts={"rate": 7})
    session.go_on()
    assert session.get(Team.limit) == 7


def test_one_fetch_serves_every_branch():
    fetch = rates(1)
    nodes = [Route(name, when={"rate == 1": JOIN}, otherwise=JOIN) for name in "abc"]
    session = after_a_wait(fetch, Parallel("all", ["a", "b", "c"], then=COMPLETED), *nodes)
    assert (session.status, fetch.runs) == ("completed", 2)


def test_a_fetch_is_never_taken_for_another_facts():
    workflow = team(
        Step("one", gives("one", Team.level, 1), then="two"),
        Step("two", rates(1), then="sign"),
        sign_off("pick", REJECTED),
        Route("pick", when={"level == rate": COMPLETED}, otherwise=REJECTED),
    )
    session = start(workflow, amount=1)
    session.wait(LATER)
    session.paused = True
    session.approve()
    place = commands.Place("main", session.branch.visit, 0)
    fetched = commands.RecordRefresh(place, session.state.seq, 2, fact="level")
    session.send(facts={"level": 2})
    with session.refuses("stale"):
        session.submit(fetched)


def test_another_branchs_renewal_does_not_discard_a_reply():
    def think(request):
        session.runner.step(children(session)[1])
        return FINISH

    nodes = agent(reads=[Team.rate], then=JOIN), Step("fetch", rates(1), then=JOIN)
    workflow = team(Parallel("both", ["think", "fetch"], then=COMPLETED), *nodes, script={"think": think})
    session = start(workflow, facts={"rate": 1}, paused=True)
    session.go_on()
    assert (session.status, session.bodies("model.discarded")) == ("completed", [])
