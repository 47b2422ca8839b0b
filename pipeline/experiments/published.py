"""The figures that Yang et al. (2021) report. None of them has been reproduced with this code."""

import csv
from pathlib import Path

BENCHMARKS = ("GoodNews", "NYTimes800k")
# Tables 2, 5 and 6, for each of BENCHMARKS, under the names that they have in `statistics`.
STATISTICS = {
    "% who": (93.02, 93.77),
    "% when": (44.06, 41.54),
    "% where": (58.59, 51.08),
    "% misc": (31.69, 30.92),
    "% context": (78.44, 77.07),
    "articles": (257_033, 444_914),
    "samples": (462_642, 792_971),
    "words in a caption": (18, 18),
    "% of caption words that are nouns": (16, 16),
    "% of caption words that are pronouns": (1, 1),
    "% of caption words that are proper nouns": (23, 22),
    "% of caption words that are verbs": (9, 9),
    "% of caption words that are adjectives": (4, 4),
    "% of caption words that are named entities": (27, 26),
    "% of captions with named entities": (97, 96),
    "% of captions with people's names": (68, 68),
    "tokens in an article": (653, 892),
    "% over 512 tokens": (49.7, 54.85),
    "% over 1000 tokens": (18.2, 21.92),
}
# Table 7: the percentage of GoodNews captions with each template. The first is printed with misc in place of
# context, but only this reading adds up to the shares of Table 2.
TEMPLATES = {
    "who+when+where+context": 15.2,
    "who": 4.4,
    "who+where": 4.2,
    "who+when+where": 3.5,
    "who+misc": 2.8,
    "who+when": 2.6,
    "who+context": 13.1,
    "who+where+context": 12.7,
    "who+when+context": 7.7,
    "who+misc+context": 7.3,
    "who+when+where+misc+context": 6.8,
    "who+where+misc+context": 5.3,
    "who+when+misc+context": 5.1,
    "where+context": 2.4,
    "context": 2.2,
}


def published_scores(benchmark: str) -> dict[tuple[str, str], float]:
    """Tables 3, 8 and 10 by variant and metric. Where 3 and 8 disagree (one cell), this has the figure of 8."""
    with Path(__file__).with_suffix(".csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.pop("benchmark") == benchmark]
    return {
        (row["variant"], name): float(value)
        for row in rows
        for name, value in row.items()
        if value and name != "variant"
    }
