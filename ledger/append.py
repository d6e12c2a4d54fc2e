"""The one way into the ledger."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ledger.models import Stream
from ledger.notices import NOTICE
from ledger.prepared import ByteStrings, run, select
from stateward._record.events import Event

# One statement, so that a step with nothing else to write needs no transaction around it.
_APPEND = """
WITH head AS ({head} RETURNING id, tenant_id, seq),
headers AS (
    INSERT INTO ledger_eventheader (stream_id, seq, data)
    SELECT id, %(previous_seq)s + number, header FROM head, {events}
), bodies AS (
    INSERT INTO ledger_eventbody (stream_id, seq, salt, data)
    SELECT id, %(previous_seq)s + number, salt, body FROM head, {events}
)
SELECT {notice} FROM head
"""
_MOVE_HEAD = """
UPDATE ledger_stream SET seq = %(seq)s, head = %(head)s, updated_at = %(at)s, unsealed = true
WHERE id = %(stream)s AND seq = %(previous_seq)s AND head = %(previous_head)s AND {guard}
"""
_NEW_HEAD = """
INSERT INTO ledger_stream (id, tenant_id, seq, head, updated_at)
SELECT %(stream)s, %(tenant)s, %(seq)s, %(head)s, %(at)s WHERE %(previous_seq)s = 0 AND {guard}
ON CONFLICT DO NOTHING
"""
_ONE = "(VALUES (%(header)s::bytea, %(salt)s::bytea, %(body)s::bytea, 1)) event (header, salt, body, number)"
_SEVERAL = """unnest(%(header)s::bytea[], %(salt)s::bytea[], %(body)s::bytea[])
WITH ORDINALITY event (header, salt, body, number)"""


class Conflict(Exception):
    """The stream has moved on, or the guard no longer holds. Nothing was written."""


class Guard(NamedTuple):
    """A SQL condition from an upper app, checked in the same statement: a worker's fence, for one."""

    sql: str
    parameters: Mapping[str, Any]

    def __and__(self, other: "Guard") -> "Guard":
        return Guard(f"{self.sql} AND {other.sql}", {**self.parameters, **other.parameters})


NO_GUARD = Guard("true", {})


@cache
def _statement(guard: str, new: bool, several: bool, notify: bool) -> str:
    return _APPEND.format(
        head=(_NEW_HEAD if new else _MOVE_HEAD).format(guard=guard),
        events=_SEVERAL if several else _ONE,
        notice=NOTICE if notify else "",
    )


def append(
    events: Sequence[Event], guard: Guard = NO_GUARD, *, new_in: str = "", notify: bool = True
) -> None:
    """`new_in` is the tenant of a stream that these events begin. Without `notify`, see `ledger.notices`."""
    first, last, several = events[0].header, events[-1], len(events) > 1
    header, salt, body = (
        map(ByteStrings, zip(*(event.stored for event in events), strict=True)) if several else last.stored
    )
    if not run(
        _statement(guard.sql, bool(new_in), several, notify),
        stream=first.stream,
        tenant=new_in,
        previous_seq=first.seq - 1,
        previous_head=first.prev,
        seq=last.header.seq,
        head=last.hash,
        at=last.header.at,
        header=header,
        salt=salt,
        body=body,
        **guard.parameters,
    ):
        raise Conflict


def lock_stream(stream: str) -> Stream:
    """Keep other writers out until the transaction ends."""
    if found := select(Stream, "id = %(stream)s FOR NO KEY UPDATE", stream=stream):
        return found[0]
    raise Stream.DoesNotExist


def hold_position(stream: str) -> int:
    """The stream's position, which cannot move until the transaction ends. Many may hold it at once."""
    return int(run("SELECT seq FROM ledger_stream WHERE id = %(stream)s FOR SHARE", stream=stream)[0][0])
