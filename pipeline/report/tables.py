"""Lays out the report's tables, each as rows of text under a heading row."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pipeline.scoring.tables import HEADINGS, Rows, by_metric, is_helped, value_with_interval
from warehouse.tables.schemas import BuildRow, Score, Statistic

_TEMPLATES_SHOWN = 15
_NAMES_SHOWN = 10
# Bands of names, by the number of training captions that have the name.
_BANDS = {
    "None": range(1),
    "1 or 2": range(1, 3),
    "3 to 9": range(3, 10),
    "10 to 99": range(10, 100),
    "100 or more": range(100, 2**63),
}


def build_label(name: str, builds: Mapping[str, BuildRow]) -> str:
    if name not in builds:
        return name
    row = builds[name]
    if row.published is None:
        return f"{name}, {row.created:%Y-%m-%d %H:%M} UTC, never current"
    return f"{name}, {row.published:%Y-%m-%d %H:%M} UTC"


def score_rows(scores: Sequence[Score], builds: Mapping[str, BuildRow], *, name_builds: bool) -> Rows:
    """Return a row for each run: the newest build first, then the best run, with those that had help last.

    A column that would be empty is left out, as is the spaCy model where all runs have the same.
    """
    has_one_model = len({score.spacy_model for score in scores}) == 1
    age_of = {name: age for age, name in enumerate(reversed(list(builds)))}

    def sort_key(metrics: dict[str, Score]) -> tuple[int, str, str, bool, float]:
        cider = metrics["cider"]
        return age_of.get(cider.build, len(builds)), cider.build, cider.split, is_helped(cider), -cider.value

    shown = ["cider", *(name for name in HEADINGS if name != "cider")]
    rows = [["Run", "Build", "Guidance", "Split", "Captions", *(HEADINGS[name] for name in shown), "spaCy", "⚠"]]
    for metrics in sorted(by_metric(scores, "run", "build", "split", "guidance"), key=sort_key):
        cider = metrics["cider"]
        run = f"⚠ {cider.run}" if is_helped(cider) else cider.run
        values = [value_with_interval(metrics.get(name)) for name in shown]
        helps = {"given facts": cider.with_facts, "seen in training": cider.seen_in_training}
        remarks = "; ".join(f"{count:,} {kind}" for kind, count in helps.items() if count)
        build = build_label(cider.build, builds) if name_builds else ""
        model = "" if has_one_model else cider.spacy_model
        rows.append([run, build, cider.guidance, cider.split, f"{cider.samples:,}", *values, model, remarks])
    filled_columns = [column for column in zip(*rows, strict=True) if set(column[1:]) - {"", "-"}]
    return [list(row) for row in zip(*filled_columns, strict=True)]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}".removesuffix(".0")


def statistic_tables(statistics: Sequence[Statistic]) -> dict[str, Rows]:
    """Set a build's statistics beside those that the paper gives for its data sets."""
    paper = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))

    def beside_paper(*topics: str) -> Rows:
        rows = [["Measure", "Here", *paper["benchmarks"]]]
        for row in statistics:
            if row.topic in topics:
                published = paper["statistics"].get(row.name, [None, None])
                rows.append([row.name, _number(row.value), *map(_number, published)])
        return rows

    templates = {row.name.removeprefix("% "): row.value for row in statistics if row.topic == "templates"}
    template_rows = [["Template", "Here", "GoodNews"]]
    for name in dict.fromkeys([*list(templates)[:_TEMPLATES_SHOWN], *paper["templates"]]):
        template_rows.append([name, _number(templates.get(name, 0)), _number(paper["templates"].get(name))])
    return {
        "Components (Table 2)": beside_paper("components"),
        "Templates, % (Table 7)": template_rows,
        "Captions and articles (Tables 5 and 6)": beside_paper("summary", "article_length"),
    }


def bias_tables(training: Iterable[set[str]], pairs: Sequence[tuple[set[str], set[str]]]) -> dict[str, Rows]:
    """Make the check of the paper's section 7: does the model overuse the names that it has seen most?

    `training` has the names of each training caption. `pairs` has those of each draft and of its published caption.
    """
    trained = Counter(name for names in training for name in names)
    drafted = Counter(name for in_draft, _ in pairs for name in in_draft)
    published = Counter(name for _, in_published in pairs for name in in_published)
    recalled = Counter(name for in_draft, in_published in pairs for name in in_draft & in_published)
    if not published:
        return {}
    bands = [["Training captions", "In drafts", "Published", "Ratio", "Recall, %"]]
    for label, band in _BANDS.items():
        names = [name for name in drafted | published if trained[name] in band]
        times_drafted = sum(drafted[name] for name in names)
        times_published = sum(published[name] for name in names)
        shares = ["-", "-"]
        if times_published:
            recall = sum(recalled[name] for name in names) / times_published
            shares = [f"{times_drafted / times_published:.2f}", f"{100 * recall:.1f}"]
        if names:
            bands.append([label, f"{times_drafted:,}", f"{times_published:,}", *shares])
    excess = drafted - published
    overused = [["Name", "Training captions", "In drafts", "Published"]]
    for name in sorted(excess, key=lambda name: (-excess[name], name))[:_NAMES_SHOWN]:
        overused.append([name, f"{trained[name]:,}", f"{drafted[name]:,}", f"{published[name]:,}"])
    return {"By frequency": bands, "Most over-produced": overused}
