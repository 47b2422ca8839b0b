"""Rewriting a store's shards without unwanted items, and small shards into fewer."""

from typing import Any

import numpy as np

from warehouse.items.keys import KEY
from warehouse.items.shards import SHARD_KINDS, close_shards
from warehouse.items.store import LISTING, SHARD_BYTES, ItemStore, ItemWriter

_SMALL_SHARE = 0.25  # of a full shard
_WORTH_REWRITING = 0.1  # share of a large shard's items that are unwanted


def compact(store: ItemStore[Any], wanted: np.ndarray, since: int, *, dry_run: bool) -> tuple[int, int, int]:
    """Return how many items are dropped, how many shards go, and about how many bytes that frees.

    Shards made after `since` may be an unfinished build's and are left alone, unless all their items are wanted.
    """
    rewritten, small, created = [], [], {}
    for listing, shard in store.shards():
        content = LISTING.read(listing)
        created[shard] = content["created"]
        keys = np.frombuffer(content["keys"].encode(), KEY)
        if content["created"] > since and not np.isin(keys, wanted).all():
            continue
        live = [key for key in map(bytes.decode, keys[np.isin(keys, wanted)]) if _is_newest(store, key, shard)]
        entry, size = (listing, shard, live, len(keys)), shard.stat().st_size
        is_small = size < _SMALL_SHARE * SHARD_BYTES
        if len(live) < len(keys) and (is_small or len(live) <= (1 - _WORTH_REWRITING) * len(keys)):
            rewritten.append(entry)
        elif is_small:
            small.append(entry)
    if len(small) + any(live for _, _, live, _ in rewritten) > 1:
        rewritten += small
    listed = {shard for _, shard in store.shards()}
    leftovers = [path for path in store.folder.iterdir() if path.suffix in (".tmp", *SHARD_KINDS)]
    leftovers = [path for path in leftovers if path not in listed]
    freed = sum(shard.stat().st_size * (1 - len(live) / count) for _, shard, live, count in rewritten)
    freed += sum(path.stat().st_size for path in leftovers)
    if not dry_run:
        # Copies are sealed before the originals go, so every item exists at every moment.
        with ItemWriter(store, max((created[shard] for _, shard, _, _ in rewritten), default=None)) as writer:
            for _, _, live, _ in rewritten:
                for key in live:
                    writer.put(key, store[key])
        close_shards()
        for path in (*(path for listing, shard, _, _ in rewritten for path in (listing, shard)), *leftovers):
            path.unlink()
    return sum(count - len(live) for _, _, live, count in rewritten), len(rewritten), int(freed)


def _is_newest(store: ItemStore[Any], key: str, shard: object) -> bool:
    location = store.locate(key)
    return location is not None and location[0] == shard
