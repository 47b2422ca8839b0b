import re
import subprocess
import sys
from pathlib import Path

import pytest

from warehouse.errors import JoganicError
from warehouse.frames import open_table
from warehouse.tables.parts import part_keys, part_name
from warehouse.tables.schemas import CAPTIONS, TABLES

_CHECKS = """
import sys
assert "torch" not in sys.modules
assert best.startswith("tiny-") and len(worst) == 4
assert [each["count"].sum() for each in (by_template, by_length, by_frequency)] == [4, 4, 4]
assert coverage["count"].sum() == len(entities) > 0
assert rejects.to_dict() == {("Ingest", "no article"): 1}
assert time.computed["EncodeArticles"] == 7
"""


def test_the_analysts_page_runs_without_torch(desk):
    desk.write([*desk.records(), {"article": "", "id": "empty"}])
    desk.build()
    page = (Path(__file__).parents[2] / "docs" / "analysis.md").read_text()
    assert page.count("\n## ") == 8
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    done = subprocess.run([sys.executable, "-c", code + _CHECKS], cwd=desk.folder, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr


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
