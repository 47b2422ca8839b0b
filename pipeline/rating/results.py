"""From the raters' files to the paper's Table 4 and its Figures 4 to 6."""

import csv
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from pipeline.rating.agreement import agreement
from pipeline.rating.answers import Rejected, read_ratings
from pipeline.rating.survey import QUESTIONS
from pipeline.reading.formula_guard import guarded
from pipeline.scoring.bootstrap import estimate
from pipeline.scoring.metrics.base import mean
from pipeline.text_tables import markdown_table
from warehouse.errors import JoganicError
from warehouse.tables.surveys import RATINGS, SURVEY_KEY, Rating, SurveyFolder

log = logging.getLogger(__name__)
_RESAMPLES = 1000
Means = dict[tuple[str, str], list[tuple[str, float]]]  # by system and question: each caption's article and mean rating


def _means(ratings: Sequence[Rating]) -> Means:
    values, means = defaultdict(list), defaultdict(list)
    for rating in ratings:
        values[rating.system, rating.question, rating.article_id, rating.item].append(rating.value)
    for (system, question, article, _), answers in values.items():
        means[system, question].append((article, fmean(answers)))
    return means


def _cell(captions: list[tuple[str, float]]) -> str:
    if not captions:
        return "-"
    articles, values = zip(*captions, strict=True)
    score = estimate([mean("rating", [value / 100 for value in values])], articles, _RESAMPLES)["rating"]
    return f"{score.value:.2f}" + (" ({:.2f} to {:.2f})".format(*score.interval) if len(score.resampled) else "")


def _tables(ratings: Sequence[Rating], means: Means, systems: Sequence[str]) -> str:
    rows = []
    for system in systems:
        by_question = [means[system, question] for question in QUESTIONS]
        rows.append([f"`{system}`", str(max(map(len, by_question))), *map(_cell, by_question)])
    agreed = []
    for question in QUESTIONS:
        units: dict[str, dict[str, int]] = defaultdict(dict)
        for rating in ratings:
            if rating.question == question:
                units[rating.item][rating.rater] = rating.value
        figures = agreement(list(unit.values()) for unit in units.values())
        rated_twice = sum(len(unit) > 1 for unit in units.values())
        agreed.append([question, str(rated_twice), *("-" if value is None else f"{value:.2f}" for value in figures)])
    raters = {rating.rater for rating in ratings}
    return (
        f"Raters: {len(raters)}. Each figure is the mean over captions of their mean rating, "
        "from 1 to 4, with its 95% interval over articles.\n\n"
        f"{markdown_table([['System', 'Captions', *QUESTIONS], *rows])}\n\n"
        f"{markdown_table([['Agreement', 'Captions rated twice or more', 'Ordinal alpha', 'Equal pairs'], *agreed])}\n"
    )


def _violins(means: Means, systems: Sequence[str]) -> Figure:
    figure = Figure((12, 1.4 + 0.8 * len(systems)), layout="constrained")
    panels = figure.subplots(1, len(QUESTIONS), sharey=True)
    for axes, question in zip(panels, QUESTIONS, strict=True):
        for row, system in enumerate(systems):
            if values := [value for _, value in means[system, question]]:
                if np.ptp(values):
                    axes.violinplot(values, [row], orientation="horizontal", widths=0.85, showextrema=False)
                quartiles = np.percentile(values, [25, 50, 75])
                axes.vlines(quartiles, row - 0.25, row + 0.25, "black", "dashed", linewidths=[0.7, 1.8, 0.7])
                axes.plot(fmean(values), row, "D", color="black")
        axes.set(title=question, xlim=(0.9, 4.1), xticks=range(1, 5), ylim=(len(systems) - 0.5, -0.5))
    panels[0].set_yticks(range(len(systems)), systems, parse_math=False)
    figure.supxlabel("A caption's mean rating. Diamond: the mean. Dashes: the quartiles.", fontsize="medium")
    return figure


def _write_rejects(folder: SurveyFolder, rejected: Sequence[Rejected]) -> None:
    with folder.rejects.open("w", encoding="utf-8", newline="") as file:
        rows = ([guarded(str(cell)) for cell in row] for row in rejected)
        csv.writer(file, "excel-tab").writerows([Rejected._fields, *rows])
    for reason, count in Counter(row.reason for row in rejected).items():
        log.warning("Left out, %d in all: %s. See %s", count, reason, folder.rejects)


def import_ratings(folder: SurveyFolder, paths: Sequence[Path]) -> str:
    """Write the results into the survey's folder, and return its tables."""
    if not folder.key.is_file():
        raise JoganicError(
            f"{folder.key} is missing. Give the folder that `joganic survey` wrote, then the raters' files."
        )
    key = SURVEY_KEY.read(folder.key)
    ratings, rejected = read_ratings(paths, key)
    _write_rejects(folder, rejected)
    if not ratings:
        raise JoganicError(f"These files hold no rating of the survey in {folder.path}.")
    means = _means(ratings)
    RATINGS.write(folder.path, ratings)
    _violins(means, key["systems"]).savefig(folder.violins, dpi=110)
    folder.table.write_text(tables := _tables(ratings, means, key["systems"]), encoding="utf-8")
    return tables
