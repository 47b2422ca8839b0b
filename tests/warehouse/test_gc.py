"""What gc keeps, on manifests and stores that are made by hand."""

import errno
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warehouse.catalog import Catalog, KeptBuild, Publication
from warehouse.formats import DamagedFile
from warehouse.hashing import digest
from warehouse.items.shards import close_shards
from warehouse.items.store import ItemWriter, key_array
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Derived, Details, Drafted, Output, Recipe, Trained
from warehouse.trained.runs import RunFolder
from warehouse.upkeep import compact
from warehouse.upkeep.gc import reachable, unfinished_outputs, with_results


@pytest.fixture(autouse=True)
def _no_files(monkeypatch):
    monkeypatch.setattr(Output, "is_found", lambda self: True)
    monkeypatch.setattr(RunFolder, "card", type("Card", (), {"knowledge": None}))


def history(*lines):
    """Each line is `NAME KIND UPSTREAM...`, oldest first. Outputs whose names agree up to a ' gave the same digests."""
    outputs = {}
    for finished, (name, kind, *made_from) in enumerate(map(str.split, lines), 1):
        upstream, run = [outputs[each] for each in made_from], name if kind == "run" else "".join(made_from)
        inputs = {f"{each.recipe.stage}.samples": each.digests["samples"] for each in upstream}
        inputs |= {"samples": upstream[0].made_from[0]} if kind == "drafts" else {}
        details = {
            "build": Build(name, 0, {}, {}, {}, ""),
            "run": Trained(run, 1.0),
            "drafts": Drafted(run, run),
            "scores": Derived(),
        }
        recipe = Recipe(stage=kind, version=1, settings={}, inputs=inputs)
        own = {"recipe": recipe, "folder": Path(name), "finished": finished, "made_from": made_from}
        outputs[name] = Output(details=details.get(kind, Details()), digests={"samples": name.rstrip("'")}, **own)
    return outputs


def kept(outputs, build, runs=()):
    return set(with_results(reachable([outputs[name] for name in (build, *runs)], outputs), outputs))


TWO_NIGHTS = (
    *("photos images", "old records", "b1 build old photos", "r1 run b1", "d1 drafts r1", "s1 scores d1"),
    *("new records", "b2 build new", "r2 run b2", "d2 drafts r2", "s2 scores d2"),
)


@pytest.mark.parametrize(
    ("build", "runs", "expected"),
    [
        ("b2", [], "new b2"),
        ("b2", ["r2"], "new b2 r2 d2 s2"),
        ("b2", ["r1"], "new b2 r1 d1 s1"),  # a run does not keep the features that it learned from
        ("b1", [], "old photos b1"),
    ],
)
def test_the_current_build_and_the_kept_runs_stay(build, runs, expected):
    assert kept(history(*TWO_NIGHTS), build, runs) == set(expected.split())


@pytest.mark.parametrize(
    ("days_ago", "published_at", "expected"), [(8, 3, ["new", "b2"]), (6, 99, ["new", "b2"]), (8, 99, [])]
)
def test_unfinished_work_stays_for_a_week_and_until_a_build_is_current(monkeypatch, days_ago, published_at, expected):
    monkeypatch.setattr(time, "time_ns", lambda: days_ago * 86_400 * 10**9)
    catalog = Catalog("b1", [Publication("b1", "b1", published_at)])
    assert [output.folder.name for output in unfinished_outputs(catalog, history(*TWO_NIGHTS))] == expected


def test_a_stage_that_ran_again_to_the_same_digests_keeps_its_newest_output():
    outputs = history("a records", "b build a", "a' records", "a'' records", "other records")
    assert kept(outputs, "b") == {"a", "b", "a''"}


def test_an_old_nights_records_do_not_stay_for_a_stage_that_was_made_from_them():
    assert kept(history("old records", "text features old", "new records", "b build new text"), "b") == {
        *("new", "text", "b")
    }


def test_scores_go_with_any_part_of_what_they_were_made_from():
    outputs = history("b build", "r run b", "baselines scores b", "d drafts r", "s scores baselines d")
    assert kept(outputs, "b") == {"b", "baselines"}


@pytest.mark.parametrize(
    ("subset", "features", "earlier_subset", "supersedes"),
    [
        ("", ["image", "text"], "", True),
        ("", ["image", "text", "entities"], "", True),
        ("", ["text"], "", False),
        ("", ["other image", "text"], "", False),
        ("limit", ["image", "text"], "", False),
        ("limit", ["image", "text"], "other limit", True),
        ("", ["image", "text"], "limit", True),
    ],
)
def test_a_build_supersedes_only_one_that_it_has_all_of(subset, features, earlier_subset, supersedes):
    earlier = KeptBuild("earlier", "origin", earlier_subset, False, ["image", "text"])
    assert KeptBuild("later", "origin", subset, False, features).can_supersede(earlier) == supersedes


def filled(tmp_path, *shards):
    store = DataDir(tmp_path).store("kind", "name")
    for shard in shards:
        with store.writer() as writer:
            for name in shard:
                writer.put(digest(name), name.encode())
    return store


def content(store):
    store.refresh()
    return sorted(store[key.decode()].decode() for key in store.all_keys)


def planned(store, wanted, **options):
    return compact.plan(store, key_array(map(digest, wanted)), **options)


@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=4), st.sets(st.sampled_from("abcdef"))
)
def test_compacting_keeps_exactly_what_is_wanted(tmp_path_factory, shards, wanted):
    store, stored = filled(tmp_path_factory.mktemp("gc"), *shards), set().union(*shards)
    rewrites = planned(store, wanted)
    assert content(store) == sorted(stored)
    assert sum(each.dropped for each in rewrites) == sum(map(len, shards)) - len(stored & wanted)
    assert compact.run_all(rewrites) == []
    assert content(store) == sorted(stored & wanted) and len(store.shards()) <= 1


@pytest.mark.parametrize(("unwanted", "options", "left"), [(1, {}, 20), (2, {}, 18), (1, {"threshold": 0}, 19)])
def test_a_large_shard_is_rewritten_once_a_tenth_is_unwanted(tmp_path, monkeypatch, unwanted, options, left):
    names = "abcdefghijklmnopqrst"
    store = filled(tmp_path, names)
    monkeypatch.setattr(compact, "SHARD_BYTES", 1)
    compact.run_all(planned(store, names[unwanted:], **options))
    assert len(content(store)) == left


def test_a_damaged_shard_is_not_copied(tmp_path):
    store = filled(tmp_path, ["a", "sound item"])
    (shard,) = store.shards()
    close_shards()
    shard.write_bytes(shard.read_bytes().replace(b"sound", b"wrong"))
    with pytest.raises(DamagedFile, match=shard.name):
        planned(store, ["sound item"])[0].check()


@pytest.mark.parametrize(("place", "lost"), [(b"item 20", 1), (b"0000000a" + digest("item 20").encode(), 0)])
def test_a_damaged_value_or_key_costs_no_other_item(tmp_path, place, lost):
    names = [f"item {number}" for number in range(10, 50)]
    store = filled(tmp_path, names)
    (listing,) = store.listings()
    close_shards()
    listing.shard.write_bytes(listing.shard.read_bytes().replace(place, b"z" + place[1:]))
    compact.copy_rows(store, listing, compact.sound_rows(listing))
    listing.delete()
    assert content(store) == [name for name in names if not (lost and name == "item 20")]


def test_a_shard_that_crashes_its_reader_is_only_unreadable(tmp_path, monkeypatch):
    (listing,) = filled(tmp_path, "ab").listings()
    monkeypatch.setattr("warehouse.items.store.read_value", lambda *arguments: os._exit(1))
    assert compact.sound_rows(listing) == set()


def test_on_a_full_disk_what_needs_no_room_is_still_freed(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = filled(tmp_path, "ab", "cd")
    monkeypatch.setattr(ItemWriter, "put", full)
    assert len(compact.run_all(planned(store, "a"))) == 1
    assert content(store) == ["a", "b"]
