"""`joganic desk`: from a story and its photos to a sheet, again and again in one folder. All names are invented."""

import shutil

import pytest

from pipeline.captioner import Captioner
from pipeline.desk import photos
from pipeline.desk.adding import add
from pipeline.desk.finishing import finish
from pipeline.desk.job import desk as draft
from pipeline.desk.memory import PICTURE_CHANGED
from pipeline.photos.tags import xmp_packet
from tasks.cli import main
from tests.pipeline.desk.making import OTHER_STORY, STORY, caption_in, cells_of, photo, picture, write_sheet
from tests.pipeline.photos.making import raw_file, tagged
from warehouse.hashing import stamp

TAGS = {
    "iptcExt:PersonInImage": ["Ada Lund"],
    "photoshop:City": "Tulsa",
    "photoshop:State": "Oklahoma",
    "photoshop:DateCreated": "2024-11-05",
    "dc:creator": ["Mia Ott"],
}


def handed_over(folder):
    (folder / "story.txt").write_text(STORY, encoding="utf-8")
    photo(folder / "photos" / "a.jpg", 0).with_suffix(".xmp").write_bytes(xmp_packet(TAGS))
    photo(folder / "photos" / "b.jpg", 1).with_suffix(".xmp").write_text("<x:xmpmeta")
    tagged(folder / "photos" / "c.jpg", content=b"Not a photo")
    return folder / "story.txt", folder / "photos"


def edit(sheet, *changes):
    rows = cells_of(sheet)
    return write_sheet(sheet, [row | change for row, change in zip(rows, [*changes, *[{}] * len(rows)], strict=False)])


def test_it_drafts_with_no_archive_and_passes_on_no_full_path(tmp_path, siglip, needs_exiftool, capsys):
    story, folder = handed_over(tmp_path)
    raw_file(folder / "a.dng", picture(0))
    raw_file(folder / "d.dng", picture(3))
    (folder / "a.xmp").rename(folder / "a.jpg.xmp")
    style = ["--date-style=ap", "--place-style=ap", "--credit-style=({creator})"]
    models = ["--spacy-model=en_core_web_sm", "--vision-model=none", f"--image-weights={siglip}"]
    folders = [f"--out={tmp_path / 'out'}", f"--data-dir={tmp_path / 'data'}"]
    assert main(["desk", str(story), str(folder), *style, *models, *folders]) == 0

    rows = cells_of(tmp_path / "out" / "drafts.csv")
    assert [row["image"] for row in rows] == [f"../photos/{name}" for name in ("a.jpg", "b.jpg", "c.jpg", "d.dng")]
    first, second, third, raw = rows
    assert first["draft"].startswith("Mayor Ada Lund ") and first["draft"].endswith(" (Mia Ott)")
    assert "in Tulsa, Okla., on Tuesday, Nov. 5, 2024." in first["draft"]
    assert f"a.jpg: {first['draft']}" in capsys.readouterr().out
    assert "Fill in [date]" in second["check"] and "The sidecar b.xmp cannot be read" in second["check"]
    assert not third["draft"] and "not an image" in third["check"]
    assert raw["draft"]
    assert {(row["run"], row["caption"]) for row in rows} == {("rules", "")}
    assert not (tmp_path / "data").exists()
    assert not any(
        str(tmp_path).encode() in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()
    )

    elsewhere = shutil.copy(edit(tmp_path / "out" / "drafts.csv", {"caption": "One."}), tmp_path / "saved.csv")
    assert caption_in(finish(elsewhere, tmp_path / "done", data_dir=tmp_path)[0].path) == "One."


def test_ids_outlive_a_story_s_edits_a_new_name_and_a_new_toning(run_desk, tmp_path):
    first = [result.id for result in run_desk()]
    (tmp_path / "story.txt").write_text(f"{STORY}\nA paragraph has been added.")
    assert [result.id for result in run_desk(out="elsewhere")] == first
    (tmp_path / "photos" / "a.jpg").rename(tmp_path / "photos" / "a2.jpg")
    photo(tmp_path / "photos" / "b.jpg", 1, brightness=0.8)
    photo(tmp_path / "photos" / "c.jpg", 9)
    photo(tmp_path / "photos" / "twin.jpg", 0)
    second = [result.id for result in run_desk(headline="Ferry returns")]
    assert second[:2] == first[:2]
    assert len({*first, *second}) == 5


def test_a_second_run_keeps_all_that_was_written_in_the_sheet(run_desk, captioner, tmp_path, monkeypatch):
    photo(tmp_path / "photos" / "d.jpg", 3)
    run_desk()
    sheet = tmp_path / "today" / "drafts.csv"
    edit(sheet, {"draft": "Typed.", "desk note": "Ask Bo"}, {"caption": "Re-toned."}, {"caption": "Gone."})
    photo(tmp_path / "photos" / "b.jpg", 1, brightness=0.8)
    (tmp_path / "photos" / "c.jpg").unlink()
    draft_story = captioner.draft_story

    def while_the_editor_saves(*arguments, **keywords):
        edit(sheet, {}, {}, {}, {"caption": "Saved meanwhile.", "alt_text": "Mine."})
        return draft_story(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(captioner, "draft_story", while_the_editor_saves)
        run_desk()
    assert cells_of(sheet)[1]["check"] == PICTURE_CHANGED
    run_desk(where="Fen")
    typed, retoned, saved, gone = cells_of(sheet)
    assert (typed["draft"], typed["caption"], typed["desk note"]) == ("Typed.", "", "Ask Bo")
    assert (retoned["draft"], retoned["caption"]) == ("Re-toned.", "")
    assert (saved["caption"], saved["alt_text"], "Fen" in saved["draft"]) == ("Saved meanwhile.", "Mine.", True)
    assert gone["caption"] == "Gone."


def test_a_late_photo_is_the_only_one_that_is_decoded_and_described(run_desk, captioner, tmp_path, monkeypatch):
    first = run_desk()
    describer = captioner.encoders["descriptions"]
    seen_before = describer.photos_seen
    previews = []
    make_preview = photos._preview
    monkeypatch.setattr(photos, "_preview", lambda original: previews.append(original.path) or make_preview(original))
    late = photo(tmp_path / "photos" / "d.jpg", 3)
    printed = []
    second = run_desk(on_draft=printed.append)
    assert (describer.photos_seen - seen_before, previews, printed) == (1, [late], second)
    assert [result.alt_text for result in second[:3]] == [result.alt_text for result in first]


@pytest.mark.parametrize("mishap", ["another story", "a broken sheet"])
def test_a_sheet_whose_work_cannot_be_carried_over_is_kept(run_desk, tmp_path, mishap):
    run_desk()
    run_desk()
    assert len(list((tmp_path / "today").glob("*.csv"))) == 1
    sheet = edit(tmp_path / "today" / "drafts.csv", {"caption": "Mine."})
    if mishap == "another story":
        (tmp_path / "story.txt").write_text(OTHER_STORY)
    else:
        sheet.write_bytes(sheet.read_bytes() + b'"cut off')
    before = sheet.read_bytes()
    run_desk()
    assert not any(row["caption"] for row in cells_of(sheet))
    assert [path.read_bytes() for path in sheet.parent.glob("drafts-edited-*.csv")] == [before]


def test_a_folder_of_stories_loads_the_models_once(captioner, tmp_path, monkeypatch, capsys):
    loadings = []
    monkeypatch.setattr(Captioner, "for_desk", lambda *arguments, **settings: loadings.append(1) or captioner)
    stories = tmp_path / "stories"
    for seed, name in enumerate(["ferry/a.jpg", "ferry/second/a.jpg", "library/a.jpg", "lost/a.jpg"]):
        photo(stories / name, seed)
    (stories / "ferry" / "story.txt").write_text(STORY)
    (stories / "library.md").write_text(OTHER_STORY)
    assert main(["desk", str(stories), "--out", str(stories / "today"), "--run", "rules"]) == 1
    assert "ERROR: lost: " in capsys.readouterr().err
    articles = {
        sheet.parent.name: [row["article"] for row in cells_of(sheet)] for sheet in stories.glob("today/*/*.csv")
    }
    assert (articles, len(loadings)) == ({"ferry": [STORY, STORY], "library": [OTHER_STORY]}, 1)


def test_a_run_drafts_and_the_corrections_join_its_archive(desk, tmp_path):
    before = {path: stamp(path) for path in desk.folder.rglob("*")}
    count = len(desk.samples())
    first, *_ = draft(
        *handed_over(tmp_path), tmp_path / "out", run="tiny", data_dir=desk.data.root, vision_model="none"
    )
    assert first.run.startswith("tiny-") and first.drafts[0].caption.startswith("Mayor Ada Lund")
    assert {path: stamp(path) for path in desk.folder.rglob("*")} == before

    for caption in ("Ada Lund smiles.", "Ada Lund waves."):
        sheet = edit(tmp_path / "out" / "drafts.csv", {"caption": caption})
        assert desk.command("add", sheet, "--source", desk.source) == 0
    assert desk.build("BuildFeatures")["EncodeArticles"] == 1
    samples = desk.samples()
    assert len(samples) == count + 1 and stamp(desk.source) == before[desk.source]
    assert samples[first.id].caption == "Ada Lund waves." and "Ada Lund" in samples[first.id].photo_people


def test_an_archive_s_own_drafts_are_finished_and_take_their_records_places(desk, tmp_path, needs_exiftool):
    desk.write([*desk.records(), {"article": "The ferry is back.", "image": desk.records()[0]["image"]}])
    desk.build("GenerateCaptions")
    sheet = tmp_path / "drafts.csv"
    assert desk.command("drafts", "--csv", sheet) == 0
    assert cells_of(sheet)[0]["picture_key"]
    assert desk.command("finish", edit(sheet, {"caption": "A ferry."}), "--out", tmp_path / "out") == 0
    assert add(edit(sheet, {"id": "2.02603E+11"}), desk.source.parent, data_dir=desk.data.root)[0].path
    before = desk.samples().keys()
    assert desk.build("BuildFeatures")["Ingest"] == len(before)
    assert desk.samples().keys() == before and all(sample.caption for sample in desk.samples().values())

    assert desk.command("forget", cells_of(sheet)[0]["article_id"]) == 0
    assert "taken down" in add(sheet, desk.source.parent, data_dir=desk.data.root)[0].reason
