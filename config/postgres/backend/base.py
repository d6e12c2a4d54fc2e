"""Django's PostgreSQL backend, on our pool."""

from typing import Any

from django.db.backends.base.base import NO_DB_ALIAS
from django.db.backends.postgresql import base

from config.postgres.backend.pool import Pool


class DatabaseWrapper(base.DatabaseWrapper):
    _connection_pools: dict[str, Pool]

    @property
    def pool(self) -> Pool | None:
        if self.alias == NO_DB_ALIAS:
            return None
        if self.alias not in self._connection_pools:
            arguments = self.get_connection_params() | {"autocommit": True}
            pool = Pool(kwargs=arguments, configure=self._configure, **self.settings_dict["OPTIONS"]["pool"])
            self._connection_pools.setdefault(self.alias, pool)
        return self._connection_pools[self.alias]

    def _configure(self, connection: Any) -> None:
        self._configure_connection(connection)  # type: ignore[attr-defined]
        # Prepared statements find their rows by key, so planning one for each set of values gains nothing.
        connection.execute("SET plan_cache_mode = force_generic_plan")
