"""The tree shows the stages."""

import re
from pathlib import Path

import pytest

from tasks.engine.stage import Stage

PIPELINE = Path(__file__).parents[1] / "pipeline"


@pytest.mark.parametrize("task", [name for name, task in Stage.known.items() if task.__module__ != "tasks"])
def test_each_task_has_a_folder_and_a_function_of_its_name(task):
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", task).lower()
    assert f"\ndef {name}(" in (PIPELINE / name / "stage.py").read_text()
    assert f"`pipeline/{name}/`" in (PIPELINE.parent / "docs" / "architecture.md").read_text()
