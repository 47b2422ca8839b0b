"""Each setting and each kind of input, with the exact stages and items that a change to it redoes."""

import shutil

import pytest
import torch
from safetensors.torch import save_file

from pipeline.features.image_encoders import build_resnet
from pipeline.settings import FIELDS
from tasks import Ingest
from tasks.commands.upkeep import status
from tests.building import Desk, assert_same_features, stories
from tests.knowledge_files import write_dump, write_vectors

ANY = object()  # a count that depends on the data
SCORE = {"ScoreCaptions": 8}
DRAFT = {"GenerateCaptions": 8, **SCORE}
TRAIN = {"TrainDecoder": 8, **DRAFT}
JOIN = {"BuildFeatures": 14, "ScoreBaselines": 12}
ENTITIES = {"EmbedEntities": 7, **JOIN, **TRAIN}
PREDICTOR = {"TrainEntityPredictor": ANY, **ENTITIES}
VECTORS = {"TrainWikipedia2Vec": ANY, **PREDICTOR}
IMAGES = {"EncodeImages": 14, **JOIN, **TRAIN}
ARTICLES = {"EncodeArticles": 7, **JOIN, **TRAIN}
INGEST = {"Ingest": 14}  # and the same records come out
DOWNLOAD = {"DownloadImages": 0}
RECORDS = {**INGEST, **DOWNLOAD, "LabelComponents": 0, **JOIN, "GenerateCaptions": 0, **SCORE}
NO_ITEMS = {"EncodeImages": 0, "EncodeArticles": 0, "EmbedEntities": 0}

SETTINGS = {
    "device": ("cpu", {}),
    "engine": ("torch", {}),
    "precision": ("bfloat16", {}),
    "features": ("entities", {}),
    "allow_shrink": (True, {}),
    "cluster": ("tcp://127.0.0.1:1", {}),
    "limit": (100, INGEST),
    "format": ("jsonl", {}),
    "columns": ("caption=caption", INGEST),
    "date_order": ("dmy", INGEST),
    "encoding": ("utf-8", INGEST),
    "keep_credits": (True, INGEST),
    "post_types": ("post,review", INGEST),
    "fetch_pages": ("false", INGEST),
    "api_address": ("http://127.0.0.1:1", INGEST),
    "photo_side": (64, {"DownloadImages": 14, **IMAGES}),
    "download_threads": (2, {}),
    "host_connections": (2, {}),
    "download_timeout": (5, {}),
    "download_attempts": (1, {}),
    "retry_failed": (True, DOWNLOAD),
    "obey_robots": (False, DOWNLOAD),
    "allow_private_hosts": (True, DOWNLOAD),
    "allow_outside_paths": (True, DOWNLOAD),
    "spacy_model": ("en_core_web_lg", {"LabelComponents": 7, **ENTITIES}),
    "predictor_epochs": (9, {"TrainEntityPredictor": ANY}),  # too few paragraphs to train on, so the same layer
    "max_entities": (2, ENTITIES),
    "image_encoder": ("resnet18", IMAGES),
    "image_batch": (3, {}),
    "text_tokens": (512, {**ARTICLES, "EncodeArticles": 5}),  # the other two fit either limit
    "text_layers": ("all", ARTICLES),
    "text_batch": (512, {}),
    "inputs": ("image,text", TRAIN),
    "template_guidance": (False, TRAIN),
    "width": (16, TRAIN),
    "heads": (4, TRAIN),
    "dropout": (0.3, TRAIN),
    "copy_pointer": (False, TRAIN),
    "use_position": (True, {"EncodeArticles": 0, **TRAIN}),  # every article is read to its end already
    "train_components": ("true", TRAIN),
    "epochs": (2, TRAIN),
    "steps": (3, TRAIN),
    "batch_size": (4, TRAIN),
    "learning_rate": (0.01, TRAIN),
    "warmup": (1, {**TRAIN, "GenerateCaptions": 0}),  # likewise with a single step
    "validate_every": (5, {**TRAIN, "GenerateCaptions": 0}),
    "patience": (2, {**TRAIN, "GenerateCaptions": 0}),
    "warm_start": ("tiny", TRAIN),
    "seed": (1, TRAIN),
    "loader_workers": (2, {}),
    "train_processes": (2, {}),
    "run": ("tiny", {}),
    "splits": ("val,test", {"ScoreBaselines": 18, "GenerateCaptions": 4, "ScoreCaptions": 12}),
    "guidance": ("auto", {"GenerateCaptions": 0, "ScoreCaptions": 4}),
    "beam_size": (2, DRAFT),
    "max_caption_tokens": (5, DRAFT),
    "candidates": (2, DRAFT),
    "photo_metadata": (True, DRAFT),
    "ignore_position": (True, DRAFT),
    "zero_out": ("image", DRAFT),
    "date_style": ("ap", DRAFT),
    "place_style": ("ap", DRAFT),
    "credit_style": ("({creator})", {}),
    "max_caption_characters": (20, DRAFT),
    "meteor": (True, {"ScoreBaselines": 12, **SCORE}),
    "resamples": (7, {"ScoreBaselines": 12, **SCORE}),
}
# Settings that only the last tasks read, with the tasks whose own fingerprint they change.
LAST = {
    "variants": ("full:1", "Ablation"),
    "seeds": (2, "Ablation"),
    "long_encoder": ("someone/longformer", "Ablation"),
    "report_templates": ("who", "Report"),
    "folds": (3, "CrossValidate"),
    "shares": ("0.5,1", "LearningCurve"),
}
# Settings whose value is a path, or that need another setting. Each has its own test below.
ELSEWHERE = {
    *("data_dir", "preset", "force", "source", "images", "image_weights", "text_encoder", "decoder"),
    *("vision_model", "roster"),
    *("entity_vectors", "wikipedia", "entity_width", "wikipedia_iterations", "wikipedia_articles"),
    *("begin_date", "end_date", "query", "fold", "train_share"),
    *("window", "find_subject", "hide_position", "choice_captions", "image_patches"),  # see tests/pipeline/settings
}


def check(done, expected):
    assert {stage: ANY if expected.get(stage) is ANY else count for stage, count in done.items()} == expected


def test_every_setting_is_classified():
    assert SETTINGS.keys() | LAST.keys() | ELSEWHERE == FIELDS.keys()


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_redoes_exactly_what_depends_on_it(desk, name, monkeypatch):
    if name == "meteor":  # Java takes long to start, and has tests of its own
        monkeypatch.setattr("pipeline.scoring.meteor.has_java", lambda: False)
    value, expected = SETTINGS[name]
    before = desk.samples()
    check(desk.build(**{name: value}), expected)
    assert desk.build() == {}, "going back costs nothing"
    assert desk.samples() == before


@pytest.mark.parametrize("name", LAST)
def test_a_setting_of_the_last_tasks_makes_only_its_own_stale(_built_desk, name):
    value, expected = LAST[name]
    usual = {"variants": "full,joganic", "seeds": 1}
    changed = {
        task
        for task in ("ScoreCaptions", "Ablation", "Report", "CrossValidate", "LearningCurve")
        if _built_desk.task(task, **usual).lineage != _built_desk.task(task, **usual | {name: value}).lineage
    }
    assert changed == {expected}


def test_each_request_to_the_api_is_an_import_of_its_own(tmp_path):
    asked = {"source": "nyt-api", "data_dir": tmp_path, "begin_date": "2020-01-02", "end_date": "2020-01-03"}
    changes = [{}, {"begin_date": "2020-01-01"}, {"end_date": "2020-01-04"}, {"query": "ferry"}]
    assert len({Ingest(**asked | change).recipe().fingerprint for change in changes}) == len(changes)


def test_positions_have_an_article_that_was_cut_read_to_its_end(desk):
    records = desk.records()
    desk.write([{**row, "article": row["article"] * 3} for row in records[:2]] + records[2:])
    desk.build("EncodeArticles")
    assert desk.build("EncodeArticles", use_position=True) == {"EncodeArticles": 1}


def test_encoders_and_decoders(desk, bart, tmp_path):
    check(desk.build(text_encoder=bart), ARTICLES)
    check(desk.build(text_encoder=bart, decoder="bart"), TRAIN)
    check(desk.build(text_encoder=shutil.copytree(bart, tmp_path / "moved")), {"EncodeArticles": 0})
    for seed in range(2):  # the second time, other weights under the same name
        torch.manual_seed(seed)
        save_file(build_resnet("tiny").state_dict(), tmp_path / "photo.safetensors")
        check(desk.build(image_weights=tmp_path / "photo.safetensors"), IMAGES)
    check(desk.build(entity_vectors=write_vectors(tmp_path / "other.txt", width=8)), VECTORS)


def test_a_dump_its_settings_and_forcing_it(desk, tmp_path):
    dump = {"entity_vectors": "", "wikipedia": write_dump(tmp_path / "dump.bz2")}
    check(desk.build(**dump), VECTORS)
    check(desk.build(**dump, predictor_epochs=3), PREDICTOR)
    check(desk.build(**dump, force="TrainWikipedia2Vec"), VECTORS)
    for name in ("entity_width", "wikipedia_iterations", "wikipedia_articles"):
        stale = {each.stage: each.reasons for each in status(desk.task(**dump, **{name: 20})) if not each.fresh}
        assert stale.keys() == VECTORS.keys()
        assert stale["TrainWikipedia2Vec"][0].startswith("--" + name.replace("_", "-"))


@pytest.mark.parametrize(
    ("stage", "expected"),
    [("Ingest", INGEST), ("EncodeImages", IMAGES), ("EncodeArticles", ARTICLES), ("EmbedEntities", ENTITIES)],
)
def test_what_depends_on_a_forced_stage_follows_in_a_later_build(desk, stage, expected):
    check(desk.build(stage, force=stage) | desk.build(), expected)


def test_a_preset_is_only_defaults(desk):
    flat = desk.task().settings.flat()
    assert desk.build(**{**flat, "preset": "base"}) == {}


def test_reordering_renaming_and_moving_encode_nothing(desk, tmp_path):
    desk.write(desk.records()[::-1])
    check(desk.build(), INGEST)
    check(desk.build(source=desk.source.rename(desk.source.with_name("renamed.jsonl"))), INGEST)
    moved = Desk(desk.folder.rename(tmp_path / "moved"), desk.vectors)
    done = moved.build(source=moved.source.with_name("renamed.jsonl"))
    assert done.keys() <= {"Ingest", "DownloadImages", "BuildFeatures", "ScoreBaselines", *DRAFT}
    assert not done.get("GenerateCaptions")
    photos = shutil.copytree(moved.source.parent, tmp_path / "photos")
    assert not moved.build(source=moved.source.with_name("renamed.jsonl"), images=photos).keys() & NO_ITEMS.keys()


@pytest.mark.parametrize(("row", "more"), [(-1, {"GenerateCaptions": 0}), (0, TRAIN)])
def test_editing_a_caption_encodes_nothing(desk, row, more):
    records = desk.records()
    records[row]["caption"] += " Again."
    desk.write(records)
    check(desk.build(), RECORDS | more)


def test_editing_an_article_costs_that_article(desk):
    records = desk.records()
    for record in records[-2:]:
        record["article"] += "\nThe council meets again in May."
    desk.write(records)
    once = {"LabelComponents": 1, "EncodeArticles": 1, "EmbedEntities": 1}
    check(desk.build(), {**RECORDS, **once, "GenerateCaptions": 4})


def test_a_photo_replaced_or_recovered_is_noticed(desk):
    photo = desk.source.parent / desk.records()[-1]["image"]
    after = {"DownloadImages": 1, "EncodeImages": 1, **JOIN, "GenerateCaptions": 2, **SCORE}
    photo.unlink()
    assert desk.build()["BuildFeatures"] == 13
    shutil.copyfile(desk.source.parent / stories(1, 30)[0]["image"], photo)
    check(desk.build(), after)
    shutil.copyfile(desk.source.parent / stories(1, 31)[0]["image"], photo)
    check(desk.build(), after)


def test_new_articles_cost_only_themselves_and_equal_a_build_from_nothing(desk, tmp_path):
    desk.write(desk.records() + [{**record, "split": "test"} for record in stories(1, 20)])
    photos, articles = ("DownloadImages", "EncodeImages"), ("LabelComponents", "EncodeArticles", "EmbedEntities")
    expected = {"Ingest": 16, "BuildFeatures": 16} | dict.fromkeys(photos, 2) | dict.fromkeys(articles, 1)
    check(desk.build("BuildFeatures"), expected)
    fresh = Desk(tmp_path / "fresh").furnish()
    fresh.write(desk.records())
    fresh.build("BuildFeatures")
    assert_same_features(desk.features(), fresh.features())


def test_an_unchanged_source_is_not_read(desk, monkeypatch):
    monkeypatch.setattr("tasks.ingest.ingest", None)
    assert desk.build() == {}
    assert all(each.fresh for each in status(desk.task()))


def test_a_subset_shares_its_features_with_the_whole(desk):
    done = desk.build("BuildFeatures", limit=3)
    assert done["BuildFeatures"] == 6
    assert {stage: done[stage] for stage in NO_ITEMS} == NO_ITEMS


def test_a_vision_model_describes_each_photo_once_and_trains_nothing(desk, vision_model):
    check(desk.build(vision_model=vision_model), {"DescribePhotos": 6, **JOIN, **DRAFT})
    assert desk.build(vision_model=vision_model) == {}
    done = desk.build("GenerateCaptions", vision_model=vision_model, splits="train", guidance="auto")
    assert (done["DescribePhotos"], done["GenerateCaptions"]) == (8, 8) and "TrainDecoder" not in done


def test_a_changed_roster_is_drafted_with(desk, tmp_path):
    roster = tmp_path / "roster.csv"
    for title in ("Captain", "Admiral"):
        roster.write_text(f"name,title\nZed Quill,{title}\n")
        assert desk.build(roster=roster)["GenerateCaptions"] == 8
