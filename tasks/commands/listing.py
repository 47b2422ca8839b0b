"""The commands that list what a data directory has. Each function's docstring is its help."""

import json
from typing import Any

from pipeline.listing import builds_table, list_builds, list_runs, runs_table
from tasks.commands.base import Arguments, command, data_of


def _runs(arguments: Arguments) -> None:
    """List the runs, with their settings, data, scores and size."""
    runs = list_runs(data_of(arguments, must_exist=True))
    print(json.dumps(runs, indent=1) if arguments.json else runs_table(runs))


def _builds(arguments: Arguments) -> None:
    """List the builds, with what each added, changed and lost."""
    builds = list_builds(data_of(arguments, must_exist=True))
    print(json.dumps(builds, indent=1) if arguments.json else builds_table(builds))


def register(commands: Any) -> None:
    for action in (_runs, _builds):
        command(commands, action, "data_dir", json=True)
