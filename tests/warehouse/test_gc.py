"""What gc keeps, on manifests and stores that are made by hand."""

import dataclasses
import errno
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warehouse.catalog import Catalog, Publication
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.hashing import digest
from warehouse.items.keys import key_array
from warehouse.items.shards import close_shards
from warehouse.items.store import ItemWriter
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Derived, Details, Drafted, Output, Recipe, Trained
from warehouse.trained.runs import RunFolder
from warehouse.upkeep import compact
from warehouse.upkeep.keep import kept_builds, kept_outputs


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


def kept(outputs, build, runs=(), since=99):
    return kept_outputs(outputs, [outputs[build]], runs, lambda made: made > since)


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


def test_what_was_prepared_since_the_current_build_stays_but_not_what_follows_a_dropped_run():
    assert kept(history(*TWO_NIGHTS), "b1", since=3) == {"old", "photos", "b1", "new", "b2"}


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


def test_a_build_whose_input_is_missing_is_a_doubt():
    outputs = history("a records", "b build a")
    del outputs["a"]
    with pytest.raises(JoganicError, match="Nothing was deleted"):
        kept(outputs, "b")


def builds_kept(outputs, *published):
    """A name that ends in ! was published with `--run` or `--limit`."""
    builds = [Publication(name.rstrip("!"), "", name, name[-1] != "!", at, at) for at, name in enumerate(published)]
    return {each.folder.name for each in kept_builds(outputs, Catalog(builds[-1].folder, builds))}


def test_a_feature_that_the_current_build_lacks_keeps_the_newest_build_that_has_it():
    outputs = history("older build", "whole build", "text build", "image build")
    for name, inputs in {"older": "it", "whole": "it", "text": "t", "image": "il"}.items():
        keys = {
            "i": "EncodeImages.image_features",
            "t": "EncodeArticles.article_features",
            "l": "EncodeArticles.article_lengths",
        }
        outputs[name].recipe.inputs.update({keys[each]: "" for each in inputs})
    assert [builds_kept(outputs, name) for name in ("older", "text", "image")] == [
        {"older"},
        {"text", "image"},
        {"image", "text"},
    ]


def test_trials_leave_the_archives_build_and_the_largest_since():
    outputs = history("old build", "archive build", "large build", "monday build", "tuesday build")
    outputs["large"] = dataclasses.replace(outputs["large"], computed=500)
    assert builds_kept(outputs, "old", "archive", "large!", "monday!", "tuesday!") == {"archive", "large", "tuesday"}
    with pytest.raises(JoganicError, match="Nothing was deleted"):
        builds_kept(outputs, "lost", "tuesday!")


def filled(tmp_path, *shards):
    store = DataDir(tmp_path).store("kind", "name")
    for shard in shards:
        with store.writer() as writer:
            for name in shard:
                writer.put(digest(name), name.encode())
    return store


def content(store):
    store.refresh()
    return sorted(store[key].decode() for key in store.keys())  # noqa: SIM118


def planned(store, wanted, since=2**63, **options):
    return compact.plan(store, key_array(map(digest, wanted)), lambda made: made > since, **options)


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


def test_a_shard_from_after_the_current_build_is_left_alone(tmp_path):
    filled(tmp_path, "ab")
    since = time.time_ns()
    compact.run_all(planned(store := filled(tmp_path, "cd"), "a", since))
    assert content(store) == ["a", "c", "d"]


@pytest.mark.parametrize(("unwanted", "options", "left"), [(1, {}, 20), (2, {}, 18), (1, {"worth": 0}, 19)])
def test_a_large_shard_is_rewritten_once_a_tenth_is_unwanted(tmp_path, monkeypatch, unwanted, options, left):
    names = "abcdefghijklmnopqrst"
    store = filled(tmp_path, names)
    monkeypatch.setattr(compact, "SHARD_BYTES", 1)
    compact.run_all(planned(store, names[unwanted:], **options))
    assert len(content(store)) == left


def test_a_damaged_shard_is_not_copied(tmp_path):
    store = filled(tmp_path, ["a", "sound item"])
    ((_, shard),) = store.shards()
    close_shards()
    shard.write_bytes(shard.read_bytes().replace(b"sound", b"wrong"))
    with pytest.raises(DamagedFile, match=shard.name):
        planned(store, ["sound item"])[0].check()


def test_on_a_full_disk_what_needs_no_room_is_still_freed(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = filled(tmp_path, "ab", "cd")
    monkeypatch.setattr(ItemWriter, "put", full)
    assert len(compact.run_all(planned(store, "a"))) == 1
    assert content(store) == ["a", "b"]
