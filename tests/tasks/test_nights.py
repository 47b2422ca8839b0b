"""Bad nights: collapses, copies, damage, rollbacks and history."""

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
from warehouse.frames import open_table
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, RUNS, SCORES
from warehouse.trained.names import find_run, run_names


def contents(desk):
    return {path: path.read_bytes() for path in desk.data.root.rglob("[!.]*") if path.is_file()}


def test_after_random_nights_the_tables_are_a_clean_builds(tmp_path):
    events = ["kill", "copy", "damage", "forget", "gc"]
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


def test_a_limit_and_another_source_need_no_override_and_trials_leave_the_archive_to_gc(desk, tmp_path):
    today = desk.source.with_name("today.jsonl")
    shutil.copyfile(desk.source, today)
    desk.build("BuildFeatures", limit=1)
    today.write_text('{"article": "The ferry is back."}\n')
    desk.build("GenerateCaptions", run="tiny", source=today)
    assert desk.command("gc", "--newest=0") == 0
    assert desk.build() == {}
    desk.build("BuildFeatures", source=today)
    assert len(desk.samples()) == 1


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
    "pattern",
    [
        "stages/BuildFeatures/*-*/samples/*",
        "stages/Ingest/*-*/records/*",
        "stages/DownloadImages/*-*/downloads/*",
        "stages/EncodeImages/*.json",
        "stages/TrainDecoder/*-*/tokenizer.json",
        "tables/scores/lead*",
        "items/article_labels/*/*.lmdb",
    ],
)
def test_a_cut_file_gives_a_message_and_verify_has_it_mended(desk, capsys, pattern):
    samples, paths = desk.samples(), list(desk.data.root.glob(pattern))
    for path in paths:
        harm(path, "cut")
    before = contents(desk)
    assert desk.command("verify", "--dry-run") == 1 and contents(desk) == before
    assert str(paths[0]) in capsys.readouterr().out
    message = desk.failure(force="BuildFeatures")
    assert message is None or "joganic verify" in message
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
