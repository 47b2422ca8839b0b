"""Tracks the work that is left on a build's photos, in a scratch database so that memory use stays constant."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from warehouse.items.photos import Receipt
from warehouse.scratch import scratch_database
from warehouse.tables.records import Download

LOCAL = "local"  # The queue of all files. URLs have a queue for each host.

_TABLES = """
    CREATE TABLE images (image TEXT UNIQUE);
    CREATE TABLE pending (queue TEXT, priority REAL, image TEXT, key TEXT, address TEXT, tried_before INTEGER);
    CREATE INDEX queues ON pending (queue, priority);
    CREATE TABLE set_aside AS SELECT * FROM pending;
    CREATE TABLE finished (image TEXT PRIMARY KEY, receipt_key TEXT, download_key TEXT, photo_key TEXT, receipt BLOB);
"""


class PendingPhoto(NamedTuple):
    image: str  # as the record gives it
    key: str  # identifies the URL, or the file as it is now
    address: str  # a URL, a full path, or a path in a tar archive
    tried_before: bool = False  # If so, the stage goes on without it when its host is down.


class Backlog:
    """Holds the distinct images of a build. Each one waits in a queue until it is finished with a receipt."""

    def __init__(self, images: Iterable[str | None]) -> None:
        self._database = scratch_database()
        self._database.executescript(_TABLES)
        self._database.executemany("INSERT OR IGNORE INTO images VALUES (?)", ((image,) for image in images if image))

    def close(self) -> None:
        self._database.close()

    def images(self) -> Iterator[str]:
        for (image,) in self._database.execute("SELECT image FROM images ORDER BY rowid"):
            yield image

    def enqueue(self, queue: str, photo: PendingPhoto) -> None:
        """Add a photo to a queue.

        Retries go last and are shuffled. In a fixed order, the same series of bad URLs would make us give up on their
        host every time.
        """
        priority = random.random() if photo.tried_before else 0
        self._database.execute("INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?)", (queue, priority, *photo))

    def set_aside(self, queue: str, photo: PendingPhoto) -> None:
        """Remember a photo that failed, so that `requeue` can queue it again."""
        retry = photo._replace(tried_before=True)
        self._database.execute("INSERT INTO set_aside VALUES (?, ?, ?, ?, ?, ?)", (queue, random.random(), *retry))

    def requeue(self) -> None:
        self._database.executescript("INSERT INTO pending SELECT * FROM set_aside; DELETE FROM set_aside")

    def has_files(self) -> bool:
        return self._database.execute("SELECT 1 FROM pending WHERE queue = ?", (LOCAL,)).fetchone() is not None

    def hosts(self) -> list[str]:
        """Return the hosts that have URLs waiting."""
        rows = self._database.execute("SELECT DISTINCT queue FROM pending WHERE queue != ?", (LOCAL,))
        return [host for (host,) in rows]

    def take(self, queue: str, count: int) -> list[PendingPhoto]:
        """Remove up to `count` photos from the front of a queue, and return them."""
        query = """SELECT rowid, image, key, address, tried_before FROM pending
            WHERE queue = ? ORDER BY priority, rowid LIMIT ?"""
        photos = []
        for rowid, *fields in self._database.execute(query, (queue, count)).fetchall():
            self._database.execute("DELETE FROM pending WHERE rowid = ?", (rowid,))
            photos.append(PendingPhoto(*fields))
        return photos

    def finish(self, image: str, receipt: Receipt, receipt_key: str | None = None) -> None:
        """Record how an image ended. Give `receipt_key` if the receipt is in the store, so that gc keeps it."""
        values = (image, receipt_key, receipt.download_key, receipt.photo_key, receipt.pack())
        self._database.execute("INSERT OR REPLACE INTO finished VALUES (?, ?, ?, ?, ?)", values)

    def rows(self) -> Iterator[Download]:
        """Yield the rows of the table `downloads`, in the order of the records."""
        query = "SELECT image, receipt FROM images LEFT JOIN finished USING (image) ORDER BY images.rowid"
        for image, receipt in self._database.execute(query):
            yield Receipt.unpack(receipt).row(image)

    def item_keys(self) -> Iterator[str]:
        """Yield the keys of the stored photos and receipts that this build uses."""
        for keys in self._database.execute("SELECT receipt_key, download_key FROM finished"):
            yield from filter(None, keys)

    def photo_keys(self) -> Iterator[str]:
        """Yield the digest of each distinct JPEG."""
        for (key,) in self._database.execute("SELECT DISTINCT photo_key FROM finished WHERE photo_key IS NOT NULL"):
            yield key
