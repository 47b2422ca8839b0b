import gc
import os
import shutil
import sys

import hypothesis
import pytest

from tests.building import Desk, write_bart

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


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
def bart(tmp_path_factory):
    return write_bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session")
def _built_desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("desk")).furnish()
    desk.build()
    gc.freeze()  # each stage ends with a collection, which is slow with these libraries loaded
    return desk


@pytest.fixture
def desk(_built_desk, tmp_path):
    """A copy of a finished `tiny` build of a few stories, with its source."""
    shutil.copytree(_built_desk.folder, tmp_path / "desk", symlinks=True)
    desk = Desk(tmp_path / "desk", _built_desk.vectors)
    desk.build()
    return desk
