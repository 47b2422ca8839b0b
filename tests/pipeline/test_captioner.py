"""`joganic caption`, `export` and `compare`, and applying a run to new photos."""

import datetime
import json
import shutil

import pytest
from huggingface_hub import constants

from pipeline.captioner import Captioner, GivenPhoto, Wishes, caption
from pipeline.ingest.normalise import record_of
from pipeline.ingest.source import Entry
from pipeline.photos.prepare import prepare_photo
from pipeline.reading.story import read_story
from pipeline.settings.source import SourceSettings
from tasks.cli import main
from tests.building import Desk, stories
from tests.servers import Handler, reply
from warehouse.errors import JoganicError
from warehouse.tables.schemas import CAPTIONS, SCORES
from warehouse.trained.names import find_run


@pytest.fixture
def story(desk, tmp_path):
    record = desk.records()[-1]
    (tmp_path / "story.txt").write_text(record["article"].replace("\n", "\r\n\r\n"), encoding="utf-16")
    return record, desk.source.parent / record["image"], tmp_path / "story.txt"


def test_one_photo_gets_the_pipelines_draft(desk, story):
    record, photo, article = story
    captioner = Captioner(data_dir=desk.data.root, max_caption_tokens=12, precision="float32")
    (draft,) = captioner(photo, article, headline=record["headline"], position=record["position"], best_guess=True)
    rows = CAPTIONS.read(desk.task("GenerateCaptions").result.folder)
    (row,) = (row for row in rows if (row.sample_id, row.guidance) == (record["id"], "auto"))
    assert (draft.caption, draft.confidence) == (row.caption, pytest.approx(row.confidence, rel=1e-4))
    # A decoder that ignored its input would pass that too.
    for inputs in ((None, article), (photo, "Another story.")):
        (other,) = captioner(*inputs, headline=record["headline"], best_guess=True)
        assert other.confidence != pytest.approx(row.confidence, rel=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "Smith &amp; Sons <em>won</em>.\n[caption id=1]The cup[/caption]\nThey sang.",
        "<p>Smith &amp; Sons <b>won</b>.</p><figure><figcaption>The cup</figcaption></figure><p>They sang.</p>",
        "Smith &amp; Sons won.<br>They  sang.",
    ],
)
def test_an_article_with_markup_is_read_as_a_build_reads_it(body):
    entry = Entry(location_in_source="line 1", headline="A <i>win</i>", article=body, caption="A cup.")
    built = record_of(entry, SourceSettings(), False).text
    assert read_story(body, entry.headline, None)[0] == built == "A win\nSmith & Sons won.\nThey sang."


def test_supplied_facts_appear_and_count_as_traced(desk, story, capsys):
    facts = ["--who", "Zed Quill", "--when", "2024-03-05", "--where", "Oslo", "--alternatives", "2", "--json"]
    assert main(["caption", *map(str, story[1:]), "--data-dir", str(desk.data.root), *facts]) == 0
    drafts = json.loads(capsys.readouterr().out)["drafts"]
    assert drafts
    for draft in drafts:
        assert all(fact in draft["caption"] for fact in ("Zed Quill", "March 5, 2024", "Oslo"))
        assert not {"Zed Quill", "March 5, 2024", "Oslo"} & set(draft["untraced"])


def test_alternatives_differ_and_each_keeps_the_facts(desk, story):
    # Only candidates that end count, so the decoder must first learn to end.
    desk.write([{**row, "caption": f"a {'bcdefghijklmno'[n]}at"} for n, row in enumerate(desk.records())])
    desk.build("TrainDecoder", steps=20, batch_size=4)
    drafts = {draft.caption for draft in caption(*story[1:], data_dir=desk.data.root, where="Oslo", alternatives=2)}
    assert len(drafts) == 3 and all("Oslo" in draft for draft in drafts)


def test_the_editor_is_told_when_the_article_offers_no_when(desk):
    asked = {"photo": None, "article": "the boat is in the harbour.", "data_dir": desk.data.root, "template": "when"}
    assert "Fill in [date]" in caption(**asked)[0].checks
    assert caption(**asked, best_guess=True)[0].unmet == {"when": "the article offers none"}


def test_a_file_name_is_not_taken_for_an_article():
    for name in ("story.txt", "My Stories/ferry story.docx", __file__):
        with pytest.raises(JoganicError, match="pass Path"):
            read_story(name, None, None)


def test_python_callers_may_give_a_date_a_list_of_components_and_settings(desk):
    wishes = {"when": datetime.date(2024, 3, 5), "template": ("when",), "max_caption_tokens": 3}
    assert "March 5, 2024" in caption(None, "It is back.", data_dir=desk.data.root, **wishes)[0].caption


def test_a_run_finds_weights_that_were_named_from_another_folder(desk, bart, monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(bart.parent)
        desk.build("TrainDecoder", text_encoder=bart.name)
    assert Captioner(data_dir=desk.data.root).encoders["text"].folder == bart


def test_photos_without_a_caption_displace_no_scores_and_supplied_facts_are_counted(desk):
    records = desk.records()
    desk.write([*records[:-1], {**records[-1], "who": "Zed"}, {**records[8], "id": "new", "caption": None}])
    desk.build(splits="val,test", guidance="auto")
    build, scores = desk.task("BuildFeatures").result.details.build, set(SCORES.read(desk.data.tables))
    counts = {(row.run[:4], row.split, row.with_facts) for row in scores if row.build == build}
    assert {("tiny", "val", 0), ("tiny", "test", 1), ("lead", "test", 0)} <= counts
    desk.build(guidance="auto")
    assert set(SCORES.read(desk.data.tables)) == scores
    assert sum(row.split == "val" and row.run == "lead" for row in CAPTIONS.read(desk.data.tables)) == 3


def test_mistakes_get_a_message(desk, story, capsys, tmp_path):
    _, photo, article = story
    (tmp_path / "empty.txt").write_text("\n \n")
    for arguments, words in [
        ([article, photo], "not an image"),
        ([photo, photo], "not plain text"),
        ([photo, tmp_path / "missing.txt"], "cannot be read"),
        ([photo, tmp_path / "empty.txt"], "empty"),
        ([photo, article, "--position", 99], "0 to 3"),
        ([photo, article, "--template", "who+wen"], "Did you mean 'when'"),
        ([photo, article, "--run", "nothing"], "no run 'nothing'"),
    ]:
        assert main(["caption", *map(str, arguments), "--data-dir", str(desk.data.root)]) == 1
        assert words in capsys.readouterr().err


def test_an_export_captions_and_builds_with_nothing_else(desk, story, bart, tmp_path):
    _, photo, article = story
    encoder = shutil.copytree(bart, tmp_path / "encoder")
    desk.build("TrainDecoder", decoder="bart", text_encoder=encoder)
    expected = caption(photo, article, data_dir=desk.data.root)
    command = ["export", "tiny", str(tmp_path / "export"), "--data-dir", str(desk.data.root)]
    assert (main(command), main(command)) == (0, 1)
    (encoder / "config.json").write_text((encoder / "config.json").read_text() + " ")
    with pytest.raises(JoganicError, match="have changed"):
        caption(photo, article, data_dir=desk.data.root)
    shutil.rmtree(desk.data.root), shutil.rmtree(encoder)
    moved = (tmp_path / "export").rename(tmp_path / "elsewhere")
    assert caption(photo, article, run=moved) == expected

    new = Desk(tmp_path / "new").furnish()
    new.write([{**record, "caption": None} for record in stories(2, 20)])
    done = new.build("GenerateCaptions", run=moved)
    assert done["GenerateCaptions"] == 4 and not [stage for stage in done if stage.startswith("Train")]
    new.write([{**record, "caption": None, "who": "Zed Quill"} for record in stories(1, 22)] + new.records())
    assert new.build("GenerateCaptions", run=moved)["GenerateCaptions"] == 2
    assert sum(draft.startswith("Zed Quill") for draft in new.drafts(run=moved).values()) == 2
    assert {row.reference for row in CAPTIONS.read(new.data.tables)} == {None}


def test_scores_report_articles_that_the_run_was_trained_on(desk):
    desk.write([{**record, "split": "test", "article_id": "new " + record["article_id"]} for record in desk.records()])
    desk.build(run="tiny")
    assert {(row.seen_in_training, row.samples) for row in SCORES.read(desk.task(run="tiny").result.folder)} == {
        (8, 14)
    }
    with pytest.raises(JoganicError, match="was trained with --text-layers last"):
        desk.task(run="tiny", text_layers="all")


def test_a_run_is_compared_with_a_baseline(desk, capsys):
    desk.build(max_caption_tokens=40)  # the preset's own, which leaves the run's name plain
    assert main(["compare", "tiny", "headline", "--data-dir", str(desk.data.root)]) == 0
    printed = capsys.readouterr().out
    assert find_run(desk.data, "tiny").name in printed
    assert "Captions compared: 4, of 4 and 4. Articles: 2." in printed


def test_the_desk_says_how_much_it_will_download_before_it_does(server, tmp_path, monkeypatch, caplog):
    hub = tmp_path / "hub"
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url("/{repo_id}/{revision}/{filename}"))
    monkeypatch.setattr(Handler, "do_HEAD", Handler.do_GET, raising=False)
    server.routes["/lab/eyes/main/model.safetensors"] = reply(headers={"X-Linked-Size": "1500000000"})
    server.routes["/lab/words/v2/model.safetensors"] = reply(headers={"X-Linked-Size": "900000000"})
    server.fallback = reply(status=404)  # An answer to HEAD has no body.
    caplog.set_level("INFO", "pipeline.captioner")

    def said(vision_model):
        caplog.clear()
        Captioner.for_desk("rules", tmp_path, image_weights="lab/eyes", vision_model=vision_model)
        return [record.message for record in caplog.records if record.name == "pipeline.captioner"]

    assert said("lab/words@v2") == ["Downloading lab/eyes and lab/words@v2, once: about 2.4 GB in all."]
    assert server.paths() == list(server.routes), "only the sizes have been asked for"
    assert said("lab/gone") == ["Downloading lab/eyes and lab/gone, once: the hub does not say how much."]

    cached = hub / "models--lab--eyes"
    for folder in ("refs", "snapshots/abc"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs/main").write_text("abc")
    (cached / "snapshots/abc/model.safetensors").touch()
    assert said("lab/words@v2") == ["Downloading lab/words@v2, once: about 900.0 MB in all."]
    server.seen.clear()
    assert said("none") == [] and not server.seen


def test_a_late_photo_is_the_only_one_encoded_and_damage_is_mended(desk, tmp_path, vision_model, monkeypatch):
    captioner = Captioner(data_dir=desk.data.root, vision_model=vision_model)
    story = captioner.read(read_story("Maria Lopez said so.", None))
    paths = [desk.source.parent / record["image"] for record in desk.records()[:3]]
    photos = [GivenPhoto(prepare_photo(path.read_bytes()).jpeg) for path in paths]
    encoded = []
    for kind in {type(encoder) for encoder in captioner.encoders.values()}:
        real = kind.__call__
        monkeypatch.setattr(kind, "__call__", lambda self, given, real=real: encoded.extend(given) or real(self, given))

    def drafts(photos, **cache):
        encoded.clear()
        return [drafts.drafts[0].caption for drafts in captioner.draft_story(story, photos, Wishes(), **cache)]

    expected = drafts(photos)
    drafts(photos[:2], cache=tmp_path)
    assert drafts(photos, cache=tmp_path) == expected and encoded == [photos[2].jpeg] * 2
    damaged, *others = tmp_path.iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert drafts(photos, cache=tmp_path) == expected and len(encoded) == 1
    drafts(photos[:1], cache=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1 + len(others) - 4
