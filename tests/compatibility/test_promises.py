"""Programs written against a release keep working, and its data keeps opening."""

import dataclasses
import json
import tarfile
from contextlib import suppress
from pathlib import Path

import dask.dataframe as dd
import pytest

from pipeline.settings import FIELDS
from pipeline.training.loop import Trainer
from tests.building import Desk, EditedSource
from tests.compatibility.freeze import (
    BUILDS,
    NEWSROOM,
    PAPER,
    SUBJECTS,
    WITNESSED,
    drafted,
    drafts_with_log_probs,
    inventory,
)
from warehouse.frames import open_features, open_table
from warehouse.hashing import digest_file, stamp
from warehouse.tables.schemas import CAPTIONS, CURVES, TABLES
from warehouse.trained.names import find_run, run_names
from warehouse.trained.runs import RunFolder
from warehouse.upkeep.upgrade import needs_upgrade, upgrade

COSTLY = ("LabelComponents", "EncodeImages", "EncodeArticles", "EmbedEntities", "EncodePassages", "TrainDecoder")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpacked(name):
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        return Desk(tmp_path), json.loads(Path("expected.json").read_text())

    return unpacked


def test_a_released_paper_decoder_opens_whole(unpack):
    desk, expected = unpack("version-1")
    assert desk.command("verify", "--dry-run") == 0
    assert {name: len(open_table(name).compute()) for name in expected["rows"]} == expected["rows"]
    assert len(open_table("articles")) == 7 and len(open_table("builds", build="current")) == 1
    assert len(dict(open_features("images"))) == expected["rows"]["samples"]
    for run in ("exported", "tiny"):
        draft = drafted(desk, run)
        assert draft.caption == expected["caption"]
        assert draft.confidence == pytest.approx(expected["confidence"], abs=0.02)
    assert not desk.data.catalog.exists(), "reading upgrades nothing, so a read-only snapshot opens too"
    for options in ({"run": "tiny"}, PAPER):
        done = desk.build("Report", **options)
        assert not any(done.get(stage) for stage in COSTLY)
    assert len(desk.features(run="tiny")) == expected["rows"]["samples"]
    assert desk.command("gc", "--grace=0") == 0
    (photos,) = desk.data.stores("photos")
    assert len(photos) == 2 * expected["rows"]["downloads"], "each photo is stored once, with its receipt"


def assert_drafts_as_frozen(desk, expected, photos, least_greedy):
    pairs = list(zip(drafts_with_log_probs(desk, "exported", photos), expected["drafts"], strict=True))
    # Another processor rounds differently, which may tip a near tie. A misread input changes most drafts.
    same = [(ours, theirs) for ours, theirs in pairs if ours["greedy"] == theirs["greedy"]]
    assert len(pairs) == 2 * photos and len(same) >= least_greedy
    assert [ours["log_prob"] for ours, _ in same] == pytest.approx([each["log_prob"] for _, each in same], abs=2e-3)


def test_a_released_newsroom_run_drafts_as_it_did(unpack):
    desk, expected = unpack("version-1-newsroom")
    assert_drafts_as_frozen(desk, expected, photos=14, least_greedy=26)
    assert drafted(desk, "newsroom") == drafted(desk, "exported")


def test_a_released_run_that_finds_subjects_opens_whole_and_drafts_as_it_did(unpack):
    desk, expected = unpack("version-2")
    assert desk.command("verify") == 0
    assert {name: TABLES[name].count(desk.data.tables) for name in expected["rows"]} == expected["rows"]
    assert_drafts_as_frozen(desk, expected, photos=7, least_greedy=12)
    done = desk.build("Report", **SUBJECTS)
    assert not any(done.get(stage) for stage in COSTLY)


def test_a_released_directory_with_two_sources_and_a_takedown_opens_whole(unpack):
    desk, expected = unpack("version-3")
    assert desk.command("verify") == 0
    assert inventory(desk) == {name: expected[name] for name in ("rows", "runs", "items")}
    assert_drafts_as_frozen(desk, expected, photos=7, least_greedy=12)
    assert desk.command("gc", "--grace=0") == 0
    for task, source in (("BuildFeatures", desk.source.with_name("other.jsonl")), ("Report", desk.source)):
        done = desk.build(task, **WITNESSED, source=source)
        assert not any(done.get(stage) for stage in (*COSTLY, "DownloadImages", "DescribePhotos"))
    assert expected["forgotten"] not in {sample.article_id for sample in desk.samples().values()}
    assert run_names(desk.data) == [find_run(desk.data, "favourite").name, "favourite"]


def test_a_plain_build_on_released_data_trains_and_encodes_nothing(unpack):
    desk, expected = unpack("version-1-newsroom")
    for (name, options), folders in reversed(list(zip(BUILDS, expected["outputs"], strict=True))):
        done = desk.build(name, **options)
        assert {stage: done[stage] for stage in COSTLY if done.get(stage)} == {}
        assert desk.task("TrainDecoder", **options).result.folder.name == folders["TrainDecoder"]
    assert desk.build("TrainDecoder", **NEWSROOM) == {}
    assert len(dd.read_parquet("data/tables/articles")) == 7
    assert dd.read_parquet("data/tables/builds").current.sum().compute() == 1


def contents(desk):
    """Return every item, run and row of a directory."""
    items = {(store.name, key): bytes(store[key.decode()]) for store in desk.data.stores() for key in store.all_keys}
    runs = {name: digest_file(find_run(desk.data, name).weights) for name in run_names(desk.data)}
    rows = {name: sorted(map(repr, open_table(name).compute().values.tolist())) for name in TABLES}
    return items, runs, rows


@pytest.mark.parametrize("fixture", ["version-1-newsroom", "version-2"])
def test_the_upgrade_can_be_killed_and_runs_once_and_keeps_everything(unpack, fixture, monkeypatch, caplog):
    desk, _ = unpack(fixture)
    before = contents(desk)
    real_replace = Path.replace

    def replace_until_killed(path, target):
        if next(writes_left, None) is None:
            raise KeyboardInterrupt
        return real_replace(path, target)

    kills = 0
    while needs_upgrade(desk.data):
        writes_left = iter(range(3 * kills + 1))
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", replace_until_killed)
            upgrade(desk.data)
        kills += 1
    assert kills > 5 and "Shards whose items were given checksums" in caplog.text
    assert contents(desk) == before
    samples = dd.read_parquet("data/tables/samples")
    assert (samples.who.dtype, samples.date.dtype) == ("boolean", "datetime64[ms]") and len(samples[samples.who]) > 0
    assert all(listing.item_checksums.all() for store in desk.data.stores() for listing in store.listings())
    assert all(checksum for output in desk.data.outputs() for checksum in output.checksums().values())
    caplog.clear()
    assert desk.command("verify") == desk.command("gc") == 0 and "Upgrading" not in caplog.text
    assert contents(desk)[1] == before[1]


def test_a_photo_that_was_damaged_before_the_upgrade_is_the_only_one_lost(unpack):
    desk, _ = unpack("version-1")
    (shard,) = desk.data.items.glob("photos/*/*.lmdb")
    content = bytearray(shard.read_bytes())
    content[content.index(b"JFIF") + 500] ^= 1
    shard.write_bytes(content)
    assert desk.command("verify") == 1
    samples = desk.samples().values()
    (photos,) = desk.data.stores("photos")
    assert [sample.download_key in photos for sample in samples].count(False) == 1
    assert desk.build("BuildFeatures", **PAPER)["EncodeImages"] == 1


def test_vectors_that_were_known_by_their_files_stamp_are_known_by_its_content(unpack):
    desk, _ = unpack("version-1")
    (vectors,) = desk.data.outputs("TrainWikipedia2Vec")
    recipe = vectors.recipe.with_inputs(
        {"vectors": f"{desk.vectors.name} {stamp(desk.vectors)}"}
    )  # Unpacking moved it.
    vectors.withdraw()
    dataclasses.replace(vectors, recipe=recipe).write_manifest(desk.data.slot(recipe).manifest)
    assert desk.build("TrainWikipedia2Vec") == {}
    desk.vectors.touch()
    assert desk.build("TrainWikipedia2Vec") == {} and desk.command("verify") == 0


def test_a_released_run_that_reads_only_text_is_found_without_the_other_features(unpack):
    desk, _ = unpack("version-1-newsroom")
    assert not {"EncodeImages", "EmbedEntities", "TrainDecoder"} & desk.build("TrainDecoder", **BUILDS[0][1]).keys()


def test_a_setting_added_since_the_release_says_what_came_before(unpack):
    unpack("version-1-newsroom")
    released = RunFolder(Path("exported")).card.settings
    added = [field for name, field in FIELDS.items() if name not in released and field.metadata["fingerprinted"]]
    assert added and [field.name for field in added if field.metadata["before"] is None] == []


def test_released_rows_of_runs_are_migrated(unpack):
    desk, expected = unpack("version-1-newsroom")
    run = RunFolder(Path("exported")).name
    wanted = {
        run: [run, "{}"],
        f"{run}+beam_size=2+candidates=0": [run, '{"beam_size": 2, "candidates": 0}'],
        "lead": ["", ""],
    }

    def migrated(frame):
        rows = frame.compute().set_index("run")[["trained_run", "decoding"]].fillna("")
        return len(rows), {name: list(rows.loc[name]) for name in wanted}

    assert migrated(open_table("runs")) == (expected["rows"]["runs"], wanted)
    desk.build("Ingest", **NEWSROOM)
    assert migrated(dd.read_parquet("data/tables/runs")) == (expected["rows"]["runs"], wanted)


def test_a_later_release_adds_settings_and_columns_and_nothing_is_redone_or_lost(unpack, tmp_path):
    desk, _ = unpack("version-1-newsroom")
    desk.build(**NEWSROOM)  # takes in the unpacked files' new paths and times
    before, captions = desk.executions(), sorted((row.run, row.caption) for row in CAPTIONS.read(desk.data.tables))
    source = EditedSource(tmp_path / "later")
    for path, line, name in [
        ("training", "    inputs: str", "new_part"),
        ("training", "    epochs: float", "new_schedule"),
        ("features", "    image_batch: int", "new_crop"),
        ("drafting", "    beam_size: int", "new_search"),
    ]:
        source.replace(
            f"pipeline/settings/{path}.py", line, f'    {name}: bool = setting(False, "", before=False)\n{line}'
        )
    column = '    new: Annotated[str | None, "", ADDED] = None\n'
    for line in ("    unchosen: ", "    photo_place: "):
        source.replace("warehouse/tables/schemas.py", line, column + line)
    source.run(
        f"""
        options = {desk.options(**NEWSROOM)!r}
        assert luigi.build([tasks.ScoreCaptions(**options)], local_scheduler=True)
        assert luigi.build([tasks.ScoreCaptions(**options, splits="val")], local_scheduler=True)
        assert tasks.ScoreCaptions(**options).complete()
        assert not tasks.TrainDecoder(**options, new_part=True).built()
        """,
        cwd=tmp_path,
    )
    assert sorted(row.stage for row in desk.executions() - before) == [
        "GenerateCaptions",
        "ScoreBaselines",
        "ScoreCaptions",
    ]
    found, samples = (dd.read_parquet(desk.data.tables / name).compute() for name in ("captions", "samples"))
    assert sorted(map(tuple, found[found.split == "test"][["run", "caption"]].values)) == captions
    assert set(found.split) == {"val", "test"} and found.new.isna().all() and samples.new.isna().sum() == 14


def test_newsroom_learns_along_the_released_loss_curve(unpack, monkeypatch):
    """The same features, seed and schedule give the same losses.

    From step 18 the first release's own curve differs between processors, so the steps before it are compared.
    """
    desk, _ = unpack("version-1-newsroom")
    released = {row.step: row.value for row in CURVES.read(Path("exported")) if row.name == "train_loss"}
    ours, real_step = {}, Trainer.step

    def step(trainer, batch):
        real_step(trainer, batch)
        ours.update({at: value for at, name, value in trainer.history.curve if name == "train_loss"})
        if trainer.history.step == 40:
            raise KeyboardInterrupt

    desk.build("BuildFeatures", **NEWSROOM)
    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(KeyboardInterrupt):
        desk.task("TrainDecoder", **NEWSROOM, force="TrainDecoder").run()
    assert len(ours) == 20 and ours[40] < 0.7 * ours[2]
    assert [ours[at] for at in range(2, 18, 2)] == pytest.approx([released[at] for at in range(2, 18, 2)], rel=0.003)
