"""Taking away what an erased stream held. The apps that keep something of it, projections aside, register here."""

from collections.abc import Callable

from ledger.models import OutboxMessage, Secret, Snapshot, StoredEvent
from ledger.rebuilding import rebuild_stream

_erasers: list[Callable[[str], object]] = []


def register_eraser(eraser: Callable[[str], object]) -> None:
    """It gets the stream's id, inside the erasure's transaction, and may be run again."""
    _erasers.append(eraser)


def erase_contents(stream: str, erased_at: int) -> None:
    """PostgreSQL refuses this unless the stream's last event, `erased_at`, is its erasure."""
    StoredEvent.objects.filter(stream_id=stream, seq__lt=erased_at, body__isnull=False).update(
        salt=None, body=None
    )
    Secret.objects.filter(stream_id=stream).delete()
    for model in (Snapshot, OutboxMessage):
        model.objects.filter(stream__id=stream).delete()
    for eraser in _erasers:
        eraser(stream)
    rebuild_stream(stream)
