"""The commands that list runs and builds, and judge their captions. Each function's docstring is its help."""

import json
from pathlib import Path
from typing import Any

from pipeline.analysis import compare, difference_rows, scores_by, slice_rows
from pipeline.drafting.baselines import BASELINES, UNTRAINED_WRITERS
from pipeline.listing import builds_table, list_builds, list_runs, runs_table
from pipeline.scoring.tables import score_table
from pipeline.settings import resolve
from pipeline.settings.presets import PRESETS
from pipeline.text_tables import aligned
from tasks.commands import Arguments, command, data_of, json_rows, options_of
from warehouse.errors import JoganicError
from warehouse.frames import CURRENT
from warehouse.tables.schemas import SurveyFolder
from warehouse.trained.names import check_name, name_in_tables, run_names


def _runs(arguments: Arguments) -> None:
    """List the runs, with their settings, data, scores and size."""
    runs = list_runs(data_of(arguments, must_exist=True))
    print(json.dumps(runs, indent=1) if arguments.json else runs_table(runs))


def _builds(arguments: Arguments) -> None:
    """List the builds, with what each added, changed and lost."""
    builds = list_builds(data_of(arguments, must_exist=True))
    print(json.dumps(builds, indent=1) if arguments.json else builds_table(builds))


def _compare(arguments: Arguments) -> None:
    """Test whether one run scores above another."""
    data = data_of(arguments)
    first = name_in_tables(data, arguments.first)
    second = name_in_tables(data, arguments.second)
    differences = compare(first, second, data.root, split=arguments.split, guidance=arguments.guided)
    if arguments.json:
        print(json_rows(differences))
        return
    sizes = differences[0]  # Every metric's row has the same counts.
    print(aligned(difference_rows(first, second, differences), left=1))
    print(
        f"Captions compared: {sizes.samples:,}, of {sizes.first_samples:,} and {sizes.second_samples:,}. "
        f"Articles: {sizes.articles:,}."
    )


def _slices(arguments: Arguments) -> None:
    """Score a run for each value of a column, such as the source's own `section`."""
    data = data_of(arguments)
    run = options_of(arguments).get("run", "")
    scores = scores_by(arguments.column, data.root, run=run, split=arguments.split, guidance=arguments.guided)
    print(json_rows(scores) if arguments.json else aligned(slice_rows(scores), left=1))


def _import(arguments: Arguments) -> None:
    """Take in captions that were made elsewhere as a run, to be scored, compared, reported and rated like any other."""
    from pipeline.rating.survey import PUBLISHED
    from pipeline.scoring.import_run import build_spacy_model, import_run, remove_imported

    data = data_of(arguments)
    name = arguments.name
    if arguments.remove == bool(arguments.file):
        arguments.parser.error("give a name and a file, or a name and --remove")
    if arguments.remove:
        remove_imported(data, name)
        print(f"Removed {name} from the tables")
        return
    check_name(name)
    if name in (*PRESETS, *BASELINES, *UNTRAINED_WRITERS, CURRENT, PUBLISHED, *run_names(data)):
        raise JoganicError(f"{name} already means something else. Choose another name, such as tell-2020.")
    spacy_model = arguments.spacy_model or build_spacy_model(data)  # so that its scores compare with the build's runs
    settings = resolve(options_of(arguments) | {"spacy_model": spacy_model})
    scores = import_run(data, arguments.file, name, settings, _encoding(arguments))
    print(json_rows(scores) if arguments.json else score_table(scores))


def _score(arguments: Arguments) -> None:
    """Score a file of captions and references."""
    from pipeline.scoring.score_file import score_file

    settings = resolve(options_of(arguments))
    scores = score_file(arguments.file, settings.scoring, settings.labels.spacy_model, _encoding(arguments))
    print(json_rows(scores) if arguments.json else score_table(scores))


def _survey(arguments: Arguments) -> None:
    """Write a blind page on which people rate the captions of some runs."""
    from pipeline.rating.survey import export_survey

    data = data_of(arguments)
    folder = SurveyFolder(arguments.folder)
    count = export_survey(
        data, arguments.runs, folder, photo_count=arguments.photos, split=arguments.split, seed=arguments.shuffle
    )
    print(f"Send {folder.page} to the raters ({count:,} captions), and keep {folder.key} from them.")


def _ratings(arguments: Arguments) -> None:
    """Turn the raters' files into mean ratings, agreement and violin plots."""
    from pipeline.rating.results import import_ratings

    folder = SurveyFolder(arguments.folder)
    print(import_ratings(folder, arguments.files, _encoding(arguments)))
    print(f"Wrote {folder.table} and {folder.violins}.")


def _encoding(arguments: Arguments) -> str:
    return options_of(arguments).get("encoding", "")


def register(commands: Any) -> None:
    for action in (_runs, _builds):
        command(commands, action, "data_dir", json=True)

    # `--guidance` is stored as `guided`, since the setting of that name is a list, which luigi.cfg may give.
    add = command(commands, _compare, "data_dir", json=True)
    add("first", help="A run or a baseline")
    add("second")
    add("--split", default="test")
    add("--guidance", dest="guided", default="auto", metavar="VALUE")

    add = command(commands, _slices, "run", "data_dir", json=True)
    add("column", help="One of the table `samples` or of the source, `year` or `month`")
    add("--split", default="test")
    add("--guidance", dest="guided", default="auto", metavar="VALUE")

    add = command(commands, _import, "data_dir", "spacy_model", "meteor", "resamples", "encoding", json=True)
    add("name", help="What to call the run")
    add("file", type=Path, nargs="?", help="JSON, JSON Lines, CSV or TSV")
    add("--remove", action="store_true", help="Take an imported run out of the tables")

    add = command(commands, _score, "spacy_model", "meteor", "resamples", "encoding", json=True)
    add("file", type=Path, help="JSON, JSON Lines, CSV or TSV")

    add = command(commands, _survey, "data_dir")
    add("folder", type=Path, help="A new folder for the page and its key")
    add("runs", nargs="+", metavar="run", help="A run or a baseline; RUN:oracle takes another guidance than auto")
    add("--photos", type=int, metavar="N", help="How many (default 200, or all if there are fewer)")
    add("--split", default="test")
    add("--shuffle", type=int, default=0, metavar="SEED", help="Seed of the choice of photos and of the order")

    add = command(commands, _ratings, "encoding")
    add("folder", type=Path, help="The survey's folder")
    add("files", type=Path, nargs="+", metavar="file", help="What the raters saved, in any order")
