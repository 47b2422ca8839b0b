"""The report's tables, as rows of text under a heading row."""

from collections.abc import Iterable, Sequence

from pipeline.ablation import published
from pipeline.score_captions.tables import SHOWN
from warehouse.tables.schemas import Score, Statistic

Rows = list[list[str]]
_TEMPLATES_SHOWN = 15


def _with_interval(score: Score | None) -> str:
    if score is None:
        return "-"
    return f"{score.value:.1f}" + ("" if score.low is None else f" ({score.low:.1f}–{score.high:.1f})")


def score_rows(scores: Iterable[Score]) -> Rows:
    runs: dict[tuple[str, ...], dict[str, Score]] = {}
    for score in scores:
        run = (score.run, score.guidance, score.split, f"{score.samples:,}", score.build)
        runs.setdefault(run, {})[score.metric] = score
    names = ["cider", *(name for name in SHOWN if name != "cider")]
    best_first = sorted(runs.items(), key=lambda pair: (pair[0][2], -pair[1]["cider"].value))
    rows = [[*key[:-1], *(_with_interval(metrics.get(name)) for name in names)] for key, metrics in best_first]
    return [["Run", "Guidance", "Split", "Captions", *(SHOWN[name] for name in names)], *rows]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}".removesuffix(".0")


def statistic_tables(statistics: Sequence[Statistic]) -> dict[str, Rows]:
    def beside_paper(*topics: str) -> Rows:
        values = [(row.name, row.value) for row in statistics if row.topic in topics]
        rows = [[name, *map(_number, (value, *published.STATISTICS.get(name, (None, None))))] for name, value in values]
        return [["Measure", "Here", *published.BENCHMARKS], *rows]

    templates = {row.name.removeprefix("% "): row.value for row in statistics if row.topic == "templates"}
    names = dict.fromkeys([*list(templates)[:_TEMPLATES_SHOWN], *published.TEMPLATES])
    rows = [[name, _number(templates.get(name, 0)), _number(published.TEMPLATES.get(name))] for name in names]
    return {
        "Components (Table 2)": beside_paper("components"),
        "Templates, % (Table 7)": [["Template", "Here", published.BENCHMARKS[0]], *rows],
        "Captions and articles (Tables 5 and 6)": beside_paper("summary", "article_length"),
    }
