"""The one way into the ledger."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import psycopg
from django.db import connection

from ledger.models import Stream
from stateward._record.events import Event

NOTIFY_CHANNEL = "stateward_ledger"

# One statement, so that a step with nothing else to write needs no transaction around it.
# PostgreSQL holds the notice back until the commit.
_APPEND = """
WITH head AS (
    UPDATE ledger_stream SET seq = %(seq)s, head = %(head)s, updated_at = %(at)s, unsealed = true
    WHERE id = %(stream)s::uuid AND seq = %(previous_seq)s AND head = %(previous_head)s AND {guard}
    RETURNING id, tenant_id, seq
), events AS (
    SELECT head.id, %(previous_seq)s + event.number AS seq, event.header, event.salt, event.body
    FROM head, unnest(%(headers)b::bytea[], %(salts)b::bytea[], %(bodies)b::bytea[])
        WITH ORDINALITY AS event (header, salt, body, number)
), headers AS (
    INSERT INTO ledger_eventheader (stream_id, seq, data) SELECT id, seq, header FROM events
), bodies AS (
    INSERT INTO ledger_eventbody (stream_id, seq, salt, data) SELECT id, seq, salt, body FROM events
)
SELECT pg_notify('{channel}', tenant_id || ' ' || id || ' ' || seq) FROM head
"""


class Conflict(Exception):
    """The stream has moved on, or the guard no longer holds. Nothing was written."""


class Guard(NamedTuple):
    """A SQL condition from an upper app, checked in the same statement: a worker's fence, for one."""

    sql: str
    parameters: Mapping[str, Any]


_NO_GUARD = Guard("true", {})


@cache
def _statement(guard: str) -> bytes:
    return _APPEND.format(guard=guard, channel=NOTIFY_CHANNEL).encode()


def append(events: Sequence[Event], guard: Guard | None = None) -> None:
    first, last = events[0].header, events[-1]
    guard = guard or _NO_GUARD
    parameters = {
        "stream": first.stream,
        "previous_seq": first.seq - 1,
        "previous_head": first.prev,
        "seq": last.header.seq,
        "head": last.hash,
        "at": last.header.at,
        "headers": [event.stored.header for event in events],
        "salts": [event.stored.salt for event in events],
        "bodies": [event.stored.body for event in events],
        **guard.parameters,
    }
    connection.ensure_connection()
    # Django's own cursors bind on the client, and so cannot be prepared.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        if not cursor.execute(_statement(guard.sql), parameters, prepare=True).rowcount:
            raise Conflict


def lock_stream(stream: str) -> Stream:
    """Keep other writers out until the transaction ends."""
    return Stream.objects.select_for_update(no_key=True).get(id=stream)


def hold_position(stream: str) -> int:
    """The stream's position, which cannot move until the transaction ends. Many may hold it at once."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT seq FROM ledger_stream WHERE id = %s FOR SHARE", [stream])
        return int(cursor.fetchone()[0])
