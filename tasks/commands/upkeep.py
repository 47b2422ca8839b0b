"""Commands that look after a data directory."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from pipeline.disk_estimates import free_bytes
from pipeline.settings import FIELDS, resolve
from pipeline.text_tables import aligned, readable_bytes
from tasks.commands.base import Arguments, command, data_of, json_rows, options_of
from tasks.engine.options import commented_config
from tasks.engine.stage import Stage
from tasks.engine.status import status
from warehouse.errors import JoganicError, suggest
from warehouse.tables.history import DRAFT_BUILDS
from warehouse.tables.retired import GRACE_HOURS

log = logging.getLogger(__name__)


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


def _doctor(arguments: Arguments) -> int:
    """Try each thing that a build needs, and say how to mend it. Models that are missing are downloaded."""
    from pipeline.doctor import examine

    found = []
    for each in examine(resolve(options_of(arguments))):
        found.append(each)
        if not arguments.json:
            print(f"{each.state:8}{each.check:15}{each.detail}", flush=True)
    if arguments.json:
        print(json_rows(found))
    return int(any(each.state == "failed" for each in found))


def _verify(arguments: Arguments) -> int:
    """Check every file, and have the next build redo the damaged ones."""
    from warehouse.upkeep.verify import verify

    data = data_of(arguments, must_exist=True)
    found = verify(data, mend=not arguments.dry_run)
    print(f"Checked {found.files:,} files ({readable_bytes(found.size)}): {len(found.faults):,} damaged.")
    if found.faults and not found.mended:
        print("Nothing was changed. `joganic verify` mends a directory that it may write, as each line says.")
    for fault in found.faults:
        print(f"  {fault.path} {fault.problem}. {fault.advice}.")
    return int(bool(found.faults))


def _gc(arguments: Arguments) -> None:
    """Free what the current build and the kept runs do not need."""
    from warehouse.upkeep.gc import Rules, collect

    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Rules)}
    for name in ("newest", "history", "grace"):
        if not given[name] >= 0:
            raise JoganicError(f"--{name} cannot be negative.")
    done = collect(data_of(arguments, must_exist=True), Rules(**given), dry_run=arguments.dry_run)
    print(f"Runs kept: {', '.join(done.kept_runs) or 'none'}")
    print(f"Runs {'to drop' if arguments.dry_run else 'dropped'}: {', '.join(done.dropped_runs) or 'none'}")
    counts = f"{done.outputs:,} stage outputs, {done.items:,} items and {done.parts:,} parts of old or repeated rows"
    freed = f"{'Would free' if arguments.dry_run else 'Freed'} about {readable_bytes(done.freed)}"
    print(f"{freed}: {counts}; {done.shards:,} shards merged or deleted.")
    if done.room_wanted:
        log.warning(
            "The disk is too full to rewrite some shards. With %s free, gc can.", readable_bytes(done.room_wanted)
        )


def _forget(arguments: Arguments) -> None:
    """Erase articles, with their captions, photos, features and drafts, from the data directory."""
    from pipeline.ingest.takedown import erase_fetched, ids_in_source
    from warehouse.upkeep.forget import forget

    data, dry_run = data_of(arguments, must_exist=True), arguments.dry_run
    done = forget(
        data, arguments.ids, lambda own: erase_fetched(data, own.values["url"], own.values["image"]), dry_run=dry_run
    )
    counts = f"{done.rows:,} rows, {done.items:,} cached items and {done.reports:,} reports"
    print(f"{'Would erase' if dry_run else 'Erased'} {counts}, for {len(done.belongings.ids):,} articles.")
    print(f"Runs that were trained on them, and may repeat their words: {', '.join(done.runs) or 'none'}")
    print(f"Entity vectors that were trained on them: {', '.join(map(str, done.predictors)) or 'none'}")
    print("Exports, spreadsheets, surveys and backups outside the data directory are not touched.")
    if others := done.belongings.shared_with:
        log.warning("A text or photo stays, since these articles have it too: %s", ", ".join(sorted(others)))
    for source, ingested in {each.recipe.inputs["source"]: each for each in done.sources}.items():
        try:
            if ids := ids_in_source(data, ingested, done.belongings.ids):
                log.warning("%s still has %s. The next build would bring that back.", source, ", ".join(sorted(ids)))
        except (JoganicError, OSError) as error:
            log.warning("Check that the source no longer has them. It could not be read: %s", error)


def register(commands: Any) -> None:
    command(commands, _init)
    command(commands, _status, *FIELDS, json=True)("task", nargs="?", default="ScoreCaptions")
    command(commands, _doctor, *FIELDS, json=True)
    command(commands, _verify, "data_dir")("--dry-run", action="store_true", help="Only say what is damaged")
    add = command(commands, _gc, "data_dir")
    add("--newest", type=int, default=3, metavar="N", help="Keep this many of the newest runs (default 3)")
    add("--keep", action="append", default=[], metavar="RUN", help="Keep this run too; may be repeated")
    add("--history", type=int, default=DRAFT_BUILDS, metavar="N", help="Keep this many builds' drafts (default 7)")
    add("--grace", type=float, default=GRACE_HOURS, metavar="HOURS", help="How long open frames last (default 24)")
    add("--thorough", action="store_true", help="Rewrite a large shard however little of it is unused")
    add("--dry-run", action="store_true", help="Only say what would go")
    add = command(commands, _forget, "data_dir")
    add("ids", nargs="+", metavar="ARTICLE_ID")
    add("--dry-run", action="store_true", help="Only say what would go")
