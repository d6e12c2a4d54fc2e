"""Workflows whose tools misbehave as their input says, and note each call outside the ledger."""

import ctypes
import os
import signal
from datetime import timedelta

from stateward import COMPLETED, Budget, Policy, Step, Workflow, read, tool
from tests.support.contention import Team, note, visit


@tool(effect="once")
def pay(folder: str = read(Team.folder), name: str = read(Team.first)) -> str:
    return visit(folder, name)


@tool(effect="idempotent")
def book(folder: str = read(Team.folder), name: str = read(Team.first)) -> str:
    return visit(folder, name)


@tool(effect="idempotent")
def crash(folder: str = read(Team.folder)) -> None:
    note(folder, "crash", os.getpid())
    os.kill(os.getpid(), signal.SIGKILL)


@tool(effect="once")
def freeze() -> None:
    ctypes.PyDLL(None).sleep(100)  # keeps the interpreter's lock


@tool(effect="once", gate=Policy(role="supervisor", expires=timedelta(weeks=1)))
def wire() -> None:
    raise AssertionError("Nobody signs this.")


def _one_step(name, step_tool, **budget):
    nodes = [Step("only", step_tool, then=COMPLETED)]
    return Workflow(name, Team, start="only", budget=Budget(**budget), nodes=nodes)


paying = _one_step("paying", pay)
booking = _one_step("booking", book)
hanging = _one_step("hanging", pay, step_time=timedelta(seconds=3))
slow = _one_step("slow", pay, step_time=timedelta(hours=1))
stalling = _one_step("stalling", pay, step_time=timedelta(seconds=1))
freezing = _one_step("freezing", freeze)
crashing = _one_step("crashing", crash)
wiring = _one_step("wiring", wire)
