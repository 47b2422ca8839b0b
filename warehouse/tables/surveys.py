"""A human evaluation's folder: the page for the raters, the key that is kept from them, and the results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from warehouse.formats import Format
from warehouse.tables.table import Table


@dataclass(frozen=True, kw_only=True, slots=True)
class Rating:
    """One rater's answer to one question on one system's caption."""

    system: Annotated[str, "A run, or `published`"]
    sample_id: Annotated[str, "The record's id"]
    article_id: Annotated[str, "The article's id"]
    item: Annotated[str, "The caption's blind id, which systems share if they wrote the same"]
    rater: Annotated[str, "The name that the rater gave"]
    question: Annotated[str, "`image`, `article` or `sentence`"]
    value: Annotated[int, "From 1, the worst, to 4"]


RATINGS = Table("ratings", Rating)
SURVEY_KEY = Format("survey key")


@dataclass(frozen=True)
class SurveyFolder:
    path: Path

    @property
    def page(self) -> Path:
        return self.path / "rate.html"

    @property
    def key(self) -> Path:
        return self.path / "key.json"

    @property
    def table(self) -> Path:
        return self.path / "results.md"

    @property
    def violins(self) -> Path:
        return self.path / "violins.png"

    @property
    def rejects(self) -> Path:
        return self.path / "rejected.tsv"
