"""The tables of a result, in Markdown that also reads well in a terminal."""

from collections.abc import Sequence
from typing import Any

from benchmarks.rivals.contenders import CONTENDERS
from benchmarks.rivals.figures import TARGETS, Rounds, best, better_mode

Result = dict[str, Any]

_COLUMNS = {
    "step_ms": "ms a step",
    "long_step_ms": "at 1,000 steps",
    "bytes": "bytes a step",
    "steps_a_second": "steps a second",
    "resume_ms": "ms to resume",
    "waiting_vs_ideal": "waiting / ideal",
}


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _table(rows: Sequence[Sequence[str]], *, words: Sequence[int] = (0,)) -> str:
    """The columns in `words` are set to the left, and the others to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if at in words else ":") for at, width in enumerate(widths)]

    def line(row: Sequence[str]) -> str:
        cells = ((str.ljust if at in words else str.rjust)(cell, widths[at]) for at, cell in enumerate(row))
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [rows[0], rule, *rows[1:]]))


def _cell(rounds: Rounds, name: str, figure: str) -> str:
    if (value := best(rounds, name, figure)) is None:
        return ""
    return ("(a) " if better_mode(rounds, name, figure) == "asyncio" else "") + number(value)


def contenders(result: Result) -> str:
    rounds = result["rounds"]
    columns = [figure for figure in _COLUMNS if any(figure in found for found in rounds.values())]
    rows = [
        [contender.title, *(_cell(rounds, name, figure) for figure in columns)]
        for name, contender in CONTENDERS.items()
        if name in rounds
    ]
    table = _table([["", *(_COLUMNS[figure] for figure in columns)], *rows])
    return table + (
        "\n\n(a): asyncio was its better mode. Elsewhere, threads were." if "(a)" in table else ""
    )


def targets(result: Result) -> str:
    rows = [
        [
            f"`{key}`",
            target.meaning,
            number(result[key]),
            str(target),
            "yes" if target.is_met(result[key]) else "**no**",
        ]
        for key, target in TARGETS.items()
        if key in result
    ]
    return _table([["key", "is", "result", "target", "met"], *rows], words=(0, 1, 3, 4))
