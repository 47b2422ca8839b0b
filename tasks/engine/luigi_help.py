"""Help and suggestions for `luigi --module tasks`. Luigi's own are a traceback, or a page of every flag."""

import dataclasses
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from luigi.task_register import Register

from pipeline.settings import FIELDS, GROUPS
from pipeline.settings.fields import flag, shown
from pipeline.text_tables import aligned
from tasks.engine.signals import stop_cleanly_on_signals
from tasks.engine.stage import Stage
from warehouse.errors import suggest

_USAGE = "usage: luigi --module tasks TASK [--source PATH] [--data-dir DIR] [--preset NAME] [--SETTING VALUE ...]"


def _help() -> str:
    tasks = [[f"  {name}", task.__doc__ or ""] for name, task in Stage.known.items()]
    parts = [_USAGE, f"Tasks, each of which first runs what it needs\n{aligned(tasks, left=2)}"]
    for group in GROUPS.values():
        rows = [
            f"  {flag(field.name)} {'|'.join(field.metadata['choices']) or 'VALUE'}\n"
            f"      {field.metadata['description']}"
            + (f" (default: {shown(field.default)})" if field.default != "" else "")
            for field in dataclasses.fields(group)
        ]
        parts.append("\n".join([group.__doc__ or "", *rows]))
    return "\n\n".join(
        [*parts, "A preset changes some defaults. For Luigi's own flags, such as --workers, see --help-all."]
    )


def _mistake(words: Sequence[str]) -> str | None:
    takes_value = {
        flag(name if plain else f"{task}_{name}"): parameter._parser_kwargs(name)["action"] == "store"
        for task, plain, name, parameter in Register.get_all_params()
    }
    rest, task = list(words), None
    while rest:
        word = rest.pop(0)
        name, equals, _ = word.partition("=")
        if not word.startswith("-"):
            if task is not None:
                return f"{word!r} follows no flag. Put quotes around a value that has spaces, and name one task."
            if (task := word) not in Register.task_names():
                return f"There is no task {task!r}. {suggest(task, Stage.known)}"
        elif name not in takes_value:
            return f"There is no setting {name}. {suggest(name, [*map(flag, FIELDS), '--workers'])}"
        elif takes_value[name] and not equals:
            if not rest or rest[0].startswith("--"):
                return f"{name} needs a value. A switch takes true or false."
            rest.pop(0)
    return None if task else f"Name a task. {suggest('', Stage.known)}"


def check_command_line() -> None:
    """Runs at import, the only hook before Luigi prints its own argument errors."""
    program, words = Path(sys.argv[0]), sys.argv[1:]
    is_luigi = program.name == "luigi" or program.parts[-2:] == ("luigi", "__main__.py")
    if not is_luigi or not ("--module=tasks" in words or ("--module", "tasks") in pairwise(words)):
        return
    stop_cleanly_on_signals()
    if "--help" in words or "-h" in words:
        print(_help())
        sys.exit(0)
    if "--help-all" not in words and (mistake := _mistake(words)):
        print(f"ERROR: {mistake}", file=sys.stderr)
        sys.exit(2)
