"""Scoring anyone's captions, from a file that has them beside their references."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.ingest.formats import delimited
from pipeline.reading import json_stream
from pipeline.reading.head import FileHead
from pipeline.reading.header_rows import HEADER_ROWS
from pipeline.reading.opening import open_text
from pipeline.scoring.scorer import open_scorer
from pipeline.settings.drafting import ScoringSettings
from warehouse.errors import JoganicError
from warehouse.tables.schemas import Caption, Score

log = logging.getLogger(__name__)

# Best first. `caption` is our name for the candidate and others' for the reference, so both lists end with it.
_CANDIDATES = (
    *("generation", "generated", "generated_caption", "prediction", "predicted", "predicted_caption", "pred"),
    *("candidate", "hypothesis", "hyp", "draft", "caption"),
)
_REFERENCES = (
    *("reference", "references", "reference_caption", "ref", "raw_caption"),
    *("ground_truth", "gt", "gold", "target", "caption"),
)
_ARTICLES = ("article_id", "web_url", "url")
_GROUPS = ("run", "build", "split", "guidance")
_IDS, _IMAGES = ("sample_id", "id", "image_id"), ("image", "image_path", "file_name")
_KNOWN = {name.replace("_", ""): name for name in (*_CANDIDATES, *_REFERENCES, *_ARTICLES, *_GROUPS, *_IDS, *_IMAGES)}
MAX_CHARACTERS = 5000  # of one caption; ROUGE-L and METEOR take quadratic time
_FEW = 10

Row = dict[str, Any]


def score_file(path: Path, settings: ScoringSettings, spacy_model: str) -> list[Score]:
    """The scores of a JSON, JSON Lines, CSV or TSV file, separately for each run, build, split and guidance in it."""
    groups: dict[tuple[str, ...], list[Caption]] = defaultdict(list)
    for caption in read_captions(path):
        groups[caption.run, caption.build, caption.split, caption.guidance].append(caption)
    if (fewest := min(map(len, groups.values()))) < _FEW:
        log.warning(
            "CIDEr weighs words by how rare they are among the references, so it needs many captions: it is 0 for one, "
            "and this file scores as few as %d together.",
            fewest,
        )
    with open_scorer(settings, spacy_model) as scorer:
        return [score for rows in groups.values() for score in scorer.score(rows, drafted_here=False)[1]]


class Foreign(NamedTuple):
    """A caption from elsewhere, with all that may tell whose it is."""

    caption: object
    id: str | None
    image: str | None
    reference: str | None


def read_foreign(path: Path) -> dict[str, Foreign]:
    """By their location in the file."""
    rows = _records(path, lambda cells: any(_known_name(cell) in _CANDIDATES for cell in cells))
    names = {name for row in rows.values() for name in row}
    if not (candidate := next((name for name in _CANDIDATES if name in names), None)):
        raise JoganicError(f"{path} has no column of captions. Name it one of {', '.join(_CANDIDATES)}.")
    roles = (_IDS, _IMAGES, [name for name in _REFERENCES if name != candidate])

    def first(row: Row, columns: Sequence[str]) -> str | None:
        return next((str(row[name]).strip() for name in columns if row.get(name) not in (None, "")), None)

    return {at: Foreign(row.get(candidate), *(first(row, role) for role in roles)) for at, row in rows.items()}


def _records(path: Path, is_header: Callable[[Sequence[str]], bool]) -> dict[str, Row]:
    if not path.is_file():
        raise JoganicError(f"{path} is not a file. Give a JSON, JSON Lines, CSV or TSV file of captions.")
    rows = (
        {location: _known_columns(row) for location, row in _rows(FileHead(path), is_header)}
        if path.stat().st_size
        else {}
    )
    if not rows:
        raise JoganicError(f"{path} has no records.")
    return rows


def read_captions(path: Path) -> list[Caption]:
    """The file's captions that have a reference. A warning names the records that are left out."""
    rows = _records(path, _is_header)
    if not (columns := _text_columns({name for row in rows.values() for name in row})):
        raise _missing_columns_error(path)
    log.info("Scoring the column %r against %r", *columns)
    captions, left_out = [], defaultdict(list)
    for location, row in rows.items():
        if isinstance(caption := _caption(row, location, *columns, run=path.stem), Caption):
            captions.append(caption)
        else:
            left_out[caption].append(location)
    for reason, locations in left_out.items():
        log.warning("Left out %d of %d records (first: %s): %s", len(locations), len(rows), locations[0], reason)
    if not captions:
        raise JoganicError(f"{path} has nothing to score: {'; '.join(left_out)}.")
    return captions


def _known_name(name: object) -> str | None:
    return _KNOWN.get(re.sub(r"[\W_]", "", str(name).lower()))


def _known_columns(row: object) -> Row:
    """Drop the other columns to save memory: Transform and Tell's records also hold whole articles."""
    items = row.items() if isinstance(row, Mapping) else ()
    return {known: value for name, value in items if (known := _known_name(name))}


def _text_columns(names: Collection[str | None]) -> tuple[str, str] | None:
    candidate, reference = (next((name for name in role if name in names), None) for role in (_CANDIDATES, _REFERENCES))
    return (candidate, reference) if candidate and reference and candidate != reference else None


def _caption(row: Row, location: str, candidate_column: str, reference_column: str, run: str) -> Caption | str:
    """A record's caption, or the reason why it has none."""
    if candidate_column not in row:
        return f"no {candidate_column}" if row else "not a JSON object with the columns"
    texts = []
    for column in (candidate_column, reference_column):
        text = row.get(column) or ""
        if isinstance(text, list):
            if len(text) > 1:
                return f"{column} is a list of several, and the protocol takes one text"
            text = text[0]
        if not isinstance(text, str):
            return f"{column} is not text"
        if len(text) > MAX_CHARACTERS:
            return f"{column} is over {MAX_CHARACTERS:,} characters"
        texts.append(text.encode(errors="replace").decode())  # JSON allows lone surrogates, and spaCy does not
    if not texts[1].strip():
        return f"no {reference_column}"
    return Caption(
        run=str(row.get("run") or run).strip(),
        build=str(row.get("build") or "").strip(),
        split=str(row.get("split") or "").strip(),
        guidance=str(row.get("guidance") or "").strip(),
        sample_id=location,
        article_id=next((str(row[name]).strip() for name in _ARTICLES if row.get(name) not in (None, "")), location),
        caption=texts[0],
        reference=texts[1],
        template="",
    )


def _rows(file: FileHead, is_header: Callable[[Sequence[str]], bool]) -> Iterator[tuple[str, object]]:
    start = file.text().lstrip()
    lines = start.split("\n")
    if file.suffix not in (".csv", ".tsv") and not start.startswith("[") and _holds_a_record(lines):
        with open_text(file.path) as text:
            yield from ((f"line {number}", _parse_line(line)) for number, line in enumerate(text, 1) if line.strip())
    elif start.startswith(("{", "[")):
        records = json_stream.items(file.path, "item" if start.startswith("[") else "")
        yield from ((f"record {number}", record) for number, record in enumerate(records, 1))
    else:
        yield from _delimited_rows(file, is_header)


def _parse_line(line: str) -> object:
    try:
        return json.loads(line.strip("\ufeff\x1a\n ,"), strict=False, parse_constant=lambda _: None)
    except ValueError:
        return None


def _holds_a_record(lines: Sequence[str]) -> bool:
    return any(line.startswith("{") and _known_columns(_parse_line(line)) for line in lines[:HEADER_ROWS])


def _is_header(cells: Sequence[str]) -> bool:
    return _text_columns([_known_name(cell) for cell in cells]) is not None


def _delimited_rows(file: FileHead, is_header: Callable[[Sequence[str]], bool]) -> Iterator[tuple[str, object]]:
    path, table = file.path, delimited.read_table(file, is_header)
    if table is None:
        raise _missing_columns_error(path)
    header, rows = table
    known = [name for name in map(_known_name, header) if name and name not in (*_IDS, *_IMAGES)]
    if repeated := [name for name in known if known.count(name) > 1]:
        raise JoganicError(f"{path} has two columns named {repeated[0]!r}. Rename or delete one.")
    for number, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise JoganicError(f"{path}, line {number}, has more cells than the header. Put its texts in quotes.")
        if cells != header:
            yield f"line {number}", {name: cell.strip() for name, cell in zip(header, cells, strict=False)}


def _missing_columns_error(path: Path) -> JoganicError:
    return JoganicError(
        f"{path} must be JSON, JSON Lines, CSV or TSV with a column of captions to score ({', '.join(_CANDIDATES)}) "
        f"and another of references ({', '.join(_REFERENCES)})."
    )
