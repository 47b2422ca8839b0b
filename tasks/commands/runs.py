"""Commands that draft with a trained run, or hand it on."""

import json
import logging
from pathlib import Path
from typing import Any

from pipeline.drafting.baselines import BASELINES, UNTRAINED_WRITERS
from pipeline.settings.presets import PRESETS
from pipeline.text_tables import readable_bytes
from tasks.commands import RUN_HELP, Arguments, command, data_of, options_of
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.stages.manifest import blaming_damage
from warehouse.tables.history import imported_runs
from warehouse.trained.names import find_run, name_in_tables, name_run, remove_name

log = logging.getLogger(__name__)
_CAPTION_SETTINGS = (
    "beam_size",
    "candidates",
    "photo_metadata",
    "date_style",
    "place_style",
    "max_caption_characters",
    "device",
    "precision",
    "encoding",
    "roster",
    "vision_model",
    "image_weights",
    "spacy_model",
)


def _caption(arguments: Arguments) -> None:
    """Draft a caption for one photo."""
    from pipeline.captioner import CALL_KEYWORDS, Captioner

    options = options_of(arguments)
    data = data_of(arguments)
    name = options.get("run", "")
    settings = {setting: options[setting] for setting in _CAPTION_SETTINGS if setting in options}
    keywords = {keyword: getattr(arguments, keyword) for keyword in CALL_KEYWORDS}
    with blaming_damage(lambda: [] if name in UNTRAINED_WRITERS else find_run(data, name).folders):
        captioner = Captioner(name, data.root, **settings)
        drafts = captioner(arguments.photo, arguments.article, **keywords)
    if arguments.json:
        print(json.dumps({"run": captioner.name, "drafts": [draft.as_json() for draft in drafts]}, indent=1))
    else:
        print("\n\n".join(draft.as_text() for draft in drafts))


def _drafts(arguments: Arguments) -> None:
    """Write a run's drafts as a spreadsheet, or as XMP sidecars."""
    from pipeline.desk.drafts import desk_drafts, write_sidecars, write_spreadsheet
    from warehouse.stages.current_build import CurrentBuild

    if not (arguments.csv or arguments.xmp):
        raise JoganicError("Say where the drafts go: --csv FILE, --xmp FOLDER, or both.")
    data = data_of(arguments)
    build = CurrentBuild(data)
    run = name_in_tables(data, options_of(arguments).get("run", ""), build.name)
    drafts = desk_drafts(data, build, run, arguments.guided, everything=arguments.all)
    if arguments.csv:
        write_spreadsheet(arguments.csv, drafts, build.bodies([draft.sample for draft in drafts]))
        print(
            f"Wrote {len(drafts):,} drafts of {run} to {arguments.csv}. Write your captions under `caption`, then give "
            "the file to `joganic finish`, and to `joganic add FILE --source ARCHIVE` to train on them."
        )
    if arguments.xmp:
        skipped = {name: why for name, why in write_sidecars(arguments.xmp, drafts, build.photo_root) if why}
        for name, why in skipped.items():
            log.warning("No sidecar for %s: %s", name, why)
        print(f"Wrote {len(drafts) - len(skipped):,} sidecars under {arguments.xmp}, and skipped {len(skipped):,}.")


def _export(arguments: Arguments) -> None:
    """Copy a run, with its encoders and entity vectors, into one folder."""
    run = find_run(data_of(arguments), arguments.which)
    from pipeline.export import export_run

    size = export_run(run, arguments.folder.expanduser())
    print(f"Exported {run.name} to {arguments.folder} ({readable_bytes(size)}). Use it with --run.")


def _name(arguments: Arguments) -> None:
    """Give a run a name of your own, which also keeps it and its rows from `gc`."""
    data = data_of(arguments)
    given = [word for word in (arguments.which, arguments.name) if word is not None]
    if len(given) != (0 if arguments.remove else 2):
        arguments.parser.error("give a run and a name, or --remove NAME")
    if arguments.remove:
        print(f"{arguments.remove} no longer keeps {remove_name(data, arguments.remove)} from gc")
        return
    run = find_run(data, arguments.which)
    if arguments.name in (*PRESETS, *BASELINES, *UNTRAINED_WRITERS, *imported_runs(data)):
        raise JoganicError(
            f"{arguments.name} is a preset, a baseline or an import. Choose another name, such as desk-2026."
        )
    earlier = Catalog.read(data).names.get(arguments.name)
    name_run(data, run, arguments.name)
    note = f", and no longer keeps {earlier.run} from gc" if earlier and earlier.run != run.name else ""
    print(f"{arguments.name} now means {run.name}{note}")


def register(commands: Any) -> None:
    add = command(commands, _caption, "run", "data_dir", *_CAPTION_SETTINGS, json=True)
    add("photo", type=Path)
    add("article", type=Path, help="Text with one paragraph a line, Markdown, .docx or a saved web page")
    add("--headline")
    add("--date", help="When the article is published, as 2024-03-05")
    add("--position", type=int, help="Paragraphs before the photo")
    add("--template", help="The components wanted, such as who+when")
    add("--alternatives", type=int, default=0, metavar="N", help="Further drafts to show")
    add("--best-guess", action="store_true", help="Give the run's guess at what no witness says, as the tables do")
    for name, example in (("who", "who is in the photo"), ("when", "when it was taken"), ("where", "where")):
        add(f"--{name}", help=f"Words that say {example}; they will be in the draft")

    add = command(commands, _drafts, "run", "data_dir")
    add("--csv", type=Path, metavar="FILE")
    add("--xmp", type=Path, metavar="FOLDER", help="Give the source's folder to have them beside the photos")
    add("--guidance", dest="guided", default="auto", metavar="VALUE")
    add("--all", action="store_true", help="Include drafts of photos that have a published caption")

    add = command(commands, _export, "data_dir")
    add("which", metavar="run", help=RUN_HELP)
    add("folder", type=Path)

    add = command(commands, _name, "data_dir")
    add("which", metavar="run", nargs="?", help=RUN_HELP)
    add("name", nargs="?")
    add("--remove", metavar="NAME", help="Take this name away instead")
