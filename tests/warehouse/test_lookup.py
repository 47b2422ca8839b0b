"""Which run a name means."""

import json

import pytest

from tests.tables import make_run, note_execution, note_run
from warehouse.layout import DataDir
from warehouse.stages.manifest import Recipe, Trained, WorkSummary
from warehouse.tables.schemas import CAPTIONS
from warehouse.tables.table import part_name
from warehouse.trained.names import find_run, name_in_tables, name_run, use_run

OLD, NEW, TRIAL, OTHER = "tiny-00000001", "tiny-00000002", "tiny-00000003", "base-00000004"


@pytest.fixture
def data(tmp_path):
    data = DataDir(tmp_path / "data")
    for name in (NEW, OLD, NEW, TRIAL, OTHER):  # NEW is the older, and the last used
        slot = data.slot(Recipe(stage="TrainDecoder", version=1, settings={"name": name}, inputs={}))
        if slot.read() is None:
            make_run(slot.begin(resume=False), name)
            slot.finish(WorkSummary(details=Trained(name, 1.0)), [])
        use_run(data, slot.read(), trial=name == TRIAL)
    return data


def test_a_folder_goes_before_a_name_and_a_trial_after_every_other_run(data, tmp_path, monkeypatch):
    name_run(data, find_run(data, OLD), "favourite")
    found = {name: find_run(data, name).name for name in ("", "tiny", TRIAL, "favourite")}
    assert found == {"": OTHER, "tiny": NEW, TRIAL: TRIAL, "favourite": OLD}
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "favourite", "paper-0000000f")
    assert find_run(data, "favourite").name == "paper-0000000f"


def test_a_run_goes_by_its_plain_drafts_or_else_its_newest_whole_ones(data):
    def drafted(day, build, **decoding):
        name = NEW + "".join(f"+{key}={value}" for key, value in decoding.items())
        note_run(data, name, trained_run=NEW, decoding=json.dumps(decoding))
        note_execution(data, "GenerateCaptions", day, run=name)
        CAPTIONS.write(data.tables, [], part_name(name, build, "test", "auto"))
        return name

    assert name_in_tables(data, "tiny") == NEW
    newest, oldest = drafted(3, "b1", beam_size=3), drafted(1, "b2", beam_size=4)
    drafted(2, "b1", beam_size=5), drafted(4, "b1", zero_out="text")
    assert (name_in_tables(data, "tiny"), name_in_tables(data, "tiny", "b2")) == (newest, oldest)
    drafted(1, "b2")
    assert (name_in_tables(data, "tiny"), name_in_tables(data, "tiny", "b1")) == (NEW, newest)
    assert name_in_tables(data, "headline") == "headline"
