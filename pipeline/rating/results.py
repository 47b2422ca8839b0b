"""Turns ratings into the paper's Table 4 and its Figures 4 to 6, and measures how far the raters agree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from pipeline.rating.answers import read_ratings, write_rejects
from pipeline.rating.survey import QUESTIONS
from pipeline.scoring.bootstrap import estimate, mean
from pipeline.scoring.tables import interval_text
from pipeline.text_tables import markdown_table
from warehouse.errors import JoganicError
from warehouse.tables.schemas import RATINGS, SURVEY_KEY, Rating, SurveyFolder

_RESAMPLES = 1000


def agreement(answers_by_caption: Iterable[Sequence[int]], levels: int = 4) -> tuple[float | None, float | None]:
    """Return Krippendorff's alpha for ordinal answers from 1 to `levels`, and the share of pairs that are equal.

    Both are None if no caption has two answers. Alpha is also None if all answers are the same.
    """
    coincidences = np.zeros((levels, levels))  # how often two answers on one caption had each pair of values
    for answers in answers_by_caption:
        if len(answers) > 1:
            counts = np.bincount(answers, minlength=levels + 1)[1:]
            coincidences += (np.outer(counts, counts) - np.diag(counts)) / (len(answers) - 1)
    totals = coincidences.sum(axis=0)
    if not totals.any():
        return None, None
    mid_ranks = totals.cumsum() - totals / 2
    distances = np.subtract.outer(mid_ranks, mid_ranks) ** 2
    observed = (coincidences * distances).sum()
    by_chance = (np.outer(totals, totals) * distances).sum() / (totals.sum() - 1)
    alpha = float(1 - observed / by_chance) if by_chance else None
    return alpha, float(coincidences.trace() / totals.sum())


def _caption_means(ratings: Sequence[Rating], system: str, question: str) -> tuple[list[float], list[str]]:
    """Return the mean rating of each of a system's captions, and the id of each one's article."""
    answers = defaultdict(list)
    for rating in ratings:
        if rating.system == system and rating.question == question:
            answers[rating.item, rating.article_id].append(rating.value)
    return [fmean(values) for values in answers.values()], [article_id for _, article_id in answers]


def _cell(means: list[float], article_ids: list[str]) -> str:
    if not means:
        return "-"
    # An estimate is multiplied by 100, which the division undoes.
    score = estimate([mean("rating", [value / 100 for value in means])], article_ids, _RESAMPLES)["rating"]
    low, high = score.interval
    return f"{score.value:.2f}" if low is None else f"{score.value:.2f} ({interval_text(low, high, '.2f')})"


def _tables(ratings: Sequence[Rating], systems: Sequence[str]) -> str:
    mean_rows = [["System", "Captions", *QUESTIONS]]
    for system in systems:
        captions = {rating.item for rating in ratings if rating.system == system}
        cells = [_cell(*_caption_means(ratings, system, question)) for question in QUESTIONS]
        mean_rows.append([f"`{system}`", str(len(captions)), *cells])
    agreement_rows = [["Agreement", "Captions rated twice or more", "Ordinal alpha", "Equal pairs"]]
    for question in QUESTIONS:
        # Keying by rater counts an answer once, although it has a row for each system that wrote the caption.
        by_caption: dict[str, dict[str, int]] = defaultdict(dict)
        for rating in ratings:
            if rating.question == question:
                by_caption[rating.item][rating.rater] = rating.value
        rated_twice = [list(by_rater.values()) for by_rater in by_caption.values() if len(by_rater) > 1]
        cells = ["-" if figure is None else f"{figure:.2f}" for figure in agreement(rated_twice)]
        agreement_rows.append([question, str(len(rated_twice)), *cells])
    return (
        f"Raters: {len({rating.rater for rating in ratings})}. Each figure is the mean over captions of their mean "
        "rating, from 1 to 4, with its 95% interval over articles.\n\n"
        f"{markdown_table(mean_rows)}\n\n{markdown_table(agreement_rows)}\n"
    )


def _violins(ratings: Sequence[Rating], systems: Sequence[str]) -> Figure:
    figure = Figure((12, 1.4 + 0.8 * len(systems)), layout="constrained")
    panels = figure.subplots(1, len(QUESTIONS), sharey=True)
    for axes, question in zip(panels, QUESTIONS, strict=True):
        for row, system in enumerate(systems):
            means, _ = _caption_means(ratings, system, question)
            if len(set(means)) > 1:  # a violin needs some spread
                axes.violinplot(means, [row], orientation="horizontal", widths=0.85, showextrema=False)
            if means:
                quartiles = np.percentile(means, [25, 50, 75])
                axes.vlines(quartiles, row - 0.25, row + 0.25, "black", "dashed", linewidths=[0.7, 1.8, 0.7])
                axes.plot(fmean(means), row, "D", color="black")
        axes.set(title=question, xlim=(0.9, 4.1), xticks=range(1, 5), ylim=(len(systems) - 0.5, -0.5))
    panels[0].set_yticks(range(len(systems)), systems, parse_math=False)
    figure.supxlabel("A caption's mean rating. Diamond: the mean. Dashes: the quartiles.", fontsize="medium")
    return figure


def import_ratings(folder: SurveyFolder, paths: Sequence[Path], encoding: str = "") -> str:
    """Read the raters' files, write the results into the survey's folder, and return its tables."""
    if not folder.key.is_file():
        raise JoganicError(f"{folder.key} is missing. Give the folder that `joganic survey` wrote, then the files.")
    key = SURVEY_KEY.read(folder.key)
    ratings, rejects = read_ratings(paths, key, encoding)
    write_rejects(folder.rejects, rejects)
    if not ratings:
        raise JoganicError(f"These files hold no rating of the survey in {folder.path}.")
    RATINGS.write(folder.path, ratings)
    _violins(ratings, key["systems"]).savefig(folder.violins, dpi=110)
    tables = _tables(ratings, key["systems"])
    folder.table.write_text(tables, encoding="utf-8")
    return tables
