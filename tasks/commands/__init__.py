"""The subcommands of `joganic`, a group in each module. This file has what they share."""

import argparse
import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from pipeline.settings import FIELDS
from pipeline.settings.fields import flag
from tasks.engine.options import given_options
from warehouse.errors import JoganicError
from warehouse.layout import DataDir

Arguments = argparse.Namespace
RUN_HELP = "A run's name, a preset for its newest run, or an exported folder"


def command(
    commands: Any, action: Callable[[Arguments], int | None], *settings: str, json: bool = False
) -> Callable[..., object]:
    """Add a subcommand that is named and described by `action`, with a flag for each of the `settings`.

    Return the function that adds its other arguments.
    """
    about = action.__doc__
    parser = commands.add_parser(action.__name__.lstrip("_"), help=about, description=about, allow_abbrev=False)
    parser.set_defaults(action=action, parser=parser)
    group = parser.add_argument_group("settings, which luigi.cfg can also give")
    for name in settings:
        group.add_argument(flag(name), metavar="VALUE", help=FIELDS[name].metadata["description"].replace("%", "%%"))
    if json:
        parser.add_argument("--json", action="store_true", help="Print JSON")
    return parser.add_argument


def options_of(arguments: Arguments) -> dict[str, str]:
    """Return the settings of luigi.cfg, overridden by those on the command line."""
    given = {name: value for name, value in vars(arguments).items() if name in FIELDS and value is not None}
    return given_options() | given


def data_of(arguments: Arguments, *, must_exist: bool = False) -> DataDir:
    data = DataDir.at(options_of(arguments).get("data_dir", "data"))
    if must_exist and not data.stages.exists():
        raise JoganicError(f"{data.root} holds no build. Give the right --data-dir.")
    return data


def json_rows(rows: Sequence[Any]) -> str:
    return json.dumps([dataclasses.asdict(row) for row in rows], indent=1)
