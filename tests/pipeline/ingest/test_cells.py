"""Tables as people keep them, and their encodings."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from pipeline.photos.folder import Folder, local_stamps
from pipeline.photos.prepare import BadPhoto
from tests.pipeline.ingest.importing import load, write
from warehouse.errors import JoganicError

A, B = "https://news.invalid/a.jpg", "https://news.invalid/w_640,h_480/b"


def test_a_workbooks_merged_and_linked_cells_are_read(tmp_path):
    book = Workbook()
    sheet = book.active
    images = ["View photo", f'=IMAGE("{A}")', f'=HYPERLINK("{B}","Open")', "own.jpg", "=IMAGE(E2)"]
    for row in (
        ["Archive"],
        ["article", "image", "caption"],
        *([None, x, f"Boat {at}."] for at, x in enumerate(images)),
    ):
        sheet.append(row)
    sheet["A3"] = "The ferry sailed."
    sheet["B3"].hyperlink, sheet["B6"].hyperlink = "photos/the%20ferry.jpg", "https://drive.invalid/view"
    for cells in ("A1:C1", "A3:A8"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    result = load(tmp_path / "a.xlsx")
    assert result.pairs == {"photos/the ferry.jpg": "Boat 0.", A: "Boat 1.", B: "Boat 2.", "own.jpg": "Boat 3."}
    assert ["no stored value" in reject.detail for reject in result.rejects] == [True]


@pytest.mark.parametrize(
    ("image", "caption", "pairs", "is_noticed"),
    [
        (f"{A}|{B}", "One.|Two.", {A: "One.", B: "Two."}, False),
        (f"{A}, {B}", "|Two.", {A: None, B: "Two."}, False),
        ("a.jpg;b, c.JPG", "One.\nTwo.", {"a.jpg": "One.", "b, c.JPG": "Two."}, False),
        ([A, B], ["One.", "Two."], {A: "One.", B: "Two."}, False),
        (f"{A}\n{B}", "One.", {A: "One.", B: None}, True),
        (f"{A}|{B}", "One.|Two.|Three.", {A: None, B: None}, True),
        (f"{A}?crop=1|2", "One | two.", {f"{A}?crop=1|2": "One | two."}, False),
        (f"{A}?w=640&amp;sig=2&copy=1", "One.", {f"{A}?w=640&sig=2&copy=1": "One."}, False),
    ],
)
def test_a_cell_may_hold_several_photos(tmp_path, image, caption, pairs, is_noticed):
    result = load(write(tmp_path / "a.jsonl", [{"article": "Text.", "image": image, "caption": caption}]))
    assert (result.pairs, bool(result.notices)) == (pairs, is_noticed)


@pytest.mark.parametrize("cell", [b"photo", {"bytes": b"photo", "path": "a.jpg"}, [{"bytes": b"photo", "path": None}]])
def test_parquet_may_hold_the_photo_itself(tmp_path, cell):
    pq.write_table(pa.Table.from_pylist([{"article": "Text.", "image": cell}]), tmp_path / "a.parquet")
    (record,) = load(tmp_path / "a.parquet", tmp_path).records
    _, path = Folder(tmp_path / "photos", False, tmp_path / "fetched").find(record.image)
    assert (tmp_path / path).read_bytes() == b"photo"


def test_files_are_found_as_a_mac_or_windows_would(tmp_path):
    for name in ("Photos/cafe\u0301 1.JPG", "twin.jpg", "TWIN.jpg"):
        write(tmp_path / name, name)
    folder, before = Folder(tmp_path, False, tmp_path), local_stamps(["photos/café 1.jpg"], tmp_path)
    for name in ("photos/café 1.jpg", "Photos/caf%C3%A9%201.jpg"):
        assert folder.find(name) == folder.find("Photos/cafe\u0301 1.JPG")
    with pytest.raises(BadPhoto):
        folder.find("Twin.jpg")
    write(tmp_path / "Photos/cafe\u0301 1.JPG", "another photo")
    assert local_stamps(["photos/café 1.jpg"], tmp_path) != before


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    rows = "article,caption\n" + "".join(f"{'word ' * 200},Boat {at}.\n" for at in range(300)) + "Text.,Ana Muñoz.\n"
    assert "Ana Muñoz." in {each.caption for each in load(write(tmp_path / "a.csv", rows.encode(encoding))).records}


def test_any_other_encoding_is_named_by_a_flag(tmp_path):
    path = write(tmp_path / "a.csv", "article,caption\nText.,Šťastný Łukasz.\n".encode("cp1250"))
    with pytest.raises(JoganicError, match="--encoding"):
        load(path)
    assert load(path, encoding="cp1250").records[0].caption == "Šťastný Łukasz."
    with pytest.raises(JoganicError, match="'czech' is unknown"):
        load(path, encoding="czech")
    with pytest.raises(JoganicError, match="mixes encodings"):
        load(write(path, "article,caption\nCafé.,A.\n".encode() + "Café.,B.\n".encode("cp1252")))


def test_half_a_surrogate_pair_costs_no_file(tmp_path):
    rows = [{"article": "Text.", "caption": "A \ud83d boat 🚢 at C:\\udine."}]
    assert load(write(tmp_path / "a.json", json.dumps(rows))).records[0].caption == "A boat 🚢 at C:\\udine."
