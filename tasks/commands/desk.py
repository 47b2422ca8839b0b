"""The commands of a photo desk: from a story and its photos to captioned copies, and a first look at its archive."""

import json
import logging
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.drafting.baselines import RULES
from pipeline.settings import resolve
from pipeline.settings.drafting import STYLE_SETTINGS
from tasks.commands import Arguments, command, data_of, options_of
from warehouse.errors import JoganicError
from warehouse.stages.manifest import blaming_damage
from warehouse.trained.names import find_run

if TYPE_CHECKING:
    from pipeline.desk.job import Drafted
    from pipeline.desk.spreadsheet import Outcome

log = logging.getLogger(__name__)
_DESK_SETTINGS = (
    *("run", *STYLE_SETTINGS, "roster", "photo_metadata", "encoding"),
    *("vision_model", "image_weights", "spacy_model", "candidates", "device", "precision"),
)
_DESK_KEYWORDS = ("headline", "date", "template", "who", "when", "where")
_SOURCE_SETTINGS = ("source", "images", "columns", "format", "encoding", "post_types")
_PREVIEW_RECORDS = 2_000
_PREVIEW_SETTINGS = ("format", "columns", "encoding", "date_order", "keep_credits", "post_types", "images")


def _given(arguments: Arguments, names: Sequence[str]) -> dict[str, Any]:
    """Return those of the named settings that a flag or luigi.cfg gives."""
    return {name: value for name, value in options_of(arguments).items() if name in names}


def _desk(arguments: Arguments) -> int:
    """Draft a story's photos, or a folder of stories, into drafts.csv and review.html. It needs no trained run."""
    from pipeline.desk.job import desk, desk_stories

    is_folder = arguments.story.expanduser().is_dir()
    if is_folder == bool(arguments.photos):
        arguments.parser.error("give a story and then its photos, or only a folder of stories")
    data = data_of(arguments)
    keywords = _given(arguments, _DESK_SETTINGS) | {name: getattr(arguments, name) for name in _DESK_KEYWORDS}
    keywords.update(data_dir=data.root, on_draft=_print_draft)
    run = keywords.get("run", "")
    with blaming_damage(lambda: find_run(data, run).folders if run not in ("", RULES) else []):
        if not is_folder:
            return _report_story(desk(arguments.story, arguments.photos, arguments.out, **keywords), arguments.out)
        statuses = []
        for story in desk_stories(arguments.story, arguments.out, **keywords):
            if story.reason:
                print(f"ERROR: {story.name}: {story.reason}\n", file=sys.stderr)
            statuses.append(1 if story.reason else _report_story(story.photos, story.out))
        return max(statuses)


def _print_draft(photo: "Drafted") -> None:
    print(f"{photo.image.name}: {photo.reason or photo.drafts[0].caption}", flush=True)


def _report_story(photos: Sequence["Drafted"], out: Path) -> int:
    """Print how many of a story's photos were drafted, and where. Return the exit status."""
    from pipeline.desk.job import PAGE, SHEET

    drafted = [photo for photo in photos if not photo.reason]
    run = photos[0].run
    how = "by the rules of news captions, with no trained run" if run == RULES else f"with the run {run}"
    print(f"\nDrafted {len(drafted)} of {len(photos)} photos {how}, into {out / SHEET}.")
    print(f"Check them in {out / PAGE}, then give the file that it saves to `joganic finish`.\n")
    return 0 if drafted else 1


def _report_rows(outcomes: Sequence["Outcome"], target: object) -> int:
    """Print what became of each row under its story, and then the totals. Return the exit status."""
    story = ""
    for outcome in outcomes:
        if outcome.story != story and (outcome.path or outcome.withdrawn):
            story = outcome.story
            print(f"{story or 'No story'}:")
        for path in outcome.withdrawn:
            print(f"  Took back {path}")
        if outcome.path:
            print(f"  {_what_was_written(outcome)}")
        if outcome.failed:
            print(f"ERROR: Row {outcome.row}, {outcome.image or 'no photo'}: {outcome.reason}.", file=sys.stderr)
    written = len([outcome for outcome in outcomes if outcome.path])
    failed = len([outcome for outcome in outcomes if outcome.failed])
    unchecked = len([outcome for outcome in outcomes if outcome.reason and not outcome.failed])
    print(f"Written to {target}: {written:,}. Without a caption: {unchecked:,}. Failed: {failed:,}.")
    return 1 if failed else 0


def _what_was_written(outcome: "Outcome") -> str:
    if outcome.path and outcome.path.suffix == ".jsonl":
        return f"{'Replaced the caption of' if outcome.replaced else 'Added'} {outcome.image}"
    left_out = f", without its {', '.join(outcome.left_out)}" if outcome.left_out else ""
    return f"Wrote {outcome.path}{left_out}"


def _finish(arguments: Arguments) -> int:
    """Write a copy of each photo that has a `caption` in a CSV file, with that caption embedded."""
    from pipeline.desk.finishing import finish

    outcomes = finish(
        arguments.csv,
        arguments.out,
        images=arguments.folder or "",
        data_dir=data_of(arguments).root,
        keep_private=arguments.keep_private,
        drop_credentials=arguments.drop_credentials,
        **_given(arguments, ["encoding"]),
    )
    return _report_rows(outcomes, arguments.out)


def _add(arguments: Arguments) -> int:
    """Add the checked captions of a CSV file to an archive, with their photos, for the next training."""
    from pipeline.desk.adding import add

    options = _given(arguments, _SOURCE_SETTINGS)
    if not options.get("source"):
        raise JoganicError("Give the archive's file or folder as --source. A new folder starts an archive.")
    outcomes = add(arguments.csv, data_dir=data_of(arguments).root, **options)
    status = _report_rows(outcomes, next((row.path for row in outcomes if row.path), options["source"]))
    if any(row.path for row in outcomes):
        # --images is left out, since it may be where today's photos are and not the archive's.
        print("To learn from them, run this with the other flags of your usual build:")
        print(f"luigi --module tasks ScoreCaptions --preset newsroom --source {shlex.quote(options['source'])}")
    return status


def _preview(arguments: Arguments) -> None:
    """Show how a source will be read, before any build."""
    from pipeline.ingest.preview import preview
    from pipeline.ingest.stage import TEXT_ONLY

    if arguments.records < 0:
        raise JoganicError(f"--records must be at least 0, not {arguments.records}.")
    settings = resolve(options_of(arguments) | {"source": arguments.path})
    shown = preview(Path(arguments.path).expanduser().resolve(), settings, arguments.records)
    lines = map(json.dumps, shown.records + shown.rejects) if arguments.json else shown.lines()
    for line in lines:
        print(line)
    if arguments.json and not shown.is_whole:
        log.warning("These are the first %s records. `--records 0` gives them all.", f"{arguments.records:,}")
    if not shown.records:
        raise JoganicError(f"{arguments.path}, read as {shown.source.format}, has no usable records.")
    if not shown.count("image") and not shown.count("caption"):
        log.warning(TEXT_ONLY)


def register(commands: Any) -> None:
    add = command(commands, _desk, "data_dir", *_DESK_SETTINGS)
    add("story", type=Path, help="Text, Markdown, .docx or a saved web page; or a folder with a folder for each story")
    add("photos", metavar="photo", type=Path, nargs="*", help="Photos, or their folder")
    add("--out", type=Path, metavar="DIR", required=True)
    add("--headline")
    add("--date", help="When the story is published, as 2024-03-05, for a house style that dates its captions")
    add("--template", help="The components wanted, such as who+when")
    add("--who", help="Who is in all the photos, in place of what they say")
    add("--when", help="When all the photos were taken, likewise")
    add("--where", help="Where, likewise")

    add = command(commands, _finish, "encoding", "data_dir")
    add("csv", type=Path)
    add("--out", type=Path, metavar="DIR", required=True)
    # This is not the setting of that name, which luigi.cfg may give for an archive.
    add("--images", dest="folder", metavar="DIR", help="Take every photo from this folder, even if it was edited")
    add("--keep-private", action="store_true", help="Keep GPS, serial numbers, thumbnails, notes and tagged names")
    add("--drop-credentials", action="store_true", help="Remove a photo's Content Credentials, and do not fail it")

    add = command(commands, _add, *_SOURCE_SETTINGS, "data_dir")
    add("csv", type=Path)

    add = command(commands, _preview, *_PREVIEW_SETTINGS, json=True)
    add("path", metavar="source", help="A file or a folder, as for --source")
    add(
        "--records",
        type=int,
        default=_PREVIEW_RECORDS,
        metavar="N",
        help=f"Read only so many ({_PREVIEW_RECORDS:,}); 0 reads all",
    )
