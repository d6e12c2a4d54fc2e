"""Points Django, and with it the broker, at a PostgreSQL database."""

import os
from typing import Any

from django.conf import settings
from django.db import connection, connections
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from config.errors import SetupError

# A machine that vanishes closes no connection, and the system's own patience is a matter of hours.
NETWORK_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


def database_settings(url: str) -> dict[str, Any]:
    """Django's settings for a URL or a libpq key=value string. With an empty one, connecting is an error."""
    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except ProgrammingError:
        options = {}  # The parser's message can quote the password, so it is not passed on.
    if url and not options.get("dbname"):
        raise SetupError(
            "DATABASE_URL does not name a PostgreSQL database. "
            "Write it as postgresql://user:password@host/database, or unset it to use the embedded one."
        )
    return {
        "ENGINE": "config.postgres.backend",
        "NAME": options.pop("dbname", ""),
        "USER": options.pop("user", ""),
        "PASSWORD": options.pop("password", ""),
        "HOST": options.pop("host", ""),
        "PORT": options.pop("port", ""),
        "OPTIONS": {
            **NETWORK_PATIENCE,
            **options,
            # By default the pool would back off for minutes, and so outlast the outage.
            "pool": {"min_size": 1, "max_size": 10, "timeout": 2, "reconnect_timeout": 1},
            # Django turns prepared statements off, and the ledger's append is one.
            "prepare_threshold": 5,
        },
    }


def use_database(url: str) -> None:
    """Call before the first query. Child processes inherit the choice."""
    os.environ["DATABASE_URL"] = settings.DATABASE_URL = url
    settings.DATABASES["default"].update(database_settings(url))


def close_database() -> None:
    connections.close_all()
    connection.close_pool()  # type: ignore[attr-defined]
