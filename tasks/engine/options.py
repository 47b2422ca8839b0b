"""Every setting as a flag of `luigi` and a key under [joganic] in luigi.cfg."""

import configparser
import dataclasses
from typing import Any

import luigi
from luigi.configuration import get_config

from pipeline.settings import FIELDS, GROUPS
from pipeline.settings.fields import shown
from warehouse.errors import JoganicError, suggest

SECTION = "joganic"
_UNSET = "\0"

# Luigi reads luigi.cfg from the working directory only, and without these it seeks luigid and exits 0 on failure.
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


def configure_luigi() -> None:
    config = get_config()
    for section, values in _LUIGI_DEFAULTS.items():
        for key, value in values.items():
            if not config.has_option(section, key):
                config.set(section, key, value)


def commented_config() -> str:
    """A luigi.cfg that lists every setting and changes none."""
    lines = [
        "# To change a setting, remove the # before it. The command line overrides this file, and this file overrides",
        "# the preset. The values shown are those of the preset `base`. Write a literal percent sign twice.",
        f"[{SECTION}]",
    ]
    for group in GROUPS.values():
        lines.append(f"\n## {group.__doc__}")
        for field in dataclasses.fields(group):
            choices = f". One of {', '.join(field.metadata['choices'])}" if field.metadata["choices"] else ""
            lines += [
                f"\n## {field.metadata['description']}{choices}",
                f"# {field.name} = {shown(field.default)}".rstrip(),
            ]
    return "\n".join([*lines, "\n[core]", "## Set to false to use a running luigid", "# local_scheduler = true\n"])


def _flags() -> Any:
    # A Config without a command-line section gives plain flags, and can hold `run`, which is a method on a task.
    parameters = {
        name: luigi.Parameter(default=_UNSET, description=field.metadata["description"], always_in_help=True)
        for name, field in FIELDS.items()
    }
    return type(SECTION, (luigi.Config,), {"use_cmdline_section": False, "__module__": __name__, **parameters})


_Flags = _flags()


def given_options() -> dict[str, str]:
    """What the command line and luigi.cfg set."""
    config = get_config()
    for key in config.options(SECTION) if config.has_section(SECTION) else ():
        if key.replace("-", "_") not in FIELDS and key not in config.defaults():
            raise JoganicError(f"[{SECTION}] in luigi.cfg has no setting {key!r}. {suggest(key, FIELDS)}")
        try:
            config.get(SECTION, key)
        except configparser.InterpolationError as error:
            raise JoganicError(f"{key} in luigi.cfg cannot be read ({error}). Write a percent sign twice.") from None
    return {name: value for name, value in _Flags().param_kwargs.items() if value != _UNSET}
