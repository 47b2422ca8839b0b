"""The raters' files, as the page saved them or as a spreadsheet saved them again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.ingest.formats.delimited import read_table
from pipeline.rating.survey import QUESTIONS
from pipeline.reading.head import FileHead
from warehouse.errors import JoganicError
from warehouse.tables.surveys import Rating

_COLUMNS = ("survey", "rater", "item", *QUESTIONS)
_MAX_MB = 64


class Rejected(NamedTuple):
    file: str
    line: int
    reason: str


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.strip(" \"'\ufeff\r").lower() for cell in cells]


def _is_header(cells: Sequence[str]) -> bool:
    return all(_names(cells).count(name) == 1 for name in _COLUMNS)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells by column. A row whose cells do not match the header is empty."""
    if not path.is_file() or path.stat().st_size > _MAX_MB * 2**20:
        problem = f"is over {_MAX_MB} MB" if path.is_file() else "is a folder" if path.exists() else "does not exist"
        raise JoganicError(f"{path} {problem}. Give the files that the raters saved.")
    if (table := read_table(FileHead(path), _is_header)) is None:
        columns = ", ".join(_COLUMNS)
        raise JoganicError(f"{path} was not saved by the rating page: it needs one column each of {columns}.")
    header, rows = _names(table[0]), table[1]
    for line, cells in rows:
        if not _is_header(cells):
            fits = len(cells) > max(map(header.index, _COLUMNS)) and not "".join(cells[len(header) :]).strip()
            values = (cell.strip(" \t\xa0\x1a") for cell in cells)
            yield line, dict(zip(header, values, strict=False)) if fits else {}


def _reason_to_reject(row: Mapping[str, str], key: Mapping[str, Any]) -> str | None:
    if not row:
        return "its cells do not match the header"
    if row["survey"].lower() != key["survey"]:
        return "of another survey"
    if row["item"].lower() not in key["items"]:
        return "no such item"
    if not all(re.fullmatch(r"([1-4]([.,]0*)?)?", row[question]) for question in QUESTIONS):
        return "an answer is not 1, 2, 3 or 4"
    return None if row["rater"] else "no rater"


def read_ratings(paths: Sequence[Path], key: Mapping[str, Any]) -> tuple[list[Rating], list[Rejected]]:
    """A rater may send the same answer twice. Of two that differ, the one in the later file or row counts."""
    answers: dict[tuple[str, str, str], tuple[int, Rejected]] = {}
    rejected = []
    for path in paths:
        for line, row in _rows(path):
            if reason := _reason_to_reject(row, key):
                rejected.append(Rejected(str(path), line, reason))
                continue
            rater = " ".join(row["rater"].casefold().split())
            for question in filter(row.get, QUESTIONS):
                asked, value = (row["item"].lower(), rater, question), int(row[question][0])
                if asked in answers and answers[asked][0] != value:
                    rejected.append(answers[asked][1])
                if_replaced = Rejected(str(path), line, f"its answer on {question} was replaced by a later one")
                answers[asked] = value, if_replaced
    ratings: list[Rating] = []
    for (item, rater, question), (value, _) in answers.items():
        caption = key["items"][item]
        ids = {"sample_id": caption["sample_id"], "article_id": caption["article_id"], "item": item}
        for system in caption["systems"]:  # systems that wrote the same caption share its rating
            ratings.append(Rating(system=system, rater=rater, question=question, value=value, **ids))
    return ratings, rejected
