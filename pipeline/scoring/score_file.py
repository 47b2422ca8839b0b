"""Reads a file of captions that were made elsewhere, and scores it if it has their references too."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from pipeline.reading.tables import MissingHeader, Row, read_records
from pipeline.scoring.scorer import open_scorer
from pipeline.settings.drafting import ScoringSettings
from warehouse.errors import JoganicError
from warehouse.tables.schemas import Caption, Score

log = logging.getLogger(__name__)

MAX_CHARACTERS = 5000  # of one caption, since ROUGE-L and METEOR take quadratic time
_ENOUGH_FOR_CIDER = 10
# The names that a column may have, the best first. `caption` is our name for a draft, and others' for its reference.
_DRAFT_COLUMNS = (
    *("generation", "generated", "generated_caption", "prediction", "predicted", "predicted_caption", "pred"),
    *("candidate", "hypothesis", "hyp", "draft", "caption"),
)
_REFERENCE_COLUMNS = (
    *("reference", "references", "reference_caption", "ref", "raw_caption"),
    *("ground_truth", "gt", "gold", "target", "caption"),
)
_ARTICLE_COLUMNS = ("article_id", "web_url", "url")
_GROUP_COLUMNS = ("run", "build", "split", "guidance")


class BadRecord(Exception):
    """A record that is left out. The message is the reason, and is the same for every record of a kind."""


class CaptionFile:
    """A JSON, JSON Lines, CSV or TSV file with a column of captions, and perhaps one of references."""

    def __init__(self, path: Path, encoding: str, other_columns: Sequence[str]) -> None:
        known = (*_DRAFT_COLUMNS, *_REFERENCE_COLUMNS, *other_columns)
        try:
            self.rows = list(read_records(path, known, lambda names: bool(_best(_DRAFT_COLUMNS, names)), encoding))
        except MissingHeader:
            self.rows = []
        columns = {name for row in self.rows for name in row.cells}
        self.caption_column = _best(_DRAFT_COLUMNS, columns)
        self.reference_column = _best(_REFERENCE_COLUMNS, columns - {self.caption_column})
        self.left_out: dict[str, list[int]] = defaultdict(list)  # the numbers of the rows, for each reason
        if not self.caption_column:
            raise JoganicError(
                f"{path} has no records with a column of captions. It must be JSON, JSON Lines, CSV or TSV, and name "
                f"that column one of: {', '.join(_DRAFT_COLUMNS)}."
            )

    def caption(self, row: Row) -> str:
        if not row.cells:
            raise BadRecord("not a JSON object with the columns")
        if row.has_extra_cells:
            raise BadRecord("more cells than the header; put its texts in quotes")
        if self.caption_column not in row.cells:
            raise BadRecord(f"no {self.caption_column}")
        return _one_text(row, self.caption_column)

    def reference(self, row: Row) -> str:
        return _one_text(row, self.reference_column)

    def warn_of_left_out(self) -> None:
        for reason, rows in self.left_out.items():
            log.warning("Left out %d of %d records (first: row %d): %s", len(rows), len(self.rows), rows[0], reason)


def _best(names: Sequence[str], present: Collection[str]) -> str:
    return next((name for name in names if name in present), "")


def _one_text(row: Row, column: str) -> str:
    text = row.cells.get(column) or ""
    if isinstance(text, list):
        if len(text) > 1:
            raise BadRecord(f"{column} is a list of several, and the protocol takes one text")
        text = text[0]
    if not isinstance(text, str):
        raise BadRecord(f"{column} is not text")
    if len(text) > MAX_CHARACTERS:
        raise BadRecord(f"{column} is over {MAX_CHARACTERS:,} characters")
    return text.encode(errors="replace").decode()  # JSON allows lone surrogates, and spaCy does not


def first_filled(row: Row, *columns: str) -> str:
    """Return the first of these cells that is not empty, as text."""
    values = [row.cells[name] for name in columns if row.cells.get(name) not in (None, "")]
    return str(values[0]).strip() if values else ""


def read_captions(path: Path, encoding: str = "") -> list[Caption]:
    """Return the file's captions that have a reference. A warning names the records that are left out."""
    file = CaptionFile(path, encoding, (*_ARTICLE_COLUMNS, *_GROUP_COLUMNS))
    if not file.reference_column:
        names = ", ".join(_REFERENCE_COLUMNS)
        raise JoganicError(f"{path} has a column of captions, and needs another of references, named one of: {names}.")
    log.info("Scoring the column %r against %r", file.caption_column, file.reference_column)
    captions = []
    for row in file.rows:
        try:
            caption = Caption(
                run=first_filled(row, "run") or path.stem,
                build=first_filled(row, "build"),
                split=first_filled(row, "split"),
                guidance=first_filled(row, "guidance"),
                sample_id=f"row {row.number}",
                article_id=first_filled(row, *_ARTICLE_COLUMNS) or f"row {row.number}",
                caption=file.caption(row),
                reference=file.reference(row),
                template="",
            )
            if not file.reference(row).strip():
                raise BadRecord(f"no {file.reference_column}")
            captions.append(caption)
        except BadRecord as reason:
            file.left_out[str(reason)].append(row.number)
    file.warn_of_left_out()
    if not captions:
        raise JoganicError(f"{path} has nothing to score: {'; '.join(file.left_out)}.")
    return captions


def score_file(path: Path, settings: ScoringSettings, spacy_model: str, encoding: str = "") -> list[Score]:
    """Return the file's scores, separately for each run, build, split and guidance in it."""
    groups = defaultdict(list)
    for caption in read_captions(path, encoding):
        groups[caption.run, caption.build, caption.split, caption.guidance].append(caption)
    fewest = min(len(captions) for captions in groups.values())
    if fewest < _ENOUGH_FOR_CIDER:
        log.warning(
            "CIDEr weighs words by how rare they are among the references, so it needs many captions: it is 0 for one, "
            "and this file scores as few as %d together.",
            fewest,
        )
    with open_scorer(settings, spacy_model) as scorer:
        results = [scorer.score(captions, traced=False) for captions in groups.values()]
    return [score for _, scores in results for score in scores]
