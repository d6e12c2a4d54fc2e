"""Brings a database up to date, so that no command needs a set-up step before it."""

import psycopg
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from pgmq import get_embedded_install_sql

from accounts.setup import ensure_first_tenant
from config.celery import QUEUE
from config.errors import SetupError

PREPARE_LOCK = int.from_bytes(b"stateward"[:8])
# pgmq's own trigger falls silent after a crash, since it rests on an unlogged table.
_ANNOUNCE_MESSAGES = f"""
CREATE FUNCTION pgmq.announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('pgmq.q_{QUEUE}.INSERT', NULL);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT ON pgmq.q_{QUEUE} EXECUTE FUNCTION pgmq.announce();
""".encode()


def prepare_database() -> None:
    # The lock has a connection of its own, outside the pool, so that closing it always lets go.
    with _connect() as guard:
        guard.execute("SELECT pg_advisory_lock(%s)", [PREPARE_LOCK])
        _migrate()
        _install_queue(guard)
        ensure_first_tenant()
    connection.close()


def _connect() -> psycopg.Connection:
    try:
        return psycopg.connect(settings.DATABASE_URL, autocommit=True, connect_timeout=10)
    except psycopg.OperationalError as error:
        cause = str(error).splitlines()[0]
        raise SetupError(f"Cannot use the database ({cause}). Start it, or correct DATABASE_URL.") from error


def _migrate() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", interactive=False, verbosity=0)


def _install_queue(database: psycopg.Connection) -> None:
    with database.transaction():
        if not _has_table(database, "pgmq.meta"):
            database.execute(get_embedded_install_sql().encode())
        if not _has_table(database, f"pgmq.q_{QUEUE}"):
            database.execute("SELECT pgmq.create(%s)", [QUEUE])
            database.execute(_ANNOUNCE_MESSAGES)


def _has_table(database: psycopg.Connection, name: str) -> bool:
    return database.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,)
