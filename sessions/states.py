"""Loading a session's state, now or at any step."""

from functools import reduce

from ledger.models import Snapshot
from ledger.reading import read_event, read_events
from sessions.registry import load_manifest
from stateward._engine.apply import apply
from stateward._engine.snapshots import SNAPSHOT_VERSION, read_snapshot, write_snapshot
from stateward._engine.state import SessionState
from stateward._manifest import Manifest

# A snapshot is renewed once the events after it outweigh it several times over. Loading then costs in
# step with the size of the state and not the history, and the writing spreads thinly over the steps.
FEWEST_EVENTS_FOR_A_SNAPSHOT = 50
_SNAPSHOT_BYTES_FOR_EACH_EVENT = 200


def manifest_of(session: str) -> Manifest:
    if (first := read_event(session, 1)) is None:
        raise LookupError(f"There is no session {session}.")
    return load_manifest(first.header.manifest)


def load_state(session: str, at: int | None = None, manifest: Manifest | None = None) -> SessionState:
    manifest = manifest or manifest_of(session)
    snapshots = Snapshot.objects.filter(stream__id=session, version=SNAPSHOT_VERSION)
    data = (snapshots if at is None else snapshots.filter(seq__lte=at)).values_list("data", flat=True).first()
    return catch_up(read_snapshot(bytes(data), manifest) if data else SessionState(session, manifest), at)


def catch_up(state: SessionState, until: int | None = None) -> SessionState:
    return reduce(apply, read_events(state.id, state.seq, until), state)


def save_snapshot(state: SessionState) -> None:
    data = write_snapshot(state)
    Snapshot.objects.bulk_create(
        [Snapshot(stream_id=state.id, seq=state.seq, version=SNAPSHOT_VERSION, size=len(data), data=data)],
        update_conflicts=True,
        unique_fields=["stream"],
        update_fields=["seq", "version", "size", "data"],
    )


def save_snapshot_if_due(state: SessionState) -> None:
    if state.seq < FEWEST_EVENTS_FOR_A_SNAPSHOT:
        return
    current = Snapshot.objects.filter(stream__id=state.id, version=SNAPSHOT_VERSION)
    seq, size = current.values_list("seq", "size").first() or (0, 0)
    if state.seq - seq >= max(FEWEST_EVENTS_FOR_A_SNAPSHOT, size // _SNAPSHOT_BYTES_FOR_EACH_EVENT):
        save_snapshot(state)
