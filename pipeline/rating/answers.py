"""Reads the raters' files, as the page saved them or as a spreadsheet saved them again."""

import csv
import datetime
import logging
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.rating.survey import QUESTIONS
from pipeline.reading.tables import MissingHeader, Row, guarded, read_table
from warehouse.errors import JoganicError
from warehouse.tables.schemas import Rating

log = logging.getLogger(__name__)

_COLUMNS = ("survey", "rater", "item", *QUESTIONS)
_MAX_MB = 64
_ANSWER = re.compile(r"[1-4]([.,]0*)?")  # "3", or "3,0" from a spreadsheet


class RejectedRow(NamedTuple):
    file: str
    line: int
    reason: str


def _rows(path: Path, encoding: str) -> list[Row]:
    if path.is_file() and path.stat().st_size > _MAX_MB * 2**20:
        raise JoganicError(f"{path} is over {_MAX_MB} MB. Give the files that the raters saved.")
    try:
        return list(read_table(path, (*_COLUMNS, "time"), lambda names: set(_COLUMNS) <= set(names), encoding))
    except MissingHeader:
        columns = ", ".join(_COLUMNS)
        raise JoganicError(f"{path} was not saved by the rating page: it needs the columns {columns}.") from None


def _reason_to_reject(row: Row, key: Mapping[str, Any]) -> str | None:
    if row.has_extra_cells or not row.cells.keys() >= set(_COLUMNS):
        return "its cells do not match the header"
    if row.cells["survey"].lower() != key["survey"]:
        return "of another survey"
    if row.cells["item"].lower() not in key["items"]:
        return "no such item"
    if any(row.cells[question] and not _ANSWER.fullmatch(row.cells[question]) for question in QUESTIONS):
        return "an answer is not 1, 2, 3 or 4"
    return None if row.cells["rater"] else "no rater"


def _time_of(row: Row) -> float:
    """Return when the page recorded a row. One without a time was typed in afterwards, so it counts as the latest."""
    try:
        return datetime.datetime.fromisoformat(row.cells.get("time", "")).timestamp()
    except ValueError:
        return math.inf


def read_ratings(
    paths: Sequence[Path], key: Mapping[str, Any], encoding: str
) -> tuple[list[Rating], list[RejectedRow]]:
    """Return the ratings in the order of item, rater and question, and the rows that do not count.

    `key` is the survey's key, in which an item is one caption that was rated. Of a rater's two answers that differ, the
    one given later counts. Where no time tells, it is the later file's.
    """
    usable = []
    rejects = []
    for path in paths:
        rows = _rows(path, encoding)
        if not rows:
            rejects.append(RejectedRow(str(path), 1, "the file holds no answer"))
        for row in rows:
            if reason := _reason_to_reject(row, key):
                rejects.append(RejectedRow(str(path), row.line, reason))
            else:
                usable.append((path, row))
    answers: dict[tuple[str, str, str], tuple[int, Path, int]] = {}  # by item, rater and question: value, file, line
    for path, row in sorted(usable, key=lambda path_and_row: _time_of(path_and_row[1])):
        item = row.cells["item"].lower()
        rater = " ".join(row.cells["rater"].casefold().split())
        for question in filter(row.cells.get, QUESTIONS):
            value = int(row.cells[question][0])  # the 3 of "3,0"
            answer = (value, path, row.line)
            earlier_value, earlier_path, earlier_line = answers.get((item, rater, question), answer)
            if earlier_value != value:
                reason = f"its answer on {question} was replaced by a later one"
                rejects.append(RejectedRow(str(earlier_path), earlier_line, reason))
            answers[item, rater, question] = answer
    ratings = []
    for item, rater, question in sorted(answers, key=lambda about: (*about[:2], list(QUESTIONS).index(about[2]))):
        value, _, _ = answers[item, rater, question]
        caption = key["items"][item]
        ids = {"sample_id": caption["sample_id"], "article_id": caption["article_id"], "item": item}
        for system in caption["systems"]:  # systems that wrote the same caption share its rating
            ratings.append(Rating(system=system, rater=rater, question=question, value=value, **ids))
    return ratings, rejects


def write_rejects(path: Path, rejects: Sequence[RejectedRow]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, "excel-tab")
        writer.writerow(RejectedRow._fields)
        writer.writerows((guarded(reject.file), reject.line, reject.reason) for reject in rejects)
    for reason, count in Counter(reject.reason for reject in rejects).items():
        log.warning("Left out, %d in all: %s. See %s", count, reason, path)
