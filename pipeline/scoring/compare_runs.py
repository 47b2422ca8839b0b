"""Is one run better than another? A paired bootstrap over the articles that both captioned."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.metric_protocol import prepare
from pipeline.scoring.bootstrap import Estimate, estimate
from pipeline.scoring.metrics import bleu, cider, entities, untraced
from pipeline.scoring.metrics.base import Corpus, mean
from pipeline.scoring.tables import caveats
from pipeline.settings.templates import guidance_name
from pipeline.text_tables import aligned
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.lookup import caption_parts
from warehouse.tables.schemas import CAPTIONS, SCORES, Caption

log = logging.getLogger(__name__)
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
    first_samples: int  # all that the first run has, of which `samples` are shared
    second_samples: int


def compare_runs(data: DataDir, first: str, second: str, split: str, guidance: str) -> list[Difference]:
    """Compare two runs on the newest build that both have captioned, or else on the newest of each."""
    ours, theirs = (caption_parts(data, run, split, guidance_name(guidance)) for run in (first, second))
    build = next((build for build in reversed(ours) if build in theirs), None)
    chosen = [parts[build or next(reversed(parts))] for parts in (ours, theirs)]
    if not (found := differences(*map(scored_rows, chosen))):
        raise JoganicError(
            f"{first} and {second} share no {split} photo with the same published caption. "
            "Caption one source with both, using `ScoreCaptions --run RUN --source SOURCE`."
        )
    for run, parts in zip((first, second), chosen, strict=True):
        files = (path for part in parts if (path := SCORES.path(data.tables, part.stem)).exists())
        for caveat in caveats([score for path in files for score in SCORES.read_part(path)]):
            log.warning("%s: %s", run, caveat)
    return found


def scored_rows(paths: Sequence[Path]) -> list[Caption]:
    rows = [row for path in paths for row in CAPTIONS.read_part(path) if row.reference is not None]
    for row in rows:
        if row.cider is None:
            raise JoganicError(f"The captions of {row.run} are not scored yet. Run ScoreCaptions first.")
    return rows


def _with_own_weights(rows: list[Caption]) -> list[Caption]:
    """CIDEr's weights come from all the references scored together, so a subset needs them anew."""
    corpus = Corpus(
        captions=[x.caption for x in rows], references=[x.reference or "" for x in rows], label=lambda _: []
    )
    return [replace(row, cider=x) for row, x in zip(rows, cider.measure(corpus).columns["cider"], strict=True)]


def differences(first: Sequence[Caption], second: Sequence[Caption]) -> list[Difference]:
    """On the photos that both have, with the same article and published caption. Empty if there is none."""
    ours, theirs = ({(x.sample_id, x.article_id, x.reference or ""): x for x in rows} for rows in (first, second))
    if not (shared := sorted(ours.keys() & theirs.keys())):
        return []
    sides = [[rows[key] for key in shared] for rows in (ours, theirs)]
    of_first, of_second = map(
        caption_estimates, sides if ours.keys() == theirs.keys() else map(_with_own_weights, sides)
    )
    counts = {"samples": len(shared), "articles": len({article for _, article, _ in shared})}
    counts |= {"first_samples": len(ours), "second_samples": len(theirs)}
    return [_difference(metric, of_first[metric], of_second[metric], counts) for metric in of_first]


def caption_estimates(rows: Sequence[Caption], resamples: int = _RESAMPLES) -> dict[str, Estimate]:
    tallies = [
        bleu.of_pairs((prepare(row.caption), prepare(row.reference or "")) for row in rows),
        *(mean(name, [getattr(row, name) / 100 for row in rows]) for name in ("rouge_l", "cider")),
        entities.of_counts([[getattr(row, name) for name in entities.COLUMNS] for row in rows]),
        untraced.of_drafts(rows),
    ]
    return estimate(tallies, [row.article_id for row in rows], resamples)


def _difference(metric: str, first: Estimate, second: Estimate, counts: dict[str, int]) -> Difference:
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
        **counts,
    )


def difference_table(first: str, second: str, differences: Sequence[Difference]) -> str:
    rows = [["metric", first, second, "difference", "95% interval", "p"]]
    for each in differences:
        test = ["-", "-"] if each.p is None else [f"{each.low:+z.1f} to {each.high:+z.1f}", f"{each.p:.3f}"]
        rows.append([each.metric, f"{each.first:.1f}", f"{each.second:.1f}", f"{each.difference:+z.1f}", *test])
    size = differences[0]
    return (
        f"{aligned(rows, left=1)}\n{size.samples:,} captions of {size.articles:,} articles are shared, "
        f"of {size.first_samples:,} and {size.second_samples:,}"
    )
