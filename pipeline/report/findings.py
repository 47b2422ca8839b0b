"""Works out what the report says of a run and its build. The page shows it, and a nightly job reads it as JSON."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.analysis import Difference, SampleDraft, ScoredDrafts, SliceScore, differences, slice_scores, slices_of
from pipeline.scoring.tables import caveats
from warehouse.catalog import Catalog
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.builds import extra_columns
from warehouse.tables.schemas import CAPTIONS, EXPERIMENTS, RUNS, SCORES, BuildRow, Caption, ExperimentScore, Score
from warehouse.tables.table import drafts_part

_MAX_SLICED_COLUMNS = 6
_MAX_SLICES = 20  # of one column


@dataclass(frozen=True, kw_only=True)
class Findings:
    run: str
    build: BuildRow | None
    warnings: list[str]
    scores: dict[str, float]  # of the first guidance, on `test` if that was scored
    wrong_person: float | None  # as a percentage of the drafts that name a person; None if none does
    previous_run: str | None  # the run whose drafts of the build before are compared with these
    against_previous: list[Difference]
    slices: list[SliceScore]
    learning_curve: list[ExperimentScore]

    def write(self, path: Path) -> None:
        content = dataclasses.asdict(self)
        if self.build:
            content["build"]["reasons"] = json.loads(self.build.reasons)
            # A report is passed around, so it names the source without saying where on the machine that is.
            content["build"]["source"] = self.build.source and Path(self.build.source).name
        path.write_text(json.dumps(content, indent=1, default=lambda time: time.isoformat()), encoding="utf-8")


def _earlier_drafts(data: DataDir, like: Caption, build: str, preset: str) -> ScoredDrafts | None:
    """Return the scored drafts of an earlier build that have the split and guidance of the draft `like`.

    They are the same run's, or else those of the preset's newest run that is decoded alike and is not a trial.
    """
    trials = Catalog.read(data).trials
    decoding = like.run.partition("+")[2]  # the "beam_size=4" of "base-1a2b3c4d+beam_size=4"
    for run in sorted(RUNS.read(data.tables), key=lambda run: (run.run == like.run, run.created), reverse=True):
        is_alike = run.preset == preset and run.run.partition("+")[2] == decoding and run.trained_run not in trials
        part = drafts_part(run.run, build, like.split, like.guidance, captioned=True)
        if is_alike and CAPTIONS.path(data.tables, part).exists() and SCORES.path(data.tables, part).exists():
            return ScoredDrafts.read(data, [CAPTIONS.path(data.tables, part)])
    return None


def _against_earlier(now: ScoredDrafts, earlier: ScoredDrafts) -> tuple[list[Difference], list[str]]:
    """Return the change in each score, and warnings about it.

    A photo is left out if its two drafts were given different facts, since its change would not be the model's.
    """
    given_before = {row.sample_id: row.supplied for row in earlier.rows}
    unequal = {row.sample_id for row in now.rows if given_before.get(row.sample_id, row.supplied) != row.supplied}
    warnings = [f"In the build before, {caveat}" for caveat in caveats(earlier.scores)]
    if unequal:
        warnings.append(f"The comparison leaves out photos that were given other facts than before: {len(unequal):,}")
    changes = differences(now, earlier, warnings, leave_out=unequal)
    return changes, changes[0].warnings if changes else warnings


def _slices(pairs: Sequence[SampleDraft], build: Output[Build]) -> list[SliceScore]:
    """Slice the scores by the year and by the source's own columns, where those make a few groups."""
    most_slices = min(_MAX_SLICES, len(pairs) // 2)
    every_column = [*extra_columns(build), "year"]
    columns = [name for name in every_column if 1 < len(slices_of(pairs, build, name)) <= most_slices]
    return [score for column in columns[:_MAX_SLICED_COLUMNS] for score in slice_scores(pairs, build, column)]


def _newest_learning_curve(data: DataDir, preset: str) -> list[ExperimentScore]:
    rows = [row for row in EXPERIMENTS.read(data.tables) if row.kind == "curve"]
    newest = max((row for row in rows if row.system == preset), key=lambda row: row.created, default=None)
    return [row for row in rows if newest and row.experiment == newest.experiment]


def gather_findings(
    data: DataDir,
    run: str,
    preset: str,
    build: Output[Build],
    build_row: BuildRow | None,
    pairs: Sequence[SampleDraft],
    scores: Sequence[Score],
) -> Findings:
    """Return the findings of `pairs`, the run's scored drafts of one split and guidance. `scores` are all the run's."""
    drafts = [draft for _, draft in pairs]
    shown = {(draft.split, draft.guidance) for draft in drafts}
    now = ScoredDrafts(drafts, [score for score in scores if (score.split, score.guidance) in shown])
    values = {score.metric: score.value for score in now.scores}
    earlier = None
    if drafts and build_row and build_row.previous:
        earlier = _earlier_drafts(data, drafts[0], build_row.previous, preset)
    changes, change_warnings = _against_earlier(now, earlier) if earlier else ([], [])
    return Findings(
        run=run,
        build=build_row,
        warnings=[f"In this build, {caveat}" for caveat in caveats(scores)] + change_warnings,
        scores=values,
        wrong_person=100 - values["right_person"] if values.get("names_person") else None,
        previous_run=earlier.rows[0].run if earlier else None,
        against_previous=changes,
        slices=_slices(pairs, build),
        learning_curve=_newest_learning_curve(data, preset),
    )
