"""`newsroom` from end to end, with minute encoders."""

import json

import pytest
import torch
from safetensors.torch import load_file

from pipeline.captioner import Captioner
from pipeline.desk.job import desk as draft_at_the_desk
from pipeline.drafting.chooser import Chooser
from pipeline.labels import load_spacy
from tests.building import Desk, stories
from warehouse.errors import JoganicError
from warehouse.tables.schemas import CAPTIONS, CURVES
from warehouse.trained.names import find_run
from warehouse.trained.runs import RunFolder

RECORDS = [record | {"split": "val"} for record in stories(2)] + stories(19, 2)


@pytest.fixture(scope="module")
def _trained(tmp_path_factory, bart, siglip, vision_model):
    desk = Desk(tmp_path_factory.mktemp("subjects")).furnish()
    desk.write(RECORDS)
    options = {"preset": "newsroom", "text_encoder": bart, "image_encoder": "siglip", "image_weights": siglip}
    options |= {
        "vision_model": vision_model,
        "spacy_model": "en_core_web_sm",
        "meteor": False,
        "steps": 4,
        "guidance": "auto",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load_spacy, "cache_clear", lambda: None)
        desk.build(**options)
    return desk, options


@pytest.fixture
def trained(_trained):
    desk, options = _trained
    desk.write(RECORDS)
    return desk, options


def run_of(desk, options):
    return RunFolder(desk.task("TrainDecoder", **options).result.folder)


def test_it_learns_to_choose_from_captions_that_its_decoder_has_not_seen(trained):
    desk, options = trained
    desk.build(**options)
    run, rows = run_of(desk, options), list(CAPTIONS.read(desk.task(**options).result.folder))
    assert Chooser.load(run).photos == 10
    assert run.card.captions == 20
    assert all(json.loads(row.people) for row in rows) and len(rows) == 12
    # Four steps teach the decoder nothing. The confidence has learned that, and the untrained drafts stand.
    assert Chooser.load(run).confidence["always"] < Chooser().confidence["always"]
    assert all(row.unchosen != row.caption and row.confidence is None for row in rows)


def test_adding_a_photo_redrafts_its_article_and_no_other(trained):
    desk, options = trained
    records = desk.records()
    desk.write([*records, records[-1] | {"id": "new", "image": records[0]["image"]}])
    done = desk.build("GenerateCaptions", **options)
    assert (done["GenerateCaptions"], done["EncodePassages"], done.get("TrainDecoder")) == (3, 0, None)


def test_ignoring_positions_is_the_same_as_having_none(trained):
    desk, options = trained
    desk.build("GenerateCaptions", **options, ignore_position=True)
    ignored = desk.drafts(**options, ignore_position=True)
    desk.write([record | {"position": None} if record["split"] == "test" else record for record in desk.records()])
    desk.build("GenerateCaptions", **options)
    assert desk.drafts(**options) == ignored


def test_the_build_the_command_and_the_desk_agree_on_one_photo(trained, tmp_path):
    desk, options = trained
    *others, _, record = desk.records()
    desk.write([*others, record | {"position": None}])
    desk.build("GenerateCaptions", **options)
    rows = CAPTIONS.read(desk.task("GenerateCaptions", **options).result.folder)
    (row,) = (row for row in rows if row.sample_id == record["id"])
    for_editor = [draft["caption"] for draft in json.loads(row.editor_drafts)]

    assert desk.command("export", run_of(desk, options).name, tmp_path / "run") == 0
    settings = {"data_dir": desk.data.root, "max_caption_tokens": 12, "precision": "float32"}
    captioner = Captioner(tmp_path / "run", **settings)
    photo, article = desk.source.parent / record["image"], tmp_path / "story.txt"
    article.write_text(record["article"], encoding="utf-8")
    (guess,) = captioner(photo, article, headline=record["headline"], best_guess=True)
    assert (guess.caption, guess.confidence) == (row.caption, pytest.approx(row.confidence, abs=1e-3))
    assert captioner(photo, article, headline=record["headline"])[0].caption == for_editor[0]

    given = {"run": tmp_path / "run", "headline": record["headline"]}
    (at_the_desk,) = draft_at_the_desk(article, photo, tmp_path / "out", **given, **settings)
    assert [draft.caption for draft in at_the_desk.drafts][: len(for_editor)] == for_editor

    assert captioner(None, article, who="Mia Reed")[0].caption.startswith("Mia Reed")
    with pytest.raises(JoganicError, match="--date takes"):
        captioner(None, article, date="Tuesday")


def test_it_learns_to_name_whoever_is_beside_the_photo(trained):
    desk, options = trained
    names = ["Maria Lopez", "David Chen", "Sarah Miller"]
    records = []
    for index, record in enumerate(RECORDS):
        people = names[index // 2 % 3 :] + names[: index // 2 % 3]
        article = "\n".join(f"{name} said so." for name in people)
        position = 2 * record["position"]
        records.append(record | {"article": article, "position": position, "caption": people[position]})
    desk.write(records)
    learning = options | {"steps": 40, "validate_every": 5, "learning_rate": 0.003, "choice_captions": 0}
    desk.build("GenerateCaptions", **learning)
    curve = [row.value for row in CURVES.read(run_of(desk, learning).path) if row.name == "val_loss"]
    assert min(curve) < curve[0] / 2
    rows = list(CAPTIONS.read(desk.task("GenerateCaptions", **learning).result.folder))
    assert [json.loads(row.people)[0][0] for row in rows] == [row.reference for row in rows]


def test_a_run_with_another_image_encoder_and_no_subjects_is_a_warm_start(trained):
    desk, options = trained
    earlier = {"image_encoder": "tiny", "image_weights": "random", "find_subject": False}
    desk.build("TrainDecoder", **options | earlier)
    start, later = find_run(desk.data, "newsroom"), options | {"learning_rate": 0, "choice_captions": 0}
    desk.build("TrainDecoder", **later, warm_start=start.name)
    theirs, ours = load_file(start.weights), load_file(find_run(desk.data, "newsroom").weights)
    assert torch.equal(ours["mark_bias.weight"][:64], theirs["mark_bias.weight"]) and theirs["mark_bias.weight"].any()
    assert torch.equal(ours["pretrained.layers.0.fc1.weight"], theirs["pretrained.layers.0.fc1.weight"])
