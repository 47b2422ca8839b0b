"""What cross-validation and learning curves share."""

import datetime
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.score_captions.tables import with_interval
from pipeline.support.workspace import Workspace
from warehouse.stages.details import Build, Derived
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import EXPERIMENTS, ExperimentScore, Score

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
