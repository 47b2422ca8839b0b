import csv
import datetime
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline.ingest.importing import load, write
from warehouse.errors import JoganicError

FIELDS = ["id", "split", "date", "article", "image", "position", "caption"]
CELLS = [
    ["1", "train", "2019-04-19", 'Zoë said, "yes; no".\nIt’s open.', "photos/a.jpg", 1, "Zoë at the café."],
    ["2", "val", "2020-01-02", "The pier shut.", "photos/b.jpg", 0, "The pier."],
]
ROWS = [dict(zip(FIELDS, cells, strict=True)) for cells in CELLS]
UNTIDY = [
    ["Story"],
    ["Pub Date", "Desk"],
    [],
    ["ID", "SPLIT", "Pub Date", " Body Text", "Photo", "POSITION", "Cutline", "Desk"],
    [1.0, "Training", datetime.datetime(2019, 4, 19), CELLS[0][3], ".\\photos\\a.jpg", 1.0, CELLS[0][6], "metro"],
    [""] * 8,
    [2, "dev", "Jan 2, 2020", CELLS[1][3], "photos\\b.jpg", "0", CELLS[1][6], None],
]


def delimited(rows, delimiter=",", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [[int(c) if isinstance(c, float) else c for c in row] for row in rows]
    )
    return text.getvalue().encode(encoding)


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), content)
    return content.getvalue()


FILES = {
    "clean.csv": delimited([FIELDS, *CELLS]),
    "padded.csv": delimited([FIELDS, *CELLS]).replace(b"shut.", b"shut.\0"),
    "windows.csv": delimited(UNTIDY, ";", "cp1252"),
    "bom.csv": delimited(UNTIDY, ",", "utf-8-sig"),
    "unicode.txt": delimited(UNTIDY, "\t", "utf-16"),
    "untidy.xlsx": workbook([["Notes"]], UNTIDY),
    "sheets.xlsx": workbook([FIELDS, CELLS[0]], [FIELDS, CELLS[1]]),
    "table.parquet": parquet(ROWS),
    "list.json": json.dumps(ROWS, indent=1).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}).encode(),
    "splits.json": json.dumps(
        {row["split"]: [{k: v for k, v in row.items() if k != "split"}] for row in ROWS}
    ).encode(),
    "photos.json": json.dumps({"photos": ROWS}).encode(),
    "dotted.json": json.dumps({"a.example": ROWS[:1], "comments": [{"text": "Hi"}], "b.example": ROWS[1:]}).encode(),
    "keyed.json": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}).encode(),
    "nan.json": json.dumps([{**row, "credit": float("nan")} for row in ROWS]).encode(),
    "joined.json": "".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "lines.json": "\r\n\r\n".join(map(json.dumps, ROWS)).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_records(tmp_path, name):
    has_desk = name in ("windows.csv", "bom.csv", "unicode.txt", "untidy.xlsx")
    rows = [ROWS[0] | {"Desk": "metro"}, ROWS[1]] if has_desk else ROWS
    clean = load(write(tmp_path / "clean/records.jsonl", rows))
    assert clean.pairs == {"photos/a.jpg": "Zoë at the café.", "photos/b.jpg": "The pier."}
    plain = write(tmp_path / "plain" / name, FILES[name])
    for source in (plain, plain.parent, write(tmp_path / "nameless", gzip.compress(FILES[name]))):
        assert load(source).outcome.digests == clean.outcome.digests


def test_columns_can_be_named(tmp_path):
    path = write(tmp_path / "a.csv", "Inhalt;Text;Ort\nThe story.;The caption.;Ansley\n")
    result = load(path, columns="article=inhalt, caption=Text")
    assert (result.pairs, [*result.texts.values()]) == ({None: "The caption."}, ["The story."])
    with pytest.raises(JoganicError, match=r"no column 'Txet'. Did you mean 'Text'"):
        load(path, columns="article=Inhalt,caption=Txet")
    with pytest.raises(JoganicError, match="Did you mean 'caption'"):
        load(path, columns="captoin=Text")


def test_an_article_may_list_its_photos(tmp_path):
    photos = [{"url": "https://example.org/1", "caption": "One."}, {"path": "2.jpg", "caption": "Two."}]
    result = load(write(tmp_path / "a.json", [{"id": 7, "body": ["A.", "B."], "images": photos}]))
    assert result.pairs == {"https://example.org/1": "One.", "2.jpg": "Two."}
    assert {record.article_id for record in result.records} == {"7"}


def test_only_the_lead_photo_takes_its_articles_caption(tmp_path):
    row = {"body": "A.", "caption": "Lead.", "images": [{"url": "1.jpg"}, {"url": "2.jpg"}]}
    assert load(write(tmp_path / "a.json", [row])).pairs == {"1.jpg": "Lead.", "2.jpg": None}


def test_no_list_is_judged_by_its_first_record_or_missed_behind_long_metadata(tmp_path):
    document = {"meta": {f"key{n}": n for n in range(999)}, "train": ROWS[:1], "test": [{"id": "x"}, ROWS[1]]}
    result = load(write(tmp_path / "a.json", document))
    assert (len(result.records), result.reasons) == (2, {"x": "no article"})


def test_parts_and_sheets_named_after_splits_keep_them(tmp_path):
    book = openpyxl.Workbook()
    for name in ("train-00000-of-00001", "validation", "Test"):
        rows = [{"id": f"{name[:2].lower()}{n}", "article": f"{name} {n}."} for n in range(9)]
        write(tmp_path / f"parts/{name}.parquet", parquet(rows))
        sheet = book.create_sheet(name)
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            sheet.append([*cells])
    book.save(tmp_path / "a.xlsx")
    for source in ("parts", "a.xlsx"):
        splits = {(record.sample_id[:2], record.split) for record in load(tmp_path / source).records}
        assert splits == {("tr", "train"), ("va", "val"), ("te", "test")}


def test_quotation_marks_in_a_tsv_file_swallow_no_rows(tmp_path):
    assert len(load(write(tmp_path / "a.tsv", 'article\tcaption\n"Yes\ta\nB.\tb\nA 6"\tc\n')).records) == 3


def test_a_cell_that_slid_past_the_last_heading_is_noticed(tmp_path):
    result = load(write(tmp_path / "a.csv", "id,article,caption,\n1,One.,Ana Ruiz, left\n"))
    assert result.kinds == {("1", "cell under no heading")}


def test_a_tsv_file_need_not_quote(tmp_path):
    result = load(write(tmp_path / "a.tsv", 'article\tcaption\n"Yes," she said.\tAna.\n'))
    assert [*result.texts.values()] == ['"Yes," she said.']


def test_ragged_rows_are_reported(tmp_path):
    result = load(write(tmp_path / "a.csv", "id,article,caption\n1,One, unquoted,Ana.\n2,Two.\nid,article,caption\n"))
    assert result.reasons == {"line 2": "more cells than the header", "line 4": "repeated header"}
    assert result.kinds == {("2", "fewer cells than the header")}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Inhalt,Bild\nx,y\n", r"found: Inhalt, Bild.*--columns"),
        ("a.csv", "article,caption,Caption\nx,y,z\n", "two columns"),
        ("a.csv", 'article,caption\nA.,"open\nB.,b\n', "from line 2"),
        ("a.csv", "", "empty"),
        ("a.csv", "article,caption\nA.,a\ncaption,article\nb,B.\n", "different headers at line 3 and line 1"),
        ("a.csv", "article,caption\nA.,a\narticle,caption,id\nB.,b,2\n", "different headers at line 1 and line 3"),
        ("a.json", json.dumps(ROWS)[:-30], "cut off"),
        ("a.json", {"caption": "A.", "entities": [{"text": "Ana", "label": "PERSON"}]}, "no column of article text"),
        ("a.json", {"article": {"0": "A."}, "caption": {"0": "B."}}, "orient"),
        ("a.jsonl.gz", gzip.compress(FILES["lines.json"])[:-20], "cut off at byte"),
        ("a.xlsx", FILES["sheets.xlsx"][:-99], "not a whole Excel"),
        ("a.parquet", FILES["table.parquet"][:-9], "cut off"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(600), "save it as .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(JoganicError, match=message):
        load(write(tmp_path / name, content))


def test_rows_that_a_sort_has_put_above_the_header_are_records(tmp_path):
    result = load(write(tmp_path / "a.csv", "Archive,,\n1,One.,a.jpg\nid,article,image\nz,Two.,b.jpg\n"))
    assert (set(result.pairs), result.kinds) == ({"a.jpg", "b.jpg"}, {("1", "row above the header")})


def test_a_format_can_be_named(tmp_path):
    bare = write(tmp_path / "bare.txt", "text\nThe ferry sailed.\n")
    with pytest.raises(JoganicError, match=r"no known format.*--format"):
        load(bare)
    assert [*load(bare, format="csv").texts.values()] == ["The ferry sailed."]
    with pytest.raises(JoganicError, match="Did you mean 'csv'"):
        load(bare, format="cvs")
    write(tmp_path / "both/a.csv", FILES["clean.csv"])
    write(tmp_path / "both/records.jsonl", ROWS[:1])
    assert [len(load(tmp_path / "both", format=name).records) for name in ("csv", "jsonl")] == [2, 1]
    with pytest.raises(JoganicError, match="nothing in the format xlsx"):
        load(tmp_path / "both", format="xlsx")


def test_a_folder_of_several_tables_is_not_guessed_at(tmp_path):
    write(tmp_path / "train.csv", FILES["clean.csv"])
    write(tmp_path / "test.csv", FILES["clean.csv"])
    with pytest.raises(JoganicError, match=r"several sources \(test.csv, train.csv\)"):
        load(tmp_path)
    (tmp_path / "test.csv").unlink()
    write(tmp_path / "new.json", ROWS)
    with pytest.raises(JoganicError, match=r"several sources \(new.json, train.csv\)"):
        load(tmp_path)
