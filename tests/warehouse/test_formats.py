"""Versions, upgrades, and tables that gain a column."""

import dataclasses
import json
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated

import dask.dataframe as dd
import pyarrow.parquet as pq
import pytest

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, Format
from warehouse.frames import open_table
from warehouse.items.store import LISTING
from warehouse.layout import DataDir
from warehouse.stages.manifest import MANIFEST
from warehouse.stages.publish import has_parts, publish_parts
from warehouse.tables import schemas
from warehouse.tables.schemas import CAPTIONS, CURVES, RUNS, CurvePoint
from warehouse.tables.table import ADDED, Table
from warehouse.trained.runs import RANKER, RUN_CARD
from warehouse.upkeep.upgrade import upgrade

NOTE = Format(
    "note", {2: lambda old: {"words": old["text"].split()}, 3: lambda old: {**old, "count": len(old["words"])}}
)


def stored(tmp_path, **content):
    (tmp_path / "note.json").write_text(json.dumps(content))
    return tmp_path / "note.json"


def test_an_old_file_goes_through_each_upgrade_and_stays_as_it_is(tmp_path):
    path = stored(tmp_path, format=2, text="a b")
    assert NOTE.read(path) == {"words": ["a", "b"], "count": 2}
    assert json.loads(path.read_text())["format"] == 2
    NOTE.write(path, {"words": [], "count": 7})
    assert (json.loads(path.read_text())["format"], NOTE.read(path)["count"]) == (4, 7)


@pytest.mark.parametrize(
    ("version", "advice"), [(5, "Upgrade joganic"), (1, "older than any"), (None, "older than any")]
)
def test_too_new_and_too_old_get_different_advice(tmp_path, version, advice):
    with pytest.raises(JoganicError, match=advice) as refused:
        NOTE.read(stored(tmp_path, format=version))
    assert ("Upgrade" in str(refused.value)) == (version == 5)


@pytest.mark.parametrize(("old", "new"), [('"a"', '"b"'), ('"seal"', '"real"'), ('"format": 1', '"format": 3')])
def test_any_change_to_a_sealed_file_is_damage(tmp_path, old, new):
    sealed, path = Format("note", sealed=True), tmp_path / "note.json"
    sealed.write(path, {"text": "a", "counts": {10: 1, 9: (2, 3)}})
    assert sealed.read(path) == {"text": "a", "counts": {"10": 1, "9": [2, 3]}}
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DamagedFile):
        sealed.read(path)


def test_each_kind_of_file_has_its_own_version():
    assert [each.version for each in (MANIFEST, RUN_CARD, RUNS.format, LISTING, CAPTIONS.format)] == [3, 2, 2, 2, 1]


def test_a_ranker_of_three_rounds_is_read_as_its_first(tmp_path):
    path = stored(tmp_path, format=1, clues=["a", "b"], weights=[[1, 2, 0], [3, 4, -1], [5, 6, -2]])
    assert RANKER.read(path) == {"clues": ["a", "b"], "weights": [1, 2]}


@dataclass(frozen=True, kw_only=True, slots=True)
class Grown(CurvePoint):
    note: Annotated[str | None, "Added later", ADDED] = None


GROWN = Table("curves", Grown)
POINT = {"step": 1, "name": "val_loss", "value": float("nan")}


@pytest.mark.parametrize(("old", "new"), ["ab", "ba"])
def test_a_new_column_reads_rightly_whichever_part_comes_first(tmp_path, monkeypatch, old, new):
    data = DataDir(tmp_path)
    CURVES.write(data.tables, [CurvePoint(run=old, **POINT)], old)
    GROWN.write(data.tables, [Grown(run=new, note="new", **POINT)], new)
    monkeypatch.setitem(schemas.TABLES, "curves", GROWN)

    def notes(frame):
        return dict(frame.compute().fillna({"note": "null"})[["run", "note"]].values)

    assert notes(open_table("curves", tmp_path)) == {old: "null", new: "new"}
    assert notes(open_table("curves", tmp_path, run=old)) == {old: "null"}
    assert dict(GROWN.values(data.tables, "run", "note")) == {old: None, new: "new"}
    upgrade(data)
    assert notes(dd.read_parquet(data.tables / "curves")) == {old: "null", new: "new"}


def test_an_added_column_changes_a_digest_only_where_it_has_a_value(tmp_path):
    before = CURVES.write(tmp_path, [CurvePoint(run="a", **POINT)])
    assert GROWN.write(tmp_path, [Grown(run="a", **POINT)]) == before
    assert GROWN.write(tmp_path, [Grown(run="a", note="", **POINT)]) != before


def test_an_upgraded_part_still_counts_as_published_and_another_does_not(tmp_path):
    data, output = DataDir(tmp_path), SimpleNamespace(folder=tmp_path / "output")

    def is_published(own=(), replaceable=()):
        return has_parts(data, output, own, replaceable, since=0)

    CURVES.write(output.folder, [CurvePoint(run="a", **POINT)])
    assert not is_published(own=[GROWN])
    publish_parts(data, output, [GROWN])
    assert "note" in pq.read_schema(GROWN.path(data.tables)).names and is_published(own=[GROWN])
    GROWN.write(data.tables, [Grown(run="b", **POINT)])
    assert not is_published(own=[GROWN]) and is_published(replaceable=[GROWN])
    GROWN.path(data.tables).write_bytes(b"damaged")
    assert not is_published(own=[GROWN])


def test_a_later_releases_column_is_never_dropped(tmp_path):
    GROWN.write(tmp_path / "tables", [Grown(run="a", note="kept", **POINT)])
    with pytest.raises(JoganicError, match="'note' of a later release"):
        upgrade(DataDir(tmp_path))


def test_an_added_column_may_be_left_out():
    for table in schemas.TABLES.values():
        defaults = {field.name: field.default for field in dataclasses.fields(table.row)}
        assert all(each.nullable and defaults[each.name] is None for each in table.columns if each.added)


def test_a_damaged_part_stops_the_upgrade_with_its_name(tmp_path):
    CURVES.write(tmp_path / "tables", [])
    CURVES.path(tmp_path / "tables").write_bytes(b"damaged")
    with pytest.raises(JoganicError, match=r"part\.parquet is damaged"):
        upgrade(DataDir(tmp_path))
