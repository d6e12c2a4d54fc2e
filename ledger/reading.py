"""Reading a stream's events, in batches, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator

from django.db import connection

from ledger.models import EventHeader
from stateward._engine.kinds import Kind
from stateward._record.events import Event, Stored, read_header, unseal, unseal_or_erased

_BATCH = 200
_LAST_POSSIBLE = 2**31 - 1
_EVENTS = """
SELECT header.data, body.salt, body.data
FROM ledger_eventheader header
LEFT JOIN ledger_eventbody body
    ON body.stream_id = %(stream)s AND body.seq = header.seq AND body.seq > %(after)s AND body.seq <= %(until)s
WHERE header.stream_id = %(stream)s AND header.seq > %(after)s AND header.seq <= %(until)s
ORDER BY header.seq
"""


def stored_events(stream: str, after: int = 0, until: int | None = None) -> Iterator[Stored]:
    last = _LAST_POSSIBLE if until is None else min(until, _LAST_POSSIBLE)
    while after < last:
        with connection.cursor() as cursor:
            cursor.execute(_EVENTS, {"stream": stream, "after": after, "until": min(after + _BATCH, last)})
            rows = cursor.fetchall()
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
