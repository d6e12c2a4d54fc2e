"""A fictional airline's booking database: a SQLite file of its own, outside the ledger."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from examples.folders import example_path

MINUTES_A_CHANGE_LASTS = 15
_SEED = """
CREATE TABLE IF NOT EXISTS flights (number TEXT PRIMARY KEY, route TEXT, departs TEXT, cents INT);
CREATE TABLE IF NOT EXISTS bookings (
    reference TEXT PRIMARY KEY, name TEXT, cabin TEXT, flight TEXT, bags INT, status TEXT
);
CREATE TABLE IF NOT EXISTS receipts (key TEXT PRIMARY KEY, text TEXT);
INSERT OR IGNORE INTO flights VALUES
    ('SW101', 'Lisbon to Oslo', '07:15', 18900), ('SW103', 'Lisbon to Oslo', '13:40', 23400),
    ('SW105', 'Lisbon to Oslo', '19:05', 41900), ('SW202', 'Oslo to Rome', '09:30', 14500);
CREATE TABLE IF NOT EXISTS changes (reference TEXT PRIMARY KEY, kept_until REAL);
-- A booking that is left alone goes back to how it began, for the demo's next visitor.
INSERT OR REPLACE INTO bookings SELECT * FROM (VALUES
    ('BK1001', 'Ada Example', 'economy', 'SW101', 1, 'booked'),
    ('BK1002', 'Ben Sample', 'basic', 'SW101', 0, 'booked'),
    ('BK1003', 'Cleo Placeholder', 'business', 'SW202', 2, 'booked'),
    ('BK1004', 'Fay Madeup', 'economy', 'SW103', 0, 'booked'),
    ('BK1005', 'Gus Invented', 'economy', 'SW101', 1, 'booked')
) WHERE column1 NOT IN (SELECT reference FROM changes WHERE kept_until > julianday('now'));
"""
_BOOKING = "SELECT * FROM bookings JOIN flights ON number = flight WHERE reference = ?"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(example_path("airline.sqlite3"))) as database, database:
        database.row_factory = sqlite3.Row
        database.executescript(_SEED)
        yield database


def booking(reference: str) -> sqlite3.Row | None:
    """With the columns of its flight."""
    with _database() as database:
        return next(database.execute(_BOOKING, [reference]), None)


def flights(route: str) -> list[sqlite3.Row]:
    with _database() as database:
        return database.execute("SELECT * FROM flights WHERE route = ? ORDER BY departs", [route]).fetchall()


def update_once(
    key: str, reference: str, receipt: str, *, flight: str = "", bags: int = 0, status: str = ""
) -> str:
    """A second call with the same key changes nothing."""
    with _database() as database:
        if database.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?)", [key, receipt]).rowcount:
            database.execute(
                "UPDATE bookings SET flight = coalesce(nullif(?, ''), flight), bags = bags + ?, "
                "status = coalesce(nullif(?, ''), status) WHERE reference = ?",
                [flight, bags, status, reference],
            )
            database.execute(
                "INSERT OR REPLACE INTO changes VALUES (?, julianday('now', ?))",
                [reference, f"{MINUTES_A_CHANGE_LASTS} minutes"],
            )
    return receipt
