"""Compares two runs, and breaks a run's scores down by a column of `samples`. It reads only tables, and no torch."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.scoring.bootstrap import Estimate
from pipeline.scoring.metrics import Corpus, cider, stored_estimates
from pipeline.scoring.tables import HEADINGS, Rows, by_metric, caveats, interval_text
from pipeline.settings.templates import guidance_name
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild, current_output
from warehouse.stages.manifest import Build, Output
from warehouse.tables.builds import extra_columns, extra_value
from warehouse.tables.schemas import CAPTIONS, SAMPLES, SCORES, Caption, Sample, Score
from warehouse.trained.names import caption_parts, name_in_tables

log = logging.getLogger(__name__)

MAX_SLICES = 200
_COMPARISON_RESAMPLES = 2000
_SLICE_RESAMPLES = 1000
_MIN_ARTICLES_FOR_P = 6
_TIE = 0.05  # a smaller gap prints as 0.0, and may be only the smoothing by which BLEU avoids a zero
SampleDraft = tuple[Sample, Caption]


class ScoredDrafts(NamedTuple):
    """One run's drafts of one build, split and guidance that have a reference, and their rows of `scores`."""

    rows: list[Caption]
    scores: list[Score]

    @classmethod
    def read(cls, data: DataDir, parts: Sequence[Path]) -> "ScoredDrafts":
        rows = [row for part in parts for row in CAPTIONS.read_part(part) if row.reference is not None]
        if any(row.cider is None for row in rows):
            raise JoganicError(f"The captions of {rows[0].run} are not scored yet. Run ScoreCaptions first.")
        paths = [SCORES.path(data.tables, part.stem) for part in parts]
        return cls(rows, [score for path in paths if path.exists() for score in SCORES.read_part(path)])


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric of two runs, x 100."""

    metric: str
    first: float
    second: float
    difference: float  # first minus second
    low: float | None  # the ends of the difference's 95% interval; None with a single article
    high: float | None
    p: float | None  # two-sided; None with too few articles
    samples: int  # the photos that the runs share
    articles: int
    first_samples: int  # all the photos that the first run has
    second_samples: int
    warnings: list[str]  # what a reader of the comparison must know; the same for every metric


def compare(
    first: str, second: str, data_dir: str | Path = "data", *, split: str = "test", guidance: str = "auto"
) -> list[Difference]:
    """Return `first` minus `second` for each metric, on the photos that they share, and log any warnings."""
    gaps = compare_quietly(DataDir.at(data_dir), first, second, split, guidance)
    for warning in gaps[0].warnings:
        log.warning("%s", warning)
    return gaps


def compare_quietly(data: DataDir, first: str, second: str, split: str, guidance: str) -> list[Difference]:
    """Do as `compare` does, but log no warnings.

    It uses the current build if both runs captioned it, or else the newest that both did, or else each one's newest.
    """
    current = current_output(data).details.build if Catalog.read(data).current else None
    runs = [name_in_tables(data, name) for name in (first, second)]
    parts_of = {run: caption_parts(data, run, split, guidance_name(guidance)) for run in runs}
    shared_builds = [build for build in parts_of[runs[0]] if build in parts_of[runs[1]]]
    sides = []
    warnings = []
    for run in runs:
        build = current if current in shared_builds else (shared_builds or list(parts_of[run]))[-1]
        sides.append(ScoredDrafts.read(data, parts_of[run][build]))
        warnings += [f"{run}: {caveat}" for caveat in caveats(sides[-1].scores)]
        if current not in (None, build):
            warnings.append(f"{run}: these captions are of {build}, and not of the current build")
    gaps = differences(sides[0], sides[1], warnings)
    if not gaps:
        raise JoganicError(
            f"{runs[0]} and {runs[1]} share no {split} photo with the same published caption. "
            "Caption one source with both, using `ScoreCaptions --run RUN --source SOURCE`."
        )
    return gaps


def differences(
    first: ScoredDrafts, second: ScoredDrafts, warnings: list[str], leave_out: Collection[str] = ()
) -> list[Difference]:
    """Compare the photos that have the same id, article and published caption in both. `leave_out` has sample ids."""
    wanted_rows = [row for row in first.rows if row.sample_id not in leave_out]
    first_by_photo = {(row.sample_id, row.article_id, row.reference): row for row in wanted_rows}
    second_by_photo = {(row.sample_id, row.article_id, row.reference): row for row in second.rows}
    shared = [photo for photo in first_by_photo if photo in second_by_photo]
    if not shared:
        return []
    is_subset = len(shared) < max(len(first.rows), len(second.rows))
    first_estimates = estimates_of([first_by_photo[photo] for photo in shared], is_subset=is_subset)
    second_estimates = estimates_of([second_by_photo[photo] for photo in shared], is_subset=is_subset)
    metrics = [metric for metric in first_estimates if metric in second_estimates]
    models = sorted({score.spacy_model for score in first.scores + second.scores})
    if len(models) > 1:
        metrics = [metric for metric in metrics if metric.startswith(("bleu", "rouge", "cider"))]
        warnings = [*warnings, f"Names were found by {' and by '.join(models)}, so only the words are compared"]
    articles = len({article_id for _, article_id, _ in shared})
    gaps = []
    for metric in metrics:
        gap = first_estimates[metric].minus(second_estimates[metric])
        low, high, p = _paired_test(gap, articles)
        difference = Difference(
            metric=metric,
            first=first_estimates[metric].value,
            second=second_estimates[metric].value,
            difference=gap.value,
            low=low,
            high=high,
            p=p,
            samples=len(shared),
            articles=articles,
            first_samples=len(first.rows),
            second_samples=len(second.rows),
            warnings=warnings,
        )
        gaps.append(difference)
    return gaps


def estimates_of(rows: list[Caption], *, is_subset: bool) -> dict[str, Estimate]:
    """Return the rows' scores. CIDEr's weights come from all that were scored together, so a subset needs new ones."""
    if is_subset:
        ciders = cider(Corpus.of_rows(rows)).columns["cider"]
        rows = [replace(row, cider=value) for row, value in zip(rows, ciders, strict=True)]
    return stored_estimates(rows, _COMPARISON_RESAMPLES)


def _paired_test(gap: Estimate, articles: int) -> tuple[float | None, float | None, float | None]:
    """Return the ends of a difference's interval, and its p.

    Even between equal runs, all of n articles favour one of them with a chance of 2 / 2**n. So p is never below that.
    Under six articles it could not be below 0.05, so there is no p, and the interval is widened to reach zero.
    """
    low, high = gap.interval
    if low is None or high is None:
        return None, None, None
    if articles < _MIN_ARTICLES_FOR_P or low < _TIE:
        low = min(low, 0.0)
    if articles < _MIN_ARTICLES_FOR_P or high > -_TIE:
        high = max(high, 0.0)
    if articles < _MIN_ARTICLES_FOR_P:
        return low, high, None
    # p is twice the share of resamples on the rarer side. A tie is on both. One is added, so that p is never 0.
    rarer_side = min(np.count_nonzero(gap.resampled < _TIE), np.count_nonzero(gap.resampled > -_TIE))
    p = 2 * (int(rarer_side) + 1) / (len(gap.resampled) + 1)
    return low, high, min(1.0, max(p, 2 * 0.5**articles))


def _verdict(gap: Difference) -> str:
    if gap.p is None or gap.low is None or gap.high is None:
        return "too few articles"
    if gap.high - gap.low < _TIE and abs(gap.difference) < _TIE:
        return "the same"
    if gap.low <= 0 <= gap.high:
        return "may be chance"
    return "higher" if gap.low > 0 else "lower"


def difference_rows(first_name: str, second_name: str, gaps: Iterable[Difference]) -> Rows:
    rows = [["Score", first_name, second_name, "Difference", "95% interval", "p", "Verdict"]]
    for gap in gaps:
        values = [f"{gap.first:.1f}", f"{gap.second:.1f}", f"{gap.difference:+z.1f}"]
        interval = interval_text(gap.low, gap.high, "+z.1f").replace("+0.0", "0")
        rows.append([gap.metric, *values, interval, "-" if gap.p is None else f"{gap.p:.3f}", _verdict(gap)])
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
    rows = ScoredDrafts.read(data, newest_parts(data, build, name, split, guidance)).rows
    pairs = with_samples(rows, build.samples({row.sample_id for row in rows}))
    if not pairs:
        raise JoganicError(f"{name} has no scored caption of the current build's photos. Run ScoreCaptions first.")
    if len(pairs) < len(rows):
        log.warning("Left out %d captions of %s, whose photos the current build lacks", len(rows) - len(pairs), name)
    return slice_scores(pairs, build.output, column)


def newest_parts(data: DataDir, build: CurrentBuild, run: str, split: str, guidance: str) -> list[Path]:
    """Return a run's parts of `captions` for the current build, or else for the newest build that it captioned."""
    by_build = caption_parts(data, run, split, guidance_name(guidance))
    if build.name in by_build:
        return by_build[build.name]
    newest = list(by_build)[-1]
    log.warning("%s has no captions of the current build, so these are its captions of %s", run, newest)
    return by_build[newest]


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
