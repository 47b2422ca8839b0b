"""From the runs of each variant to means, spreads and intervals, and from those to the paper's tables.

Writing the table `ablations`, and the paper's tables as Markdown.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from pipeline.experiments.published import published_scores
from pipeline.experiments.variants import FULL, VARIANTS
from pipeline.features.build import coverage
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.bootstrap import Estimate
from pipeline.scoring.compare_runs import caption_estimates
from pipeline.scoring.tables import HEADINGS
from pipeline.text_tables import markdown_table
from warehouse.items.labels import COMPONENTS
from warehouse.stages.manifest import Derived, Output, Trained, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import ABLATIONS, CAPTIONS, SCORES, VariantScore

HOURS, GAP = "hours_an_epoch", "cider_minus_full"
_KINDS = {"precision": "P", "recall": "R"}
_BY_COMPONENT = {
    f"{name}_{kind}": f"{name} {mark}" for name in ("component", *COMPONENTS) for kind, mark in _KINDS.items()
}
_NOT_IN_8 = ("mstr-800", "mstr-1200", "mstr-1400")
_IN_10 = ("longformer", "joganic", "mstr-800", "mstr", "mstr-1200", "mstr-1400")


class Trial(NamedTuple):
    """One seed of one variant."""

    trained: Output[Trained]
    scored: Output


def _over_seeds(trials: Sequence[Trial], split: str, resamples: int) -> dict[str, Estimate]:
    """Every run gets the same draws of articles, so the mean of their resampled scores is the resampled mean."""
    of_runs = []
    for trial in trials:
        rows = [row for row in CAPTIONS.read(trial.scored.folder) if row.split == split and row.reference is not None]
        of_runs.append(caption_estimates(rows, resamples))
    return {
        name: Estimate(
            fmean(each[name].value for each in of_runs), np.mean([each[name].resampled for each in of_runs], 0)
        )
        for name in of_runs[0]
    }


def variant_scores(
    experiment: str, trials: Mapping[str, Sequence[Trial]], split: str, benchmark: str, resamples: int
) -> Iterator[VariantScore]:
    estimates = {name: _over_seeds(runs, split, resamples) for name, runs in trials.items()}
    published = published_scores(benchmark)
    for name, runs in trials.items():
        values, own = defaultdict(list), estimates[name]
        for run in runs:
            scores = [score for score in SCORES.read(run.scored.folder) if score.split == split]
            for score in scores:
                values[score.metric].append(score.value)
            values[HOURS].append(run.trained.details.seconds_an_epoch / 3600)
        if FULL in estimates and name != FULL:
            ours, full = own["cider"], estimates[FULL]["cider"]
            own = own | {GAP: Estimate(ours.value - full.value, ours.resampled - full.resampled)}
            values[GAP].append(own[GAP].value)
        for metric, found in values.items():
            low, high = own[metric].interval if metric in own else (None, None)
            yield VariantScore(
                experiment=experiment,
                variant=name,
                split=split,
                metric=metric,
                mean=fmean(found),
                sd=stdev(found) if len(found) > 1 else None,
                low=low,
                high=high,
                seeds=len(runs),
                samples=scores[0].samples,
                runs=" ".join(next(SCORES.read(run.scored.folder)).run for run in runs),
                published=published.get((name, metric)),
            )


def _cell(score: VariantScore | None) -> str:
    if score is None:
        return "-"
    mean = format(score.mean, {HOURS: ".2g", GAP: "+.1f"}.get(score.metric, ".1f"))
    spread = "" if score.sd is None or score.metric == HOURS else f" ± {score.sd:.1f}"
    shown = score.metric in ("cider", GAP) and score.low is not None
    return mean + spread + (f" ({score.low:.1f} to {score.high:.1f})" if shown else "")


def _tell_full_rows(benchmark: str, columns: Mapping[str, str]) -> list[list[str]]:
    """Return the paper's strongest baseline. It reads faces and objects, so no variant here stands for it."""
    published = published_scores(benchmark)
    figures = [published.get(("tell-full", metric)) for metric in columns]
    if not any(figures):
        return []
    return [["*published: Tell (full)*", "", *("-" if figure is None else f"*{figure:.2f}*" for figure in figures)]]


def _table(
    title: str, scores: Sequence[VariantScore], variants: Iterable[str], columns: Mapping[str, str], benchmark: str = ""
) -> str:
    rows = [["Variant", "Seeds", *columns.values()], *_tell_full_rows(benchmark, columns)]
    for name in variants:
        if own := {score.metric: score for score in scores if score.variant == name}:
            cells = [own.get(metric) for metric in columns]
            rows.append([f"`{name}`", str(own["cider"].seeds), *map(_cell, cells)])
            figures = ["-" if cell is None or cell.published is None else f"*{cell.published:.2f}*" for cell in cells]
            if set(figures) != {"-"}:
                rows.append([f"*published: {VARIANTS[name].label}*", "", *figures])
    return f"## {title}\n\n{markdown_table(rows)}\n" if len(rows) > 1 else ""


def as_markdown(scores: Sequence[VariantScore], benchmark: str, coverage: str, *, chosen: bool) -> str:
    first = scores[0]
    notes = [
        f"{first.samples:,} {first.split} captions. Scores are x 100: the mean over seeds ± their standard deviation.",
        "Brackets are 95% intervals of that mean over articles, which leave out the luck of the seeds.",
        f"Knowledge base: {coverage}.",
        "Drafts were chosen among candidates, which are checked against the article even in `zero-text`."
        if chosen
        else "",
        f"Rows in italics are what Yang et al. (2021) report on the whole of {benchmark}." if benchmark else "",
    ]
    general = {name: heading for name, heading in HEADINGS.items() if not name.startswith("component")}
    gap = {GAP: "CIDEr less `full`'s"} if any(score.metric == GAP for score in scores) else {}
    tables = [
        _table(
            "Table 3: captions, names and components",
            scores,
            (v for v in VARIANTS if v not in _NOT_IN_8),
            HEADINGS | gap,
            benchmark,
        ),
        _table(
            "Table 8: each component", scores, (v for v in VARIANTS if v not in _NOT_IN_8), _BY_COMPONENT, benchmark
        ),
        _table("Table 10: reading long articles", scores, _IN_10, general | {HOURS: "Hours an epoch"}),
    ]
    return "\n".join([f"# {first.experiment}\n", "\n".join(filter(None, notes)) + "\n", *filter(None, tables)])


def ablation(
    workspace: Workspace, name: str, trials: Mapping[str, Sequence[Trial]], benchmark: str, build: Output
) -> WorkSummary[Derived]:
    settings = workspace.settings
    scores = list(
        variant_scores(name, trials, settings.selection.split_names[-1], benchmark, settings.scoring.resamples)
    )
    ABLATIONS.write(workspace.folder, scores, part_name(name))
    text = as_markdown(scores, benchmark, coverage(build), chosen=settings.decoding.candidates > 0)
    document_path(workspace.folder).write_text(text, encoding="utf-8")
    return WorkSummary(details=Derived(), computed=sum(map(len, trials.values())), figures={"experiment": name})
