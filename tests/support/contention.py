"""Workflows that contend for workers, locks and room. Their tools note each call in a file of their own."""

import os
from pathlib import Path

from stateward import (
    COMPLETED,
    JOIN,
    Agent,
    Budget,
    Fact,
    Input,
    Log,
    Parallel,
    Policy,
    State,
    Step,
    Workflow,
    each,
    read,
    tool,
)
from tests.support.processes import eventually


class Team(State):
    folder: Input[str]
    items: Input[list[str]]
    results: Fact[Log[str]]
    first: Input[str]
    second: Input[str]


def note(folder, *words):
    with Path(folder, "calls").open("a") as file:
        file.write(" ".join(map(str, words)) + "\n")


def notes(folder, kind=None):
    path = Path(folder, "calls")
    lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [line for line in lines if kind in (None, line[0])]


def most_at_once(folder):
    inside = most = 0
    for kind, *_ in notes(folder):
        inside += 1 if kind == "in" else -1
        most = max(most, inside)
    return most


def visit(folder, name):
    """A name that starts with "held" stays inside until the folder has a file named "go"."""
    note(folder, "in", name, os.getpid())
    if name.startswith("held"):
        eventually(Path(folder, "go").exists, seconds=100)
    note(folder, "out", name, os.getpid())
    return name.upper()


def handle(item: str = each(Team.items), folder: str = read(Team.folder)) -> str:
    return visit(folder, item)


def fan_out(name, budget=None, **options):
    step = Step("handle", tool(writes=Team.results, effect="idempotent", **options)(handle), then=JOIN)
    spread = Parallel("spread", "handle", over=Team.items, then=COMPLETED)
    return Workflow(name, Team, start="spread", budget=budget, nodes=[spread, step])


wide = fan_out("wide", Budget(concurrency=50))
narrow = fan_out("narrow", Budget(concurrency=3))
scarce = fan_out("scarce", concurrency=2)
gated = fan_out("gated", gate=Policy(role="supervisor"))


@tool(effect="idempotent", locks=["account:{first}", "account:{second}"])
def move(
    first: str = read(Team.first), second: str = read(Team.second), folder: str = read(Team.folder)
) -> str:
    return visit(folder, first)


transfer = Workflow("transfer", Team, start="move", nodes=[Step("move", move, then=COMPLETED)])
asking = Workflow("asking", Team, start="ask", nodes=[Agent("ask", instructions="Finish.", then=COMPLETED)])
