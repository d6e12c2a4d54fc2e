"""Work that is due but must wait for a lock, a breaker or a thread. It holds no thread meanwhile.

Whoever frees the thing wakes its queue. `until` is only for when they die first.
"""

from datetime import datetime

from django.utils import timezone

from ledger.waking import wake
from sessions.leases import Lease
from sessions.models import Work
from sessions.work import RUN_TASK


def join_queue(lease: Lease, queue: str, until: datetime) -> None:
    """Takes effect when the lease is released."""
    Work.objects.filter(pk=lease.row, fence=lease.fence).update(waits_for=queue, waits_until=until)


def leave_queue(queue: str) -> tuple[str, str, str] | None:
    """The session, branch and manifest of the work that has waited longest. Call it outside a transaction.

    Skipping a locked row would lose its wake-up, so this waits for it, holding no other row meanwhile.
    """
    waiting = Work.objects.filter(waits_for=queue, due_at__lte=timezone.now()).exclude(waits_for="")
    while row := waiting.order_by("due_at", "pk").first():
        if waiting.filter(pk=row.pk).update(waits_for="", waits_until=None, woken_at=timezone.now()):
            return str(row.stream_id), row.branch, row.manifest
    return None


def wake_next(queue: str) -> bool:
    if work := leave_queue(queue):
        wake(RUN_TASK, *work)
    return work is not None
