"""Follow a page from top to bottom, as its reader would."""

import csv
import importlib
import inspect
import json
import re
from pathlib import Path

import duckdb

from tests.docs.markdown import Code, Command, Page, Table
from tests.docs.not_run import is_run
from tests.docs.shell import Shell

# A table's heading can say where its names are found, as in "Key of `joganic status --json`".
_PLACE = re.compile(r"(key of|column of|field of|name in) `([^`]+)`", re.IGNORECASE)


def is_followed(part: Command | Code | Table) -> bool:
    """Say whether a reader runs or checks this part of a page."""
    if isinstance(part, Command):
        return is_run(part.text)
    if isinstance(part, Table):
        return part.heading == "Call" or bool(_PLACE.search(part.heading))
    return True


def _keys(value: object) -> set[str]:
    """Return the keys of a JSON value, at any depth."""
    if isinstance(value, dict):
        return set(value) | _keys(list(value.values()))
    if isinstance(value, list):
        return {key for item in value for key in _keys(item)}
    return set()


def _parse_json(text: str) -> object:
    """Read one JSON value, or a list from JSON Lines."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return [json.loads(line) for line in text.splitlines()]


class Reader:
    """It works in the current folder, and remembers what each example gave."""

    def __init__(self, page: Page, shell: Shell):
        self.page = page
        self.shell = shell
        self.remaining = list(filter(is_followed, page.parts))
        self.names: dict[str, object] = {}  # those that the page's Python has defined
        self.query_results: list[list[tuple]] = []
        self._outputs: list[tuple[str, str]] = []

    def follow(self, until: str | None = None) -> None:
        """Go on to the end of the page, or stop before the next example that contains `until`."""
        while self.remaining:
            part = self.remaining[0]
            if until and not isinstance(part, Table) and until in part.text:
                return
            self._take(self.remaining.pop(0))
        assert until is None, f"{self.page.path.name} has no further example with `{until}`"

    def printed(self, words: str) -> str:
        """Return the standard output of the page's latest command that has all of these words."""
        for command, output in reversed(self._outputs):
            if set(words.split()) <= set(command.split()):
                return output
        raise AssertionError(f"No command of {self.page.path.name} with `{words}` has run yet")

    def printed_json(self, words: str) -> object:
        return _parse_json(self.printed(words))

    def _take(self, part: Command | Code | Table) -> None:
        match part:
            case Command(text):
                self._outputs.append((text, self.shell.run(text).stdout))
            case Code("python", text):
                exec(compile(text, f"<an example in {self.page.path.name}>", "exec"), self.names)
            case Code("sql", text):
                self.query_results.append(duckdb.sql(text).fetchall())
            case Code(language):
                raise AssertionError(f"No test can run a block of {language}. If it is only a listing, mark it `text`.")
            case Table("Call", calls):
                for call in calls:
                    self._check_call(call)
            case Table(heading, names):
                for kind, place in _PLACE.findall(heading):
                    missing = set(names) - self._names_in(kind.lower(), place)
                    assert not missing, f"`{place}` lacks {sorted(missing)}, which {self.page.path.name} names"

    def _names_in(self, kind: str, place: str) -> set[str]:
        if kind == "field of":
            return set(dir(eval(place, self.names)))
        if kind == "name in":
            module = importlib.import_module(place)
            return {name for name in module.__all__ if hasattr(module, name)}
        if kind == "column of":
            with Path(place).open(encoding="utf-8-sig", newline="") as file:
                return set(next(csv.reader(file)))
        if place.endswith(".json"):
            return _keys(json.loads(Path(place).read_text()))
        return _keys(self.printed_json(place))

    def _check_call(self, call: str) -> None:
        """Check a signature such as `finish(csv, out, *, images)` against the function that the page has imported."""
        name, _, arguments = call.removesuffix(")").partition("(")
        before_star, _, after_star = arguments.partition("*")
        positional = re.findall(r"\w+", before_star)
        keywords = re.findall(r"\w+", after_star)
        parameters = inspect.signature(self.names[name]).parameters
        real_positional = [each.name for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        assert real_positional[: len(positional)] == positional, call
        assert set(keywords) <= parameters.keys(), call
