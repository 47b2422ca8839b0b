"""The `joganic` command: all that is not a build."""

import argparse
import importlib.metadata
import io
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from pipeline.runtime.cores import collect_rarely
from tasks.commands import desk, evaluate, listing, preview, runs, upkeep
from tasks.engine.signals import exit_status, stop_cleanly_on_signals
from warehouse.errors import JoganicError, suggest


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if wrong := re.match(r"argument COMMAND: invalid choice: '(.{0,200})' \(choose from (.{1,999})\)", message):
            self.exit(
                2, f"ERROR: There is no command {wrong[1]!r}. {suggest(wrong[1], re.findall('[a-z]+', wrong[2]))}\n"
            )
        self.exit(2, f"ERROR: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="joganic", epilog="Builds are run with `luigi --module tasks TASK`.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("joganic"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (desk, preview, runs, listing, evaluate, upkeep):
        group.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name with an accent must not stop an ASCII terminal
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = suggest(unknown[0].partition("=")[0], re.findall(r"--[\w-]+", arguments.parser.format_usage()))
        parser.exit(2, f"ERROR: {unknown[0]} is not an option of this command. {hint}\n")
    if argv is None:
        stop_cleanly_on_signals()
        collect_rarely()
    try:
        return arguments.action(arguments) or 0
    except (JoganicError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        return exit_status(error)
