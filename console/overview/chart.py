"""Lays out the stacked columns of sessions by day. Places are percentages, so text keeps its size on a phone."""

from itertools import count
from math import ceil
from typing import NamedTuple

from console.overview.figures import Day, Figure

_LINES = 4
_MOST_LABELS = 7
_WIDEST_COLUMN = 9.0


class Block(NamedTuple):
    day: Day
    figure: Figure
    x: float
    y: float
    height: float


class Chart(NamedTuple):
    width: float
    blocks: list[Block]
    lines: list[tuple[int, float]]
    labels: list[tuple[Day, float]]


def _round_step(most: int) -> int:
    steps = (int(digit * 10**power) for power in count() for digit in (1, 2, 3, 5))
    return next(step for step in steps if step * _LINES >= most)


def columns(days: list[Day]) -> Chart:
    step, slot = _round_step(max(day.total for day in days)), 100 / len(days)
    unit, width = 100 / (step * _LINES), min(slot * 0.7, _WIDEST_COLUMN)
    middles = [(day, slot * (place + 0.5)) for place, day in enumerate(days)]
    blocks = []
    for day, middle in middles:
        top = 100.0
        for figure in day.outcomes:
            if figure.number:
                top -= figure.number * unit
                blocks.append(Block(day, figure, middle - width / 2, top, figure.number * unit))
    lines = [(step * line, 100 - step * line * unit) for line in range(_LINES + 1)]
    return Chart(width, blocks, lines, middles[:: -ceil(len(days) / _MOST_LABELS)])
