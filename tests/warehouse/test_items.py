import subprocess
import sys

import numpy as np
import pytest

from warehouse.formats import DamagedFile
from warehouse.hashing import digest
from warehouse.items import shards
from warehouse.items.features import Quantised
from warehouse.layout import DataDir


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Five items, each in a shard of its own."""
    monkeypatch.setattr("warehouse.items.store.SHARD_SECONDS", 0)
    store = DataDir(tmp_path).store("kind", "name")
    with store.writer() as writer:
        for number in range(5):
            writer.put(digest(number), bytes([number]) * 10_000)
    shards.close_shards()
    return store


@pytest.mark.parametrize(("limit", "value", "most"), [("MAX_OPEN_SHARDS", 2, 2), ("_MAPPED_BYTES", 25_000, 3)])
def test_shards_are_closed_past_a_limit_and_opened_again(store, monkeypatch, limit, value, most):
    monkeypatch.setattr(shards, limit, value)
    open_at_once = set()
    for number in [*range(5)] * 2:
        assert store[digest(number)] == bytes([number]) * 10_000
        open_at_once.add(len(shards._readers))
    assert max(open_at_once) == most


@pytest.mark.parametrize(("pack", "suffix"), [(Quantised.pack, ".lmdb"), (Quantised.as_array, ".h5")])
def test_any_kind_of_item_is_stored_by_its_type(tmp_path, pack, suffix):
    data, item = DataDir(tmp_path), Quantised.of(np.arange(6.0).reshape(3, 2))
    with data.store("new_kind", "name").writer() as writer:
        writer.put(digest(0), pack(item))
    (store,) = data.stores()
    assert [shard.suffix for shard in store.shards()] == [suffix]
    assert np.array_equal(Quantised.unpack(store[digest(0)]).vectors, item.vectors)


def test_the_newest_copy_of_an_item_wins(tmp_path):
    store = DataDir(tmp_path).store("kind", "store")
    for value in (b"old", b"new"):
        with store.writer() as writer:
            writer.put(digest("key"), value)
    assert store[digest("key")] == b"new"


@pytest.mark.parametrize("limit", ["RLIMIT_FSIZE, (9_000,) * 2", "RLIMIT_AS, (4 * 10**9,) * 2"])
def test_a_shard_needs_little_address_space_and_survives_a_failed_write(tmp_path, limit):
    code = f"""
import numpy, resource, warehouse.layout
resource.setrlimit(resource.{limit})
for kind, item in dict(a=numpy.ones((99, 999), "uint8"), b=bytes(99_999)).items():
    try:
        with warehouse.layout.DataDir.at({str(tmp_path)!r}).store(kind, "name").writer() as writer:
            writer.put("0" * 32, item)
        print("written")
    except (OSError, warehouse.errors.JoganicError):
        print("refused")
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["written" if "_AS" in limit else "refused"] * 2


@pytest.mark.parametrize("pack", [bytes, lambda content: np.frombuffer(content, np.uint8)])
def test_a_flipped_bit_fails_the_read_of_its_own_item_alone(tmp_path, pack):
    store = DataDir(tmp_path).store("kind", "name")
    with store.writer() as writer:
        for content in (b"first item", b"other item"):
            writer.put(digest(content), pack(content))
    (shard,) = store.shards()
    shard.write_bytes(shard.read_bytes().replace(b"first", b"girst"))
    assert bytes(store[digest(b"other item")]) == b"other item"
    with pytest.raises(DamagedFile, match=digest(b"first item")):
        store[digest(b"first item")]


def test_a_shard_that_is_cut_off_gives_a_message(store):
    path, *_ = store.locate(digest(0))
    path.write_bytes(path.read_bytes()[:12_288])
    with pytest.raises(DamagedFile, match="cut off"):
        store[digest(0)]
