"""Loading a session's state, now or at any step."""

from functools import reduce

from django.db import transaction

from ledger.append import hold_position
from ledger.models import Snapshot
from ledger.reading import is_erased, read_event, read_events
from sessions.registry import load_manifest
from stateward._engine.apply import apply
from stateward._engine.snapshots import SNAPSHOT_VERSION, read_snapshot, write_snapshot
from stateward._engine.state import SessionState
from stateward._manifest import Manifest
from stateward._record.events import Event

# A snapshot is renewed once the events after it outweigh it several times over. Loading then costs in
# step with the size of the state and not the history, and the writing spreads thinly over the steps.
FEWEST_EVENTS_FOR_A_SNAPSHOT = 50
_SNAPSHOT_BYTES_FOR_EACH_EVENT = 200


def manifest_of(session: str) -> Manifest:
    """The one that the session started under."""
    if (first := read_event(session, 1)) is None:
        raise LookupError(f"There is no session {session}.")
    return load_manifest(first.header.manifest)


def after_event(state: SessionState, event: Event) -> SessionState:
    return apply(state, event, load_manifest)


def load_state(session: str, at: int | None = None) -> SessionState:
    snapshots = Snapshot.objects.filter(stream__id=session, version=SNAPSHOT_VERSION)
    data = (snapshots if at is None else snapshots.filter(seq__lte=at)).values_list("data", flat=True).first()
    if data:
        return catch_up(read_snapshot(bytes(data), load_manifest), at)
    events = read_events(session, 0, at)
    if (first := next(events, None)) is None:
        return SessionState(session, manifest_of(session))
    blank = SessionState(session, load_manifest(first.header.manifest))
    return reduce(after_event, events, after_event(blank, first))


def catch_up(state: SessionState, until: int | None = None) -> SessionState:
    return reduce(after_event, read_events(state.id, state.seq, until), state)


def save_snapshot(state: SessionState) -> None:
    data = write_snapshot(state)
    row = Snapshot(stream_id=state.id, seq=state.seq, version=SNAPSHOT_VERSION, size=len(data), data=data)
    with transaction.atomic():
        # A slow worker must not bring back what was erased meanwhile.
        if hold_position(state.id) == state.seq or not is_erased(state.id):
            Snapshot.objects.bulk_create(
                [row],
                update_conflicts=True,
                unique_fields=["stream"],
                update_fields=["seq", "version", "size", "data"],
            )


def save_snapshot_if_due(state: SessionState) -> None:
    if state.seq < FEWEST_EVENTS_FOR_A_SNAPSHOT or state.outline:
        return
    current = Snapshot.objects.filter(stream__id=state.id, version=SNAPSHOT_VERSION)
    seq, size = current.values_list("seq", "size").first() or (0, 0)
    if state.seq - seq >= max(FEWEST_EVENTS_FOR_A_SNAPSHOT, size // _SNAPSHOT_BYTES_FOR_EACH_EVENT):
        save_snapshot(state)
