"""Rewriting a store's shards without unwanted items, and small shards into fewer."""

import errno
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warehouse.items.shards import SHARD_KINDS, check_shard, close_shards, read_item
from warehouse.items.store import SHARD_BYTES, ItemStore, ItemWriter, Listing

_SMALL_SHARE = 0.25  # of a full shard
WORTH_REWRITING = 0.1  # share of a large shard's items that are unwanted


class Rewrite(NamedTuple):
    """Shards, each with the rows that go into their one successor. With no rows there is no successor."""

    store: ItemStore[Any]
    shards: list[tuple[Listing, list[int]]]
    size: int  # bytes now
    kept: int  # about how many bytes afterwards

    @classmethod
    def of(cls, store: ItemStore[Any], shards: list[tuple[Listing, list[int]]]) -> "Rewrite":
        sizes = [shard.path.stat().st_size if shard.path.exists() else 0 for shard, _ in shards]
        kept = (size * len(rows) // len(shard.keys) for size, (shard, rows) in zip(sizes, shards, strict=True))
        return cls(store, shards, sum(sizes), sum(kept))

    @property
    def dropped(self) -> int:
        return sum(len(shard.keys) - len(rows) for shard, rows in self.shards)

    def check(self) -> None:
        """A copy gets a new checksum, which would hide damage for good."""
        for shard, rows in self.shards:
            if rows:
                check_shard(shard.path, shard.checksum)

    def run(self) -> None:
        """The copy is sealed before the originals go, so every item exists at every moment."""
        if any(rows for _, rows in self.shards):
            with ItemWriter(self.store, max(shard.created for shard, _ in self.shards)) as writer:
                for shard, rows in self.shards:
                    for row in rows:
                        writer.put(key := shard.keys[row].decode(), read_item(key, shard.path, row, shard.checksum))
        close_shards()
        for shard, _ in self.shards:
            shard.delete()


def plan(
    store: ItemStore[Any], wanted: np.ndarray, is_unfinished: Callable[[int], bool], worth: float = WORTH_REWRITING
) -> list[Rewrite]:
    """A shard that may be an unfinished build's is left alone, unless all its items are wanted."""
    groups, small = [], []
    for shard in store.listings():
        is_wanted = np.isin(shard.keys, wanted)
        if is_unfinished(shard.created) and not is_wanted.all():
            continue
        rows = [int(row) for row in np.flatnonzero(is_wanted)]
        rows = [row for row in rows if store.locate(shard.keys[row].decode()) == (shard.path, row)]  # the newest copies
        alone = Rewrite.of(store, [(shard, rows)])
        if rows and alone.size < _SMALL_SHARE * SHARD_BYTES:
            small.append(alone)
        elif alone.dropped and len(rows) <= (1 - worth) * len(shard.keys):
            groups.append(alone)
    while small:  # into shards of at most half the full size, which bounds the room needed
        count = max(1, int(np.searchsorted(np.cumsum([each.kept for each in small]), SHARD_BYTES // 2)))
        merged, small = Rewrite.of(store, [each.shards[0] for each in small[:count]]), small[count:]
        groups += [merged] if count > 1 or merged.dropped else []
    return groups


def leftovers(store: ItemStore[Any]) -> list[Path]:
    """What a killed writer left."""
    listed = {shard for _, shard in store.shards()}
    return [path for path in store.folder.iterdir() if path.suffix in (".tmp", *SHARD_KINDS) and path not in listed]


def run_all(rewrites: Iterable[Rewrite]) -> list[Rewrite]:
    """The smallest first, so that on a full disk each makes room for the next. Return those that found none."""
    waiting = []
    for rewrite in sorted(rewrites, key=lambda each: each.kept):
        try:
            rewrite.run()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            waiting.append(rewrite)
            for path in leftovers(rewrite.store):
                path.unlink()
    return waiting
