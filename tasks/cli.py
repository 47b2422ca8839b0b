"""The `joganic` command, which does all that is not a build."""

import argparse
import importlib.metadata
import io
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from pipeline.runtime.cores import collect_rarely, explaining_lack_of_memory
from tasks.commands import desk, evaluate, runs, upkeep
from tasks.engine.process import exit_status, stop_cleanly_on_signals
from warehouse.errors import JoganicError, suggest

# It matches argparse's "argument COMMAND: invalid choice: 'captoin' (choose from desk, caption)".
_WRONG_COMMAND = re.compile(r"argument COMMAND: invalid choice: '(.{0,200})' \(choose from (.{1,999})\)")
_FLAG = re.compile(r"--[\w-]+")  # It matches "--dry-run".


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        match = _WRONG_COMMAND.match(message)
        if match:
            typed, choices = match.groups()
            commands = choices.replace("'", "").split(", ")
            self.exit(2, f"ERROR: There is no command {typed!r}. {suggest(typed, commands)}\n")
        self.exit(2, f"ERROR: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="joganic", epilog="Builds are run with `luigi --module tasks TASK`.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("joganic"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (desk, runs, evaluate, upkeep):
        group.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An accent must not stop an ASCII terminal.
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = suggest(unknown[0].partition("=")[0], _FLAG.findall(arguments.parser.format_usage()))
        parser.exit(2, f"ERROR: {unknown[0]} is not an option of this command. {hint}\n")
    if argv is None:  # This process is ours, and not that of a program that calls this function.
        stop_cleanly_on_signals()
        collect_rarely()
    try:
        with explaining_lack_of_memory():
            return arguments.action(arguments) or 0
    except (JoganicError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        return exit_status(error)
