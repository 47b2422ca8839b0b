"""Is one run better than another? A paired bootstrap over the articles that both captioned."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.score_captions.bootstrap import Estimate, estimate
from pipeline.score_captions.metrics import bleu, entities, untraced
from pipeline.score_captions.metrics.base import mean
from pipeline.settings.templates import guidance_name
from pipeline.support.metric_protocol import prepare
from pipeline.support.text_tables import aligned
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.lookup import caption_parts
from warehouse.tables.schemas import CAPTIONS, Caption

_RESAMPLES = 2000


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric of two runs, x 100. With a single article there is no interval and no p."""

    metric: str
    first: float
    second: float
    difference: float  # first minus second
    low: float | None  # of the difference's 95% interval
    high: float | None
    p: float | None  # two-sided
    samples: int
    articles: int


def compare_runs(data: DataDir, first: str, second: str, split: str, guidance: str) -> list[Difference]:
    """Compare two runs on the newest build that both have captioned, or else on the newest of each."""
    ours, theirs = (caption_parts(data, run, split, guidance_name(guidance)) for run in (first, second))
    build = next((build for build in reversed(ours) if build in theirs), None)
    our_rows, their_rows = (_scored_rows(parts[build or next(reversed(parts))]) for parts in (ours, theirs))
    # CIDEr's weights come from all the references, so two builds are comparable only if theirs are the same.
    if build is None and _references(our_rows) != _references(their_rows):
        raise JoganicError(
            f"{first} and {second} captioned different builds, with different photos or captions. "
            "Caption one source with both, using `ScoreCaptions --run RUN --source SOURCE`."
        )
    if not (shared := sorted(our_rows.keys() & their_rows.keys())):
        raise JoganicError(f"{first} and {second} share no {split} photo that has a published caption to compare with.")
    of_first, of_second = (caption_estimates([rows[sample] for sample in shared]) for rows in (our_rows, their_rows))
    articles = len({our_rows[sample].article_id for sample in shared})
    return [_difference(metric, of_first[metric], of_second[metric], len(shared), articles) for metric in of_first]


def _references(rows: dict[str, Caption]) -> set[tuple[str, str, str | None]]:
    return {(row.sample_id, row.article_id, row.reference) for row in rows.values()}


def _scored_rows(paths: Sequence[Path]) -> dict[str, Caption]:
    rows = {row.sample_id: row for path in paths for row in CAPTIONS.read_part(path) if row.reference is not None}
    for row in rows.values():
        if row.cider is None:
            raise JoganicError(f"The captions of {row.run} are not scored yet. Run ScoreCaptions first.")
    return rows


def caption_estimates(rows: Sequence[Caption], resamples: int = _RESAMPLES) -> dict[str, Estimate]:
    tallies = [
        bleu.of_pairs((prepare(row.caption), prepare(row.reference or "")) for row in rows),
        *(mean(name, [getattr(row, name) / 100 for row in rows]) for name in ("rouge_l", "cider")),
        entities.of_counts([[getattr(row, name) for name in entities.COLUMNS] for row in rows]),
        untraced.of_drafts(rows),
    ]
    return estimate(tallies, [row.article_id for row in rows], resamples)


def _difference(metric: str, first: Estimate, second: Estimate, samples: int, articles: int) -> Difference:
    gap = Estimate(first.value - second.value, first.resampled - second.resampled)
    low, high = gap.interval
    # Adding one keeps p above 0, which a finite number of resamples cannot show.
    rarer_side = 1 + int(min((gap.resampled <= 0).sum(), (gap.resampled >= 0).sum()))
    return Difference(
        metric=metric,
        first=first.value,
        second=second.value,
        difference=gap.value,
        low=low,
        high=high,
        p=None if low is None else min(1.0, 2 * rarer_side / (1 + len(gap.resampled))),
        samples=samples,
        articles=articles,
    )


def difference_table(first: str, second: str, differences: Sequence[Difference]) -> str:
    rows = [["metric", first, second, "difference", "95% interval", "p"]]
    for each in differences:
        test = ["-", "-"] if each.p is None else [f"{each.low:+z.1f} to {each.high:+z.1f}", f"{each.p:.3f}"]
        rows.append([each.metric, f"{each.first:.1f}", f"{each.second:.1f}", f"{each.difference:+z.1f}", *test])
    return f"{aligned(rows, left=1)}\n{differences[0].samples:,} captions of {differences[0].articles:,} articles"
