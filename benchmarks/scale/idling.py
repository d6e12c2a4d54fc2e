"""What a worker does again and again while no step is due, and what a scrape of the metrics reads."""

from collections.abc import Callable

from console.monitoring.metrics import Installation
from ledger import outbox
from ledger.chores import chores
from sessions import work


def _sweep() -> None:
    work.wake_overdue()
    outbox.wake_overdue()


def _chores() -> None:
    for chore in chores:
        chore.job()


JOBS: dict[str, Callable[[], object]] = {
    "idle: a sweep": _sweep,
    "idle: every chore, with the sealer": _chores,
    "idle: the metrics": lambda: list(Installation().collect()),
}
