"""Commands that draft with a trained run, or hand it on."""

import json
import logging
import shlex
from pathlib import Path
from typing import Any

from pipeline.drafting.baselines import BASELINES, RULES
from pipeline.drafting.draft import draft_text
from pipeline.settings.presets import PRESETS
from pipeline.text_tables import readable_bytes
from tasks.commands.base import RUN_HELP, Arguments, command, data_of, options_of
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.stages.damage import blaming_damage
from warehouse.tables.history import imported_runs
from warehouse.tables.lookup import name_in_tables, trained_run
from warehouse.trained.names import find_run, name_run, remove_name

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
)


def _caption(arguments: Arguments) -> None:
    """Draft a caption for one photo."""
    options = options_of(arguments)
    run = find_run(data_of(arguments), options.get("run", ""))
    from pipeline.captioner import CALL_KEYWORDS, Captioner, as_json

    with blaming_damage(lambda: run.folders):
        captioner = Captioner(run.path, **{name: options[name] for name in _CAPTION_SETTINGS if name in options})
        keywords = {name: getattr(arguments, name) for name in CALL_KEYWORDS}
        drafts = captioner(arguments.photo, arguments.article, **keywords)
    if arguments.json:
        print(json.dumps({"run": run.name, "drafts": [as_json(draft) for draft in drafts]}, indent=1))
    else:
        print("\n\n".join(map(draft_text, drafts)))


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
        write_spreadsheet(arguments.csv, drafts, build.bodies([each.sample for each in drafts]))
        start = trained_run(data, run) or run
        again = shlex.join(["--source", str(arguments.csv), "--images", str(build.photo_root), "--warm-start", start])
        print(
            f"Wrote {len(drafts):,} drafts of {run} to {arguments.csv}."
            " What you put under `caption` is for `joganic finish` and `joganic add`."
            f" To train on it alone, pass {again}"
        )
    if arguments.xmp:
        skipped = {name: why for name, why in write_sidecars(arguments.xmp, drafts, build.photo_root) if why}
        for name, why in skipped.items():
            log.warning("No sidecar for %s: %s", name, why)
        print(f"Wrote {len(drafts) - len(skipped):,} sidecars under {arguments.xmp}, and skipped {len(skipped):,}.")


def _export(arguments: Arguments) -> None:
    """Copy a run, with its encoders and entity vectors, into one folder."""
    run = find_run(data_of(arguments), arguments.which)
    from pipeline.desk.export_run import export_run

    size = export_run(run, arguments.folder.expanduser())
    print(f"Exported {run.name} to {arguments.folder} ({readable_bytes(size)}). Use it with --run.")


def _name(arguments: Arguments) -> None:
    """Give a run a name of your own, which also keeps it and its rows from `gc`."""
    data = data_of(arguments)
    if (arguments.which is not None, arguments.name is not None) != (not arguments.remove,) * 2:
        arguments.parser.error("give a run and a name, or --remove NAME")
    if arguments.remove:
        print(f"{arguments.remove} no longer keeps {remove_name(data, arguments.remove)} from gc")
        return
    run = find_run(data, arguments.which)
    if arguments.name in (*PRESETS, *BASELINES, RULES, *imported_runs(data)):
        raise JoganicError(
            f"{arguments.name} is a preset, a baseline or an import. Choose another name, such as desk-2026."
        )
    former = earlier.run if (earlier := Catalog.read(data).names.get(arguments.name)) else run.name
    name_run(data, run, arguments.name)
    note = "" if former == run.name else f", and no longer keeps {former} from gc"
    print(f"{arguments.name} now means {run.name}{note}")


def register(commands: Any) -> None:
    add = command(commands, _caption, "run", "data_dir", "encoding", *_CAPTION_SETTINGS, json=True)
    add("photo", type=Path)
    add("article", type=Path, help="Text with one paragraph a line, Markdown, .docx or a saved web page")
    add("--headline")
    add("--date", help="When the article is published, as 2024-03-05, for a house style that dates its captions")
    add("--position", type=int, help="Paragraphs before the photo")
    add("--template", help="The components wanted, such as who+when")
    add("--alternatives", type=int, default=0, metavar="N", help="Further drafts to show")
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
