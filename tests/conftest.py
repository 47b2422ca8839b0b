import gc
import os
import shutil
import sys

import hypothesis
import pytest

from pipeline.labels import load_spacy
from tests.building import Desk, write_bart, write_siglip, write_vision_model
from warehouse.hashing import stamp
from warehouse.items.shards import close_shards

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


os.environ["no_proxy"] = "*"  # the tests' servers are on this machine


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # The desk notes its folders there.


def pytest_collection_modifyitems(items):
    # The longest go first, so that the workers finish together.
    items.sort(key=lambda item: item.path.name not in ("test_processes.py", "test_promises.py", "test_features.py"))


def pytest_collection_finish():
    gc.freeze()  # stages run the garbage collector, which is slow with these libraries loaded


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def program():
    """Find a program. Without it a test is skipped, but in CI it fails."""

    def find(name):
        found = shutil.which(name, path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))  # noqa: PTH120
        return found or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")

    return find


@pytest.fixture(scope="session")
def needs_exiftool(program):
    program("exiftool")


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    return write_bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return write_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def vision_model(tmp_path_factory):
    return write_vision_model(tmp_path_factory.mktemp("vision_model"))


@pytest.fixture(scope="session")
def _built_desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("desk")).furnish()
    desk.build()
    gc.freeze()
    return desk


def _stamps(desk):
    return {path: stamp(path) for path in desk.folder.rglob("*") if not path.is_relative_to(desk.data.root)}


@pytest.fixture(scope="session")
def _reset_desk(_built_desk, tmp_path_factory):
    """A copied source has new paths and times, which cost a build. So one copy serves until a test changes it."""
    folder, stamps = tmp_path_factory.mktemp("reused"), {}
    desk, saved = Desk(folder / "desk", _built_desk.vectors), folder / "saved"

    def reset():
        close_shards()
        if stamps and stamps == _stamps(desk):
            shutil.rmtree(desk.data.root, ignore_errors=True)
            shutil.copytree(saved, desk.data.root, symlinks=True)
        else:
            for path in (desk.folder, saved):
                shutil.rmtree(path, ignore_errors=True)
            shutil.copytree(_built_desk.folder, desk.folder, symlinks=True)
            desk.build()
            shutil.copytree(desk.data.root, saved, symlinks=True)
            stamps.clear(), stamps.update(_stamps(desk))
        return desk

    return reset


@pytest.fixture
def desk(_reset_desk, monkeypatch):
    """A finished `tiny` build of a few stories, with its source."""
    # Training frees spaCy's memory, and loading it again would take longer than the training.
    monkeypatch.setattr(load_spacy, "cache_clear", lambda: None)
    return _reset_desk()
