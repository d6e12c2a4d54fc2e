"""Reading a stream's events, in batches, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator

from ledger.models import EventHeader
from ledger.prepared import run
from stateward._engine.kinds import Kind
from stateward._record.events import Event, Stored, read_header, unseal, unseal_or_erased

_BATCH = 200
_LAST_POSSIBLE = 2**31 - 1
# The LIMIT keeps the join a lookup by key, whatever the planner guesses about the range.
_EVENTS = """
SELECT header.data, body.salt, body.data
FROM ledger_eventheader header
LEFT JOIN LATERAL (
    SELECT salt, data FROM ledger_eventbody WHERE stream_id = header.stream_id AND seq = header.seq LIMIT 1
) body ON true
WHERE header.stream_id = %(stream)s AND header.seq > %(after)s AND header.seq <= %(until)s
ORDER BY header.seq
"""


def stored_events(stream: str, after: int = 0, until: int | None = None) -> Iterator[Stored]:
    last = _LAST_POSSIBLE if until is None else min(until, _LAST_POSSIBLE)
    while after < last:
        rows = run(_EVENTS, stream=stream, after=after, until=min(after + _BATCH, last))
        yield from map(Stored._make, rows)
        if len(rows) < _BATCH:
            return
        after += _BATCH


def is_erased(stream: str) -> bool:
    last = (
        EventHeader.objects.filter(stream_id=stream).order_by("-seq").values_list("data", flat=True).first()
    )
    return last is not None and read_header(bytes(last)).kind == Kind.SESSION_ERASED


def unseal_all(stream: str, rows: Iterable[Stored]) -> Iterator[Event]:
    """An erased stream's events have empty bodies. In any other, a missing body is refused."""
    erased = False
    for stored in rows:
        erased = erased or (stored.body is None and is_erased(stream))
        yield unseal_or_erased(stored) if erased else unseal(stored)


def read_events(stream: str, after: int = 0, until: int | None = None) -> Iterator[Event]:
    return unseal_all(stream, stored_events(stream, after, until))


def read_event(stream: str, seq: int) -> Event | None:
    return next(read_events(stream, seq - 1, seq), None)
