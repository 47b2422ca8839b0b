"""The commands, flags, files and Python names that a page mentions exist, also where no example runs them."""

import contextlib
import io
import pkgutil
import re
import subprocess
import sys
from functools import cache

import pytest

from tasks.cli import main
from tests.docs.markdown import PAGES, ROOT, Section, Table

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# These have no program before them, and belong to one that is not ours.
FOREIGN_FLAGS = {"--shm-size"}
# These look like Python names, but the source need not spell them out.
OTHER_NAMES = {
    "EncodeColours",  # the task that an example adds
    "Supplied",  # a photo's credit
    "featured_image",  # a column, which is matched without its punctuation
    "vit_small_patch16_224",  # one of timm's architectures
}
# Metrics' names are put together from parts, so the test of that page looks them up in a build's scores.
METRICS_TABLE = PAGES["metrics"].table("`metric`")
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


@cache
def joganic_usage(*words):
    """Return the help of `joganic`, or of one of its commands."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        main([*words, "--help"])
    return printed.getvalue()


@cache
def luigi_usage(flag):
    return subprocess.check_output([sys.executable, "-m", "luigi", "--module", "tasks", flag], text=True)


def listed_flags(usage):
    """Return the flags that start a line of some help. Those that its descriptions mention do not count."""
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.MULTILINE))


def joganic_commands():
    return set(re.findall(r"^    (\w+)", joganic_usage(), re.MULTILINE))


def luigi_flags():
    return listed_flags(luigi_usage("--help-all"))


def flags_of(code):
    """Return the flags of the program that `code` starts with, or None if it starts with none of ours."""
    match code.removeprefix(".venv/bin/").split():
        case ["luigi", *_]:
            return luigi_flags()
        case ["joganic", command, *_] if not command.startswith("-"):
            assert command in joganic_commands(), f"`{code}` names no command"
            return listed_flags(joganic_usage(command))
        case ["joganic", *_]:
            return listed_flags(joganic_usage())
        case [command, *_] if command in joganic_commands():
            return listed_flags(joganic_usage(command))
        case ["python", "-m", module, *_] if (ROOT / module.partition(".")[0]).is_dir():
            return flags_in_source(module)
    return None


def flags_in_source(module):
    """Read a script's flags from its source, since a benchmark may need libraries that are not installed."""
    path = ROOT / module.replace(".", "/")
    script = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
    return set(FLAG.findall(script.read_text()))


def programs_in(section: Section):
    """Return the commands of ours that a section runs or mentions."""
    return [code for code in [*section.commands, *section.inline_code] if flags_of(code) is not None]


def unknown_flags(page):
    """Yield each flag of a page that its program lacks, with the code that it stands in."""
    programs_of_page = [code for section in page.sections for code in programs_in(section)]
    for section in page.sections:
        for code in programs_in(section):
            yield from ((flag, code) for flag in FLAG.findall(code) if flag not in flags_of(code))

        for table in (part for part in section.parts if isinstance(part, Table)):
            if heading := re.fullmatch(r"Option of `(.+)`", table.heading):
                flags = FLAG.findall(" ".join(table.names))
                yield from ((flag, heading[1]) for flag in flags if flag not in flags_of(heading[1]))

        # A flag on its own is a setting, or belongs to a command of its section, or failing any, of its page.
        nearby_programs = programs_in(section) or programs_of_page
        known = FOREIGN_FLAGS.union(luigi_flags(), *map(flags_of, nearby_programs))
        for code in section.inline_code:
            if code.startswith("--"):
                yield from ((flag, code) for flag in FLAG.findall(code) if flag not in known)


@each_page
def test_flags_exist(page):
    assert list(unknown_flags(page)) == []


@each_page
def test_values_of_settings_are_among_their_choices(page):
    choices = dict(re.findall(r"^  (--[\w-]+) ([\w-]+\|\S+)$", luigi_usage("--help"), re.MULTILINE))
    del choices["--image-encoder"], choices["--decoder"]  # these also take the names of plug-ins
    for code in [*page.commands, *page.inline_code]:
        for flag, value in re.findall(r"(--[\w-]+) ([a-z][\w-]*)", code):
            if flag in choices:
                assert value in choices[flag].split("|"), code


@each_page
def test_source_files_and_make_targets_exist(page):
    paths = [
        code for code in page.inline_code if re.fullmatch(r"(tasks|pipeline|models|warehouse|tests)/[\w/.]*", code)
    ]
    assert [path for path in paths if not (ROOT / path).exists()] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    calls = [code.split() for code in [*page.commands, *page.inline_code] if code.startswith("make ")]
    assert [words for words in calls if words[1] not in targets] == []


@cache
def words_of_source():
    folders = ("tasks", "pipeline", "models", "warehouse", "examples", "benchmarks")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return {word for path in paths for word in re.findall(r"\w+", path.read_text())}


@cache
def names_of_tests():
    paths = (ROOT / "tests").rglob("test_*.py")
    return {name for path in paths for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)}


@each_page
def test_python_names_exist(page):
    """A dotted name must import. A name such as `with_facts` or `CaptionDataset` must at least be in the source."""
    known = words_of_source() | names_of_tests() | OTHER_NAMES | set(METRICS_TABLE.names)
    missing = []
    for code in page.inline_code:
        if re.fullmatch(r"(tasks|pipeline|models|warehouse)(\.\w+)+", code):
            pkgutil.resolve_name(code)
        elif re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)+|([A-Z][a-z0-9]+)+", code) and code not in known:
            missing.append(code)
    assert missing == []
