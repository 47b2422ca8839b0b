"""Scoring the drafts of all folds as one set, since CIDEr's weights and the intervals need them together."""

from collections import defaultdict
from collections.abc import Sequence

from pipeline.score_captions.experiments import Point, Trial, write_experiment
from pipeline.score_captions.scorer import open_scorer
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Derived
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import CAPTIONS, Caption


def cross_validate(workspace: Workspace, name: str, build: str, folds: Sequence[Trial]) -> WorkSummary[Derived]:
    settings, drafts = workspace.settings, defaultdict[str, list[Caption]](list)
    for fold in folds:
        drafts[settings.build.preset] += CAPTIONS.read(fold.scored.folder)
        for row in CAPTIONS.read(fold.baselines.folder):
            drafts[row.run].append(row)
    size, points = round(sum(fold.trained_on for fold in folds) / len(folds)), []
    with open_scorer(settings.scoring, settings.labels.spacy_model) as scorer:
        for system, rows in drafts.items():
            runs = " ".join(dict.fromkeys(row.run for row in rows))
            points.append(Point(system, size * (system == settings.build.preset), scorer.score(rows)[1], runs))
    return write_experiment(workspace, name, "folds", build, points)
