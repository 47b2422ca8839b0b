"""The example plug-in, installed as a package of its own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tasks
from pipeline.captioner import caption
from pipeline.settings import plugins
from warehouse.errors import JoganicError
from warehouse.tables.schemas import SCORES

PARTS = {"image_encoder": "colours", "decoder": "gru"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(tasks.__file__).parents[1] / "examples" / "plugin", folder / "source")
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def site(built, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(folder := shutil.copytree(built, tmp_path / "site"))
    plugins._installed.cache_clear()
    yield folder
    plugins._installed.cache_clear()


def edit(site, name, old, new):
    (path,) = site.glob(f"*.dist-info/{name}")
    path.write_text(path.read_text().replace(old, new))
    plugins._installed.cache_clear()


def test_one_of_each_kind_trains_and_is_scored(desk, site):
    source = desk.source.with_name("desk.stories")
    tables = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in row.items()) for row in desk.records())
    source.write_text("".join(f"[[photo]]\n{table}" for table in tables))
    options = PARTS | {"source": source}
    assert desk.build(**options)["EncodeImages"] == 14
    assert next(iter(desk.features(**options).values()))[0].shape == (16, 3)
    assert "fits_space" in {row.metric for row in SCORES.read(desk.task(**options).result.folder)}
    assert desk.build(**options) == {}

    edit(site, "METADATA", "Version: 1.0", "Version: 1.1")
    redone = desk.build(**options)
    assert redone.keys() >= {"Ingest", "TrainDecoder", "ScoreBaselines"} and redone["EncodeImages"] == 14
    assert "EncodeArticles" not in redone

    photo = source.parent / desk.records()[0]["image"]
    assert caption(photo, "A story.", data_dir=desk.data.root)
    edit(site, "entry_points.txt", "[joganic.", "[other.")
    with pytest.raises(JoganicError, match=r"plug-in joganic-example 1\.1"):
        caption(photo, "A story.", data_dir=desk.data.root)
    assert "plug-in" in desk.failure(run="tiny")


def test_a_broken_or_clashing_one_is_named(site):
    edit(site, "entry_points.txt", "joganic_example.gru", "joganic_example.missing")
    with pytest.raises(JoganicError, match=r"'gru' of joganic-example 1\.0 cannot be loaded"):
        plugins.DECODERS.load("gru")
    edit(site, "entry_points.txt", "gru =", "bart =")
    with pytest.raises(JoganicError, match=r"Both joganic-example 1\.0 and joganic"):
        plugins.DECODERS.load("bart")
