"""Prepared statements, for the few queries that every step, start or signature makes.

Building a query in the ORM takes several times as long as PostgreSQL takes to answer it. These join the thread's
transaction if it has one, and raise Django's errors. A model that is used here may have no JSON field.
Everything else should use the ORM.
"""

import re
import select as sockets
import time
from collections.abc import Mapping
from functools import cache
from itertools import count
from typing import Any, NamedTuple, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, connections, models
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

Row = tuple[Any, ...]
M = TypeVar("M", bound=models.Model)

# A plan that was made for an empty table reads all of it, and must not outlive a sudden flood by long.
REPLAN_SECONDS = 10
_JUST_NOW_SECONDS = 0.002
_SUCCESSES = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)
_numbers = count()


class ByteStrings(list[bytes]):
    """A `bytea[]`, sent without escaping."""


_AS_THEY_ARE = (bytes, ByteStrings)
_BINARY, _TEXT = PyFormat.BINARY, PyFormat.TEXT


class _Statement(NamedTuple):
    name: bytes
    text: bytes
    parameters: tuple[str, ...]


@cache
def _statement(sql: str) -> _Statement:
    places: dict[str, int] = {}
    text = re.sub(r"%\((\w+)\)s", lambda found: f"${places.setdefault(found[1], len(places) + 1)}", sql)
    return _Statement(b"stateward_%d" % next(_numbers), text.encode(), tuple(places))


class PreparingConnection(psycopg.Connection[Row]):
    """Asks libpq directly. A cursor costs a fifth of a commit, and gives up the interpreter several times."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._poll = sockets.poll()
        self._poll.register(self.pgconn.socket, sockets.POLLIN)
        self._answered_at = 0.0
        self._ours: set[bytes] = set()
        self._converter: Any = None
        self._replan_at = time.monotonic() + REPLAN_SECONDS

    def run(self, sql: str, parameters: Mapping[str, Any], *, in_transaction: bool) -> list[Row]:
        name, text, names = _statement(sql)
        server = self.pgconn
        converter = self._converter = self._converter or Transformer(self)
        values = [parameters[each] for each in names]
        formats = [_BINARY if type(each) in _AS_THEY_ARE else _TEXT for each in values]
        dumped: Any = converter.dump_sequence(values, formats)
        if (now := time.monotonic()) > self._replan_at:
            self._checked(server.exec_(b"DISCARD PLANS"))
            self._replan_at = now + REPLAN_SECONDS
        if in_transaction and server.transaction_status == TransactionStatus.IDLE:
            self._checked(server.exec_(b"BEGIN"))
        if name not in self._ours:
            self._checked(server.prepare(name, text))
            self._ours.add(name)
        result = self._checked(server.exec_prepared(name, dumped, converter.formats))
        self._answered_at = time.monotonic()
        if not result.nfields:
            return [()] * result.ntuples
        converter.set_pgresult(result)
        rows = converter.load_rows(0, result.ntuples, tuple)
        converter.set_pgresult(None)
        return rows

    def was_hung_up_on(self) -> bool:
        """An idle connection has nothing to read but its end. Unlike a test query, this costs no round trip."""
        just_answered = time.monotonic() - self._answered_at < _JUST_NOW_SECONDS
        return not just_answered and (self.closed or bool(self._poll.poll(0)))

    def _checked(self, result: PGresult) -> PGresult:
        if result.status in _SUCCESSES:
            return result
        if self.pgconn.status == ConnStatus.BAD:
            raise psycopg.OperationalError(result.get_error_message())
        raise psycopg.errors.error_from_result(result)


def run(sql: str, /, **parameters: Any) -> list[Row]:
    """`sql` is a constant, with a `%(name)s` for each value. A thread that holds no connection holds none after."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    if database.force_debug_cursor:
        database.queries_log.append({"sql": sql, "time": "0"})
    in_transaction, connection = database.in_atomic_block, database.connection
    with database.wrap_database_errors:
        if in_transaction:
            database.ensure_connection()
            database.validate_no_broken_transaction()
        pool: Any = None if connection else database.pool
        connection = connection or pool.getconn()
        try:
            rows: list[Row] = connection.run(sql, parameters, in_transaction=in_transaction)
        finally:
            if pool:
                pool.putconn(connection)
    return rows


@cache
def _columns(model: type[models.Model]) -> dict[str, str]:
    return {field.attname: f'"{field.column}"' for field in model._meta.concrete_fields}


@cache
def _insertion(model: type[models.Model]) -> str:
    columns = _columns(model)
    values = ", ".join(f"%({name})s" for name in columns)
    return f"INSERT INTO {model._meta.db_table} ({', '.join(columns.values())}) VALUES ({values})"


def insert(row: models.Model) -> None:
    """For a model that has no automatic key and no database default."""
    run(_insertion(type(row)), **row.__dict__)


def select(model: type[M], where: str, /, **parameters: Any) -> list[M]:
    columns = _columns(model)
    sql = f"SELECT {', '.join(columns.values())} FROM {model._meta.db_table} WHERE {where}"
    return [model.from_db(DEFAULT_DB_ALIAS, columns, row) for row in run(sql, **parameters)]


def update(model: type[models.Model], key: object, /, **values: Any) -> None:
    columns = _columns(model)
    changes = ", ".join(f"{columns[name]} = %({name})s" for name in values)
    where = f"{columns[model._meta.pk.attname]} = %(_key)s"
    run(f"UPDATE {model._meta.db_table} SET {changes} WHERE {where}", _key=key, **values)
