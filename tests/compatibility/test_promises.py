"""Programs written against a release keep working, and its data keeps opening."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.building import Desk
from tests.compatibility.freeze import drafted
from tests.compatibility.interface import offered, promised
from warehouse.files import FORMAT_VERSION
from warehouse.frames import open_table


def test_the_public_interface():
    assert promised() - set(offered()) == set(), "these are promises, and must keep working"
    assert set(offered()) - promised() == set(), "run `python -m tests.compatibility.interface`"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_data_of_each_format_opens_whole(version, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"version-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    desk, expected = Desk(tmp_path), json.loads(Path("expected.json").read_text())
    assert desk.command("verify") == 0
    assert {name: len(open_table(name).compute()) for name in expected["rows"]} == expected["rows"]
    for run in ("exported", "tiny"):
        draft = drafted(desk, run)
        assert draft.caption == expected["caption"]
        assert draft.confidence == pytest.approx(expected["confidence"], abs=0.02)
    done = desk.build("Report", run="tiny")
    assert not any(done.get(stage) for stage in ("LabelComponents", "EncodeImages", "EncodeArticles", "EmbedEntities"))
    assert len(desk.features(run="tiny")) == expected["rows"]["samples"]
