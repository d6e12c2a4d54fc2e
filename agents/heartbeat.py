"""Keeps this process's leases alive, but not past the step time: a thread cannot be stopped, only fenced out."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sessions.leases import Lease, renew_leases


class Heartbeat:
    def __init__(self) -> None:
        self._deadlines: dict[Lease, float] = {}
        self._on_overrun: dict[Lease, Callable[[], None]] = {}

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self._deadlines[lease] = math.inf
        try:
            yield
        finally:
            del self._deadlines[lease]

    def begin_call(self, lease: Lease, seconds: float, on_overrun: Callable[[], None]) -> None:
        self._deadlines[lease] = time.monotonic() + seconds
        self._on_overrun[lease] = on_overrun

    def end_call(self, lease: Lease) -> None:
        self._on_overrun.pop(lease, None)
        self._deadlines[lease] = math.inf

    def beat(self) -> None:
        now = time.monotonic()
        if alive := [lease for lease, deadline in self._deadlines.copy().items() if now < deadline]:
            renew_leases(alive)

    def report_overruns(self) -> bool:
        """Tells of each call that has outlasted its time, once. Whether there was any."""
        now, found = time.monotonic(), False
        for lease, deadline in self._deadlines.copy().items():
            if now >= deadline and (report := self._on_overrun.pop(lease, None)):
                report()
                found = True
        return found


heartbeat = Heartbeat()
