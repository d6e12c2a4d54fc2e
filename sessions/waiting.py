"""Work that is due but must wait for a lock, a breaker or a thread. It holds no thread meanwhile.

Whoever frees the thing wakes its queue. `until` is only for when they die first.
"""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from ledger.waking import wake
from sessions.leases import Lease
from sessions.models import Work
from sessions.work import RUN_TASK


def join_queue(lease: Lease, queue: str, until: datetime) -> None:
    """Takes effect when the lease is released."""
    Work.objects.filter(pk=lease.row, fence=lease.fence).update(waits_for=queue, waits_until=until)


@transaction.atomic
def leave_queue(queue: str, most: int | None = None) -> list[tuple[str, str, str]]:
    """The session, branch and manifest of those that have waited longest."""
    waiting = Work.objects.filter(waits_for=queue).select_for_update(skip_locked=True).order_by("due_at")
    rows = list(waiting[:most])
    Work.objects.filter(pk__in=[row.pk for row in rows]).update(
        waits_for="", waits_until=None, woken_at=timezone.now()
    )
    return [(str(row.stream_id), row.branch, row.manifest) for row in rows]


def wake_waiting(queue: str, most: int | None = None) -> None:
    for work in leave_queue(queue, most):
        wake(RUN_TASK, *work)
