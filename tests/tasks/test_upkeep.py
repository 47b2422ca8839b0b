"""`joganic status`, `verify`, `name` and `gc`."""

import json
import shutil
import subprocess
import sys
from unittest.mock import Mock

import h5py
import luigi
import pytest

from pipeline.captioner import caption
from tasks.cli import main
from tasks.commands.upkeep import status
from tests.building import Desk, assert_same_features, stories
from warehouse.atomic import join_lease, leave_lease
from warehouse.items import store as items
from warehouse.items.shards import close_shards
from warehouse.stages.manifest import Slot
from warehouse.tables.schemas import SCORES
from warehouse.trained.names import find_run, run_names
from warehouse.upkeep.gc import Rules, collect


def files(desk):
    return {path: path.lstat().st_size for path in desk.data.root.rglob("*") if not path.is_dir()}


def joganic(desk, *arguments):
    return main([*arguments, "--data-dir", str(desk.data.root)])


def stale(desk, capsys, **changes):
    assert main(["status", "--json", *desk.flags(**changes)]) == 0
    return {row["stage"]: row for row in json.loads(capsys.readouterr().out) if not row["fresh"]}


def test_status_names_the_setting_or_input_and_writes_nothing(desk, capsys):
    before = files(desk)
    assert stale(desk, capsys) == {}
    found = stale(desk, capsys, text_tokens=600)
    assert found["EncodeArticles"]["reasons"] == ["--text-tokens was 1000, is 600"]
    assert found["BuildFeatures"]["reasons"] == ["follows EncodeArticles"]
    assert "EncodeImages" not in found
    desk.write(desk.records() + stories(1, 20))
    found = stale(desk, capsys)
    assert found["Ingest"]["reasons"] == ["input changed: files"]
    assert files(desk) == before
    desk.build("EncodeImages")
    (shard,) = (path for path in files(desk).keys() - before.keys() if path.suffix == ".h5")
    with h5py.File(shard) as file:
        assert found["EncodeImages"]["room"] == file["grids"].nbytes


def test_status_defaults_to_the_current_builds_settings(desk, capsys):
    def reasons(*flags):
        assert joganic(desk, "status", "--json", *flags) == 0
        return [row["reasons"] for row in json.loads(capsys.readouterr().out) if not row["fresh"]]

    desk.build(seed=1, force="ScoreCaptions")
    assert reasons() == []
    assert reasons("--text-tokens=600")[0] == ["--text-tokens was 1000, is 600"]


def test_a_build_that_cannot_fit_stops_before_it_starts(tmp_path, monkeypatch):
    desk = Desk(tmp_path).furnish()
    monkeypatch.setattr("pipeline.disk_estimates.free_bytes", lambda root: 100_000)
    assert not luigi.build([desk.task()], local_scheduler=True)
    assert [row.stage for row in desk.executions()] == ["Ingest"]
    assert not desk.data.items.exists()


def test_an_interrupted_build_needs_room_only_for_the_rest(tmp_path, monkeypatch):
    desk = Desk(tmp_path).furnish()
    desk.build("EncodeArticles")
    desk.task("EncodeArticles").slot().manifest.unlink()
    (needed,) = (each.room for each in status(desk.task("EncodeArticles")) if not each.fresh)
    monkeypatch.setattr("pipeline.disk_estimates.free_bytes", lambda root: needed // 2)
    assert desk.build("EncodeArticles") == {"EncodeArticles": 0}


@pytest.mark.parametrize(
    ("kind", "harm", "redone"),
    [
        ("image_features", "item", {"EncodeImages": 1}),
        ("image_features", "shard", {"EncodeImages": 2}),
        ("article_features", "listing", {"EncodeArticles": 1}),
        ("article_features", "both", {"EncodeArticles": 1}),
        ("article_labels", "item", {"LabelComponents": 1, "EncodeArticles": 0, "EmbedEntities": 1}),
        ("photos", "item", {"DownloadImages": 1, "EncodeImages": 1}),
        ("photos", "shard", {"DownloadImages": 2}),
        ("photos", "listing", {}),
    ],
)
def test_verify_has_just_the_damaged_items_redone_with_what_was_computed_from_them(desk, kind, harm, redone):
    (store,) = desk.data.stores(kind)
    old_shards = store.shards()
    desk.write(desk.records() + stories(1, 20))
    desk.build("BuildFeatures")
    features = desk.features()
    (listing,) = (listing for listing in store.listings() if listing.shard not in old_shards)
    item = bytes(listing.item(0))
    close_shards()
    if harm == "item":
        listing.shard.write_bytes(listing.shard.read_bytes().replace(item, item[:-1] + bytes([item[-1] ^ 1])))
    if harm in ("shard", "both"):
        listing.shard.unlink()
    if harm == "listing":
        listing.shard.with_suffix(".json").write_text("{")
    if harm == "both":
        listing.shard.with_suffix(".json").unlink()
    assert joganic(desk, "verify") == 1
    assert desk.build("BuildFeatures") == redone
    assert joganic(desk, "verify") == 0
    assert_same_features(desk.features(), features)
    assert (desk.data.damaged / listing.shard.name).exists() == ((kind, harm) == ("photos", "item"))


def test_photos_stay_until_they_are_dropped_by_name_even_if_their_listing_is_lost(desk, capsys):
    records = desk.records()
    desk.write(records[2:])
    desk.build("BuildFeatures")
    for listing in desk.data.items.glob("photos/*/*.json"):
        listing.unlink()
    assert joganic(desk, "gc", "--grace=0", "--thorough") == 0
    assert "no kept build uses: 2. Only --drop-photos" in capsys.readouterr().out
    desk.write(records)
    assert desk.build("BuildFeatures")["DownloadImages"] == 0
    desk.write(records[2:])
    desk.build("BuildFeatures")
    assert joganic(desk, "gc", "--grace=0", "--drop-photos") == 0
    desk.write(records)
    assert desk.build("BuildFeatures")["DownloadImages"] == 2


def test_verify_has_damaged_weights_trained_again(desk):
    find_run(desk.data, "").weights.write_bytes(b"")
    assert joganic(desk, "verify") == 1
    assert desk.build() == {"TrainDecoder": 8, "GenerateCaptions": 0, "ScoreCaptions": 8}


def test_verify_mends_what_stops_gc(desk):
    run = find_run(desk.data, "")
    for path in (run.card_path, desk.data.current / "manifest.json"):
        path.write_text("{")
    assert [joganic(desk, command) for command in ("gc", "verify", "verify", "gc")] == [1, 1, 0, 0]
    assert desk.build()["TrainDecoder"] == 8


def test_the_newest_run_does_not_depend_on_file_times_and_cannot_be_shadowed(desk):
    first = find_run(desk.data, "tiny")
    desk.build("TrainDecoder", seed=1)
    first.card_path.touch()
    assert find_run(desk.data, "tiny").path != first.path
    assert joganic(desk, "name", first.name, "tiny") == 1


def test_gc_keeps_the_current_build_and_the_named_and_newest_runs(desk, tmp_path):
    assert joganic(desk, "name", "tiny", "favourite") == 0
    favourite = find_run(desk.data, "favourite").name
    desk.build(max_entities=2)
    dropped = find_run(desk.data, "tiny").name
    last = {"text_tokens": 512, "predictor_epochs": 9}
    desk.build(**last)
    desk.write(desk.records()[::-1])  # Ingest runs again, and nothing after it
    desk.build(**last)
    features, before, scores = desk.features(**last), files(desk), list(SCORES.read(desk.data.tables))
    planned = collect(desk.data, Rules(newest=1, grace=0), dry_run=True)
    assert files(desk) == before
    assert collect(desk.data, Rules(newest=1, grace=0)) == planned
    assert planned.dropped_runs == [dropped] and planned.items >= 12
    assert sum(before.values()) - sum(files(desk).values()) == pytest.approx(planned.freed, rel=0.2)
    assert {favourite, "favourite"} < set(run_names(desk.data))
    assert desk.build(**last) == {}
    assert_same_features(desk.features(**last), features)
    assert list(SCORES.read(desk.data.tables)) == scores
    assert caption(None, "The ferry is back.", run="favourite", data_dir=desk.data.root)[0].caption
    assert joganic(desk, "verify") == 0
    assert desk.build("BuildFeatures", max_entities=2)["EmbedEntities"] == 7


def test_gc_keeps_the_build_and_the_run_of_each_encoder(desk):
    desk.build("TrainDecoder", text_layers="all")
    assert joganic(desk, "gc", "--newest=0", "--grace=0") == 0
    assert desk.build() == desk.build("TrainDecoder", text_layers="all") == {}


def test_gc_merges_small_shards_and_spares_unfinished_work(tmp_path, monkeypatch):
    desk = Desk(tmp_path).furnish()
    with monkeypatch.context() as patch:
        patch.setattr(items, "SHARD_SECONDS", 0)
        desk.build("BuildFeatures")
    features = desk.features()
    assert len(list(desk.data.items.glob("image_features/*/*.h5"))) == 14
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Slot, "finish", Mock(side_effect=KeyboardInterrupt))
        desk.task("EncodeArticles", text_layers="all").run()
    assert joganic(desk, "gc") == 0
    assert len(list(desk.data.items.glob("image_features/*/*.h5"))) == 1
    assert_same_features(desk.features(), features)
    assert desk.build("EncodeArticles", text_layers="all") == {"EncodeArticles": 0}
    desk.write(desk.records()[1:])
    assert desk.build("DownloadImages")["DownloadImages"] == 0


def test_gc_waits_for_a_running_build(desk):
    desk.build("TrainDecoder", seed=1)
    desk.build()
    join_lease(desk.data.lease, 1)
    code = "import sys, tasks.cli; sys.exit(tasks.cli.main())"
    command = [sys.executable, "-c", code, "gc", "--newest=0", "--data-dir", desk.data.root]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gc:
        try:
            assert "Waiting for a running build" in gc.stderr.readline()
            assert len(run_names(desk.data)) == 2
        finally:
            leave_lease(1)
    assert gc.returncode == 0 and run_names(desk.data) == [desk.task("TrainDecoder").result.details.run]


def test_a_gc_that_was_waiting_does_not_fail_the_build_that_ends(desk):
    desk.build("Report")
    report = desk.task("Report", force="Report")
    report.run()
    shutil.rmtree(report.result.folder)
    assert report.complete() and not desk.task("Report").complete()
