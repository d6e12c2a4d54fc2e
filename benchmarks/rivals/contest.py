"""Rounds in which the contenders take turns, so that a slow minute of the machine falls on them all."""

import sys
from collections.abc import Collection

from benchmarks.chaos.parts import HarnessError
from benchmarks.rivals import trials
from benchmarks.rivals.arena import Arena
from benchmarks.rivals.contenders import CONTENDERS
from benchmarks.rivals.figures import Rounds, better_mode

# These take long, and no key rests on a peer's result in them. The first round settles its mode.
_SETTLED_BY = {"long": "long_step_ms", "waiting": "waiting_vs_ideal"}


def hold(arena: Arena, contenders: Collection[str], chosen: Collection[str], count: int) -> Rounds:
    rounds: Rounds = {}
    turns = [(name, mode) for name in contenders for mode in CONTENDERS[name].modes]
    for number in range(count):
        for name, mode in reversed(turns) if number % 2 else turns:
            due = [trial for trial in CONTENDERS[name].trials if trial in chosen]
            if number:
                due = [trial for trial in due if not _has_lost(rounds, name, mode, trial)]
            for figure, value in _take_turn(arena, name, mode, due, f"Round {number + 1}").items():
                rounds.setdefault(name, {}).setdefault(figure, {}).setdefault(mode, []).append(value)
    return rounds


def _has_lost(rounds: Rounds, name: str, mode: str, trial: str) -> bool:
    return trial in _SETTLED_BY and better_mode(rounds, name, _SETTLED_BY[trial]) != mode


def _take_turn(arena: Arena, name: str, mode: str, due: list[str], heading: str) -> trials.Figures:
    figures: trials.Figures = {}
    if not due:
        return figures
    with arena.turn(CONTENDERS[name], mode) as turn:
        for trial in due:
            try:
                figures |= {figure: round(value, 3) for figure, value in trials.BY_NAME[trial](turn).items()}
            except HarnessError as error:
                raise HarnessError(f"{name} ({mode}) failed the trial {trial!r}. {error}") from None
    shown = ", ".join(f"{figure} {value:g}" for figure, value in figures.items())
    print(f"{heading}, {name} ({mode}): {shown}", file=sys.stderr)
    return figures
