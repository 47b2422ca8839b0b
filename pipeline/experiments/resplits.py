"""What cross-validation and learning curves share.

Scoring the drafts of all folds as one set, since CIDEr's weights and the intervals need them together.

Gathering the scores of runs that learned from more and more captions, with the baselines' beside them.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from pipeline.runtime.workspace import Workspace
from pipeline.scoring.scorer import open_scorer
from pipeline.scoring.tables import with_interval
from warehouse.stages.manifest import Build, Derived, Output, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import CAPTIONS, EXPERIMENTS, SCORES, Caption, ExperimentScore, Score

_SHOWN = {
    "cider": "CIDEr",
    "rouge_l": "ROUGE-L",
    "entity_precision": "Entity P",
    "entity_recall": "Entity R",
    "right_person": "Right person",
}


class Trial(NamedTuple):
    """The outputs of one division of the captions."""

    build: Output[Build]
    scored: Output
    baselines: Output

    @property
    def trained_on(self) -> int:
        return sum(self.build.details.splits.get(split, 0) for split in ("train", "val"))


class Point(NamedTuple):
    system: str
    trained_on: int
    scores: Sequence[Score]
    runs: str


def write_experiment(
    workspace: Workspace, name: str, kind: str, build: str, points: Sequence[Point]
) -> WorkSummary[Derived]:
    now = datetime.datetime.now(datetime.UTC)
    rows = (
        ExperimentScore(
            experiment=name,
            kind=kind,
            build=build,
            created=now,
            system=point.system,
            trained_on=point.trained_on,
            runs=point.runs,
            **{column: getattr(score, column) for column in ("metric", "value", "low", "high", "samples")},
        )
        for point in points
        for score in point.scores
    )
    EXPERIMENTS.write(workspace.folder, rows, part_name(name))
    return WorkSummary(details=Derived(), computed=len(points), figures={"experiment": name})


def experiment_rows(scores: Iterable[ExperimentScore]) -> list[list[str]]:
    """A heading row, then one for each system and size."""
    points: dict[tuple[str, int, int], dict[str, ExperimentScore]] = {}
    for score in scores:
        points.setdefault((score.system, score.trained_on, score.samples), {})[score.metric] = score
    rows = [
        [system, f"{size:,}", f"{samples:,}", *(with_interval(own.get(metric)) for metric in _SHOWN)]
        for (system, size, samples), own in points.items()
    ]
    return [["System", "Trained on", "Scored on", *_SHOWN.values()], *rows]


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


def learning_curve(workspace: Workspace, name: str, build: str, trials: Sequence[Trial]) -> WorkSummary[Derived]:
    """All `trials` have the same test photos."""
    baselines = groupby(SCORES.read(trials[-1].baselines.folder), lambda score: score.run)
    points = [Point(run, 0, list(scores), run) for run, scores in baselines]
    for size, trial in {trial.trained_on: trial for trial in trials}.items():
        scores = list(SCORES.read(trial.scored.folder))
        points.append(Point(workspace.settings.build.preset, size, scores, trial.scored.figures["run"]))
    return write_experiment(workspace, name, "curve", build, points)
