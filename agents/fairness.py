"""No tenant may use all of a worker's threads, so one tenant's flood leaves room for the others."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Lock

from django.conf import settings
from django.utils import timezone

from sessions.leases import Lease
from sessions.waiting import join_queue, leave_queue

_lock = Lock()
_seated: Counter[str] = Counter()
_turned_away: Counter[str] = Counter()


def _queue(tenant: str) -> str:
    return f"tenant:{tenant}"


@contextmanager
def seat(lease: Lease) -> Iterator[bool]:
    """False if the tenant's share is in use, in which case the work has joined its queue."""
    with _lock:
        seated = _seated[lease.tenant] < settings.STATEWARD_TENANT_THREADS
        _seated[lease.tenant] += seated
    try:
        if not seated:
            patience = timedelta(seconds=settings.STATEWARD_LEASE_SECONDS)
            join_queue(lease, _queue(lease.tenant), timezone.now() + patience)
            with _lock:
                _turned_away[lease.tenant] += 1
        yield seated
    finally:
        with _lock:
            _seated[lease.tenant] -= seated


def next_in_queue(tenant: str) -> tuple[str, str, str] | None:
    """For a thread that has given up its seat, or was refused one that may have come free since."""
    known = _turned_away[tenant]
    if not known or _seated[tenant] >= settings.STATEWARD_TENANT_THREADS:
        return None
    if waiting := leave_queue(_queue(tenant)):
        return waiting
    with _lock:
        _turned_away[tenant] = max(_turned_away[tenant] - known, 0)
    return None
