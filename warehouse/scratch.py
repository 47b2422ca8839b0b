"""Scratch databases, which keep memory flat however large the archive."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Generic

from warehouse.tables.table import Row, Table


def scratch_database() -> sqlite3.Connection:
    """A database in SQLite's temporary folder, which vanishes with the connection or the process."""
    database = sqlite3.connect("")
    database.execute("PRAGMA journal_mode = OFF")
    return database


class RowIndex(Generic[Row]):
    """A table's rows by key."""

    def __init__(self, table: Table[Row], key: str, rows: Iterable[Row]) -> None:
        self._table = table
        self._database = scratch_database()
        self._database.execute("CREATE TABLE rows (key TEXT PRIMARY KEY, row TEXT)")
        packed = (
            (getattr(row, key), json.dumps({c.name: getattr(row, c.name) for c in table.columns})) for row in rows
        )
        self._database.executemany("INSERT INTO rows VALUES (?, ?)", packed)

    def __getitem__(self, key: str) -> Row:
        (row,) = self._database.execute("SELECT row FROM rows WHERE key = ?", (key,)).fetchone()
        return self._table.row(**json.loads(row))

    def close(self) -> None:
        self._database.close()
