"""A run's scores for each value of a column of `samples`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pipeline.scoring.compare_runs import caption_estimates
from pipeline.text_tables import aligned
from warehouse.errors import JoganicError, suggest
from warehouse.stages.manifest import Build, Output
from warehouse.tables.extras import extra_columns, extra_value
from warehouse.tables.schemas import SAMPLES, Caption, Sample

MAX_SLICES = 200
_RESAMPLES = 1000
_SHOWN = {
    "cider": "CIDEr",
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "entity_precision": "Entity P",
    "entity_recall": "Entity R",
}


@dataclass(frozen=True, kw_only=True)
class SliceScore:
    """One metric, x 100, of the photos that share a value. With a single article there is no interval."""

    column: str
    slice: str | None  # None for those without a value
    metric: str
    value: float
    low: float | None
    high: float | None
    samples: int
    articles: int


def slicers(build: Output[Build]) -> dict[str, Callable[[Sample], object]]:
    """How to get each column that scores can be sliced by."""
    return {
        **{each.name: lambda sample, name=each.name: getattr(sample, name) for each in SAMPLES.columns},  # type: ignore[misc]
        "year": lambda sample: sample.date and sample.date[:4],
        "month": lambda sample: sample.date and sample.date[:7],
        **{shown: lambda sample, name=name: extra_value(sample, name) for shown, name in extra_columns(build).items()},  # type: ignore[misc]
    }


def with_samples(rows: Iterable[Caption], samples: Mapping[str, Sample]) -> list[tuple[Caption, Sample]]:
    """Rows may be from another build, in which the same id can be another photo."""
    pairs = ((row, samples[row.sample_id]) for row in rows if row.sample_id in samples)
    return [(row, each) for row, each in pairs if (row.article_id, row.reference) == (each.article_id, each.caption)]


def slice_scores(pairs: Sequence[tuple[Caption, Sample]], build: Output[Build], column: str) -> list[SliceScore]:
    """The largest slice first. CIDEr keeps the weights of the whole set, so that slices can be compared."""
    if column not in (known := slicers(build)):
        raise JoganicError(f"The samples have no column {column!r}. {suggest(column, known)}")
    groups: dict[str | None, list[Caption]] = defaultdict(list)
    for row, sample in pairs:
        groups[None if (value := known[column](sample)) is None else str(value)].append(row)
    if len(groups) > MAX_SLICES:
        raise JoganicError(
            f"{column} has {len(groups):,} values, and the limit is {MAX_SLICES}. Choose another column."
        )
    return [
        SliceScore(
            column=column,
            slice=name,
            metric=metric,
            value=score.value,
            low=score.interval[0],
            high=score.interval[1],
            samples=len(rows),
            articles=len({row.article_id for row in rows}),
        )
        for name, rows in sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0] or ""))
        for metric, score in caption_estimates(rows, _RESAMPLES).items()
    ]


def slice_rows(scores: Sequence[SliceScore]) -> list[list[str]]:
    """A heading row, then one for each slice."""
    values = {(each.slice, each.metric): each.value for each in scores}
    rows = [[scores[0].column, "Captions", "Articles", *_SHOWN.values(), "CIDEr, 95%"]]
    for each in (each for each in scores if each.metric == "cider"):
        shown = (f"{values[each.slice, metric]:.1f}" for metric in _SHOWN)
        interval = "-" if each.low is None else f"{each.low:.1f} to {each.high:.1f}"
        rows.append([(each.slice or "(empty)")[:40], f"{each.samples:,}", f"{each.articles:,}", *shown, interval])
    return rows


def slice_table(scores: Sequence[SliceScore]) -> str:
    return aligned(slice_rows(scores), left=1)
