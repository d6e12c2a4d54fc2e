"""The least that a durable step can cost: one prepared insert, and its commit."""

import os

import psycopg

from benchmarks.rivals.players import CONNECTIONS, Threaded, serve
from benchmarks.rivals.work import new_value


class Floor(Threaded):
    def open(self) -> None:
        url = os.environ["DATABASE_URL"]
        self._lanes = [psycopg.connect(url, autocommit=True) for _ in range(CONNECTIONS)]
        self._lanes[0].execute(
            "CREATE TABLE IF NOT EXISTS steps (session uuid, seq int, value text, PRIMARY KEY (session, seq))"
        )

    def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        with self._lanes[lane % CONNECTIONS].cursor() as cursor:
            for seq in range(steps):
                row = session, seq, new_value(wait)
                cursor.execute("INSERT INTO steps VALUES (%s, %s, %s)", row, prepare=True)

    def stored(self, session: str) -> list[str]:
        rows = self._lanes[0].execute("SELECT value FROM steps WHERE session = %s", [session])
        return [value for (value,) in rows]


if __name__ == "__main__":
    serve(Floor())
