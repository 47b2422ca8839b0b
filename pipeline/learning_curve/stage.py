"""Gathering the scores of runs that learned from more and more captions, with the baselines' beside them."""

from collections.abc import Sequence
from itertools import groupby

from pipeline.score_captions.experiments import Point, Trial, write_experiment
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Derived
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import SCORES


def learning_curve(workspace: Workspace, name: str, build: str, trials: Sequence[Trial]) -> WorkSummary[Derived]:
    """All `trials` have the same test photos."""
    baselines = groupby(SCORES.read(trials[-1].baselines.folder), lambda score: score.run)
    points = [Point(run, 0, list(scores), run) for run, scores in baselines]
    for size, trial in {trial.trained_on: trial for trial in trials}.items():
        scores = list(SCORES.read(trial.scored.folder))
        points.append(Point(workspace.settings.build.preset, size, scores, trial.scored.figures["run"]))
    return write_experiment(workspace, name, "curve", build, points)
