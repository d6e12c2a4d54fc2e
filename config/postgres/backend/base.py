"""Django's PostgreSQL backend, made to notice an outage soon and to hand out no dead connection after it."""

import select
import time
from typing import Any

from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

BUSY_SECONDS = 30


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool = self.pool  # type: ignore[attr-defined]
        deadline = time.monotonic() + BUSY_SECONDS
        failures = _failures(pool)
        while True:
            try:
                connection = super().get_new_connection(conn_params)
            except PoolTimeout:
                # A pool that is only busy is worth waiting for. One that cannot connect is not.
                if _failures(pool) > failures or time.monotonic() > deadline:
                    raise
            else:
                if not (pool and _was_hung_up_on(connection)):
                    return connection
                connection.close()
                pool.putconn(connection)


def _failures(pool: Any) -> int:
    return pool.get_stats().get("connections_errors", 0) if pool else 0


def _was_hung_up_on(connection: Any) -> bool:
    """An idle connection has nothing to read but its end. Unlike a test query, this costs no round trip."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
