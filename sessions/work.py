"""Keeps the work rows equal to what the engine says is due, and wakes workers for them."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ledger.prepared import run
from ledger.waking import wake
from sessions.models import Work
from sessions.registry import find_workflow, load_manifest
from stateward._engine.decide import Change
from stateward._engine.due import due
from stateward._engine.state import SessionState

RUN_TASK = "stateward.run"
VERSION_QUEUE = "version"
_SWEEP_BATCH = 500
_SET = """
INSERT INTO agent_sessions_work (stream_id, branch, manifest, due_at, woken_at, fence, attempts, holds, waits_for)
VALUES (%(session)s, %(branch)s, %(manifest)s, %(due)s, %(woken)s, 0, 0, '{}', '')
ON CONFLICT (stream_id, branch) DO UPDATE SET due_at = excluded.due_at, woken_at = excluded.woken_at
"""
# Asked four times a second, and nearly always in vain.
_ANY_OVERDUE = """
SELECT FROM agent_sessions_work
WHERE due_at <= %(now)s AND (lease_until IS NULL OR lease_until < now())
    AND (woken_at IS NULL OR woken_at < %(given_up_on)s) AND (waits_until IS NULL OR waits_until <= %(now)s)
ORDER BY due_at LIMIT 1
"""
_CLOSE = "DELETE FROM agent_sessions_work WHERE stream_id = %(session)s AND branch = %(branch)s"


def moved_branches(change: Change) -> list[str]:
    """The branches whose work row must change."""
    before, after = due(change.before), due(change.after)
    if before == after and change.before.branches.keys() == change.after.branches.keys():
        return []
    closed = change.before.branches.keys() - change.after.branches.keys()
    return sorted(
        closed | {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    )


def schedule(state: SessionState, branches: Iterable[str], held: str | None = None) -> None:
    """`held` is the branch whose worker is making this commit, and so needs no waking."""
    times, now, digest = due(state), timezone.now(), state.manifest.digest
    for name in branches:
        if name not in state.branches:
            run(_CLOSE, session=state.id, branch=name)
            continue
        due_at = max(times[name], state.at) if name in times else None
        woken = name in times and times[name] <= now and name != held and not state.manifest.outside
        run(_SET, session=state.id, branch=name, manifest=digest, due=due_at, woken=now if woken else None)
        if woken:
            wake(RUN_TASK, state.id, name, digest, state.tenant)


def unattended(now: datetime) -> Q:
    free = Q(lease_until=None) | Q(lease_until__lt=Now())
    return Q(due_at__lte=now) & free & (Q(waits_until=None) | Q(waits_until__lte=now))


def leave_for_another_worker(session: str, branch: str) -> None:
    """The next sweep of a worker that has the session's version wakes it again."""
    mine = Work.objects.filter(unattended(timezone.now()), stream__id=session, branch=branch)
    mine.update(woken_at=None, waits_for=VERSION_QUEUE)


def wake_overdue(
    patience: float | None = None, most: int = _SWEEP_BATCH, wanted: Callable[[str], bool] = bool
) -> None:
    """Fire timers, and find the work whose worker was lost or whose message is `patience` seconds old."""
    now = timezone.now()
    given_up_on = now - timedelta(seconds=patience or settings.STATEWARD_LEASE_SECONDS / 2)
    if not run(_ANY_OVERDUE, now=now, given_up_on=given_up_on):
        return
    overdue = Work.objects.filter(unattended(now), Q(woken_at=None) | Q(woken_at__lt=given_up_on))
    queues = set(overdue.values_list("manifest", "waits_for").distinct())
    runnable = {digest for digest, _ in queues if find_workflow(digest)}
    unmarked = {digest for digest, queue in queues if not queue} - runnable
    if unmarked := {digest for digest in unmarked if not load_manifest(digest).outside}:
        lacking = overdue.filter(manifest__in=unmarked, waits_for="").select_for_update(skip_locked=True)
        with transaction.atomic():
            Work.objects.filter(pk__in=lacking[:_SWEEP_BATCH]).update(waits_for=VERSION_QUEUE)
    if not (runnable := set(filter(wanted, runnable))):
        return
    with transaction.atomic():
        mine = overdue.filter(manifest__in=runnable).select_for_update(skip_locked=True, of=["self"])
        rows = mine.order_by("due_at").values_list(
            "pk", "stream_id", "branch", "manifest", "stream__tenant_id"
        )
        found = {pk: map(str, wake_up) for pk, *wake_up in rows[:most]}
        Work.objects.filter(pk__in=found).update(woken_at=now)
        for wake_up in found.values():
            wake(RUN_TASK, *wake_up)
