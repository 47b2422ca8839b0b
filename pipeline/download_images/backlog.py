"""The distinct images of a build and the work left on them, in a scratch database so that memory stays flat."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from warehouse.items.photos import Receipt
from warehouse.scratch import scratch_database
from warehouse.tables.records import Download


class Wanted(NamedTuple):
    image: str
    key: str
    place: str  # a URL, a full path or a path in an archive


class Backlog:
    """Each image is either finished or waits in a lane: its host, or the local source."""

    def __init__(self, images: Iterable[str | None]) -> None:
        self._database = scratch_database()
        self._database.executescript("""
            CREATE TABLE images (image TEXT UNIQUE);
            CREATE TABLE waiting (lane TEXT, turn REAL, image TEXT, key TEXT, place TEXT);
            CREATE INDEX lanes ON waiting (lane, turn);
            CREATE TABLE receipts (image TEXT PRIMARY KEY, photo_key TEXT, receipt BLOB);
            CREATE TABLE members (key TEXT PRIMARY KEY, receipt BLOB);
        """)
        self._database.executemany("INSERT OR IGNORE INTO images VALUES (?)", ((image,) for image in images if image))

    def close(self) -> None:
        self._database.close()

    def images(self) -> Iterator[str]:
        return (image for (image,) in self._database.execute("SELECT image FROM images ORDER BY rowid"))

    def queue(self, lane: str, wanted: Wanted, tried_before: bool) -> None:
        """Retries go last and shuffled, or one run of bad URLs would have their host given up every time."""
        turn = random.random() if tried_before else 0
        self._database.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?)", (lane, turn, *wanted))

    def lanes(self) -> list[str]:
        return [lane for (lane,) in self._database.execute("SELECT DISTINCT lane FROM waiting")]

    def take(self, lane: str, count: int) -> list[Wanted]:
        query = "SELECT rowid, image, key, place FROM waiting WHERE lane = ? ORDER BY turn, rowid LIMIT ?"
        rows = self._database.execute(query, (lane, count)).fetchall()
        self._database.executemany("DELETE FROM waiting WHERE rowid = ?", (row[:1] for row in rows))
        return [Wanted(*row[1:]) for row in rows]

    def finish(self, image: str, receipt: Receipt) -> None:
        self._database.execute("INSERT INTO receipts VALUES (?, ?, ?)", (image, receipt.photo_key, receipt.pack()))

    def note_member(self, key: str, receipt: Receipt) -> None:
        """Keep what became of an archive's member until it is known which images mean it."""
        self._database.execute("INSERT INTO members VALUES (?, ?)", (key, receipt.pack()))

    def member(self, key: str) -> Receipt:
        return Receipt.unpack(self._database.execute("SELECT receipt FROM members WHERE key = ?", (key,)).fetchone()[0])

    def rows(self) -> Iterator[Download]:
        query = "SELECT image, receipt FROM images LEFT JOIN receipts USING (image) ORDER BY images.rowid"
        return (Receipt.unpack(receipt).row(image) for image, receipt in self._database.execute(query))

    def photo_keys(self) -> Iterator[str]:
        query = "SELECT DISTINCT photo_key FROM receipts WHERE photo_key IS NOT NULL"
        return (key for (key,) in self._database.execute(query))
