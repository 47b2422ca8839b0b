"""The `joganic` command: all that is not a build. Heavy libraries load inside the command that needs them."""

import argparse
import dataclasses
import importlib.metadata
import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pipeline.disk import free_bytes, readable
from pipeline.settings import FIELDS, resolve
from pipeline.settings.fields import flag
from pipeline.summary import aligned, draft_text, score_table
from tasks.options import given_options
from tasks.stage import Stage
from tasks.status import status
from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.runs import find_run, name_run

if TYPE_CHECKING:
    from argparse import _SubParsersAction

Arguments = argparse.Namespace


def _options(arguments: Arguments) -> dict[str, str]:
    """Settings from luigi.cfg, under those on the command line."""
    given = {name: value for name, value in vars(arguments).items() if name in FIELDS and value is not None}
    return given_options() | given


def _data(arguments: Arguments, *, must_exist: bool = False) -> DataDir:
    data = DataDir(Path(_options(arguments).get("data_dir", "data")).expanduser().resolve())
    if must_exist and not data.stages.exists():
        raise JoganicError(f"{data.root} holds no build. Give the right --data-dir.")
    return data


def _caption(arguments: Arguments) -> None:
    """Draft a caption for one photo."""
    options = _options(arguments)
    run = find_run(_data(arguments), options.get("run", ""))
    from pipeline.captioner import Captioner, as_json

    captioner = Captioner(run.path, **{name: options[name] for name in _CAPTION_SETTINGS if name in options})
    wishes = ("headline", "position", "template", "alternatives", "who", "when", "where")
    drafts = captioner(arguments.photo, arguments.article, **{name: getattr(arguments, name) for name in wishes})
    if arguments.json:
        print(json.dumps({"run": run.name, "drafts": [as_json(draft) for draft in drafts]}, indent=1))
    else:
        print("\n\n".join(map(draft_text, drafts)))


def _export(arguments: Arguments) -> None:
    """Copy a run, with its encoders and entity vectors, into one folder."""
    run = find_run(_data(arguments), arguments.which)
    from pipeline.exporting import export_run

    size = export_run(run, arguments.folder.expanduser())
    print(f"Exported {run.name} to {arguments.folder} ({readable(size)}). Use it with --run.")


def _name(arguments: Arguments) -> None:
    """Give a run a name of your own, which also keeps it from `gc`."""
    data = _data(arguments)
    run = find_run(data, arguments.which)
    name_run(data, run, arguments.name)
    print(f"{arguments.name} now means {run.name}")


def _compare(arguments: Arguments) -> None:
    """Test whether one run scores above another."""
    from pipeline.comparing import compare_runs
    from pipeline.summary import difference_table

    data = _data(arguments)

    def in_tables(name: str) -> str:
        try:
            return find_run(data, name).name
        except JoganicError:  # a baseline, a decoding variant, or a run that has been collected
            return name

    first, second = in_tables(arguments.first), in_tables(arguments.second)
    differences = compare_runs(data, first, second, arguments.split, arguments.guided)
    print(_json(differences) if arguments.json else difference_table(first, second, differences))


def _score(arguments: Arguments) -> None:
    """Score a file of captions and references."""
    from pipeline.score_file import score_file

    settings = resolve(_options(arguments))
    scores = score_file(arguments.file, settings.scoring, settings.labels.spacy_model)
    print(_json(scores) if arguments.json else score_table(scores))


def _status(arguments: Arguments) -> None:
    """Say what a build would redo, why, and the disk that it needs."""
    if arguments.task not in Stage.known:
        raise JoganicError(f"There is no task {arguments.task!r}. {suggest(arguments.task, Stage.known)}")
    goal = Stage.known[arguments.task](**_options(arguments))
    stages = status(goal)
    if arguments.json:
        print(_json(stages))
        return
    rows = [
        [
            each.stage,
            "fresh" if each.fresh else "stale",
            readable(each.room) if each.room else "",
            "; ".join(each.reasons),
        ]
        for each in stages
    ]
    print(aligned([["stage", "state", "disk", "why"], *rows], left=4))
    free = f"{readable(free_bytes(goal.data.root))} is free"
    if any(each.room is None for each in stages):
        print(f"The disk needed is known once the task Ingest has read this source; {free}.")
    else:
        print(f"The build needs about {readable(sum(each.room or 0 for each in stages))}; {free}.")


def _verify(arguments: Arguments) -> int:
    """Check every shard, and have the next build redo the damaged ones."""
    from warehouse.verifying import verify

    found = verify(_data(arguments, must_exist=True))
    print(f"Checked {found.files:,} files ({readable(found.size)}): {len(found.damaged):,} damaged.")
    for path in found.damaged:
        print(f"  removed {path}")
    if found.stale:
        print(f"The next build redoes what is missing in {', '.join(sorted(set(found.stale)))}.")
    return int(bool(found.damaged or found.stale))


def _gc(arguments: Arguments) -> None:
    """Free what the current build and the kept runs do not need."""
    from warehouse.collecting import collect

    if arguments.newest < 0:
        raise JoganicError("--newest cannot be negative.")
    done = collect(_data(arguments, must_exist=True), arguments.newest, arguments.keep, dry_run=arguments.dry_run)
    print(f"Runs kept: {', '.join(done.kept_runs) or 'none'}")
    print(f"Runs {'to drop' if arguments.dry_run else 'dropped'}: {', '.join(done.dropped_runs) or 'none'}")
    counts = f"{done.outputs:,} stage outputs and {done.items:,} items; {done.shards:,} shards merged or deleted"
    print(f"{'Would free' if arguments.dry_run else 'Freed'} about {readable(done.freed)}: {counts}.")


def _json(rows: Sequence[Any]) -> str:
    return json.dumps([dataclasses.asdict(row) for row in rows], indent=1)


_CAPTION_SETTINGS = ("beam_size", "candidates", "photo_metadata", "device", "precision")
_RUN_HELP = "A run's name, a preset for its newest run, or an exported folder"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ERROR: {message}. See `{self.prog} --help`.\n")


def _command(
    commands: "_SubParsersAction[_Parser]",
    action: Callable[[Arguments], int | None],
    *settings: str,
    json: bool = False,
) -> argparse.ArgumentParser:
    about = action.__doc__
    parser = commands.add_parser(action.__name__.lstrip("_"), help=about, description=about, allow_abbrev=False)
    parser.set_defaults(action=action)
    group = parser.add_argument_group("settings, which luigi.cfg can also give")
    for name in settings:
        group.add_argument(flag(name), metavar="VALUE", help=FIELDS[name].metadata["description"].replace("%", "%%"))
    if json:
        parser.add_argument("--json", action="store_true", help="Print JSON")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="joganic", epilog="Builds are run with `luigi --module tasks TASK`.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("joganic"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    add = _command(commands, _caption, "run", "data_dir", *_CAPTION_SETTINGS, json=True).add_argument
    add("photo", type=Path)
    add("article", type=Path, help="A text file with one paragraph a line, or a saved web page")
    add("--headline")
    add("--position", type=int, help="Paragraphs before the photo")
    add("--template", help="The components wanted, such as who+when")
    add("--alternatives", type=int, default=0, metavar="N", help="Further drafts to show")
    for name, example in (("who", "who is in the photo"), ("when", "when it was taken"), ("where", "where")):
        add(f"--{name}", help=f"Words that say {example}; they will be in the draft")

    add = _command(commands, _export, "data_dir").add_argument
    add("which", metavar="run", help=_RUN_HELP)
    add("folder", type=Path)
    add = _command(commands, _name, "data_dir").add_argument
    add("which", metavar="run", help=_RUN_HELP)
    add("name")
    add = _command(commands, _compare, "data_dir", json=True).add_argument
    add("first", help="A run or a baseline")
    add("second")
    add("--split", default="test")
    add("--guidance", dest="guided", default="auto")
    _command(commands, _score, "spacy_model", "meteor", "resamples", json=True).add_argument("file", type=Path)
    _command(commands, _status, *FIELDS, json=True).add_argument("task", nargs="?", default="ScoreCaptions")
    _command(commands, _verify, "data_dir")
    add = _command(commands, _gc, "data_dir").add_argument
    add("--newest", type=int, default=3, metavar="N", help="Keep this many of the newest runs (default 3)")
    add("--keep", action="append", default=[], metavar="RUN", help="Keep this run too; may be repeated")
    add("--dry-run", action="store_true", help="Only say what would go")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name with an accent must not stop an ASCII terminal
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = suggest(unknown[0], map(flag, FIELDS)) if arguments.action is _status else "See --help."
        parser.exit(2, f"ERROR: {unknown[0]} is not an option of this command. {hint}\n")
    try:
        return arguments.action(arguments) or 0
    except (JoganicError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
