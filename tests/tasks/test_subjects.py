"""`newsroom` from end to end, with minute encoders."""

import json

import pytest
import torch
from safetensors.torch import load_file

from pipeline.captioner import Captioner
from pipeline.drafting.chooser import Chooser
from pipeline.labels import load_spacy
from tests.building import Desk, stories
from warehouse.errors import JoganicError
from warehouse.tables.schemas import CAPTIONS
from warehouse.trained.names import find_run
from warehouse.trained.runs import RunFolder


@pytest.fixture(scope="module")
def _trained(tmp_path_factory, bart, siglip):
    desk = Desk(tmp_path_factory.mktemp("subjects")).furnish()
    desk.write(stories(21))
    options = {"preset": "newsroom", "text_encoder": bart, "image_encoder": "siglip", "image_weights": siglip}
    options |= {
        "inputs": "image,text",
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
    desk.write(stories(21))
    return desk, options


def run_of(desk, options):
    return RunFolder(desk.task("TrainDecoder", **options).result.folder)


def test_it_learns_to_choose_from_captions_that_its_decoder_has_not_seen(trained):
    desk, options = trained
    desk.build(**options)
    run, rows = run_of(desk, options), list(CAPTIONS.read(desk.task(**options).result.folder))
    assert Chooser.load(run).photos == 6 + 24 // 4 and not (run.path / "without-fold").exists()
    assert run.card.captions == 24
    assert all(json.loads(row.people) for row in rows) and len(rows) == 12
    # Four steps teach the decoder nothing, and the confidence must have learned that.
    assert max(row.cider for row in rows) < 50 and max(row.confidence for row in rows) < 0.25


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


def test_an_export_drafts_a_lone_photo_as_the_build_does(trained, tmp_path):
    desk, options = trained
    *others, _, record = desk.records()
    desk.write([*others, record])
    desk.build("GenerateCaptions", **options)
    (row,) = (
        each
        for each in CAPTIONS.read(desk.task("GenerateCaptions", **options).result.folder)
        if each.sample_id == record["id"]
    )
    assert desk.command("export", run_of(desk, options).name, tmp_path / "run") == 0
    captioner = Captioner(tmp_path / "run", max_caption_tokens=12, precision="float32")
    story = {"article": record["article"], "headline": record["headline"], "position": record["position"]}
    (draft,) = captioner(desk.source.parent / record["image"], **story)
    assert (draft.caption, draft.confidence) == (row.caption, pytest.approx(row.confidence, abs=1e-3))
    assert captioner(None, **story, who="Mia Reed")[0].caption.startswith("Mia Reed")
    with pytest.raises(JoganicError, match="--date takes"):
        captioner(None, **story, date="Tuesday")


def test_a_run_with_another_image_encoder_and_no_subjects_is_a_warm_start(trained):
    desk, options = trained
    earlier = {"image_encoder": "tiny", "image_weights": "random", "find_subject": False}
    desk.build("TrainDecoder", **options | earlier)
    start, later = find_run(desk.data, "newsroom"), options | {"learning_rate": 0, "choice_captions": 0}
    desk.build("TrainDecoder", **later, warm_start=start.name)
    theirs, ours = load_file(start.weights), load_file(find_run(desk.data, "newsroom").weights)
    assert torch.equal(ours["mark_bias.weight"][:64], theirs["mark_bias.weight"]) and theirs["mark_bias.weight"].any()
    assert torch.equal(ours["pretrained.layers.0.fc1.weight"], theirs["pretrained.layers.0.fc1.weight"])
