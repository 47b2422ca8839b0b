"""Looking rows up by key without holding their table in memory."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Generic

from warehouse.parquet import Row, Table


class RowIndex(Generic[Row]):
    def __init__(self, table: Table[Row], key: str, rows: Iterable[Row]) -> None:
        self._table = table
        self._database = sqlite3.connect("")  # a temporary file, which goes with the process
        self._database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE rows (key TEXT PRIMARY KEY, row TEXT)")
        packed = (
            (getattr(row, key), json.dumps({c.name: getattr(row, c.name) for c in table.columns})) for row in rows
        )
        self._database.executemany("INSERT INTO rows VALUES (?, ?)", packed)

    def __getitem__(self, key: str) -> Row:
        (row,) = self._database.execute("SELECT row FROM rows WHERE key = ?", (key,)).fetchone()
        return self._table.row(**json.loads(row))

    def close(self) -> None:
        self._database.close()
