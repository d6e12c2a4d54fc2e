"""Small workflows for the tests of branches, slot rules, ageing and artifacts."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, SecretStr

from stateward import (
    COMPLETED,
    JOIN,
    Agent,
    Artifact,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Input,
    Keyed,
    Log,
    Parallel,
    Policy,
    Proposal,
    State,
    Step,
    Workflow,
    each,
    read,
    rules,
    tool,
)
from stateward.testing import ScriptedModel
from tests.sdk.support import Probe

LATER = timedelta(minutes=5)
TURNS = {None: ["idle"], "idle": ["busy"], "busy": ["idle"]}


class Team(State):
    jobs: Input[list[int]]
    pair: Input[Annotated[list[int], Field(min_length=2)]]
    amount: Input[int]
    token: Input[SecretStr]
    mode: Input[str] = rules(transitions=TURNS)
    guess: Proposal[int] = rules(rises=True)
    notes: Proposal[Keyed[str]]
    limit: Fact[int]
    count: Fact[int] = rules(rises=True)
    rate: Fact[int] = rules(max_age=timedelta(minutes=1))
    level: Fact[int] = rules(max_age=timedelta(minutes=1), transitions={None: [1], 1: [2]})
    queue: Fact[list[int]] = rules(max_age=timedelta(minutes=1))
    results: Fact[Log[str]]
    sizes: Fact[Log[int]]
    scores: Fact[Keyed[int]]
    log: Fact[Artifact]
    files: Fact[dict[str, list[Artifact]]]
    approved: Decision[int]


def team(*nodes, script=None, **options):
    return Workflow(
        "team", Team, start=nodes[0].name, nodes=nodes, model=ScriptedModel(script or {}), **options
    )


def start(workflow, *, paused=False, facts=None, **inputs):
    return Probe(workflow, paused=paused, inputs=inputs, facts=facts or {})


def gives(name, slot, *values, effect="none", **options):
    """A tool that gives each value in turn, or raises it, and then stays at the last."""

    def run():
        value = values[min(made.runs, len(values) - 1)]
        made.runs += 1
        if isinstance(value, Exception):
            raise value
        return value

    made = tool(name=name, writes=slot, effect=effect, **options)(run)
    made.runs = 0
    return made


def agent(name="think", **fields):
    return Agent(name, **{"instructions": "Work.", "then": COMPLETED} | fields)


def sign_off(approved, rejected, **fields):
    usual = {"proposal": Team.amount, "writes": Team.approved, "policy": Policy()}
    return Gate("sign", approved=approved, rejected=rejected, **usual | fields)


def payment(bank):
    @tool(effect="once")
    def pay(key: EffectKey, amount: int = read(Team.approved)) -> str:
        return bank.act(key, amount=amount)

    return pay


def fan_out(bank, effect="once", gate=None, tolerate=0, **options):
    @tool(writes=Team.results, effect=effect, gate=gate, evidence=[Team.limit] if gate else [])
    def work(key: EffectKey, job: int = each(Team.jobs)) -> str:
        return f"{bank.act(key, job=job)} {job}"

    return team(
        Parallel("all", "work", over=Team.jobs, tolerate=tolerate, then=COMPLETED),
        Step("work", work, then=JOIN),
        **options,
    )


def signed_in_a_branch(bank, **options):
    return team(
        Parallel("both", ["sign", "note"], then="pay"),
        sign_off(JOIN, JOIN, evidence=[Team.limit]),
        Step("note", gives("note", Team.results, "noted"), then=JOIN),
        Step("pay", payment(bank), then=COMPLETED),
        **options,
    )


def children(session):
    return list(session.branch.children)


def told(session):
    """Each refusal's reason."""
    return [event["body"]["reason"] for event in session.events if event["kind"].endswith(".refused")]
