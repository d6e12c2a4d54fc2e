"""Limits how often something may happen. Each web process counts by itself."""

from collections import OrderedDict, deque
from math import ceil
from threading import Lock
from time import monotonic

_WINDOW_SECONDS = 60
_MOST_KEYS = 10_000


class TooFast(Exception):
    def __init__(self, reason: str, retry_after: int) -> None:
        super().__init__(reason)
        self.reason, self.retry_after = reason, retry_after


class RatePerMinute:
    def __init__(self, most: int, what: str) -> None:
        self.most, self._what = most, what
        self._times: OrderedDict[str, deque[float]] = OrderedDict()
        self._lock = Lock()

    def count(self, key: str) -> None:
        """Raises TooFast, and then counts nothing, so that waiting as told is always enough."""
        with self._lock:
            now = monotonic()
            times = self._times.setdefault(key, deque(maxlen=self.most))
            self._times.move_to_end(key)
            if len(self._times) > _MOST_KEYS:
                self._times.popitem(last=False)
            if len(times) == self.most and (wait := times[0] + _WINDOW_SECONDS - now) > 0:
                raise TooFast(f"The limit is {self.most} {self._what} a minute.", ceil(wait))
            times.append(now)
