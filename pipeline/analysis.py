"""Scores by slice, and comparing runs, from Python. It loads no torch."""

import logging
from pathlib import Path

from pipeline.scoring.compare_runs import Difference, compare_runs, scored_rows
from pipeline.scoring.slices import SliceScore, slice_scores, with_samples
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.lookup import caption_parts, name_in_tables

log = logging.getLogger(__name__)


def compare(
    first: str, second: str, data_dir: str | Path = "data", *, split: str = "test", guidance: str = "auto"
) -> list[Difference]:
    """For each metric, `first` minus `second` on the photos that they share, with a paired interval."""
    data = DataDir.at(data_dir)
    return compare_runs(data, name_in_tables(data, first), name_in_tables(data, second), split, guidance)


def scores_by(
    column: str, data_dir: str | Path = "data", *, run: str = "", split: str = "test", guidance: str = "auto"
) -> list[SliceScore]:
    """For each value of a column of the current `samples`, the scores of `run`, or else of the newest run."""
    build = CurrentBuild(data := DataDir.at(data_dir))
    name = name_in_tables(data, run, build.name)
    builds = caption_parts(data, name, split, guidance_name(guidance))
    rows = scored_rows(builds.get(build.name) or list(builds.values())[-1])
    if not (pairs := with_samples(rows, build.samples({row.sample_id for row in rows}))):
        raise JoganicError(f"{name} has no scored caption of the current build's photos. Run ScoreCaptions first.")
    if len(pairs) < len(rows):
        log.warning("Left out %d captions of %s, whose photos the current build lacks", len(rows) - len(pairs), name)
    return slice_scores(pairs, build.output, column)
