"""Which features a build computes, and adding one."""

import re
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from pipeline.captioner import Captioner, GivenPhoto, caption
from pipeline.disk_estimates import TRAINING_COPIES
from pipeline.features.registry import FEATURES
from pipeline.photos.prepare import prepare_photo
from pipeline.reading.story import read_story
from tasks.commands.upkeep import status
from tasks.engine.stage import graph
from tests.building import Desk, EditedSource, assert_same_features, stories
from warehouse.errors import JoganicError
from warehouse.tables.schemas import ENTITIES
from warehouse.trained.names import find_run

ROOT = Path(__file__).parents[2]
ENCODING = {"EncodeImages", "EncodeArticles", "TrainWikipedia2Vec", "TrainEntityPredictor", "EmbedEntities"}


@pytest.mark.parametrize(("inputs", "encoded"), [("text", {"EncodeArticles"}), ("image", {"EncodeImages"})])
def test_a_run_needs_only_the_features_that_it_reads(tmp_path, inputs, encoded):
    desk = Desk(tmp_path).furnish()
    done = desk.build(inputs=inputs)
    assert {stage for stage in ENCODING if done.get(stage)} == encoded and done["ScoreCaptions"] == 8
    assert {row.in_kb for row in ENTITIES.read(desk.data.tables)} == {None}
    assert (desk.command("export", "tiny", tmp_path / "export"), desk.command("gc"), desk.command("verify")) == (
        0,
        0,
        0,
    )
    assert desk.build(inputs=inputs) == {}
    record = desk.records()[-1]
    story = desk.source.parent / record["image"], record["article"]
    keywords = {"headline": record["headline"], "max_caption_tokens": 12, "precision": "float32"}
    (draft,) = caption(*story, run=tmp_path / "export", best_guess=True, **keywords)
    assert draft.caption == desk.drafts(inputs=inputs)[record["id"], "auto"]

    assert {stage for stage, count in desk.build("BuildFeatures").items() if count} >= ENCODING - encoded - {
        "TrainEntityPredictor"
    }
    assert desk.build(inputs=inputs) == {}
    desk.build()
    assert desk.command("compare", find_run(desk.data, str(tmp_path / "export")).name, "tiny") == 0


@pytest.mark.parametrize("inputs", ["text", "image"])
def test_a_run_that_reads_less_shares_the_build_that_is_there(desk, inputs):
    build = desk.data.current.resolve()
    desk.write(desk.records()[::-1])
    assert desk.build("TrainDecoder", inputs=inputs).keys() == {"Ingest", "TrainDecoder"}
    assert desk.data.current.resolve() == build


def test_a_run_that_reads_only_text_ignores_the_photos_and_gc_keeps_their_features(desk):
    desk.build("TrainDecoder", inputs="text")
    done = desk.build("TrainDecoder", inputs="text", image_encoder="resnet18", photo_side=64)
    assert done.keys() == {"DownloadImages", "BuildFeatures"}
    assert desk.command("gc", "--newest", 0) == 0
    assert desk.build("BuildFeatures") == {}


def test_an_ablations_variants_share_one_build(tmp_path):
    task = Desk(tmp_path).furnish().task("Ablation", inputs="text", variants="text-only,joganic")
    assert sum(each.task_family == "BuildFeatures" for each in graph(task)) == 1


def test_a_vit_trains_drafts_and_is_exported_through_settings_alone(desk, tmp_path):
    assert desk.build(image_encoder="test_vit")["EncodeImages"] == 14
    assert desk.command("export", "tiny", tmp_path / "export") == 0
    assert "`vectors/`" in (tmp_path / "export" / "NOTICE.md").read_text()
    record, captioner = desk.records()[0], Captioner(tmp_path / "export", precision="float32")
    photo = prepare_photo((desk.source.parent / record["image"]).read_bytes())
    (features,) = captioner.features(captioner.read(read_story(record["article"], None)), [GivenPhoto(photo.jpeg)])
    live = features.items["image"].vectors
    assert live.shape == (101, 64)
    assert_same_features({"": [live]}, {"": desk.features(image_encoder="test_vit")[record["id"]][:1]})


def test_the_recipe_for_a_feature(desk, tmp_path):
    """The file and the edit that docs/contributing.md gives, in a copy of the source."""
    (module,) = re.findall(
        r"```python\n(\"\"\"The mean colour.*?)```", (ROOT / "docs" / "contributing.md").read_text(), re.S
    )
    source = EditedSource(tmp_path / "edited")
    (source.folder / "pipeline/features/colours.py").write_text(module)
    source.replace("pipeline/settings/training.py", '"entities")', '"entities", "colours")')
    before, record = desk.executions(), desk.records()[0]
    source.run(f"""
        from pipeline.captioner import Captioner
        from tasks.cli import main

        options = {desk.options(inputs="text,colours")!r}
        assert main(["status", "EncodeColours", *(f"--{{k.replace('_', '-')}}={{v}}" for k, v in options.items())]) == 0
        assert luigi.build([tasks.GenerateCaptions(**options)], local_scheduler=True)
        assert main(["export", "tiny", "export", "--data-dir", str(options["data_dir"])]) == 0
        captioner = Captioner("export")
        assert captioner.run.card.decoder["sources"] == {{"text": 32, "colours": 3}}
        assert captioner({str(desk.source.parent / record["image"])!r}, "The ferry is back.")[0].caption
    """)
    done = {row.stage: row.computed for row in desk.executions() - before}
    assert done == {"EncodeColours": 14, "BuildFeatures": 14, "TrainDecoder": 8, "GenerateCaptions": 8}


def test_disk_estimates_are_near_what_is_stored(tmp_path):
    desk = Desk(tmp_path).furnish()
    desk.write(stories(30))
    options = {"image_encoder": "resnet18"}
    estimated = {each.stage: each.room for each in status(desk.task("TrainDecoder", **options))}
    desk.build("TrainDecoder", **options)
    for name in ("image", "text"):
        stored = sum(path.stat().st_size for path in (desk.data.items / FEATURES[name].item_kind).rglob("*.*"))
        assert estimated[FEATURES[name].task] == pytest.approx(stored, rel=0.15)
    assert estimated["TrainDecoder"] / TRAINING_COPIES == pytest.approx(
        find_run(desk.data, "").weights.stat().st_size, rel=0.25
    )


def test_a_misspelt_architecture_stops_before_any_work(tmp_path):
    with pytest.raises(JoganicError, match="Did you mean 'resnet50'"):
        Desk(tmp_path).task("EncodeImages", source="", image_encoder="resnet5O")


def test_training_needs_no_model_but_the_cache(desk, bart, tmp_path):
    """A model's size is for estimates only."""
    encoder = shutil.copytree(bart, tmp_path / "encoder")
    desk.build("BuildFeatures", text_encoder=encoder)
    with patch("pipeline.features.text.model_config", side_effect=JoganicError("offline")):
        assert [each.room for each in status(desk.task("TrainDecoder", text_encoder=encoder)) if not each.fresh] == [
            None
        ]
        assert desk.build("Ablation", text_encoder=encoder, variants="full:1")["TrainDecoder"] == 8
