"""A build's distinct images and the work left on them, in a scratch database so that memory use stays constant."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from warehouse.items.photos import Receipt
from warehouse.scratch import scratch_database
from warehouse.tables.records import Download


class PendingPhoto(NamedTuple):
    image: str
    key: str
    address: str  # a URL, a full path or a path in an archive
    tried_before: bool = False


class Backlog:
    """Each image is either finished or pending in a queue. There is a queue for each host, and one for local files."""

    def __init__(self, images: Iterable[str | None]) -> None:
        self._database = scratch_database()
        self._database.executescript("""
            CREATE TABLE images (image TEXT UNIQUE);
            CREATE TABLE pending (queue TEXT, priority REAL, image TEXT, key TEXT, address TEXT, tried INTEGER);
            CREATE INDEX queues ON pending (queue, priority);
            CREATE TABLE receipts (image TEXT PRIMARY KEY, key TEXT, download_key TEXT, photo_key TEXT, receipt BLOB);
            CREATE TABLE failed (queue TEXT, priority REAL, image TEXT, key TEXT, address TEXT, tried INTEGER);
            CREATE TABLE members (key TEXT PRIMARY KEY, receipt BLOB);
        """)
        self._database.executemany("INSERT OR IGNORE INTO images VALUES (?)", ((image,) for image in images if image))

    def close(self) -> None:
        self._database.close()

    def images(self) -> Iterator[str]:
        return (image for (image,) in self._database.execute("SELECT image FROM images ORDER BY rowid"))

    def enqueue(self, queue: str, photo: PendingPhoto) -> None:
        """Retries go last, shuffled. In a fixed order, the same run of bad URLs would make us give up on their host."""
        priority = random.random() if photo.tried_before else 0
        self._database.execute("INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?)", (queue, priority, *photo))

    def set_aside(self, queue: str, photo: PendingPhoto) -> None:
        """Keep a photo that failed, in case `requeue` is called."""
        values = (queue, random.random(), *photo._replace(tried_before=True))
        self._database.execute("INSERT INTO failed VALUES (?, ?, ?, ?, ?, ?)", values)

    def requeue(self) -> None:
        self._database.executescript("INSERT INTO pending SELECT * FROM failed; DELETE FROM failed")

    def queues(self) -> list[str]:
        return [queue for (queue,) in self._database.execute("SELECT DISTINCT queue FROM pending")]

    def take(self, queue: str, count: int) -> list[PendingPhoto]:
        query = "SELECT rowid, image, key, address, tried FROM pending WHERE queue = ? ORDER BY priority, rowid LIMIT ?"
        rows = self._database.execute(query, (queue, count)).fetchall()
        self._database.executemany("DELETE FROM pending WHERE rowid = ?", (row[:1] for row in rows))
        return [PendingPhoto(*row[1:]) for row in rows]

    def finish(self, image: str, receipt: Receipt, key: str | None = None) -> None:
        """`key` is that of the stored receipt, if there is one."""
        values = (image, key, receipt.download_key, receipt.photo_key, receipt.pack())
        self._database.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", values)

    def add_member(self, key: str, receipt: Receipt) -> None:
        """Keep the receipt of a tar archive's member until we know which images refer to it."""
        self._database.execute("INSERT INTO members VALUES (?, ?)", (key, receipt.pack()))

    def member_receipt(self, key: str) -> Receipt:
        return Receipt.unpack(self._database.execute("SELECT receipt FROM members WHERE key = ?", (key,)).fetchone()[0])

    def rows(self) -> Iterator[Download]:
        query = "SELECT image, receipt FROM images LEFT JOIN receipts USING (image) ORDER BY images.rowid"
        return (Receipt.unpack(receipt).row(image) for image, receipt in self._database.execute(query))

    def item_keys(self) -> Iterator[str]:
        """Of the stored photos and receipts."""
        rows = self._database.execute("SELECT key, download_key FROM receipts")
        return (key for row in rows for key in row if key)

    def photo_keys(self) -> Iterator[str]:
        query = "SELECT DISTINCT photo_key FROM receipts WHERE photo_key IS NOT NULL"
        return (key for (key,) in self._database.execute(query))
