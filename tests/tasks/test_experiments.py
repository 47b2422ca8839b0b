"""Folds and learning curves."""

import json

import pytest

from pipeline.features.build import divided
from pipeline.settings.experiments import DivisionSettings
from warehouse.tables.schemas import EXPERIMENTS


def division(desk, **settings):
    return divided(desk.task("Ingest").result.folder, DivisionSettings(**settings))


def points(desk):
    return [(x.system, x.trained_on, x.samples) for x in EXPERIMENTS.read(desk.data.tables) if x.metric == "cider"]


def test_each_caption_is_tested_once_and_an_article_stays_whole(desk):
    records = desk.records()
    twin = {**records[0], "id": "twin", "article_id": "another", "caption": "The same text, under another id."}
    desk.write([*records, twin])
    desk.build("Ingest")
    folds = [division(desk, fold=f"{fold}/3") for fold in (1, 2, 3)]
    assert all([fold[row["id"]] for fold in folds].count("test") == 1 for row in desk.records())
    for fold in folds:
        assert len({(row["article"], fold[row["id"]]) for row in desk.records()}) == 7


def test_shares_are_nested_and_keep_the_test(desk):
    quarter, half = (division(desk, train_share=share) for share in (0.25, 0.5))
    assert quarter.items() < half.items()
    assert [[*each.values()].count(split) for each in (quarter, half) for split in ("train", "test")] == [2, 4, 4, 4]


def test_folds_reuse_the_cache_and_displace_nothing(desk):
    samples, run = desk.samples(), desk.task("TrainDecoder").result.details.run
    done = desk.build("CrossValidate", folds=2)
    assert "TrainDecoder" in done and not {"EncodeImages", "EncodeArticles", "LabelComponents"} & done.keys()
    assert {("tiny", 7, 14), ("headline", 0, 14)} < set(points(desk))
    assert desk.samples() == samples and desk.task("GenerateCaptions", run="tiny").trained.name == run
    assert desk.build("CrossValidate", folds=2) == {}
    assert "too few for --folds 9" in desk.failure("BuildFeatures", fold="1/9")


def test_the_report_shows_the_learning_curve(desk):
    desk.build("LearningCurve", shares="0.5,1")
    assert [point for point in points(desk) if point[0] == "tiny"] == [("tiny", 6, 4), ("tiny", 10, 4)]
    desk.build("Report", report_templates="")
    page = desk.task("Report").document
    assert "How many captions are needed?" in page.read_text()
    assert {x["trained_on"] for x in json.loads(page.with_suffix(".json").read_text())["learning_curve"]} == {0, 6, 10}


@pytest.mark.parametrize("task", ["CrossValidate", "LearningCurve"])
def test_a_warm_start_that_knows_the_captions_is_refused(desk, task):
    before = desk.executions()
    assert "was trained on 4 of this source's articles" in desk.failure(task, warm_start="tiny")
    assert "TrainDecoder" not in {row.stage for row in desk.executions() - before}
