"""Invented, model-written captions for the scoring tests."""

import dataclasses
from pathlib import Path
from typing import Any

from pipeline.runtime.workspace import Workspace
from pipeline.scoring.scorer import score_captions
from pipeline.settings import resolve
from pipeline.settings.drafting import ScoringSettings
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, SCORES, Caption, Score

MODEL = "en_core_web_sm"
WITHOUT_METEOR = ScoringSettings(meteor=False, resamples=200)
PAIRS = [
    ("Maria Lopez speaks in Chicago on Monday.", "Maria Lopez speaks at a rally in Chicago on Monday."),
    ("The U.S.-led team — tired but happy — lands in Paris.", "The U.S.-led team is landing in Paris — at last."),
    ("A red boat in the old harbour.", "A red boat in the old harbour."),
    ("Zoë Müller opens a café in São Paulo.", "Zoë Möller opened her café in São Paulo in 2019."),
    ("", "Children play in a flooded street."),
    ("the mayor buys a car", "The Mayor purchased an automobile for the city."),
    ("Workers repair the bridge on Friday.", "…"),
]


def draft(number: int, caption: str, reference: str | None, **columns: Any) -> Caption:
    defaults = {"run": "ours", "build": "b1", "split": "test", "guidance": "auto", "article_id": f"a{number}"}
    return Caption(sample_id=f"s{number}", caption=caption, reference=reference, template="none", **defaults | columns)


def drafts(pairs: list[tuple[str, str]] = PAIRS, **columns: Any) -> list[Caption]:
    return [draft(number, *pair, **columns) for number, pair in enumerate(pairs)]


def workspace(folder: Path, scoring: ScoringSettings = WITHOUT_METEOR) -> Workspace:
    return Workspace(folder, DataDir(folder), resolve({"spacy_model": MODEL, **dataclasses.asdict(scoring)}))


def scored(folder: Path, rows: list[Caption]) -> tuple[list[Caption], dict[str, Score]]:
    CAPTIONS.write(folder / "in", rows)
    score_captions(workspace(folder / "out"), folder / "in")
    return list(CAPTIONS.read(folder / "out")), {score.metric: score for score in SCORES.read(folder / "out")}
