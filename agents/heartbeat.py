"""Keeps this process's leases alive, but not past the step time: a thread cannot be stopped, only fenced out."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sessions.leases import Lease, renew_leases


class Heartbeat:
    def __init__(self) -> None:
        self._deadlines: dict[Lease, float] = {}

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self._deadlines[lease] = math.inf
        try:
            yield
        finally:
            del self._deadlines[lease]

    @contextmanager
    def at_most(self, lease: Lease, seconds: float) -> Iterator[None]:
        self._deadlines[lease] = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadlines[lease] = math.inf

    def beat(self) -> None:
        now = time.monotonic()
        if alive := [lease for lease, deadline in self._deadlines.copy().items() if now < deadline]:
            renew_leases(alive)


heartbeat = Heartbeat()
