import csv
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.reading.tables import guarded, unguarded
from warehouse.items.photos import MACHINE_WRITER

WHO = '=cmd|"x" & Zoë <3'
DRAFT = f"{WHO} "


@pytest.fixture
def today(desk):
    """Three new photos, whose editor has said who is shown."""
    desk.write(
        [
            {**row, "caption": None, "who": WHO, "headline": "@home", "article": f"-1\n{row['article']}"}
            for row in desk.records()[:3]
        ]
    )
    desk.build("GenerateCaptions", run="tiny", max_caption_tokens=40, allow_shrink=True)
    return desk


def test_corrected_drafts_come_back_as_a_source(today, tmp_path):
    sheet, before = tmp_path / "drafts.csv", today.samples()
    assert today.command("drafts", "--csv", sheet) == 0
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert all(row["draft"].startswith(f"'{DRAFT}") and not row["caption"] for row in rows)
    assert all("Fill in [place]" in row["check"] for row in rows)

    rows[0]["caption"], rows[1]["caption"] = "A ferry docks.", "The bridge opens."
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    corrected = sheet.read_bytes()
    assert today.command("drafts", "--csv", sheet) == 1 and sheet.read_bytes() == corrected
    done = today.build("TrainDecoder", source=sheet, images=today.source.parent, warm_start="tiny")
    assert done["TrainDecoder"] == 2 and not done.get("EncodeArticles") and not done.get("EncodeImages")
    assert {name: (each.article_key, each.position) for name, each in today.samples().items()} == {
        name: (each.article_key, each.position) for name, each in before.items()
    }


def test_exiftool_reads_the_sidecars_and_nothing_is_overwritten(today, program, capsys):
    root = today.source.parent
    sidecars = [(root / row["image"]).with_suffix(".xmp") for row in today.records()]
    sidecars[0].write_text("an editor's")
    before = {path: path.read_bytes() for path in root.rglob("*.*")}
    assert today.command("drafts", "--xmp", root) == 0
    assert "Wrote 2 sidecars" in capsys.readouterr().out
    assert {path: path.read_bytes() for path in before} == before
    command = [program("perl"), program("exiftool"), "-json", "-validate", "-warning", "-xmp:all", *sidecars[1:]]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [(each["Description"][: len(DRAFT)], each["CaptionWriter"], each["Validate"]) for each in found] == [
        (DRAFT, MACHINE_WRITER, "OK")
    ] * 2


def test_a_sidecar_stays_in_its_folder(desk, tmp_path):
    outside = tmp_path / "photo.jpg"
    outside.write_bytes((desk.source.parent / desk.records()[0]["image"]).read_bytes())
    desk.write([{"article": "A story.", "image": image} for image in ("../../photo.jpg", str(outside), None)])
    desk.build("GenerateCaptions", run="tiny", max_caption_tokens=40, allow_outside_paths=True)
    assert desk.command("drafts", "--xmp", tmp_path / "a" / "b") == 0
    assert list(tmp_path.rglob("*.xmp")) == [tmp_path / "a" / "b" / "photo.xmp"]


def test_two_photos_of_one_stem_each_get_a_sidecar(desk, tmp_path):
    for name in ("same.jpg", "same.png"):
        (desk.source.parent / name).write_bytes((desk.source.parent / desk.records()[0]["image"]).read_bytes())
    desk.write([{"id": name, "article": "A story.", "image": name} for name in ("same.jpg", "same.png")])
    desk.build("GenerateCaptions", run="tiny")
    assert desk.command("drafts", "--xmp", tmp_path) == 0
    assert len(list(tmp_path.glob("same*.xmp"))) == 2


@given(st.text("'=+-@ \t\ra＝", max_size=5))
def test_a_guarded_cell_is_no_formula_and_reads_back(text):
    assert not guarded(text).lstrip().startswith(tuple("=+-@＝"))
    assert unguarded(guarded(text)) == text
