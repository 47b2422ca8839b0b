from pathlib import Path

import pytest

from warehouse.errors import JoganicError
from warehouse.frames import open_table
from warehouse.tables.schemas import CAPTIONS, TABLES
from warehouse.tables.table import part_keys, part_name


def test_every_table_opens_and_a_filter_skips_files(desk):
    for name, table in TABLES.items():
        frame = open_table(name, desk.data.root).compute()
        assert (list(frame), len(frame)) == (table.schema.names, table.count(desk.data.tables))
    for part in CAPTIONS.parts(desk.data.tables):
        if not part.name.startswith("headline"):
            part.write_bytes(b"never opened")
    wanted = {"run": "headline", "split": ["test"], "build": desk.task("BuildFeatures").result.details.build}
    assert list(open_table("captions", desk.data.root, **wanted).compute().run) == ["headline"] * 4
    assert len(open_table("captions", desk.data.root, split="val")) == 0
    assert len(open_table("samples", desk.data.root, split="val")) == 2
    with pytest.raises(JoganicError, match="Did you mean 'captions'"):
        open_table("caption", desk.data.root)
    assert len(open_table("curves", desk.data.root, run="tiny")) > 0
    with pytest.raises(JoganicError, match="Did you mean 'headline'"):
        open_table("scores", desk.data.root, run="headlin")
    with pytest.raises(JoganicError, match="Did you mean 'oracle'"):
        open_table("scores", desk.data.root, guidance="orakle")
    with pytest.raises(JoganicError, match="no column 'run'"):
        open_table("samples", desk.data.root, run="x")


@pytest.mark.parametrize("run", ["base-1a+zero_out=text,image", "a--b/c%2D", "x---y"])
def test_a_parts_name_gives_back_its_keys(run):
    assert [*part_keys(Path(part_name(run, "build-1", "test") + ".parquet")).values()] == [run, "build-1", "test"]
