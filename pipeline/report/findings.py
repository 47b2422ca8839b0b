"""What the report says of a run and its build. The page shows it, and a nightly job reads it as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.scoring.compare_runs import Difference, differences
from pipeline.scoring.slices import SliceScore, slice_scores, slicers
from pipeline.scoring.tables import caveats
from warehouse.catalog import Catalog
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.extras import extra_columns
from warehouse.tables.parts import part_keys
from warehouse.tables.schemas import CAPTIONS, EXPERIMENTS, RUNS, BuildRow, Caption, ExperimentScore, Sample, Score

_COLUMNS, _VALUES = 6, 20  # the most that are sliced unasked


@dataclass(frozen=True, kw_only=True)
class Findings:
    run: str
    build: BuildRow | None
    warnings: list[str]
    scores: dict[str, float]  # of the first guidance, on `test` if that was scored
    wrong_person: float | None  # % of the drafts that name a person; None if none does
    previous_run: str | None  # whose drafts of the build before are compared with these
    against_previous: list[Difference]
    slices: list[SliceScore]
    learning_curve: list[ExperimentScore]

    def write(self, path: Path) -> None:
        content = dataclasses.asdict(self)
        if self.build:
            content["build"]["reasons"] = json.loads(self.build.reasons)
        path.write_text(json.dumps(content, indent=1, default=lambda time: time.isoformat()), encoding="utf-8")


def _earlier_drafts(data: DataDir, now: Caption, build: str | None, preset: str) -> list[Caption]:
    """The same run's, or else those of the preset's newest run that is decoded alike and is no trial."""
    wanted, trials = (build, now.split, now.guidance), Catalog.read(data).trials
    parts = {
        keys["run"]: part
        for part in CAPTIONS.parts(data.tables)
        if (*(keys := part_keys(part)).values(),)[1:] == wanted and not part.stem.endswith("--uncaptioned")
    }
    runs = [run for run in RUNS.read(data.tables) if run.run in parts and run.preset == preset]
    alike = [x for x in runs if x.run.partition("+")[2] == now.run.partition("+")[2] and x.trained_run not in trials]
    best = max(alike, key=lambda run: (run.run == now.run, run.created), default=None)
    return [row for row in CAPTIONS.read_part(parts[best.run]) if row.cider is not None] if best else []


def _slices(pairs: Sequence[tuple[Caption, Sample]], build: Output[Build]) -> list[SliceScore]:
    """By the source's own columns and the year, where those make a few groups."""
    known, most = slicers(build), min(_VALUES, len(pairs) // 2)
    columns = [x for x in (*extra_columns(build), "year") if 1 < len({known[x](each) for _, each in pairs}) <= most]
    return [score for column in columns[:_COLUMNS] for score in slice_scores(pairs, build, column)]


def findings(
    data: DataDir,
    run: str,
    preset: str,
    build: Output[Build],
    row: BuildRow | None,
    pairs: Sequence[tuple[Caption, Sample]],
    scores: Sequence[Score],
) -> Findings:
    """`pairs` are the scored drafts of one split and guidance, and `scores` all of the run's."""
    first = pairs[0][0] if pairs else None
    own = {x.metric: x.value for x in scores if first and (x.split, x.guidance) == (first.split, first.guidance)}
    earlier = _earlier_drafts(data, first, row.previous, preset) if first and row else []
    curves = [each for each in EXPERIMENTS.read(data.tables) if each.kind == "curve"]
    newest = max((each for each in curves if each.system == preset), key=lambda each: each.created, default=None)
    return Findings(
        run=run,
        build=row,
        warnings=caveats(scores),
        scores=own,
        wrong_person=100 - own["right_person"] if own.get("names_person") else None,
        previous_run=earlier[0].run if earlier else None,
        against_previous=differences([draft for draft, _ in pairs], earlier),
        slices=_slices(pairs, build),
        learning_curve=[each for each in curves if newest and each.experiment == newest.experiment],
    )
