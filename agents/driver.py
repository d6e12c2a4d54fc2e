"""What a worker does when it is woken: take the branch's lease, and run its steps for a time slice."""

import time
from collections import OrderedDict
from contextlib import suppress
from threading import Lock

from django.conf import settings
from django.utils import timezone

from agents.heartbeat import heartbeat
from agents.providers import connect
from agents.store import LeasedStore
from sessions.leases import release_lease, take_lease
from sessions.registry import find_workflow
from sessions.states import catch_up, load_state, save_snapshot_if_due
from stateward._engine.state import SessionState
from stateward._loop.runner import Runner
from stateward._loop.store import LeaseLost

SLICE_SECONDS = 2.0
REMEMBERED_SESSIONS = 256

_recent: OrderedDict[str, SessionState] = OrderedDict()
_recent_lock = Lock()


def run_branch(session: str, branch: str, manifest: str) -> None:
    """Safe to call at any time and any number of times: only the lease decides who works."""
    if (workflow := find_workflow(manifest)) is None or (lease := take_lease(session, branch)) is None:
        return
    # After any other error the lease is left to run out, which counts as a failed attempt.
    with heartbeat.holding(lease), suppress(LeaseLost):
        known = _recent.get(session)
        store = LeasedStore(
            lease, catch_up(known) if known else load_state(session, manifest=workflow._manifest)
        )
        model = connect(settings.STATEWARD_MODEL) if settings.STATEWARD_MODEL else workflow._model
        runner = Runner(workflow, store, timezone.now, model, connect=connect)
        if lease.attempts > 1:
            runner.recover(branch)
        slice_ends = time.monotonic() + SLICE_SECONDS
        while runner.step(branch) and time.monotonic() < slice_ends:
            pass
        _remember(store.state)
        if branch in store.state.branches:
            release_lease(lease)
        save_snapshot_if_due(store.state)


def _remember(state: SessionState) -> None:
    with _recent_lock:
        _recent.pop(state.id, None)
        if not state.ended:
            _recent[state.id] = state
        if len(_recent) > REMEMBERED_SESSIONS:
            _recent.popitem(last=False)
