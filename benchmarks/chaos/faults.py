"""The faults: a seeded plan, and the carrying out of each on a process that the stack started."""

import random
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from threading import Event, Lock, Thread
from typing import Self

from benchmarks.chaos.parts import HarnessError, Part
from benchmarks.chaos.trial import Trial
from benchmarks.chaos.world import Request

LEASE_SECONDS = 3
# Each fault's kind and its moment: during a call, just after an acknowledgement, or any.
# Most moments are harmless, so chance alone would find little.
_ROUND = (
    ("kill worker", "pay"),
    ("freeze worker", "pay"),
    ("kill web", ""),
    ("kill worker", "post"),
    ("empty redis", ""),
    ("cut connections", "post"),
    ("freeze worker", "post"),
    ("kill redis", ""),
    ("crash postgres", "message"),
    ("kill worker", "model"),
    ("freeze worker", "find"),
    ("kill worker", ""),
    ("freeze worker", ""),
    ("kill web", ""),
    ("cut connections", ""),
    ("crash postgres", "pay"),
    ("crash postgres", "signature"),
)
_LAST = ("kill redis", "crash postgres")
_AIM_SECONDS = 15
_SUCCESSOR_SECONDS = 30
_LANDING_SECONDS = 5
_TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Fault:
    kind: str
    moment: str
    target: int
    """Which worker or web server, unless a call decides that."""
    delay: float
    lasts: float
    loses_call: bool
    """For a worker killed during a call: whether that call never arrives."""


def plan(count: int, seed: int) -> list[Fault]:
    """Rounds of every kind, shuffled. The last faults restart no worker, which could hide a wedged one."""
    chance = random.Random(f"faults {seed}")
    kinds: list[tuple[str, str]] = []
    while len(kinds) < count:
        some = _ROUND[: count - len(kinds)]
        kinds += chance.sample(some, len(some))
    for last in _LAST:
        if found := [index for index, (kind, _) in enumerate(kinds) if kind == last]:
            kinds.append(kinds.pop(found[-1]))
    return [
        Fault(
            kind,
            moment,
            chance.randrange(2),
            chance.uniform(0, 2),
            chance.uniform(0, 3),
            chance.random() < 0.4,
        )
        for kind, moment in kinds
    ]


@dataclass
class _Zombie:
    """A worker that was frozen during a call. It wakes at the worst time: as its successor repeats that call."""

    request: Request
    succeeded: Event = field(default_factory=Event)


class Faults:
    """Faults overlap, but a part suffers one at a time. Each part comes back, as under a supervisor."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._stack = trial, trial.stack
        self._busy = {part: Lock() for part in trial.stack.parts}
        self._frozen: set[Part] = set()
        self._zombies: dict[Part, _Zombie] = {}
        self._aimed: Fault | None = None
        self._aim = Lock()
        self._failure: Exception | None = None
        self._threads: list[Thread] = []

    def __enter__(self) -> Self:
        self._trial.world.intercept = self._intercept
        self._trial.journal.on_ack = lambda ack: self._spring(ack.what, None)
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing may be started again once the stack has ended it."""
        with self._aim:
            self._aimed = None
        self._trial.over.set()
        for thread in self._threads:
            thread.join()

    @property
    def healed(self) -> bool:
        return not any(lock.locked() for lock in self._busy.values())

    def inflict(self, fault: Fault) -> None:
        if fault.moment and self._struck_at_its_moment(fault):
            while self._zombies:  # the next fault could take its successor away
                self.wait(_TICK_SECONDS)
            return
        self.wait(fault.delay)
        part = self._victim(fault, None)
        while not self._busy[part].acquire(blocking=False):
            self.wait(_TICK_SECONDS)
        self._strike(fault, part, None)

    def wait(self, seconds: float) -> None:
        """Meanwhile restarts any server that ended by itself, and counts it."""
        time.sleep(seconds)
        if self._failure:
            raise self._failure
        for server in (*self._stack.workers, *self._stack.webs):
            if not server.running and self._busy[server].acquire(blocking=False):
                self._trial.journal.note("exit", part=server.name, code=server.stop())
                self._then(server, 0, self._restart)

    def let_calls_land(self) -> None:
        """A frozen worker may be about to make a call, so "it did not happen" must wait for it to wake."""
        for worker in self._stack.workers:
            pid, awake = worker.pid, 0.0
            while awake < _LANDING_SECONDS and worker.pid == pid and worker.running:
                self._trial.backend.pause(_TICK_SECONDS)
                awake += _TICK_SECONDS * (worker not in self._frozen)

    def _struck_at_its_moment(self, fault: Fault) -> bool:
        self._aimed, deadline = fault, time.monotonic() + _AIM_SECONDS
        while self._aimed and time.monotonic() < deadline:
            self.wait(_TICK_SECONDS)
        with self._aim:
            missed, self._aimed = self._aimed, None
        return not missed

    def _intercept(self, request: Request) -> bool:
        for zombie in list(self._zombies.values()):
            if (zombie.request.service, zombie.request.order) == (request.service, request.order):
                zombie.succeeded.set()
                time.sleep(1)  # so that the zombie is first with its answer
                return True
        if all(worker.pid != request.pid for worker in self._stack.workers):
            return True  # a worker's child, which the stack did not start
        fault = self._spring(request.service, request)
        return not (fault and fault.kind == "kill worker" and fault.loses_call)

    def _spring(self, moment: str, request: Request | None) -> Fault | None:
        """Strikes, if this is the moment that a fault waits for."""
        with self._aim:
            if not (fault := self._aimed) or fault.moment != moment:
                return None
            if not self._busy[part := self._victim(fault, request)].acquire(blocking=False):
                return None
            self._strike(fault, part, request)
            self._aimed = None
            return fault

    def _victim(self, fault: Fault, request: Request | None) -> Part:
        stack = self._stack
        callers = (worker for worker in stack.workers if request and worker.pid == request.pid)
        worker = next(callers, stack.workers[fault.target])
        parts: dict[str, Part] = {"worker": worker, "web": stack.webs[fault.target], "redis": stack.redis}
        return parts.get(fault.kind.split()[1], stack.postgres)

    def _strike(self, fault: Fault, part: Part, request: Request | None) -> None:
        """The caller has taken the part's lock."""
        met = fault.moment if self._aimed else ""
        details = asdict(fault) | {"moment": met, "part": part.name, "order": request and request.order}
        self._trial.journal.note("fault", **details)
        self._trial.journal.counts[f"fault {fault.kind}"] += 1
        match fault.kind:
            case "freeze worker":
                self._frozen.add(part)
                if request and request.service != "post":  # which no successor repeats
                    self._zombies[part] = _Zombie(request)
                part.freeze()
                self._then(part, LEASE_SECONDS, lambda part: self._thaw(part, 1 + fault.lasts))
            case "empty redis":
                self._then(part, 0, lambda _: self._stack.redis.empty())
            case "cut connections":
                self._then(part, 0, lambda _: self._stack.postgres.cut_connections()).join()
            case _:
                part.kill()
                self._then(part, fault.lasts, self._restart)

    def _then(self, part: Part, after: float, how: Callable[[Part], None]) -> Thread:
        """Does the rest of a fault aside, and lets go of the part."""

        def go_on() -> None:
            try:
                if not self._trial.over.wait(after):
                    how(part)
            except Exception as error:
                self._failure = error
            finally:
                self._busy[part].release()

        thread = Thread(target=go_on, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _thaw(self, worker: Part, seconds: float) -> None:
        if zombie := self._zombies.get(worker):
            zombie.succeeded.wait(_SUCCESSOR_SECONDS)
            del self._zombies[worker]
        else:
            time.sleep(seconds)
        worker.thaw()
        self._frozen.remove(worker)

    def _restart(self, part: Part) -> None:
        for attempts_left in reversed(range(10)):
            try:
                part.start()
                return
            except HarnessError:
                # A server refuses to start while PostgreSQL is down.
                if not attempts_left or self._trial.over.wait(1):
                    raise
