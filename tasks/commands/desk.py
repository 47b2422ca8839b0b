"""Commands for a photo desk: from a story and its photos to captioned copies."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.drafting.baselines import RULES
from pipeline.settings.drafting import STYLE_SETTINGS
from tasks.commands.base import Arguments, command, data_of, options_of
from warehouse.errors import JoganicError
from warehouse.stages.manifest import blaming_damage
from warehouse.trained.names import find_run

if TYPE_CHECKING:
    from pipeline.desk.spreadsheet import Outcome

_SETTINGS = (
    "run",
    *STYLE_SETTINGS,
    "candidates",
    "device",
    "precision",
    "image_weights",
    "spacy_model",
    "roster",
    "vision_model",
    "photo_metadata",
    "encoding",
)
_KEYWORDS = ("headline", "date", "template", "who", "when", "where")


def _desk(arguments: Arguments) -> int:
    """Draft a story's photos together, into drafts.csv and review.html. It needs no trained run."""
    from pipeline.desk.job import PAGE, SHEET, desk

    data, options = data_of(arguments), {name: x for name, x in options_of(arguments).items() if name in _SETTINGS}
    keywords, run = {name: getattr(arguments, name) for name in _KEYWORDS}, options.get("run", "")
    with blaming_damage(lambda: find_run(data, run).folders if run not in ("", RULES) else []):
        photos = desk(arguments.story, arguments.photos, arguments.out, data_dir=data.root, **keywords, **options)
    for photo in photos:
        print(f"{photo.image.name}: {photo.reason or photo.drafts[0].caption}")
    drafted, way = sum(not photo.reason for photo in photos), photos[0].run
    how = "by the rules of news captions, with no trained run" if way == RULES else f"with the run {way}"
    print(f"\nDrafted {drafted} of {len(photos)} photos {how}, into {arguments.out / SHEET}.")
    print(f"Check them in {arguments.out / PAGE}, then give the file that it saves to `joganic finish`.")
    return int(not drafted)


def _summary(outcomes: Sequence["Outcome"], target: object) -> int:
    for each in outcomes:
        if each.failed:
            print(f"ERROR: Line {each.line}, {each.image or 'no photo'}: {each.reason}.", file=sys.stderr)
    failed, written = sum(each.failed for each in outcomes), sum(not each.reason for each in outcomes)
    unchecked = len(outcomes) - failed - written
    print(f"Written to {target}: {written:,}. Without a caption: {unchecked:,}. Failed: {failed:,}.")
    return int(bool(failed))


def _finish(arguments: Arguments) -> int:
    """Write a copy of each photo that has a `caption` in a CSV file, with that caption embedded."""
    from pipeline.desk.finishing import finish

    options = {name: value for name, value in options_of(arguments).items() if name in ("images", "encoding")}
    outcomes = finish(arguments.csv, arguments.out, data_dir=data_of(arguments).root, **options)
    return _summary(outcomes, arguments.out)


def _add(arguments: Arguments) -> int:
    """Add the checked captions of a CSV file to an archive, with their photos, for the next training."""
    from pipeline.desk.adding import add

    options = {name: x for name, x in options_of(arguments).items() if name in ("source", "images", "columns") and x}
    if "source" not in options:
        raise JoganicError("Give the archive's file or folder as --source. A new folder starts an archive.")
    encoding = options_of(arguments).get("encoding", "")
    outcomes = add(arguments.csv, data_dir=data_of(arguments).root, encoding=encoding, **options)
    status = _summary(outcomes, next((each.path for each in outcomes if each.path), options["source"]))
    flags = shlex.join(word for name, value in options.items() for word in (f"--{name}", value))
    print(f"To learn from them: luigi --module tasks ScoreCaptions --preset newsroom {flags}")
    return status


def register(commands: Any) -> None:
    add = command(commands, _desk, "data_dir", *_SETTINGS)
    add("story", type=Path, help="Text with one paragraph a line, Markdown, .docx or a saved web page")
    add("photos", metavar="photo", type=Path, nargs="+", help="Photos, or their folder")
    add("--out", type=Path, metavar="DIR", required=True)
    add("--headline")
    add("--date", help="When the story is published, as 2024-03-05, for a house style that dates its captions")
    add("--template", help="The components wanted, such as who+when")
    add("--who", help="Who is in all the photos, in place of what they say")
    add("--when", help="When all the photos were taken, in place of what they say")
    add("--where", help="Where, likewise")

    add = command(commands, _finish, "images", "encoding", "data_dir")
    add("csv", type=Path)
    add("--out", type=Path, metavar="DIR", required=True)

    command(commands, _add, "source", "images", "columns", "encoding", "data_dir")("csv", type=Path)
