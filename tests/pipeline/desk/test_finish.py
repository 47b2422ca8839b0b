"""`joganic finish`: which picture gets a caption, which files are replaced, and what a copy carries."""

import csv
import errno
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from pipeline.desk import finishing
from pipeline.desk.embedding import is_named_in
from pipeline.desk.finishing import finish
from pipeline.photos.tags import xmp_packet
from tasks.cli import main
from tests.pipeline.desk.making import OTHER_STORY, caption_in, photo, picture, pixels, row_of, tags_of, write_sheet
from tests.pipeline.photos.making import described, encoded, exiftool, raw_file, tagged
from tests.pipeline.photos.test_metadata import HEIC, XMP_HEADER, with_segments
from warehouse.errors import JoganicError

pytestmark = pytest.mark.usefixtures("needs_exiftool")
CAPTION = '=Zoë’s "ferry" <b>&amp;</b> $5 @home 😀 with Cy Orr\n-all= ' + "é" * 1100
NOTE = "Real name Jo Doe. SECRET"
PRIVATE_TAGS = (
    *(f"-{name}={NOTE}" for name in ("XMP:Description", "XMP:Description-en-US", "XMP-tiff:ImageDescription")),
    *(f"-{name}={NOTE}" for name in ("EXIF:ImageDescription", "XPComment", "XPTitle", "UserComment", "Comment")),
    *(f"-{name}={NOTE}" for name in ("IPTC:Caption-Abstract", "XMP:Title", "XMP:Instructions", "PNG:Description")),
    *("-GPSLatitude=35.4676", "-SerialNumber=4012345", "-LocationShown={City=Ansley,GPSLatitude=35.4676}"),
    *("-PersonInImage=Jo Doe", "-PersonInImage=Cy Orr", "-XMP:Subject=Jo Doe", "-XMP:Subject=ferry"),
)
PUBLIC_TAGS = ("-EXIF:Artist=Mia Ott", "-XMP:Rights=© Post", "-XMP:Rights-fr=© Poste", "-UsageTerms=No resale")


@pytest.fixture
def finished(tmp_path):
    """Finish the given rows into out/, and return the outcomes."""

    def run(*rows, **options):
        return finish(write_sheet(tmp_path / "drafts.csv", rows), tmp_path / "out", data_dir=tmp_path, **options)

    return run


def files_in(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {str(path) for path in paths if path.parts[0] != ".joganic"} - {"captions.csv"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_copy_has_the_caption_and_the_rights_and_nothing_private(tmp_path, finished, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    content = encoded(Image.effect_noise((60, 40), 50).convert("RGB"), kind, icc_profile=profile)
    original = tagged(tmp_path / "in" / f"-a b.{kind.lower()}", *PRIVATE_TAGS, *PUBLIC_TAGS, content=content)
    original.with_suffix(".xmp").write_bytes(xmp_packet({"photoshop:Credit": "Agência Łódź"}))
    before = original.read_bytes()

    (outcome,) = finished(row_of(original, CAPTION, alt_text="A <ferry>."))
    assert (outcome.path, outcome.reason, original.read_bytes()) == (tmp_path / "out" / original.name, None, before)
    assert pixels(outcome.path) == pixels(original)
    assert Image.open(outcome.path).info["icc_profile"] == profile
    tags = tags_of(outcome.path)
    assert tags["XMP-dc:Description"] == tags["IFD0:ImageDescription"] == CAPTION
    expected = {
        "XMP-iptcCore:AltTextAccessibility": "A <ferry>.",
        "XMP-dc:Creator": ["Mia Ott"],
        "XMP-dc:Rights": "© Post",
        "XMP-dc:Rights-fr": "© Poste",
        "XMP-xmpRights:UsageTerms": "No resale",
        "XMP-photoshop:Credit": "Agência Łódź",
        "XMP-iptcExt:PersonInImage": ["Cy Orr"],
        "XMP-iptcExt:LocationShown": [{"City": "Ansley"}],
        "XMP-dc:Subject": ["ferry"],
    }
    assert {name: tags.get(name) for name in expected} == expected
    if kind != "WEBP":
        assert tags["IPTC:Credit"] == "Agência Łódź"
        assert CAPTION.startswith(tags["IPTC:Caption-Abstract"])
        assert len(tags["IPTC:Caption-Abstract"].encode()) in (1999, 2000)
    for secret in ("SECRET", "Jo Doe", "4012345", "GPS"):
        assert secret not in str(tags)
        assert secret.encode() not in outcome.path.read_bytes().replace(b"\0", b"")
    assert {"GPS position", "serial numbers", "notes", "names that are not in the caption"} <= set(outcome.left_out)


def test_a_flag_keeps_what_is_private_but_not_the_old_caption(tmp_path, finished):
    thumbnail = photo(tmp_path / "thumbnail.jpg", 2)
    original = photo(tmp_path / "in" / "a.jpg", 1, *PRIVATE_TAGS, f"-ThumbnailImage<={thumbnail}")
    (outcome,) = finished(row_of(original, "New."))
    assert thumbnail.read_bytes() not in outcome.path.read_bytes()
    (outcome,) = finished(row_of(original, "New."), keep_private=True)
    tags = tags_of(outcome.path)
    assert thumbnail.read_bytes() in outcome.path.read_bytes()
    assert {"GPS:GPSLatitude", "ExifIFD:SerialNumber", "IFD0:XPComment"} <= tags.keys()
    assert {value for name, value in tags.items() if "Description" in name or "Caption" in name} == {"New."}


def looping_exif_png():
    exif = b"II*\0" + struct.pack("<IHHHI4sI", 8, 1, 0x10F, 2, 4, b"Acm\0", 8)  # The directory's next is itself.
    return encoded(Image.new("RGB", (9, 9)), "PNG", exif=exif, pnginfo=PngImagePlugin.PngInfo())


OLD = xmp_packet({"dc:description": "SECRET", "photoshop:City": "Zürich"})
IRREGULAR = {
    "odd header": with_segments(b"XMP\0://ns.adobe.com/xap/1.0/\0" + OLD),
    "two packets": with_segments(XMP_HEADER + OLD, XMP_HEADER + OLD.replace(b'about=""', b'about="uuid:1"')),
    "mac roman": described(iptc={90: "Zürich".encode("mac_roman"), 120: b"SECRET"}),
    "latin and xmp": described(iptc={90: "Zürich".encode("latin-1")}, xmp=OLD),
    "other code page": described(iptc={90: b"Z\x81rich"}, xmp=OLD),
    "trailer": with_segments(XMP_HEADER + OLD) + b"SECRET",
}


@pytest.mark.parametrize("content", IRREGULAR.values(), ids=IRREGULAR)
def test_irregular_metadata_does_not_stop_it_or_lose_an_accent(tmp_path, finished, content):
    (outcome,) = finished(row_of(tagged(tmp_path / "in" / "a.jpg", content=content), "New."))
    tags = tags_of(outcome.path)
    assert tags["XMP-dc:Description"] == tags["IPTC:Caption-Abstract"] == tags["IFD0:ImageDescription"] == "New."
    assert tags["XMP-photoshop:City"] == tags["IPTC:City"] == "Zürich"
    assert b"SECRET" not in outcome.path.read_bytes()


def test_other_formats(tmp_path, finished):
    contents = {"a.heic": HEIC, "b.gif": encoded(Image.new("L", (9, 9)), "GIF"), "c.png": looping_exif_png()}
    originals = [tagged(tmp_path / "in" / name, content=content) for name, content in contents.items()]
    rows = [row_of(path, "New.", id=f"desk-{path.name}") for path in originals]
    outcomes = finished(*rows)
    assert [caption_in(outcome.path) for outcome in outcomes] == ["New."] * 3
    assert [pixels(outcome.path) for outcome in outcomes] == [pixels(path) for path in originals]
    assert outcomes[2].left_out == ("irregular metadata",)


def test_a_raw_file_is_finished_as_a_sidecar(tmp_path, finished):
    raw = raw_file(tmp_path / "in" / "a.dng", picture(1), "-Artist=Mia Ott", "-GPSLatitude=35")
    (outcome,) = finished(row_of(raw, "New.", alt_text="A ferry."))
    assert files_in(tmp_path / "out") == {"a.xmp"}
    tags = tags_of(outcome.path)
    assert (tags["XMP-dc:Description"], tags["XMP-dc:Creator"]) == ("New.", ["Mia Ott"])
    assert (tags["XMP-photoshop:SidecarForExtension"], "GPS" in str(tags)) == ("DNG", False)


def test_content_credentials_are_not_made_invalid(tmp_path, finished):
    label = b"jumd" + b"c2pa\x00\x11\x00\x10\x80\x00\x00\xaa\x00\x38\x9b\x71" + b"\x03c2pa\0"
    box = b"jumb" + (len(label) + 4).to_bytes(4) + label
    signed = with_segments(b"JP\0\1\0\0\0\1" + (len(box) + 4).to_bytes(4) + box, marker=b"\xff\xeb")
    row = row_of(tagged(tmp_path / "in" / "a.jpg", content=signed), "New.")
    assert "--drop-credentials" in finished(row)[0].reason
    assert files_in(tmp_path / "out") == set()
    assert b"c2pa" not in finished(row, drop_credentials=True)[0].path.read_bytes()


def test_each_row_that_is_not_written_says_why(tmp_path, capsys):
    folder = tmp_path / "in"
    captions = {
        "ok.jpg": "Café; “open [at last]”.",
        "a/same.jpg": "One.",
        "b/same.jpg": "Two.",
        "unchecked.jpg": " ",
        "blank.jpg": "On [date].",
        "half.jpg": "On [July 19].",
        "open.jpg": "On [date",
        "none.jpg": "n/a",
        "error.jpg": "#NAME?",
        "long.jpg": "word " * 1200,
    }
    for seed, name in enumerate(captions):
        photo(folder / name, seed)
    tagged(folder / "a.bmp", content=encoded(Image.new("L", (9, 9)), "BMP"))
    rows = [{"image": name, "caption": text} for name, text in (captions | {"a.bmp": "A.", "gone.jpg": "A."}).items()]
    sheet = write_sheet(folder / "drafts.csv", rows, encoding="cp1252", delimiter=";")
    assert main(["finish", str(sheet), "--out", str(tmp_path / "out"), "--data-dir", str(tmp_path / "data")]) == 1
    printed = capsys.readouterr()
    assert "3. Without a caption: 1. Failed: 8." in printed.out
    assert "Row 6, blank.jpg: its caption still has the blank [date]" in printed.err
    assert all(reason in printed.err for reason in ("format BMP", "not found", "square bracket", "is only n/a"))
    assert files_in(tmp_path / "out") == {"ok.jpg", "a/same.jpg", "b/same.jpg"}
    assert caption_in(tmp_path / "out" / "ok.jpg") == captions["ok.jpg"]


def test_a_caption_goes_only_into_the_picture_that_was_checked(tmp_path, finished):
    original = photo(tmp_path / "card" / "a.jpg", 1)
    row = row_of(original, "Checked.")
    exiftool(original, "-overwrite_original", "-XMP:Rating=3")
    assert finished(row)[0].path, "a new tag does not make it another picture"
    photo(original, 2)
    assert "no longer the picture that was checked" in finished(row)[0].reason
    assert pixels(tmp_path / "out" / "a.jpg") == pixels(photo(tmp_path / "first.jpg", 1))


def test_the_folder_that_the_editor_names_wins_and_is_not_forgotten(tmp_path, finished):
    rows = [row_of(photo(tmp_path / "in" / name, seed), "A witness.") for seed, name in enumerate(("a.jpg", "b.jpg"))]
    blurred = photo(tmp_path / "edited" / "a.jpg", 9)
    first, second = finished(*rows, images=blurred.parent)
    assert pixels(first.path) == pixels(blurred)
    assert "was not found in" in second.reason
    assert "edited version" in finished(rows[0])[0].reason
    assert pixels(first.path) == pixels(blurred)


def test_moved_photos_of_two_cameras_keep_their_own_captions(tmp_path, finished):
    paths = [photo(tmp_path / "job" / name, seed) for seed, name in enumerate(("1.jpg", "second/1.jpg"))]
    rows = [{"image": paths[0], "caption": ""}, {"image": paths[1], "caption": "The second."}]
    moved = (tmp_path / "job").rename(tmp_path / "moved")
    assert pixels(finished(*rows, images=moved)[1].path) == pixels(moved / "second" / "1.jpg")
    (moved / "second" / "1.jpg").unlink()
    assert finished(*rows, images=moved)[1].failed


def test_only_its_own_unchanged_copy_of_the_same_row_is_replaced(tmp_path, finished):
    original = photo(tmp_path / "in" / "a.jpg", 1)
    master = photo(tmp_path / "out" / "a.jpg", 1)
    assert "did not write" in finished(row_of(original, "First."))[0].reason
    assert master.read_bytes() == picture(1)
    master.unlink()
    for caption in ("First.", "Second."):
        assert caption_in(finished(row_of(original, caption))[0].path) == caption
    other_story = row_of(original, "Third.", article_id="story-2", article=OTHER_STORY)
    assert "another story (Mayor Ada Lund opened" in finished(other_story)[0].reason
    master.write_bytes(master.read_bytes() + b"retouched")
    assert "was changed" in finished(row_of(original, "Third."))[0].reason
    assert "delete it yourself" in finished(row_of(original, ""), row_of(photo(tmp_path / "b.jpg", 2), "B."))[0].reason
    assert caption_in(master) == "Second."
    with pytest.raises(JoganicError, match="originals"):
        finish(tmp_path / "drafts.csv", original.parent, data_dir=tmp_path)


def test_a_sheet_of_two_columns_corrects_its_copy_and_never_replaces_another_day_s(tmp_path, finished):
    row = {"image": photo(tmp_path / "card" / "a.jpg", 1)}
    for caption in ("First.", "Second."):
        assert caption_in(finished(row | {"caption": caption})[0].path) == caption
    photo(row["image"], 2)
    assert "another picture" in finished(row | {"caption": "The next day."})[0].reason
    assert caption_in(tmp_path / "out" / "a.jpg") == "Second."


def test_a_withdrawn_or_renamed_copy_is_taken_back_and_the_table_follows(tmp_path, finished, capsys):
    first = row_of(photo(tmp_path / "in" / "a.jpg", 1, "-Artist=Mia Ott"), "=One.", alt_text="@A.", headline="Ferry")
    second = row_of(photo(tmp_path / "in" / "b.jpg", 2), "A wrong name.", headline="Ferry")
    finished(first, second)
    first["image"] = Path(first["image"]).rename(tmp_path / "in" / "c.jpg")
    sheet = write_sheet(tmp_path / "drafts.csv", [first, second | {"caption": ""}])
    assert main(["finish", str(sheet), "--out", str(tmp_path / "out")]) == 0
    out = tmp_path / "out"
    expected = ["Ferry:", f"  Took back {out}/a.jpg", f"  Wrote {out}/c.jpg", f"  Took back {out}/b.jpg"]
    assert capsys.readouterr().out.splitlines()[:4] == expected
    assert files_in(out) == {"c.jpg"}
    with (out / "captions.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [["c.jpg", "'=One.", "Mia Ott", "'@A.", "Ferry"]]
    assert not any(b"wrong name" in path.read_bytes() for path in out.rglob("*.*") if path.is_file())

    assert finished(first | {"caption": ""})[0].withdrawn == (out / "c.jpg",)
    with pytest.raises(JoganicError, match="unchecked draft is never used"):
        finished(first | {"caption": ""})


def test_two_at_once_never_lose_a_photo(tmp_path):
    rows = [row_of(photo(tmp_path / f"{seed}" / "a.jpg", seed), f"Number {seed}.") for seed in (1, 2)]
    sheets = [write_sheet(tmp_path / f"{number}.csv", [row]) for number, row in enumerate(rows)]
    with ThreadPoolExecutor() as pool:
        outcomes = [outcome for (outcome,) in pool.map(lambda sheet: finish(sheet, tmp_path / "out"), sheets)]
    assert sorted(outcome.failed for outcome in outcomes) == [False, True]


def test_a_full_disk_fails_its_rows_and_leaves_nothing_behind(tmp_path, finished, monkeypatch):
    rows = [row_of(photo(tmp_path / "in" / f"{seed}.jpg", seed), "New.") for seed in (1, 2)]
    flushes = iter(range(2))

    def flush(path):
        if next(flushes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(finishing, "flush", flush)
    assert [outcome.reason for outcome in finished(*rows)] == [
        None,
        "its copy cannot be written: No space left on device",
    ]
    assert not list((tmp_path / "out").rglob("*.tmp"))


@pytest.mark.parametrize(
    ("tag", "is_named"),
    [
        ("Lund, Bo", True),
        ("Lund, Ada", False),
        ("de Lund, Ada", False),
        ("Lund, Bo, captain", True),
        ("Bo Lund, Captain", True),
        ("Lund, captain", True),
        ("Ada Lund", False),
    ],
)
def test_a_tagged_relative_is_not_named_by_a_shared_surname(tag, is_named):
    assert is_named_in("Bo Lund waves from the Ile de Fen ferry.", tag) == is_named
