"""The report's tables, as rows of text under a heading row."""

from collections.abc import Iterable, Mapping, Sequence

from pipeline.experiments import published
from pipeline.scoring.compare_runs import Difference
from pipeline.scoring.tables import SHOWN, with_interval
from warehouse.tables.schemas import BuildRow, Score, Statistic

Rows = list[list[str]]
_TEMPLATES_SHOWN = 15


def _remarks(score: Score) -> str:
    counts = {"given facts": score.with_facts, "seen in training": score.seen_in_training}
    return "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def is_helped(score: Score) -> bool:
    return bool(score.with_facts or score.seen_in_training)


def score_rows(scores: Iterable[Score], builds: Mapping[str, BuildRow] | None = None) -> Rows:
    """The best first, but a run that had help after all that had none. With `builds`, the newest build first."""
    runs: dict[tuple[str, ...], dict[str, Score]] = {}
    for score in scores:
        runs.setdefault((score.run, score.guidance, score.split, score.build), {})[score.metric] = score
    names, ages = ["cider", *(name for name in SHOWN if name != "cider")], {x: -at for at, x in enumerate(builds or ())}

    def rank(metrics: dict[str, Score]) -> tuple[object, ...]:
        cider = metrics["cider"]
        return ages.get(cider.build, 1), cider.build, cider.split, is_helped(cider), -cider.value

    rows = [
        ["Run", *["Build"] * (builds is not None), "Guidance", "Split", "Captions", *(SHOWN[x] for x in names), "⚠"]
    ]
    for metrics in sorted(runs.values(), key=rank):
        cider, values = metrics["cider"], (with_interval(metrics.get(name)) for name in names)
        build = [] if builds is None else [build_label(cider.build, builds)]
        name = f"{'⚠ ' * is_helped(cider)}{cider.run}"
        rows.append([name, *build, cider.guidance, cider.split, f"{cider.samples:,}", *values, _remarks(cider)])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def build_label(name: str, builds: Mapping[str, BuildRow]) -> str:
    if name not in builds:
        return name
    row = builds[name]
    return f"{name}, {row.published or row.created:%Y-%m-%d %H:%M}{'' if row.published else ', never current'}"


def difference_rows(differences: Sequence[Difference]) -> Rows:
    rows = [["Score", "Now", "Before", "Change", "95% interval"]]
    for each in (each for each in differences if each.metric in SHOWN):
        interval = "-" if each.low is None else f"{each.low:+z.1f} to {each.high:+z.1f}"
        rows.append(
            [SHOWN[each.metric], f"{each.first:.1f}", f"{each.second:.1f}", f"{each.difference:+z.1f}", interval]
        )
    return rows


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
