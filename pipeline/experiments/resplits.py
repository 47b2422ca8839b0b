"""Gathers the scores of cross-validation and of learning curves, which both divide the captions anew for each run."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from pipeline.runtime.workspace import Workspace
from pipeline.scoring.scorer import open_scorer
from warehouse.stages.manifest import Build, Derived, Output, WorkSummary
from warehouse.tables.schemas import CAPTIONS, EXPERIMENTS, SCORES, Caption, ExperimentScore, Score
from warehouse.tables.table import part_name


class Division(NamedTuple):
    """The outputs of BuildFeatures, ScoreCaptions and ScoreBaselines for one way to divide the captions."""

    build: Output[Build]
    scored: Output
    baselines: Output

    @property
    def trained_on(self) -> int:
        """Return the number of captions for training and validation together."""
        return sum(self.build.details.splits.get(split, 0) for split in ("train", "val"))


class SystemScore(NamedTuple):
    """One metric of a preset or a baseline, with the names of the runs behind it."""

    system: str
    trained_on: int  # the number of captions, which is 0 for a baseline
    runs: str
    score: Score


def _cross_validation(workspace: Workspace, folds: Sequence[Division]) -> list[SystemScore]:
    """Score the drafts of all folds as one set, since CIDEr's weights and the intervals need them together."""
    settings = workspace.settings
    preset = settings.build.preset
    drafts_of: dict[str, list[Caption]] = defaultdict(list)
    for fold in folds:
        drafts_of[preset] += CAPTIONS.read(fold.scored.folder)
        for row in CAPTIONS.read(fold.baselines.folder):
            drafts_of[row.run].append(row)
    results = []
    with open_scorer(settings.scoring, settings.labels.spacy_model) as scorer:
        for system, drafts in drafts_of.items():
            trained_on = round(fmean(fold.trained_on for fold in folds)) if system == preset else 0
            runs = " ".join(dict.fromkeys(draft.run for draft in drafts))
            _, scores = scorer.score(drafts)
            results += [SystemScore(system, trained_on, runs, score) for score in scores]
    return results


def _learning_curve(workspace: Workspace, divisions: Sequence[Division]) -> list[SystemScore]:
    """Collect each run's scores and the baselines'. All the divisions have the same test photos."""
    results = [SystemScore(score.run, 0, score.run, score) for score in SCORES.read(divisions[-1].baselines.folder)]
    # Two small shares may keep the same articles, and that size is then reported once.
    by_size = {division.trained_on: division for division in divisions}
    for size, division in by_size.items():
        for score in SCORES.read(division.scored.folder):
            results.append(SystemScore(workspace.settings.build.preset, size, score.run, score))
    return results


def write_experiment(
    workspace: Workspace, name: str, kind: str, build: str, divisions: Sequence[Division]
) -> WorkSummary[Derived]:
    """Write the table `experiments`. `kind` is `folds` or `curve`."""
    gather = _cross_validation if kind == "folds" else _learning_curve
    now = datetime.datetime.now(datetime.UTC)
    rows = [
        ExperimentScore(
            experiment=name,
            kind=kind,
            build=build,
            created=now,
            system=system,
            trained_on=trained_on,
            metric=score.metric,
            value=score.value,
            low=score.low,
            high=score.high,
            samples=score.samples,
            runs=runs,
            with_facts=score.with_facts,
        )
        for system, trained_on, runs, score in gather(workspace, divisions)
    ]
    EXPERIMENTS.write(workspace.folder, rows, part_name(name))
    systems = {(row.system, row.trained_on) for row in rows}
    return WorkSummary(details=Derived(), computed=len(systems), figures={"experiment": name})
