"""Scoring every part of a stage's captions."""

from collections.abc import Collection
from pathlib import Path

from pipeline.score_captions.scorer import open_scorer
from pipeline.support.runtime.progress import progress
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Derived
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import CAPTIONS, SCORES


def score_captions(workspace: Workspace, source: Path, seen_articles: Collection[str] = ()) -> WorkSummary[Derived]:
    """Write each part of `source`'s captions with its score columns filled, and a part of `scores` for it.

    A part holds one run, build, split and guidance. `seen_articles` are those that the run was trained on.
    """
    scored = 0
    with (
        open_scorer(workspace.settings.scoring, workspace.settings.labels.spacy_model) as scorer,
        progress("Scoring", CAPTIONS.count(source), "captions") as advance,
    ):
        for part in CAPTIONS.parts(source):
            rows, scores = scorer.score(list(CAPTIONS.read_part(part)), seen_articles)
            CAPTIONS.write(workspace.folder, rows, part.stem)
            SCORES.write(workspace.folder, scores, part.stem)
            scored += sum(row.reference is not None for row in rows)
            advance(len(rows))
    return WorkSummary(details=Derived(), computed=scored)
