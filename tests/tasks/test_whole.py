"""The pipeline from end to end."""

import subprocess
import sys
from unittest.mock import Mock

import dask.dataframe as dd
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from pipeline.captioner import Captioner, GivenPhoto
from pipeline.features.image_encoders import ImageEncoder
from pipeline.features.text_encoder import TextEncoder
from pipeline.photos.prepare import prepare_photo
from pipeline.reading.story import read_story
from pipeline.training import loop
from tests.building import Desk, assert_same_features
from warehouse.errors import JoganicError
from warehouse.formats import Format
from warehouse.tables.schemas import CAPTIONS, SCORES, TABLES
from warehouse.trained.runs import RunFolder

INTERFACE = {
    "samples": "build sample_id article_id split date image headline article_tokens caption "
    "who when where misc context",
    "rejects": "sample_id stage reason",
    "entities": "article_id text label in_kb",
    "captions": "run build sample_id article_id split guidance caption reference cider rouge_l alpha_who",
    "scores": "run split guidance metric value",
    "runs": "run build preset settings versions",
    "stages": "stage started seconds computed reused rejected",
}


def luigi_command(*arguments, cwd):
    command = [sys.executable, "-m", "luigi", "--module", "tasks", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def weights(desk, **changes):
    return load_file(RunFolder(desk.task("TrainDecoder", **changes).result.folder).weights)


def test_plain_dask_reads_every_table(desk):
    desk.build("Ablation", variants="full:1")
    desk.build("CrossValidate", folds=2)
    frames = {name: dd.read_parquet(desk.data.tables / name).compute() for name in TABLES}
    for name, columns in INTERFACE.items():
        assert set(columns.split()) <= set(frames[name].columns)
    assert len(frames["samples"]) == 14
    drafts = frames["captions"][frames["captions"].run.str.startswith("tiny")]
    drafts = drafts[drafts.build == frames["samples"].build.iloc[0]]
    assert drafts.guidance.value_counts().to_dict() == {"auto": 4, "oracle": 4}
    assert drafts.cider.notna().all()
    assert {"headline"} < set(frames["scores"].run) <= set(frames["runs"].run)


def test_the_command_runs_nothing_twice_and_fails_loudly(desk, tmp_path):
    before, again = desk.executions(), luigi_command("ScoreCaptions", *desk.flags(), cwd=tmp_path)
    assert (again.returncode, desk.executions()) == (0, before)
    assert "Did not run any tasks" in again.stderr

    misspelt = luigi_command("BuildFeatures", "--preset", "newsrom", cwd=tmp_path)
    desk.write([{**record, "image": "gone/" + record["image"]} for record in desk.records()])
    no_photos = luigi_command("DownloadImages", *desk.flags(), cwd=tmp_path)
    for failed, words in ((misspelt, "Did you mean 'newsroom'"), (no_photos, str(desk.source.parent / "gone"))):
        assert failed.returncode and words in failed.stderr and "Traceback" not in failed.stderr


def test_scheduling_loads_no_heavy_library():
    slow = {"torch", "spacy", "transformers", "gensim", "dask", "scipy.optimize", "scipy.special"}
    code = f"import sys, tasks.cli; print(*{slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_cached_features_equal_live_ones(desk):
    captioner, live = Captioner(data_dir=desk.data.root, precision="float32"), {}
    for record in desk.records():
        photo = prepare_photo((desk.source.parent / record["image"]).read_bytes())
        story = captioner.read(read_story(record["article"], record["headline"]))
        (found,) = captioner.features(story, [GivenPhoto(photo.jpeg, position=0)])
        live[record["id"]] = [item.vectors for item in found.items.values()]
    assert_same_features(live, desk.features())


def test_training_and_generating_load_no_encoder(desk, monkeypatch):
    for encoder in (TextEncoder, ImageEncoder):
        monkeypatch.setattr(encoder, "__init__", None)
    assert desk.build(seed=1).keys() == {"TrainDecoder", "GenerateCaptions", "ScoreCaptions"}


@pytest.mark.parametrize("replacement", ["Zed Quill visited Oslo on Monday.", None])
def test_test_captions_reach_no_feature_and_no_auto_draft(desk, tmp_path, replacement):
    other = Desk(tmp_path / "other").furnish()
    other.write([{**row, "caption": replacement} if row["split"] == "test" else row for row in desk.records()])
    for each in (desk, other):
        each.build("GenerateCaptions", guidance="auto", candidates=3)
    assert_same_features(other.features(), desk.features())
    torch.testing.assert_close(weights(other), weights(desk), atol=0, rtol=0)
    assert other.drafts(guidance="auto", candidates=3) == desk.drafts(guidance="auto", candidates=3)


def test_resumed_training_equals_unbroken_training(desk, monkeypatch):
    options = {"steps": 7, "batch_size": 3}
    desk.build("TrainDecoder", **options)
    unbroken, real_step, steps = weights(desk, **options), loop.Trainer.step, []
    desk.task("TrainDecoder", **options).slot().manifest.unlink()

    def step(trainer, batch):
        steps.append(trainer.history.step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        real_step(trainer, batch)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Trainer, "step", step)
    with pytest.raises(KeyboardInterrupt):
        desk.task("TrainDecoder", **options).run()
    desk.build("TrainDecoder", **options)
    assert steps == [0, 1, 2, 3, 4, 4, 5, 6]
    torch.testing.assert_close(weights(desk, **options), unbroken, atol=0, rtol=0)


def test_training_resumes_in_another_precision_and_outlasts_a_validation_that_is_not_a_number(desk, monkeypatch):
    options, losses = {"steps": 3, "validate_every": 1}, [float("nan"), KeyboardInterrupt(), 2.0, 3.0]
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Trainer, "validation_loss", Mock(side_effect=losses))
    with pytest.raises(KeyboardInterrupt):
        desk.task("TrainDecoder", **options).run()
    desk.build("TrainDecoder", **options, precision="float16")
    assert desk.task("TrainDecoder", **options).result.figures["best_step"] == 2


def test_two_training_processes_equal_one(desk):
    options = {"steps": 4, "batch_size": 4, "dropout": 0, "train_components": "true"}
    desk.build("TrainDecoder", **options)
    single = weights(desk, **options)
    assert "TrainDecoder" in desk.build("TrainDecoder", force="TrainDecoder", train_processes=2, **options)
    torch.testing.assert_close(weights(desk, **options), single, atol=2e-4, rtol=0)


def test_bart_warm_starts_from_records_without_photos(desk, bart):
    options, records = {"decoder": "bart", "text_encoder": bart, "use_position": True}, desk.records()
    desk.write([{**row, "image": None, "position": None, "split": "train"} for row in records])
    desk.build("TrainDecoder", allow_shrink=True, **options)
    first = weights(desk, **options)
    start = desk.task("TrainDecoder", **options).result.details.run
    desk.write(records)
    options |= {"warm_start": start, "learning_rate": 0}
    desk.build(**options)
    torch.testing.assert_close(weights(desk, **options), first)
    assert {score.seen_in_training for score in SCORES.read(desk.task(**options).result.folder)} == {4}


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "text"},
        {"inputs": "image", "use_position": True},
        {"template_guidance": False},
        {"beam_size": 3, "zero_out": "text"},
        {"precision": "bfloat16", "seed": 5},
    ],
)
def test_variants_reach_scores(desk, options):
    desk.build(guidance="When+who", **options)
    rows = list(CAPTIONS.read(desk.task(guidance="When+who", **options).result.folder))
    assert [(row.guidance, row.cider is None) for row in rows] == [("who+when", False)] * 4


def test_an_unknown_format_version_is_refused(desk):
    part = CAPTIONS.parts(desk.data.tables)[0]
    pq.write_table(pq.read_table(part).replace_schema_metadata({"joganic_format": "99"}), part)
    with pytest.raises(JoganicError, match="format version 99"):
        list(CAPTIONS.read_part(part))
    for path in (next(desk.data.items.glob("image_features/*/*.json")), desk.task("Ingest").slot().manifest):
        Format("later", {98: dict}, sealed=True).write(path, {})
        with pytest.raises(JoganicError, match="format version 99"):
            desk.features()


@pytest.mark.gpu
def test_a_build_on_cuda_in_mixed_precision(desk):
    options = {"device": "cuda", "precision": "auto", "candidates": 3}
    assert desk.build(force="EncodeImages,EncodeArticles", **options)["GenerateCaptions"] == 8
    assert desk.task("TrainDecoder", **options).result.figures["hardware"].startswith("cuda")
