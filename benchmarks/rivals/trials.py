"""The five trials. Each warms up, measures, and then checks what the database holds."""

from collections.abc import Callable, Sequence
from statistics import median

from benchmarks.chaos.parts import HarnessError
from benchmarks.rivals.arena import Turn
from benchmarks.rivals.players import Resumed, Run
from benchmarks.rivals.work import VALUE_BYTES

Figures = dict[str, float]

_SESSIONS = 200
_SECONDS_FOR_LONG_SESSIONS = 2
# For each of a peer's processes. Of 1 to 32, each peer was at or near its fastest with this many.
_BUSY_AT_ONCE = 4
# One tool of one tenant gets 9/16 of a worker's threads, and the peers get one for each session.
_THREADS_FOR_WAITING = 400


def check(sessions: Sequence[Sequence[object]], *, count: int, steps: int) -> None:
    """Each session must hold one whole value for each step, and no value may be there twice."""
    if len(sessions) != count:
        raise HarnessError(f"There are {len(sessions)} sessions, and should be {count}.")
    if lengths := {len(values) for values in sessions} - {steps}:
        raise HarnessError(f"A session of {steps} steps stored {lengths.pop()} values.")
    values = [value for values in sessions for value in values]
    if not all(isinstance(value, str) and len(value) == VALUE_BYTES for value in values):
        raise HarnessError(f"A stored value is not text of {VALUE_BYTES} bytes.")
    if len(set(values)) != len(values):
        raise HarnessError("A value was stored twice.")


def _check_stored(turn: Turn, sessions: list[str], *, count: int, steps: int) -> None:
    check([turn.players[0].ask("stored", session) for session in sessions], count=count, steps=steps)


def _seconds(turn: Turn, *, steps: int, sessions: int = 1, at_once: int = 1, wait: float = 0) -> float:
    """From the first start request to the last commit, with the sessions shared among the players."""
    for player in turn.players:
        player.tell("run", sessions // len(turn.players), at_once, steps, wait)
    runs = [Run(*player.hear()) for player in turn.players]
    _check_stored(turn, [session for run in runs for session in run.sessions], count=sessions, steps=steps)
    return max(run.ended for run in runs) - min(run.began for run in runs)


def step(turn: Turn) -> Figures:
    turn.use(processes=1)
    times = [_seconds(turn, steps=100) for _ in range(7)][2:]
    return {"step_ms": median(times) * 1000 / 100}


def long(turn: Turn) -> Figures:
    turn.use(processes=1)
    turn.players[0].ask("warm_up_for", 1000)
    _seconds(turn, steps=100)
    before, times = turn.stored_bytes(), list[float]()
    while len(times) < 3 and sum(times) < _SECONDS_FOR_LONG_SESSIONS:
        times.append(_seconds(turn, steps=1000))
    return {"long_step_ms": median(times), "bytes": (turn.stored_bytes() - before) / (len(times) * 1000)}


def resume(turn: Turn) -> Figures:
    turn.use(processes=1)
    resumed = [Resumed(*turn.players[0].ask("resume")) for _ in range(21)][6:]
    _check_stored(turn, [one.session for one in resumed], count=15, steps=2)
    if any(one.went_on <= one.submitted for one in resumed):
        raise HarnessError("A session went on before it was approved.")
    return {"resume_ms": median(one.went_on - one.submitted for one in resumed) * 1000}


def throughput(turn: Turn) -> Figures:
    turn.use(processes=2)
    _seconds(turn, steps=12, sessions=40, at_once=_BUSY_AT_ONCE)
    seconds = _seconds(turn, steps=12, sessions=_SESSIONS, at_once=_BUSY_AT_ONCE)
    return {"steps_a_second": _SESSIONS * 12 / seconds}


def waiting(turn: Turn) -> Figures:
    turn.use(processes=1, threads=_THREADS_FOR_WAITING)
    turn.players[0].ask("warm_up_for", 6, 0.5)
    _seconds(turn, steps=12, sessions=20, at_once=20)
    seconds = _seconds(turn, steps=6, wait=0.5, sessions=_SESSIONS, at_once=_SESSIONS)
    return {"waiting_vs_ideal": seconds / (6 * 0.5)}


BY_NAME: dict[str, Callable[[Turn], Figures]] = {
    trial.__name__: trial for trial in (step, long, resume, throughput, waiting)
}
