"""Rewriting a store's shards: without unwanted items, without damaged ones, or small shards into fewer."""

import errno
import logging
import multiprocessing
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.formats import DamagedFile, parsing
from warehouse.hashing import digest_file
from warehouse.items.shards import LMDB, LmdbReader, close_shards
from warehouse.items.store import KEY, SHARD_BYTES, ItemStore, ItemWriter, Listing, item_checksum
from warehouse.layout import PHOTOS, DataDir

log = logging.getLogger(__name__)
WORTH_REWRITING = 0.1  # A large shard is rewritten once this share of its items is unwanted.
_SMALL_SHARE = 0.25  # A shard is small below this share of the full size.


@contextmanager
def if_there_is_room() -> Iterator[None]:
    """Leave the block, with no error, if the disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


@dataclass
class Rewrite:
    """The plan to replace some shards with one that has only the wanted rows, or with nothing if there are none."""

    store: ItemStore[Any]
    shards: list[tuple[Listing, list[int]]]  # Each comes with its wanted rows.
    bytes_before: int = 0
    bytes_after: int = 0  # This is an estimate, in proportion to the rows.
    dropped: int = 0
    is_done: bool = False

    def add(self, listing: Listing, rows: list[int]) -> None:
        size = listing.shard.stat().st_size if listing.shard.exists() else 0
        self.shards.append((listing, rows))
        self.bytes_before += size
        self.bytes_after += size * len(rows) // len(listing.keys)
        self.dropped += len(listing.keys) - len(rows)

    def check(self) -> None:
        """Raise DamagedFile if a shard that it would copy from is damaged."""
        for listing, rows in self.shards:
            if rows:
                listing.check()

    def run(self) -> None:
        """Copy the wanted rows and only then delete the old shards, so that every item exists at every moment."""
        if any(rows for _, rows in self.shards):
            with ItemWriter(self.store, max(listing.created for listing, _ in self.shards)) as writer:
                for listing, rows in self.shards:
                    for row in rows:
                        writer.put(listing.keys[row].decode(), listing.item(row))
        close_shards()
        for listing, _ in self.shards:
            listing.delete()
        self.is_done = True


def plan(store: ItemStore[Any], wanted: np.ndarray, threshold: float = WORTH_REWRITING) -> list[Rewrite]:
    """Return the rewrites that keep only the newest copy of each `wanted` key.

    Small shards are merged. A large one is left alone unless at least the share `threshold` of its items would go.
    """
    rewrites = []
    merged = Rewrite(store, [])
    for listing in store.listings():
        rows = []
        for row in np.flatnonzero(np.isin(listing.keys, wanted)).tolist():
            location = store.locate(listing.keys[row].decode())
            if location and location[:2] == (listing.shard, row):
                rows.append(row)
        alone = Rewrite(store, [])
        alone.add(listing, rows)
        if rows and alone.bytes_before < _SMALL_SHARE * SHARD_BYTES:
            if merged.bytes_after + alone.bytes_after > SHARD_BYTES // 2:  # This bounds the room that is needed.
                rewrites.append(merged)
                merged = Rewrite(store, [])
            merged.add(listing, rows)
        elif alone.dropped >= threshold * len(listing.keys):
            rewrites.append(alone)
    return [rewrite for rewrite in (*rewrites, merged) if rewrite.dropped or len(rewrite.shards) > 1]


def run_all(rewrites: Iterable[Rewrite]) -> list[Rewrite]:
    """Run the smallest first, so that each makes room for the next. Return those for which the disk was too full."""
    smallest_first = sorted(rewrites, key=lambda rewrite: rewrite.bytes_after)
    for rewrite in smallest_first:
        with if_there_is_room():
            rewrite.run()
    return [rewrite for rewrite in smallest_first if not rewrite.is_done]


def scan(shard: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the keys and values of an LMDB shard, without its listing."""
    close_shards()
    with parsing(shard), closing(LmdbReader(shard)) as reader:
        yield from reader.scan()


def _sound_items(listing: Listing) -> Iterator[tuple[int, Any]]:
    """Yield the row and value of each item of a damaged shard that still has its checksum."""
    unread = defaultdict(list)
    for row, checksum in enumerate(listing.item_checksums.tolist()):
        try:
            yield row, listing.item(row)
        except DamagedFile:
            unread[checksum].append(row)
    # A damaged key misleads the search for its neighbours too. A scan passes them all, and the checksums name them.
    if unread and listing.shard.suffix == LMDB and listing.shard.exists():
        with suppress(DamagedFile):
            for _, value in scan(listing.shard):
                for row in unread.pop(item_checksum(value), []):
                    yield row, value


def _find_sound_rows(listing: Listing) -> set[int]:
    return {row for row, _ in _sound_items(listing)}


def sound_rows(listing: Listing) -> set[int]:
    """Return the rows that a damaged shard can still give. Another process reads it, since LMDB may crash on one."""
    with suppress(BrokenProcessPool), ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_find_sound_rows, listing).result()
    return set()


def copy_rows(store: ItemStore[Any], listing: Listing, rows: Collection[int]) -> None:
    """Copy those of a shard's `rows` that are sound into a new shard."""
    if rows:
        with ItemWriter(store, listing.created) as writer:
            for row, value in _sound_items(listing):
                if row in rows:
                    writer.put(listing.keys[row].decode(), value)
    close_shards()


def set_aside(data: DataDir, shard: Path) -> None:
    """Take a damaged shard of photos out of its store. It is not deleted, since it may hold the only copies."""
    if shard.exists():
        data.damaged.mkdir(exist_ok=True)
        shard.rename(data.damaged / shard.name)


def relist_photos(data: DataDir) -> None:
    """Give each shard of photos that has no listing a new one."""
    for store in data.stores(PHOTOS):
        for shard in store.unlisted_shards():
            try:
                checksums = [(key, item_checksum(value)) for key, value in scan(shard)]
                with parsing(shard):
                    keys = np.array([key for key, _ in checksums], KEY)
            except DamagedFile as error:
                set_aside(data, shard)
                log.warning(
                    "%s has no listing and is damaged (%s). It is now in %s.", shard, error.evidence, data.damaged
                )
                continue
            item_checksums = np.array([checksum for _, checksum in checksums], np.uint64)
            Listing(shard, shard.stat().st_mtime_ns, digest_file(shard), keys, item_checksums).write()
            log.info("Made a new listing for %s", shard)
