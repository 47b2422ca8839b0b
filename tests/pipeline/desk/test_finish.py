import csv
import json

import pytest
from PIL import Image

from pipeline.desk.finishing import finish
from tasks.cli import main
from tests.pipeline.photos.making import encoded, exiftool, grey, tagged
from warehouse.errors import JoganicError

pytestmark = pytest.mark.usefixtures("needs_exiftool")
CAPTION = '=Zoë’s "ferry" <b>&amp;</b> $5 @home 😀\n-all= ' + "é" * 1100
TAGS = (
    *(
        "-XMP:Description=Old",
        "-XMP:Description-fr=Vieux",
        "-XMP:Rating=4",
        "-XMPToolkit=Theirs",
        "-EXIF:Artist=Mia Ott",
    ),
    *("-IPTC:Caption-Abstract=Old", f"-IPTC:City={'é' * 30}", "-IPTC:Keywords=b", "-IPTC:Keywords=a"),  # in Latin-1
)
WRITTEN = {"XMP-dc:Description", "IPTC:Caption-Abstract", "IFD0:ImageDescription"}
WRITTEN |= {"IPTC:CodedCharacterSet", "IPTC:EnvelopeRecordVersion"}  # IIM says that it is UTF-8 in a record of its own


def sheet(folder, *rows, encoding="utf-8-sig", **dialect):
    with (folder / "drafts.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([("image", "draft", "caption"), *((a, "A draft.", b) for a, b in rows)])
    return folder / "drafts.csv"


def tags_of(path):
    (found,) = json.loads(exiftool(path, "-json", "-G1", "-a", "--File:all", "--System:all", "--StripOffsets"))
    return {name: value for name, value in found.items() if ":" in name and not name.startswith("ExifTool")}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_only_the_caption_changes(tmp_path, kind):
    picture = Image.effect_noise((60, 40), 50).convert("RGB")
    photo = tagged(tmp_path / f"-a b.{kind.lower()}", *TAGS, content=encoded(picture, kind))
    before = photo.read_bytes()
    ((*_, copy, reason),) = finish(sheet(tmp_path, (photo.name, CAPTION)), tmp_path / "out", data_dir=tmp_path)
    assert (copy, reason, photo.read_bytes()) == (tmp_path / "out" / photo.name, None, before)
    old, new = tags_of(photo), tags_of(copy)
    assert {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)} == WRITTEN
    assert new["XMP-dc:Description"] == new["IFD0:ImageDescription"] == CAPTION
    assert CAPTION.startswith(cut := new["IPTC:Caption-Abstract"]) and len(cut.encode()) in (1999, 2000)
    assert Image.open(copy).tobytes() == Image.open(photo).tobytes()
    assert kind != "JPEG" or copy.read_bytes().endswith(before[before.index(b"\xff\xda") :])


def test_each_row_that_is_not_written_says_why(tmp_path, capsys):
    for name in ("ok.jpg", "unchecked.jpg", "blank.jpg", "taken.jpg", "a/same.jpg", "b/same.jpg"):
        tagged(tmp_path / name)
    tagged(tmp_path / "a.bmp", content=encoded(Image.new("L", (9, 9)), "BMP"))
    other = tagged(tmp_path / "out" / "taken.jpg", content=grey(10))
    rows = [(name, "Café; open.") for name in ("ok.jpg", "a/same.jpg", "b/same.jpg", "a.bmp", "gone.jpg", "taken.jpg")]
    path = sheet(tmp_path, *rows, ("unchecked.jpg", " "), ("blank.jpg", "On [date]."), encoding="cp1252", delimiter=";")
    assert main(["finish", str(path), "--out", str(other.parent), "--data-dir", str(tmp_path / "data")]) == 1
    printed = capsys.readouterr()
    assert "3. Without a caption: 1. Failed: 4." in printed.out
    assert all(why in printed.err for why in ("format BMP", "not found", "another picture", "the blank [date]"))
    written = {str(each.relative_to(other.parent)) for each in other.parent.rglob("*.*")}
    assert written == {"ok.jpg", "a/same.jpg", "b/same.jpg", "taken.jpg"} and other.read_bytes() == grey(10)
    assert tags_of(other.with_name("ok.jpg"))["IPTC:Caption-Abstract"] == "Café; open."


def test_a_copy_is_corrected_and_an_original_never(tmp_path):
    photo = tagged(tmp_path / "photos" / "a.jpg")
    for caption in ("First.", "Second."):
        (done,) = finish(sheet(tmp_path, ("a.jpg", caption)), tmp_path / "out", images=photo.parent, data_dir=tmp_path)
        assert tags_of(done.path)["XMP-dc:Description"] == caption
    with pytest.raises(JoganicError, match="originals"):
        finish(sheet(tmp_path, (photo, "Third.")), photo.parent, data_dir=tmp_path)
    with pytest.raises(JoganicError, match="unchecked draft is never used"):
        finish(sheet(tmp_path, (photo, "")), tmp_path / "out", data_dir=tmp_path)
    assert photo.read_bytes() == grey(90)
