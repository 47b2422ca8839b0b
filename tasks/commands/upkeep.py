"""The commands that look after a data directory: init, status, doctor, verify, gc and forget."""

import dataclasses
import logging
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.disk_estimates import free_bytes
from pipeline.runtime.workspace import Workspace
from pipeline.settings import FIELDS, resolve
from pipeline.settings.fields import flag
from pipeline.settings.of_run import stored_values
from pipeline.text_tables import aligned, readable_bytes
from tasks.commands import Arguments, command, data_of, json_rows, options_of
from tasks.engine.options import commented_config, current_options
from tasks.engine.stage import Stage, graph
from tasks.ingest import Ingest
from warehouse.errors import JoganicError, suggest
from warehouse.stages.manifest import Recipe
from warehouse.upkeep.forget import Forgotten, allow_again, forget
from warehouse.upkeep.gc import Rules, collect
from warehouse.upkeep.upgrade import needs_upgrade
from warehouse.upkeep.verify import verify

log = logging.getLogger(__name__)


def _init(_: Arguments) -> None:
    """Write a luigi.cfg here, with every setting explained."""
    try:
        with Path("luigi.cfg").open("x", encoding="utf-8") as file:
            file.write(commented_config())
    except FileExistsError:
        raise JoganicError("There is a luigi.cfg here already. Move it away to get a new one.") from None
    print("Wrote luigi.cfg. Set `source` and `preset` in it, then run `luigi --module tasks Report`.")


@dataclass(frozen=True)
class StageStatus:
    """One row of `joganic status`. The fields are the keys of its JSON."""

    stage: str
    fresh: bool
    reasons: list[str]
    room: int | None  # The estimated bytes of disk, or None if they are not known yet.


def status(goal: Stage) -> list[StageStatus]:
    """Return what a build would do and why, without doing it."""
    tasks = graph(goal)
    rows = []
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        has_work = not all(task.built() for task in tasks)
        ingested = _records_folder(goal.clone(Ingest), Path(scratch)) if has_work else None
        for task in tasks:
            output = task.built()
            if output is None:
                room = task.disk_needed(ingested) if ingested else None
                rows.append(StageStatus(task.task_family, False, _reasons(task), room))
            elif task.is_published(output):
                rows.append(StageStatus(task.task_family, True, [], 0))
            else:
                rows.append(StageStatus(task.task_family, False, ["built, but not in the tables"], 0))
    return rows


def _records_folder(ingest: Ingest, scratch: Path) -> Path | None:
    """Return a folder with the source's records, by which to size the build. Only a small source is read for that."""
    if ingest.built():
        return ingest.result.folder
    if not ingest.is_small:
        return None
    logging.disable(logging.WARNING)
    try:
        ingest.work(Workspace(scratch, ingest.data, ingest.settings))
    finally:
        logging.disable(logging.NOTSET)
    return scratch


def _reasons(task: Stage) -> list[str]:
    """Return why a task is not up to date, by comparing it with the closest of its earlier outputs."""
    if task.not_before:
        return ["forced"]
    waits_for = [required.task_family for required in task.requires() if not required.built()]
    if not waits_for and task.slot().read():
        return ["some failures may have passed"]  # Only `wants_retry` passes over an output that is there.
    earlier = task.data.outputs(task.task_family)
    if not earlier:
        return ["never built"]
    inputs = {} if waits_for else task.inputs()
    reasons = min((_differences(task, inputs, output.recipe) for output in earlier), key=len)
    if waits_for:
        reasons.append(f"follows {', '.join(waits_for)}")
    return reasons or ["its inputs differ"]


def _differences(task: Stage, inputs: dict[str, str], earlier: Recipe) -> list[str]:
    differences = ["a new version of the stage"] if earlier.version != task.version else []
    names = [name for name in FIELDS if name in earlier.settings | task.own_settings()]
    before = stored_values(earlier.settings, names)
    now = task.settings.flat()
    differences += [
        f"{flag(name)} was {before[name]!r}, is {now[name]!r}" for name in names if before[name] != now[name]
    ]
    return differences + [f"input changed: {name}" for name in inputs if earlier.inputs.get(name) != inputs[name]]


def _status(arguments: Arguments) -> None:
    """Say what a build would redo, why, and the disk that it needs. With no --source, it is the current build."""
    if arguments.task not in Stage.known:
        raise JoganicError(f"There is no task {arguments.task!r}. {suggest(arguments.task, Stage.known)}")
    options = options_of(arguments)
    if "source" not in options:
        # The build's own flags override luigi.cfg now as they did then.
        current = current_options(data_of(arguments))
        implied = {name: value for name, value in current.items() if getattr(arguments, name) is None}
        if implied:
            flags = shlex.join(f"{flag(name)}={value}" for name, value in implied.items())
            log.info("With no --source, these settings of the current build apply: %s", flags)
        options |= implied
    goal = Stage.known[arguments.task](**options)
    if goal.data.folders() and needs_upgrade(goal.data):
        log.warning("The build will first upgrade %s. It may then have less to do than is shown here.", goal.data.root)
    stages = status(goal)
    if arguments.json:
        print(json_rows(stages))
        return
    rows = [["stage", "state", "disk", "why"]]
    for row in stages:
        disk = readable_bytes(row.room) if row.room else ""
        rows.append([row.stage, "fresh" if row.fresh else "stale", disk, "; ".join(row.reasons)])
    print(aligned(rows, left=4))
    free = f"{readable_bytes(free_bytes(goal.data.root))} is free"
    if any(row.room is None for row in stages):
        print(f"The disk needed is known once Ingest has read this source and the models can be reached; {free}.")
    else:
        print(f"The build needs about {readable_bytes(sum(row.room or 0 for row in stages))}; {free}.")


def _doctor(arguments: Arguments) -> int:
    """Try each thing that a build needs, and say how to mend it. Models that are missing are downloaded."""
    from pipeline.doctor import examine

    findings = []
    for finding in examine(resolve(options_of(arguments))):
        findings.append(finding)
        if not arguments.json:
            print(f"{finding.state:8}{finding.check:15}{finding.detail}", flush=True)
    if arguments.json:
        print(json_rows(findings))
    return 1 if any(finding.state == "failed" for finding in findings) else 0


def _verify(arguments: Arguments) -> int:
    """Check every file, keep whatever is sound, and have the next build redo the rest."""
    findings = verify(data_of(arguments, must_exist=True), mend=not arguments.dry_run)
    print(f"Checked {findings.files:,} files ({readable_bytes(findings.size)}): {len(findings.faults):,} damaged.")
    if findings.faults and not findings.mended:
        print("Nothing was changed. `joganic verify` mends a directory that it may write, as each line says.")
    for fault in findings.faults:
        print(f"  {fault.path} {fault.problem}. {fault.advice}.")
    return 1 if findings.faults else 0


def _gc(arguments: Arguments) -> None:
    """Free what the last build of each source and the kept runs do not need. Stored photos stay."""
    rules = Rules(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Rules)})
    for name in ("newest", "history", "grace"):
        if not getattr(rules, name) >= 0:
            raise JoganicError(f"--{name} cannot be negative.")
    result = collect(data_of(arguments, must_exist=True), rules, dry_run=arguments.dry_run)
    dropped, freed = ("to drop", "Would free") if arguments.dry_run else ("dropped", "Freed")
    for build, source in result.kept_builds.items():
        print(f"Build kept: {build}, of {source}")
    print(f"Runs kept: {', '.join(result.kept_runs) or 'none'}")
    print(f"Runs {dropped}: {', '.join(result.dropped_runs) or 'none'}")
    if rules.drop_photos:
        print(f"Stored photos {dropped}, which no kept build uses: {result.unused_photos:,}")
    elif result.unused_photos:
        print(f"Stored photos that no kept build uses: {result.unused_photos:,}. Only --drop-photos deletes them.")
    print(
        f"{freed} about {readable_bytes(result.freed)}: {result.outputs:,} stage outputs, {result.items:,} items and "
        f"{result.parts:,} parts of old or repeated rows; {result.shards:,} shards merged or deleted."
    )
    if result.room_wanted:
        room = readable_bytes(result.room_wanted)
        log.warning("The disk is too full to rewrite some shards. With %s free, gc can.", room)


def _forget(arguments: Arguments) -> None:
    """Erase articles, with their captions, photos, features and drafts, and have every later build reject them."""
    from pipeline.ingest.takedown import erase_added, erase_fetched, ids_in_source

    data = data_of(arguments, must_exist=True)
    if arguments.undo and arguments.dry_run:
        arguments.parser.error("--undo erases nothing, so it has no --dry-run")
    if arguments.undo:
        allow_again(data, arguments.ids)
        print("The next build takes them in again, if the source has them.")
        return

    def erase_more(result: Forgotten) -> None:
        values = result.articles.values
        erase_fetched(data, values["url"], values["image"])
        for ingested in result.sources:
            for path in erase_added(ingested, result.articles.ids, values["sample_id"]):
                print(f"Erased their added captions and photos from {path}.")

    result = forget(data, arguments.ids, erase_more, dry_run=arguments.dry_run)
    counts = f"{result.rows:,} rows, {result.items:,} cached items and {result.reports:,} reports"
    print(f"{'Would erase' if arguments.dry_run else 'Erased'} {counts}, for {len(result.articles.ids):,} articles.")
    print(f"Runs that were trained on them, and are no longer chosen or exported: {', '.join(result.runs) or 'none'}")
    print(f"Entity vectors that were trained on them: {', '.join(map(str, result.predictors)) or 'none'}")
    print("Exports, spreadsheets, surveys and backups outside the data directory are not touched.")
    if result.articles.shared_with:
        others = ", ".join(sorted(result.articles.shared_with))
        log.warning("A text or photo stays, since these articles have it too: %s", others)
    for source, ingested in {output.recipe.inputs["source"]: output for output in result.sources}.items():
        try:
            ids = ids_in_source(data, ingested, result.articles.ids)
        except (JoganicError, OSError) as error:
            log.warning("Check that the source no longer has them. It could not be read: %s", error)
            continue
        if ids:
            log.warning("%s still has %s. Builds reject that, but remove it there too.", source, ", ".join(sorted(ids)))


def register(commands: Any) -> None:
    command(commands, _init)
    command(commands, _doctor, *FIELDS, json=True)

    add = command(commands, _status, *FIELDS, json=True)
    add("task", nargs="?", default="ScoreCaptions")

    add = command(commands, _verify, "data_dir")
    add("--dry-run", action="store_true", help="Only say what is damaged")

    add = command(commands, _gc, "data_dir")
    add("--newest", type=int, default=Rules.newest, metavar="N", help="Keep this many of the newest runs (default 3)")
    add("--keep", action="append", default=[], metavar="RUN", help="Keep this run too; may be repeated")
    add("--drop", action="append", default=[], metavar="BUILD", help="Stop keeping this build; may be repeated")
    add("--drop-photos", action="store_true", help="Delete the stored photos that no kept build uses, for good")
    add("--history", type=int, default=Rules.history, metavar="N", help="Keep this many builds' drafts (default 7)")
    add("--grace", type=float, default=Rules.grace, metavar="HOURS", help="How long open frames last (default 24)")
    add("--thorough", action="store_true", help="Rewrite a large shard however little of it is unused")
    add("--dry-run", action="store_true", help="Only say what would go")

    add = command(commands, _forget, "data_dir")
    add("ids", nargs="+", metavar="ARTICLE_ID")
    add("--undo", action="store_true", help="Let builds take in these forgotten articles again")
    add("--dry-run", action="store_true", help="Only say what would go")
