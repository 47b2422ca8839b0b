"""What gc keeps, on manifests and stores that are made by hand."""

import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warehouse.hashing import digest
from warehouse.items.keys import key_array
from warehouse.layout import DataDir
from warehouse.stages.details import Build, Derived, Details, Drafted, Trained
from warehouse.stages.manifest import Output, Recipe
from warehouse.upkeep.compact import compact
from warehouse.upkeep.gc import kept_builds, kept_outputs

KINDS = {
    "input": Details(),
    "build": Build("b", 0, {}, {}, {}, ""),
    "run": Trained("r", 1.0),
    "drafts": Drafted("r", "r"),
    "scores": Derived(),
}


def history(*lines):
    """Each line is `NAME KIND UPSTREAM...`, oldest first. Outputs whose names agree up to a ' gave the same digests."""
    outputs = {}
    for finished, (name, kind, *made_from) in enumerate(map(str.split, lines), 1):
        recipe, digests = Recipe(stage=kind, version=1, settings={}, inputs={}), {"all": name.rstrip("'")}
        own = {"recipe": recipe, "folder": Path(name), "finished": finished, "made_from": made_from}
        outputs[name] = Output(details=KINDS[kind], digests=digests, **own)
    return outputs


TWO_NIGHTS = (
    *("vectors input", "old input", "b1 build old vectors", "r1 run b1", "d1 drafts r1", "s1 scores d1"),
    *("new input", "b2 build new", "r2 run b2", "d2 drafts r2", "s2 scores d2"),
)


@pytest.mark.parametrize(
    ("roots", "runs", "kept"),
    [
        (["b2"], [], "new b2"),
        (["b2"], ["r2"], "new b2 r2 d2 s2"),
        (["b2", "vectors"], ["r1"], "new b2 vectors r1 d1 s1"),  # a run does not keep the features that it learned from
        (["b1"], ["exported"], "old vectors b1"),
        (["nothing is current"], [], ""),
    ],
)
def test_the_current_build_and_the_kept_runs_stay(roots, runs, kept):
    assert kept_outputs(history(*TWO_NIGHTS), roots, runs, since=99) == set(kept.split())


def test_what_was_prepared_since_the_current_build_stays_but_not_what_follows_a_dropped_run():
    assert kept_outputs(history(*TWO_NIGHTS), ["b1"], [], since=3) == {"old", "vectors", "b1", "new", "b2"}


def test_a_stage_that_ran_again_to_the_same_digests_keeps_its_newest_output():
    outputs = history("a input", "b build a", "a' input", "a'' input", "other input")
    assert kept_outputs(outputs, ["b"], [], since=99) == {"a", "b", "a''"}


def test_scores_go_with_any_part_of_what_they_were_made_from():
    outputs = history("b build", "r run b", "baselines scores b", "d drafts r", "s scores baselines d")
    assert kept_outputs(outputs, ["b"], [], since=99) == {"b", "baselines"}


def test_a_feature_that_the_current_build_lacks_keeps_the_newest_build_that_has_it():
    outputs = history("older build", "whole build", "text build", "image build")
    for name, inputs in {"older": "it", "whole": "it", "text": "t", "image": "il"}.items():
        keys = {
            "i": "EncodeImages.image_features",
            "t": "EncodeArticles.article_features",
            "l": "EncodeArticles.article_lengths",
        }
        outputs[name].recipe.inputs.update({keys[each]: "" for each in inputs})
    assert [kept_builds(outputs, name) for name in ("older", "text", "image")] == [
        {"older"},
        {"text", "image"},
        {"image", "text"},
    ]


def filled(tmp_path, *shards):
    store = DataDir(tmp_path).store("kind", "name")
    for shard in shards:
        with store.writer() as writer:
            for name in shard:
                writer.put(digest(name), name.encode())
    return store


def content(store):
    return sorted(store[key].decode() for key in store.keys())  # noqa: SIM118


@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=4), st.sets(st.sampled_from("abcdef"))
)
def test_compacting_keeps_exactly_what_is_wanted(tmp_path_factory, shards, wanted):
    store, stored = filled(tmp_path_factory.mktemp("gc"), *shards), set().union(*shards)
    keys = key_array(map(digest, wanted))
    planned = compact(store, keys, time.time_ns(), dry_run=True)
    assert content(store) == sorted(stored)
    assert compact(store, keys, time.time_ns(), dry_run=False) == planned
    store.refresh()
    assert content(store) == sorted(stored & wanted) and len(store.shards()) <= 1


def test_a_shard_from_after_the_current_build_is_left_alone(tmp_path):
    filled(tmp_path, "ab")
    since = time.time_ns()
    store = filled(tmp_path, "cd")
    compact(store, key_array([digest("a")]), since, dry_run=False)
    store.refresh()
    assert content(store) == ["a", "c", "d"]


@pytest.mark.parametrize(("unwanted", "left"), [(1, 20), (2, 18)])
def test_a_large_shard_is_rewritten_once_a_tenth_is_unwanted(tmp_path, monkeypatch, unwanted, left):
    names = "abcdefghijklmnopqrst"
    store = filled(tmp_path, names)
    monkeypatch.setattr("warehouse.upkeep.compact.SHARD_BYTES", 1)
    compact(store, key_array(map(digest, names[unwanted:])), time.time_ns(), dry_run=False)
    store.refresh()
    assert len(store) == left
