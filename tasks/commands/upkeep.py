"""Commands that look after a data directory."""

from pathlib import Path
from typing import Any

from pipeline.estimates.disk import free_bytes
from pipeline.settings import FIELDS
from pipeline.support.text_tables import aligned, readable_bytes
from tasks.commands.base import Arguments, command, data_of, json_rows, options_of
from tasks.engine.options import commented_config
from tasks.engine.stage import Stage
from tasks.engine.status import status
from warehouse.errors import JoganicError, suggest


def _init(_: Arguments) -> None:
    """Write a luigi.cfg here, with every setting explained."""
    try:
        with Path("luigi.cfg").open("x", encoding="utf-8") as file:
            file.write(commented_config())
    except FileExistsError:
        raise JoganicError("There is a luigi.cfg here already. Move it away to get a new one.") from None
    print("Wrote luigi.cfg. Set `source` and `preset` in it, then run `luigi --module tasks Report`.")


def _status(arguments: Arguments) -> None:
    """Say what a build would redo, why, and the disk that it needs."""
    if arguments.task not in Stage.known:
        raise JoganicError(f"There is no task {arguments.task!r}. {suggest(arguments.task, Stage.known)}")
    goal = Stage.known[arguments.task](**options_of(arguments))
    stages = status(goal)
    if arguments.json:
        print(json_rows(stages))
        return
    rows = [
        [s.stage, "fresh" if s.fresh else "stale", readable_bytes(s.room) if s.room else "", "; ".join(s.reasons)]
        for s in stages
    ]
    print(aligned([["stage", "state", "disk", "why"], *rows], left=4))
    free = f"{readable_bytes(free_bytes(goal.data.root))} is free"
    if any(each.room is None for each in stages):
        print(
            f"The disk needed is known once the task Ingest has read this source and the models can be reached; {free}."
        )
    else:
        print(f"The build needs about {readable_bytes(sum(each.room or 0 for each in stages))}; {free}.")


def _verify(arguments: Arguments) -> int:
    """Check every shard, and have the next build redo the damaged ones."""
    from warehouse.upkeep.verify import verify

    found = verify(data_of(arguments, must_exist=True))
    print(f"Checked {found.files:,} files ({readable_bytes(found.size)}): {len(found.damaged):,} damaged.")
    for path in found.damaged:
        print(f"  {path}")
    if found.stale:
        print(f"The next build redoes what is missing in {', '.join(sorted(set(found.stale)))}.")
    return int(bool(found.damaged or found.stale))


def _gc(arguments: Arguments) -> None:
    """Free what the current build and the kept runs do not need."""
    from warehouse.upkeep.gc import collect

    if arguments.newest < 0:
        raise JoganicError("--newest cannot be negative.")
    done = collect(data_of(arguments, must_exist=True), arguments.newest, arguments.keep, dry_run=arguments.dry_run)
    print(f"Runs kept: {', '.join(done.kept_runs) or 'none'}")
    print(f"Runs {'to drop' if arguments.dry_run else 'dropped'}: {', '.join(done.dropped_runs) or 'none'}")
    counts = f"{done.outputs:,} stage outputs and {done.items:,} items; {done.shards:,} shards merged or deleted"
    print(f"{'Would free' if arguments.dry_run else 'Freed'} about {readable_bytes(done.freed)}: {counts}.")


def register(commands: Any) -> None:
    command(commands, _init)
    command(commands, _status, *FIELDS, json=True)("task", nargs="?", default="ScoreCaptions")
    command(commands, _verify, "data_dir")
    add = command(commands, _gc, "data_dir")
    add("--newest", type=int, default=3, metavar="N", help="Keep this many of the newest runs (default 3)")
    add("--keep", action="append", default=[], metavar="RUN", help="Keep this run too; may be repeated")
    add("--dry-run", action="store_true", help="Only say what would go")
