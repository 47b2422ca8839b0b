"""Compares two runs, and breaks a run's scores down by a column of `samples`. It reads only tables, and no torch."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.scoring.bootstrap import Estimate
from pipeline.scoring.metrics import Corpus, cider, stored_estimates
from pipeline.scoring.tables import HEADINGS, Rows, by_metric, caveats, interval_text
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.stages.manifest import Build, Output
from warehouse.tables.builds import extra_columns, extra_value
from warehouse.tables.schemas import CAPTIONS, SAMPLES, SCORES, Caption, Sample
from warehouse.trained.names import caption_parts, name_in_tables

log = logging.getLogger(__name__)

MAX_SLICES = 200
_COMPARISON_RESAMPLES = 2000
_SLICE_RESAMPLES = 1000
SampleDraft = tuple[Sample, Caption]


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric of two runs, x 100. With a single article there is no interval and no p."""

    metric: str
    first: float
    second: float
    difference: float  # first minus second
    low: float | None  # the ends of the difference's 95% interval
    high: float | None
    p: float | None  # two-sided
    samples: int  # the photos that the runs share
    articles: int
    first_samples: int  # all the photos that the first run has
    second_samples: int


def compare(
    first: str, second: str, data_dir: str | Path = "data", *, split: str = "test", guidance: str = "auto"
) -> list[Difference]:
    """Return `first` minus `second` for each metric, on the photos that they share, with a paired interval.

    The captions are those of the newest build that both runs have captioned, or else of the newest build of each.
    """
    data = DataDir.at(data_dir)
    runs = [name_in_tables(data, name) for name in (first, second)]
    first_builds, second_builds = (caption_parts(data, run, split, guidance_name(guidance)) for run in runs)
    shared_builds = [build for build in first_builds if build in second_builds]
    first_parts = first_builds[(shared_builds or list(first_builds))[-1]]
    second_parts = second_builds[(shared_builds or list(second_builds))[-1]]
    gaps = differences(_scored_rows(first_parts), _scored_rows(second_parts))
    if not gaps:
        raise JoganicError(
            f"{runs[0]} and {runs[1]} share no {split} photo with the same published caption. "
            "Caption one source with both, using `ScoreCaptions --run RUN --source SOURCE`."
        )
    for run, parts in zip(runs, (first_parts, second_parts), strict=True):
        paths = [SCORES.path(data.tables, part.stem) for part in parts]
        for caveat in caveats([score for path in paths if path.exists() for score in SCORES.read_part(path)]):
            log.warning("%s: %s", run, caveat)
    return gaps


def _scored_rows(parts: Sequence[Path]) -> list[Caption]:
    rows = [row for part in parts for row in CAPTIONS.read_part(part) if row.reference is not None]
    if any(row.cider is None for row in rows):
        raise JoganicError(f"The captions of {rows[0].run} are not scored yet. Run ScoreCaptions first.")
    return rows


def differences(first: Sequence[Caption], second: Sequence[Caption]) -> list[Difference]:
    """Compare two runs' scored rows on the photos that have the same id, article and published caption in both."""
    first_by_photo = {(row.sample_id, row.article_id, row.reference): row for row in first}
    second_by_photo = {(row.sample_id, row.article_id, row.reference): row for row in second}
    shared = [photo for photo in first_by_photo if photo in second_by_photo]
    if not shared:
        return []
    first_estimates = _subset_estimates([first_by_photo[photo] for photo in shared], len(first))
    second_estimates = _subset_estimates([second_by_photo[photo] for photo in shared], len(second))
    articles = len({article_id for _, article_id, _ in shared})
    gaps = []
    for metric in first_estimates:
        gap = first_estimates[metric].minus(second_estimates[metric])
        low, high = gap.interval
        difference = Difference(
            metric=metric,
            first=first_estimates[metric].value,
            second=second_estimates[metric].value,
            difference=gap.value,
            low=low,
            high=high,
            p=_p_value(gap.resampled),
            samples=len(shared),
            articles=articles,
            first_samples=len(first),
            second_samples=len(second),
        )
        gaps.append(difference)
    return gaps


def _subset_estimates(rows: list[Caption], scored_together: int) -> dict[str, Estimate]:
    """CIDEr's weights come from all the references that were scored together, so compute them anew for a subset."""
    if len(rows) < scored_together:
        ciders = cider(Corpus.of_rows(rows)).columns["cider"]
        rows = [replace(row, cider=value) for row, value in zip(rows, ciders, strict=True)]
    return stored_estimates(rows, _COMPARISON_RESAMPLES)


def _p_value(gaps: np.ndarray) -> float | None:
    """Return twice the share of resamples on the rarer side of zero. One is added, since no sample can show p = 0."""
    if not len(gaps):
        return None
    rarer_side = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return min(1.0, 2 * (int(rarer_side) + 1) / (len(gaps) + 1))


def difference_rows(first_name: str, second_name: str, gaps: Iterable[Difference]) -> Rows:
    rows = [["Score", first_name, second_name, "Difference", "95% interval", "p"]]
    for gap in gaps:
        values = [f"{gap.first:.1f}", f"{gap.second:.1f}", f"{gap.difference:+z.1f}"]
        p_value = "-" if gap.p is None else f"{gap.p:.3f}"
        rows.append([gap.metric, *values, interval_text(gap.low, gap.high, "+z.1f"), p_value])
    return rows


@dataclass(frozen=True)
class SliceScore:
    """One metric, x 100, of the photos that share a column's value. With a single article there is no interval."""

    column: str
    slice: str | None  # None for the photos that have no value
    metric: str
    value: float
    low: float | None
    high: float | None
    samples: int
    articles: int


def scores_by(
    column: str, data_dir: str | Path = "data", *, run: str = "", split: str = "test", guidance: str = "auto"
) -> list[SliceScore]:
    """Return the scores of `run`, or else of the newest run, for each value of a column of the current `samples`."""
    data = DataDir.at(data_dir)
    build = CurrentBuild(data)
    name = name_in_tables(data, run, build.name)
    rows = _scored_rows(newest_parts(data, build, name, split, guidance))
    pairs = with_samples(rows, build.samples({row.sample_id for row in rows}))
    if not pairs:
        raise JoganicError(f"{name} has no scored caption of the current build's photos. Run ScoreCaptions first.")
    if len(pairs) < len(rows):
        log.warning("Left out %d captions of %s, whose photos the current build lacks", len(rows) - len(pairs), name)
    return slice_scores(pairs, build.output, column)


def newest_parts(data: DataDir, build: CurrentBuild, run: str, split: str, guidance: str) -> list[Path]:
    """Return a run's parts of `captions` for the current build, or else for the newest build that it captioned."""
    by_build = caption_parts(data, run, split, guidance_name(guidance))
    return by_build.get(build.name) or list(by_build.values())[-1]


def with_samples(rows: Iterable[Caption], samples: Mapping[str, Sample]) -> list[SampleDraft]:
    """Pair each row with its sample. A row of another build is left out if its id now means another photo."""
    pairs = []
    for row in rows:
        sample = samples.get(row.sample_id)
        if sample and sample.article_id == row.article_id and sample.caption == row.reference:
            pairs.append((sample, row))
    return pairs


def slices_of(pairs: Iterable[SampleDraft], build: Output[Build], column: str) -> dict[str | None, list[Caption]]:
    """Group drafts by their sample's value in a column of `samples` or of the source, or by `year` or `month`."""
    source_columns = extra_columns(build)
    date_lengths = {"year": len("YYYY"), "month": len("YYYY-MM")}
    known = [*SAMPLES.schema.names, *date_lengths, *source_columns]
    if column not in known:
        raise JoganicError(f"The samples have no column {column!r}. {suggest(column, known)}")
    slices = defaultdict(list)
    for sample, draft in pairs:
        if column in source_columns:
            value = extra_value(sample, source_columns[column])
        elif column in date_lengths:
            value = sample.date and sample.date[: date_lengths[column]]
        else:
            value = getattr(sample, column)
        slices[None if value is None else str(value)].append(draft)
    return slices


def slice_scores(pairs: Sequence[SampleDraft], build: Output[Build], column: str) -> list[SliceScore]:
    """Score each slice, the largest first. CIDEr keeps the weights of the whole set, so that slices are comparable."""
    slices = slices_of(pairs, build, column)
    if len(slices) > MAX_SLICES:
        raise JoganicError(f"{column} has {len(slices):,} values, and the limit is {MAX_SLICES}. Choose another.")
    scores = []
    for name in sorted(slices, key=lambda name: (-len(slices[name]), name or "")):
        rows = slices[name]
        articles = len({row.article_id for row in rows})
        for metric, score in stored_estimates(rows, _SLICE_RESAMPLES).items():
            low, high = score.interval
            scores.append(SliceScore(column, name, metric, score.value, low, high, len(rows), articles))
    return scores


def slice_rows(scores: Sequence[SliceScore]) -> Rows:
    shown = ("cider", "bleu4", "rouge_l", "entity_precision", "entity_recall")
    rows = [[scores[0].column, "Captions", "Articles", *(HEADINGS[name] for name in shown), "CIDEr, 95%"]]
    for metrics in by_metric(scores, "slice"):
        score = metrics["cider"]
        name = (score.slice or "(empty)")[:40]
        values = [f"{metrics[metric].value:.1f}" for metric in shown]
        rows.append([name, f"{score.samples:,}", f"{score.articles:,}", *values, interval_text(score.low, score.high)])
    return rows
