"""Scratch databases, which keep memory flat however large the archive."""

import sqlite3


def scratch_database() -> sqlite3.Connection:
    """Return a database in SQLite's temporary folder, which vanishes with the connection or the process."""
    database = sqlite3.connect("")
    database.execute("PRAGMA journal_mode = OFF")
    return database
