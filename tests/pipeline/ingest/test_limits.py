"""Files that are cut off, or that expand."""

import gzip
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.ingest import normalise, stage
from pipeline.reading import json_files, tables
from pipeline.reading.files import MAX_RECORD_BYTES
from pipeline.reading.json_files import MAX_DEPTH
from tests.pipeline.ingest.importing import load, write
from warehouse.errors import JoganicError

ROW = '{"article": "A story."}\n'
TABLE = "article,caption,image\nOne.,First.,a.jpg\nTwo.,Second.,b.jpg\n"


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", ROW + ROW[:15]), ("a.csv", TABLE + "Three.,Thi")])
def test_a_file_that_is_cut_off_stops_the_import(tmp_path, name, content):
    with pytest.raises(JoganicError, match=r"cut off at line .*--allow-shrink"):
        load(write(tmp_path / name, content))


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", ROW), ("a.csv", TABLE), ("b.csv", TABLE + "Three.,Third.,")])
def test_a_whole_file_needs_no_last_line_break(tmp_path, name, content):
    assert load(write(tmp_path / name, content.rstrip())).rejects == []


def test_deep_json_is_refused_but_brackets_in_text_are_not(tmp_path):
    assert len(load(write(tmp_path / "a.json", [{"article": '\\"' + "[" * 999}, {"article": "B."}])).records) == 2
    with pytest.raises(JoganicError, match=f"over {MAX_DEPTH} deep"):
        load(write(tmp_path / "a.json", '[{"article": "A."}, {"article": ' + "[" * 100_000))


@pytest.mark.parametrize(("module", "name", "start"), [(json_files, "a.jsonl.gz", ROW), (tables, "a.csv.gz", TABLE)])
def test_endless_blank_lines_are_refused(tmp_path, monkeypatch, module, name, start):
    monkeypatch.setattr(module, "MAX_BLANK_LINES", 99)
    with pytest.raises(JoganicError, match="blank lines"):
        load(write(tmp_path / name, gzip.compress(start.encode() + b"\n" * 100)))


def test_endless_rejects_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "MAX_REJECTS", 50)
    assert len(load(write(tmp_path / "a.jsonl", (ROW + "[1]\n" * 50) * 2)).records) == 1
    with pytest.raises(JoganicError, match="too many unusable records"):
        load(write(tmp_path / "a.jsonl", ROW + "[1]\n" * 51))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [(b"Second", b"a" * MAX_RECORD_BYTES, "cell of over"), (b'<row r="3"', b'<row r="2000000000"', "Excel's last")],
    ids=["cell", "row"],
)
def test_a_workbook_that_expands_is_refused(tmp_path, old, new, words):
    workbook = openpyxl.Workbook()
    for cell in ("article", "First", "Second"):
        workbook.active.append([cell])
    workbook.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as edited:
        for name in plain.namelist():
            edited.writestr(name, plain.read(name).replace(old, new))
    with pytest.raises(JoganicError, match=words):
        load(tmp_path / "a.xlsx")


def test_parquet_rows_that_share_a_huge_value_are_rejects(tmp_path):
    articles = pa.DictionaryArray.from_arrays([0, 1, 1], ["A story.", "a" * (MAX_RECORD_BYTES + 1)])
    pq.write_table(pa.table({"article": articles}), tmp_path / "a.parquet", compression="zstd", store_schema=False)
    result = load(tmp_path / "a.parquet")
    assert (len(result.records), [each.reason for each in result.rejects]) == (1, ["record too large"] * 2)


def test_one_record_never_stops_the_import(tmp_path, monkeypatch):
    captions = {"entity": f"&#{'9' * 4400}; x", "initials": f"A rally. Photo by {'A.' * 40}B! More.", "fails": "Fails."}
    split_credit = normalise.split_credit
    monkeypatch.setattr(
        normalise, "split_credit", lambda text, *rest: int(text) if text == "Fails." else split_credit(text, *rest)
    )
    rows = [{"id": name, "article": "A story.", "caption": text} for name, text in captions.items()]
    result = load(write(tmp_path / "a.jsonl", rows))
    assert (len(result.records), result.reasons) == (2, {"fails": "cannot be read"})


def test_a_tag_that_may_be_text_gets_a_notice(tmp_path):
    rows = [{"id": "a", "caption": "Use the <time> tag."}, {"id": "b", "caption": "The <i>Ansel</i> docks."}]
    result = load(write(tmp_path / "a.jsonl", [row | {"article": "A story."} for row in rows]))
    assert result.kinds == {("a", "tag removed from the caption")}
