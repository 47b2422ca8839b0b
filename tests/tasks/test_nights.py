"""Bad nights: collapses, copies, damage, rollbacks and history."""

import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.nights import copy_directory, harm, played
from pipeline.captioner import caption
from tasks import photos
from tests.building import Desk, stories
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.frames import open_features, open_table
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, RUNS, SCORES
from warehouse.trained.names import find_run, run_names


def contents(desk):
    return {path: path.read_bytes() for path in desk.data.root.rglob("[!.]*") if path.is_file()}


def test_after_random_nights_the_tables_are_a_clean_builds(tmp_path):
    events = ["kill", "links_die", "flip_a_photo", "forget"]
    assert list(played(tmp_path, events, seed=0)) == events


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:10], "no longer in the source"),
        (lambda rows: [row | {"image": f"away/{row['image']}"} for row in rows[1:]] + rows[:1], "file not found"),
        (lambda rows: [row | {"image": None} for row in rows], "no longer name a photo"),
        (lambda rows: [row | {"caption": None} for row in rows], "no longer have a caption"),
    ],
)
def test_a_collapse_does_not_become_current_and_costs_no_feature(desk, change, cause):
    records, before = desk.records(), desk.samples()
    desk.write(change(records))
    assert cause in desk.failure("BuildFeatures") and desk.samples() == before
    assert desk.command("gc") == 0
    assert not desk.failure("BuildFeatures", allow_shrink=True) and desk.samples() != before
    desk.write(records)
    assert not any(desk.build().values())


def kept_sizes(desk):
    outputs = {output.folder.name: output for output in desk.data.readable_outputs("BuildFeatures")}
    return [outputs[entry.folder].computed for entry in Catalog.read(desk.data).kept]


def write_source(desk, name, records):
    path = desk.source.with_name(name)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_gc_keeps_the_last_build_of_each_source_until_it_is_dropped(desk):
    archive = Catalog.read(desk.data).builds[-1].build
    desk.build("BuildFeatures", limit=1)
    # Its ids are those of the archive, but its articles and photos are not.
    other = [row | {"id": first["id"]} for row, first in zip(stories(2, 20), desk.records(), strict=False)]
    desk.build("BuildFeatures", source=write_source(desk, "other.jsonl", other))
    for day in (30, 31):  # An inbox holds other photos each day, and may have fewer.
        desk.build("BuildFeatures", run="tiny", source=write_source(desk, "today.jsonl", stories(1, day)[day - 30 :]))
    assert kept_sizes(desk) == [14, 2, 4, 1]
    assert desk.command("gc", "--newest=0", "--grace=0") == 0
    assert desk.build() == {}

    desk.build("BuildFeatures", source=desk.source.with_name("other.jsonl"))
    assert desk.command("gc", "--drop", archive) == 0 and kept_sizes(desk) == [1, 4]
    done = desk.build("BuildFeatures")
    assert (done["DownloadImages"], done["EncodeImages"]) == (0, 14), "the photos stay, and the features go"


@pytest.mark.parametrize("options", [{}, {"run": "tiny"}])
def test_the_same_records_collapse_under_any_path_and_with_any_run(desk, options):
    few = [row | {"caption": None} for row in desk.records()[:3]]
    renamed = write_source(desk, "export-04.jsonl", few)
    assert "lost 11 of the 14" in desk.failure("BuildFeatures", source=renamed, **options)
    desk.write(few)
    assert "lost 11 of the 14" in desk.failure("BuildFeatures", **options)


def test_a_renamed_export_supersedes_the_last_and_a_small_part_of_it_does_not(desk):
    records = desk.records()
    desk.build("BuildFeatures", source=write_source(desk, "export-04.jsonl", records[1:]))
    assert kept_sizes(desk) == [13]
    desk.build("BuildFeatures", source=write_source(desk, "part.jsonl", records[:4]), allow_shrink=True)
    assert kept_sizes(desk) == [13, 4]


def test_the_sample_never_replaces_a_real_source(desk, tmp_path):
    before = desk.executions()
    assert f"holds {desk.source}" in desk.failure(source="", allow_shrink=True) and desk.executions() == before
    sample_only = {"source": "", "limit": 1, "inputs": "text", "data_dir": tmp_path / "data"}
    assert desk.failure("BuildFeatures", **sample_only) is desk.failure("BuildFeatures", **sample_only) is None


def test_a_warm_start_from_a_presets_newest_run_trains_once_for_the_same_captions(desk):
    assert "TrainDecoder" in desk.build("TrainDecoder", warm_start="tiny")
    assert desk.build("TrainDecoder", warm_start="tiny") == {}
    assert "TrainDecoder" in desk.build("TrainDecoder", warm_start=find_run(desk.data, "tiny").name)
    first, *rest = desk.records()
    desk.write([first | {"caption": "A correction."}, *rest])
    assert "TrainDecoder" in desk.build("TrainDecoder", warm_start="tiny")


def test_photos_that_were_away_for_a_moment_are_picked_up(desk, monkeypatch):
    desk.write(desk.records() + (new := stories(1, 20)))
    photo, download = desk.source.parent / new[0]["image"], photos.download_images

    def while_away(*arguments):
        away = photo.rename(photo.with_suffix(".away"))
        try:
            return download(*arguments)
        finally:
            away.rename(photo)

    with monkeypatch.context() as patch:
        patch.setattr(photos, "download_images", while_away)
        assert "run the same command again" in desk.failure("BuildFeatures")
    desk.build("BuildFeatures")
    assert len(desk.samples()) == 16


def test_a_source_that_changes_under_a_build_is_not_published(desk, monkeypatch):
    before, download = desk.samples(), photos.download_images
    desk.write(records := desk.records()[1:])
    monkeypatch.setattr(photos, "download_images", lambda *given: (desk.write(records[1:]), download(*given))[1])
    assert "changed during the build" in desk.failure("BuildFeatures") and desk.samples() == before


@pytest.mark.parametrize("links", ["keep", "follow", "drop"])
def test_a_copy_is_the_same_directory(desk, tmp_path, links):
    assert desk.command("name", "tiny", "favourite") == 0
    copy = Desk(desk.folder, desk.vectors)
    copy.data = DataDir(tmp_path / "Archive [2026]")
    copy_directory(desk.data.root, copy.data.root, links)
    shutil.rmtree(desk.data.root)
    assert len(open_table("samples", copy.data.root).compute()) == 14
    assert [copy.command(*words) for words in (["verify"], ["gc", "--newest=0"], ["verify"])] == [0, 0, 0]
    assert copy.build() == {}
    assert caption(None, "The ferry is back.", run="favourite", data_dir=copy.data.root)[0].caption


def test_a_build_needs_no_links_follows_the_umask_and_ignores_modes_and_deleted_vectors(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    desk, umask = Desk(tmp_path).furnish(), os.umask(0o002)
    try:
        desk.build("TrainDecoder")
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o664 for path in desk.data.root.rglob("[!.]*") if path.suffix != ".lock"} == {0o664}
    assert caption(None, "The ferry is back.", data_dir=desk.data.root)[0].caption
    for path in (desk.vectors, desk.source, *desk.source.parent.glob("pictures/*")):
        path.chmod(0o600)
    assert desk.build("TrainDecoder") == {"DownloadImages": 0}
    desk.vectors.unlink()
    assert desk.build("TrainDecoder") == {}


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        ("stages/BuildFeatures/{current}/manifest.json", "delete"),
        ("stages/EncodeImages/*-*/*.keys", "delete"),
        ("stages/DownloadImages/*-*/*.keys", "cut"),
        ("items/image_features/*/*.json", "delete"),
        ("catalog.json", "flip"),
    ],
)
def test_gc_deletes_nothing_on_a_doubt(desk, capsys, pattern, how):
    for path in list(desk.data.root.glob(pattern.format(current=Catalog.read(desk.data).current))):
        harm(path, how)
    before = contents(desk)
    assert desk.command("gc") == 1 and "joganic verify" in capsys.readouterr().err
    assert contents(desk) == before


@pytest.mark.parametrize(
    ("pattern", "stops_the_build"),
    [
        ("stages/BuildFeatures/*-*/samples/*", False),  # The forced build replaces it.
        ("stages/Ingest/*-*/records/*", True),
        ("stages/DownloadImages/*-*/downloads/*", True),
        ("stages/EncodeImages/*.json", True),
        ("stages/TrainDecoder/*-*/tokenizer.json", True),
        ("tables/scores/lead*", False),  # The build publishes it again.
        ("items/article_labels/*/*.lmdb", True),
    ],
)
def test_a_cut_file_is_mended_by_the_build_or_stops_it_with_a_message(desk, capsys, pattern, stops_the_build):
    samples, paths = desk.samples(), list(desk.data.root.glob(pattern))
    for path in paths:
        harm(path, "cut")
    before = contents(desk)
    assert desk.command("verify", "--dry-run") == 1 and contents(desk) == before
    assert str(paths[0]) in capsys.readouterr().out
    if stops_the_build:
        assert "Run `joganic verify`" in desk.failure(force="BuildFeatures")
    else:
        assert desk.build(force="BuildFeatures")["BuildFeatures"] == 14
    desk.command("verify")
    desk.build()
    assert desk.command("verify") == 0 and desk.samples() == samples


def test_after_a_rollback_the_run_is_the_good_one(desk, tmp_path):
    good, (first, *rest) = find_run(desk.data, "").name, desk.records()
    desk.write([first | {"caption": "A bad edit."}, *rest])
    desk.build()
    assert find_run(desk.data, "tiny").name != good
    desk.write([first, *rest])
    assert desk.build() == {}
    assert desk.command("gc", "--newest=1") == 0 and run_names(desk.data) == [good]
    assert desk.command("drafts", "--all", "--csv", tmp_path / "drafts.csv") == 0


def test_a_named_runs_rows_never_change(desk):
    def rows():
        tables = (table.read(desk.data.tables) for table in (RUNS, CAPTIONS, SCORES))
        return [row for table in tables for row in table if row.run.startswith(named)]

    named = find_run(desk.data, "").name
    before = rows()
    assert desk.command("name", "tiny", "favourite") == 0
    desk.build(force="TrainDecoder")
    desk.write(desk.records()[:-1])
    desk.build()
    assert desk.command("gc", "--history=0", "--newest=0") == 0
    assert rows() == before and find_run(desk.data, "favourite").name == named != find_run(desk.data, "tiny").name


def test_open_features_outlive_gc_for_as_long_as_a_frame(desk):
    features = open_features("images", desk.data.root)
    desk.write(desk.records()[2:])
    desk.build("BuildFeatures")
    assert desk.command("gc") == 0 and len(dict(features)) == 14
    assert desk.command("gc", "--grace=0") == 0
    with pytest.raises(JoganicError, match="open_features again"):
        dict(features)


def test_unchanged_rows_are_not_copied_and_an_open_frame_outlives_gc(desk):
    frames = [open_table(name, desk.data.root) for name in ("samples", "scores")]
    before = [frame.compute() for frame in frames]
    (first, *rest), drafts = desk.records(), CAPTIONS.count(desk.data.tables)
    desk.write([first | {"url": "https://example.org/moved"}, *rest])
    desk.build()
    assert (SCORES.count(desk.data.tables), CAPTIONS.count(desk.data.tables)) == (len(before[1]), drafts)
    assert desk.command("gc") == 0
    assert all(frame.compute().equals(rows) for frame, rows in zip(frames, before, strict=True))
    assert desk.command("gc", "--grace=0") == 0
    with pytest.raises(JoganicError, match="open_table again"):
        frames[0].compute()
