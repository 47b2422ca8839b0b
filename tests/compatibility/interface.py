"""All that programs may rely on, one promise a line. `python -m tests.compatibility.interface` adds new ones."""

import dataclasses
import inspect
from pathlib import Path

import tasks
from pipeline import plugin
from pipeline.analysis import compare, scores_by
from pipeline.captioner import Captioner, Draft, caption
from pipeline.dataset import CaptionDataset, collate
from pipeline.desk.adding import add
from pipeline.desk.captioned import Outcome
from pipeline.desk.finishing import finish
from pipeline.desk.job import desk
from pipeline.desk.review import Drafted
from pipeline.desk.spreadsheet import COLUMNS
from pipeline.drafting.trace import Traced
from pipeline.report.findings import Findings
from pipeline.score_captions.compare_runs import Difference
from pipeline.score_captions.slices import SliceScore
from pipeline.settings import FIELDS
from tasks.cli import _parser
from tasks.engine.status import StageStatus
from warehouse.frames import open_features, open_table
from warehouse.tables.schemas import TABLES

PROMISES = Path(__file__).with_suffix(".txt")


def offered():
    yield from (f"task {name}" for name in tasks.__all__)
    for name, field in FIELDS.items():
        yield f"setting {name} {type(field.default).__name__}"
        yield from (f"setting {name} = {choice}" for choice in field.metadata["choices"])
    for name, command in _parser()._subparsers._group_actions[0].choices.items():
        yield " ".join(["command", name, *(each.dest for each in command._actions if not each.option_strings)])
        flags = (each.option_strings[-1] for each in command._actions[1:] if each.option_strings)
        yield from (f"command {name} {flag}" for flag in flags if name != "status" or flag == "--json")
    yield from (f"name pipeline.plugin.{name}" for name in plugin.__all__ if getattr(plugin, name))
    yield from (f"report key {field.name}" for field in dataclasses.fields(Findings))
    readers = (open_table, open_features, compare, scores_by, CaptionDataset, collate)
    for function in (caption, Captioner, Captioner.__call__, desk, finish, add, *readers):
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            kind = f"at {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
            yield f"function {function.__module__}.{function.__qualname__} {each.name} {kind}"
    yield from (f"attribute Draft.{field.name}" for field in dataclasses.fields(Draft))
    yield from (f"attribute Draft.{name}" for name, each in vars(Draft).items() if isinstance(each, property))
    yield from (f"attribute {kind.__name__}.{name}" for kind in (Traced, Drafted, Outcome) for name in kind._fields)
    yield from (f"spreadsheet column {name}" for name in COLUMNS)
    for command, row in (("compare", Difference), ("slices", SliceScore), ("status", StageStatus)):
        yield from (f"command {command} --json key {field.name}" for field in dataclasses.fields(row))
    yield from (
        f"column {name}.{each.name} {each.kind.__name__}" for name, table in TABLES.items() for each in table.columns
    )


def promised():
    return set(PROMISES.read_text().splitlines())


if __name__ == "__main__":
    PROMISES.write_text("".join(f"{line}\n" for line in sorted(promised() | set(offered()))))
