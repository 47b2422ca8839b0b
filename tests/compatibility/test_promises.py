"""Programs written against a release keep working, and its data keeps opening."""

import dataclasses
import json
import tarfile
from pathlib import Path

import pytest

from tasks.engine.graph import graph
from tests.building import Desk
from tests.compatibility.freeze import BUILDS, NEWSROOM, PAPER, drafted, drafts_with_log_probs
from tests.compatibility.interface import offered, promised
from warehouse.frames import open_table
from warehouse.stages.manifest import OWN_MANIFEST, read_manifest

COSTLY = ("LabelComponents", "EncodeImages", "EncodeArticles", "EmbedEntities", "TrainDecoder", "GenerateCaptions")
# Inputs that hold a file's path or times, which unpacking a fixture changes.
STAMPS = {"source", "files", "root", "local photos", "weights file", "vectors", "scores of every run"}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpacked(name):
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        return Desk(tmp_path), json.loads(Path("expected.json").read_text())

    return unpacked


def test_the_public_interface():
    assert promised() - set(offered()) == set(), "these are promises, and must keep working"
    assert set(offered()) - promised() == set(), "run `python -m tests.compatibility.interface`"


def test_a_released_paper_decoder_opens_whole(unpack):
    desk, expected = unpack("version-1")
    assert desk.command("verify") == 0
    assert {name: len(open_table(name).compute()) for name in expected["rows"]} == expected["rows"]
    for run in ("exported", "tiny"):
        draft = drafted(desk, run)
        assert draft.caption == expected["caption"]
        assert draft.confidence == pytest.approx(expected["confidence"], abs=0.02)
    for options in ({"run": "tiny"}, PAPER):
        done = desk.build("Report", **options)
        assert not any(done.get(stage) for stage in COSTLY if stage != "GenerateCaptions")
    assert len(desk.features(run="tiny")) == expected["rows"]["samples"]


@pytest.mark.parametrize("run", ["exported", "newsroom"])
def test_a_released_newsroom_run_drafts_as_it_did(unpack, run):
    desk, expected = unpack("version-1-newsroom")
    pairs = list(zip(drafts_with_log_probs(desk, run), expected["drafts"], strict=True))
    # Another processor rounds differently, which may tip a near tie. A misread input changes most drafts.
    same = [(ours, theirs) for ours, theirs in pairs if ours["greedy"] == theirs["greedy"]]
    assert len(pairs) == 28 and len(same) >= 26
    assert [ours["log_prob"] for ours, _ in same] == pytest.approx([each["log_prob"] for _, each in same], abs=2e-3)
    assert sum(ours["chosen"] == theirs["chosen"] for ours, theirs in pairs) >= 25


def test_released_fingerprints_never_move(unpack):
    desk, expected = unpack("version-1-newsroom")
    (name, options), folders = BUILDS[-1], expected["outputs"][-1]
    for task in graph(desk.task(name, **options)):
        frozen = read_manifest(desk.data.stages / task.task_family / folders[task.task_family] / OWN_MANIFEST)
        recipe = task.recipe()
        stamps = {key: frozen.recipe.inputs[key] for key in recipe.inputs.keys() & STAMPS}
        assert frozen.folder.name.startswith(dataclasses.replace(recipe, inputs=recipe.inputs | stamps).fingerprint)
        task._output = frozen  # for the stages that follow


def test_a_plain_build_on_released_data_trains_and_encodes_nothing(unpack):
    desk, expected = unpack("version-1-newsroom")
    for (name, options), folders in reversed(list(zip(BUILDS, expected["outputs"], strict=True))):
        done = desk.build(name, **options)
        assert {stage: done[stage] for stage in COSTLY if done.get(stage)} == {}
        assert desk.task("TrainDecoder", **options).result.folder.name == folders["TrainDecoder"]
    assert desk.build("TrainDecoder", **NEWSROOM) == {}
