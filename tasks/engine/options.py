"""Every setting as a flag of `luigi` and as a key under [joganic] in luigi.cfg, with help and suggestions."""

import configparser
import dataclasses
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import luigi
from luigi.configuration import get_config
from luigi.task_register import Register

from pipeline.settings import FIELDS, GROUPS, refuse_ineffective, resolve
from pipeline.settings.fields import flag, shown
from pipeline.settings.of_run import options_with
from pipeline.text_tables import aligned
from tasks.engine.process import stop_cleanly_on_signals
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError, suggest
from warehouse.formats import MARKER, DamagedFile
from warehouse.layout import DataDir
from warehouse.stages.current_build import current_output, source_of
from warehouse.trained.names import NEWEST_RUN, find_run
from warehouse.trained.runs import RunFolder

SECTION = "joganic"
_UNSET = "\0"  # This is every flag's default, which no user can type.
_FOR_ONE_BUILD = ("data_dir", "force", "retry_failed", "allow_shrink")  # These are not remembered for `status`.
_USAGE = "usage: luigi --module tasks TASK [--source PATH] [--data-dir DIR] [--preset NAME] [--SETTING VALUE ...]"

# Without these, and without a luigi.cfg in the working directory, Luigi seeks luigid and exits with 0 on failure.
_LUIGI_DEFAULTS = {
    "core": {"local_scheduler": "true", "log_level": "INFO", "autoload_range": "false", "no_lock": "true"},
    "worker": {"check_complete_on_run": "true"},
    "retcode": {
        "already_running": "10",
        "missing_data": "20",
        "not_run": "25",
        "task_failed": "30",
        "scheduling_error": "35",
        "unhandled_exception": "40",
    },
}

# A Config without a command-line section gives plain flags. A task could not have `--run`, since `run` is its method.
_PARAMETERS = {
    name: luigi.Parameter(default=_UNSET, description=field.metadata["description"], always_in_help=True)
    for name, field in FIELDS.items()
}
_Flags: Any = type(SECTION, (luigi.Config,), {"use_cmdline_section": False, "__module__": __name__, **_PARAMETERS})


def configure_luigi() -> None:
    config = get_config()
    for section, values in _LUIGI_DEFAULTS.items():
        for key, value in values.items():
            if not config.has_option(section, key):
                config.set(section, key, value)


def given_options() -> dict[str, str]:
    """Return the settings that Luigi's command line and luigi.cfg give."""
    config = get_config()
    keys = config.options(SECTION) if config.has_section(SECTION) else []
    for key in keys:
        if key.replace("-", "_") not in FIELDS and key not in config.defaults():
            raise JoganicError(f"[{SECTION}] in luigi.cfg has no setting {key!r}. {suggest(key, FIELDS)}")
        try:
            config.get(SECTION, key)
        except configparser.InterpolationError as error:
            raise JoganicError(f"{key} in luigi.cfg cannot be read ({error}). Write a percent sign twice.") from None
    return {name: value for name, value in _Flags().param_kwargs.items() if value != _UNSET}


def build_options(given: Mapping[str, str]) -> dict[str, str]:
    """Return all the settings of one build: those that are given, and with `--run` those that come with the run."""
    options = dict(given)
    where = {name: value for name, value in options.items() if name in ("data_dir", "preset")}
    data = DataDir.at(resolve(where).build.data_dir)
    data.check()
    # A preset's name means its newest run, which this very build may change. So it is decided now which is meant.
    for name in ("run", "warm_start"):
        if options.get(name):
            options[name] = str(find_run(data, options[name]).path)
    if options.get("run"):
        return options_with(RunFolder(Path(options["run"])), options)
    refuse_ineffective(options)
    return options


def remember_options(data: DataDir, given: Mapping[str, str]) -> None:
    """Note the settings that the current build was last asked for with, for `joganic status`."""
    options = {name: value for name, value in given.items() if name not in _FOR_ONE_BUILD}
    for name in ("source", "images"):
        if options.get(name) and Path(options[name]).expanduser().exists():
            options[name] = str(Path(options[name]).expanduser().resolve())
    with suppress(OSError):  # The directory may be a read-only snapshot.
        if options != _noted_options(data):
            MARKER.write(data.stages / ".options", {"options": options})


def _noted_options(data: DataDir) -> dict[str, str] | None:
    with suppress(FileNotFoundError, DamagedFile, KeyError):
        return MARKER.read(data.stages / ".options")["options"]
    return None


def current_options(data: DataDir) -> dict[str, str]:
    """Return the settings of the current build. If none were noted, take its source and the newest run's preset."""
    noted = _noted_options(data)
    if noted is not None or not Catalog.read(data).current:
        return {name: value for name, value in (noted or {}).items() if name in FIELDS}
    options = {"source": source_of(data, current_output(data))}
    with suppress(JoganicError):
        options["preset"] = find_run(data, NEWEST_RUN).card.settings["preset"]
    return options


def commented_config() -> str:
    """Return a luigi.cfg that lists every setting and changes none."""
    lines = [
        "# To change a setting, remove the # before it. The command line overrides this file, and this file overrides",
        "# the preset. The values shown are those of the preset `base`. Write a literal percent sign twice.",
        f"[{SECTION}]",
    ]
    for group in GROUPS.values():
        lines.append(f"\n## {group.__doc__}")
        for field in dataclasses.fields(group):
            description = field.metadata["description"]
            if field.metadata["choices"]:
                description += f". One of {', '.join(field.metadata['choices'])}"
            lines += [f"\n## {description}", f"# {field.name} = {shown(field.default)}".rstrip()]
    return "\n".join([*lines, "\n[core]", "## Set to false to use a running luigid", "# local_scheduler = true\n"])


def _help(tasks: Mapping[str, type]) -> str:
    task_rows = [[f"  {name}", task.__doc__ or ""] for name, task in tasks.items()]
    lines = [_USAGE, "\nTasks, each of which first runs what it needs", aligned(task_rows, left=2)]
    for group in GROUPS.values():
        lines.append(f"\n{group.__doc__}")
        for field in dataclasses.fields(group):
            description = field.metadata["description"]
            if field.default != "":
                description += f" (default: {shown(field.default)})"
            lines += [f"  {flag(field.name)} {'|'.join(field.metadata['choices']) or 'VALUE'}", f"      {description}"]
    lines.append("\nA preset changes some defaults. For Luigi's own flags, such as --workers, see --help-all.")
    return "\n".join(lines)


def _find_mistake(words: Sequence[str], tasks: Mapping[str, type]) -> str | None:
    """Return a message for the first mistake in Luigi's command line, or None."""
    takes_value = {}
    for task_name, is_plain, name, parameter in Register.get_all_params():
        spelt = flag(name if is_plain else f"{task_name}_{name}")
        takes_value[spelt] = parameter._parser_kwargs(name)["action"] == "store"
    remaining = list(words)
    task = None
    while remaining:
        word = remaining.pop(0)
        name, equals_sign, _ = word.partition("=")
        if not word.startswith("-"):
            if task is not None:
                return f"{word!r} follows no flag. Put quotes around a value that has spaces, and name one task."
            if word not in Register.task_names():
                return f"There is no task {word!r}. {suggest(word, tasks)}"
            task = word
        elif name not in takes_value:
            return f"There is no setting {name}. {suggest(name, [*map(flag, FIELDS), '--workers'])}"
        elif takes_value[name] and not equals_sign:
            if not remaining or remaining[0].startswith("--"):
                return f"{name} needs a value. A switch takes true or false."
            remaining.pop(0)
    return None if task else f"Name a task. {suggest('', tasks)}"


def check_command_line(tasks: Mapping[str, type]) -> None:
    """Answer `--help` and mistakes, for which Luigi would print a page of every flag or a traceback.

    This runs at import, which is the only hook before Luigi reads its arguments.
    """
    program = Path(sys.argv[0])
    words = sys.argv[1:]
    is_luigi = program.name == "luigi" or program.parts[-2:] == ("luigi", "__main__.py")
    if not is_luigi or not ("--module=tasks" in words or ("--module", "tasks") in pairwise(words)):
        return
    stop_cleanly_on_signals()
    if "--help" in words or "-h" in words:
        print(_help(tasks))
        sys.exit(0)
    mistake = None if "--help-all" in words else _find_mistake(words, tasks)
    if mistake:
        print(f"ERROR: {mistake}", file=sys.stderr)
        sys.exit(2)
