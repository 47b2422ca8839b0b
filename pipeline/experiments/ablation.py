"""Summarises each variant's runs as the table `ablations`, and as the paper's Tables 3, 8 and 10 in Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from pipeline.experiments.variants import FULL, VARIANTS, published_scores
from pipeline.features.build import coverage
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.bootstrap import Estimate
from pipeline.scoring.metrics import stored_estimates
from pipeline.scoring.tables import PAPER_HEADINGS, by_metric, caveats, interval_text
from pipeline.text_tables import markdown_table
from warehouse.items.labels import COMPONENTS
from warehouse.stages.manifest import Derived, Output, Trained, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.schemas import ABLATIONS, CAPTIONS, SCORES, VariantScore
from warehouse.tables.table import part_name

_HOURS = "hours_an_epoch"
_GAP_TO_FULL = "cider_minus_full"


class VariantRun(NamedTuple):
    """The outputs of TrainDecoder and ScoreCaptions for one seed of one variant."""

    trained: Output[Trained]
    scored: Output


def _mean_estimates(runs: Sequence[VariantRun], split: str, resamples: int) -> dict[str, Estimate]:
    """Average over seeds. All runs get the same draws of articles, so their resamples can be averaged too."""
    estimates = defaultdict(list)
    for run in runs:
        rows = [row for row in CAPTIONS.read(run.scored.folder) if row.split == split and row.reference is not None]
        for metric, estimate in stored_estimates(rows, resamples).items():
            estimates[metric].append(estimate)
    return {
        metric: Estimate(fmean(seed.value for seed in seeds), np.mean([seed.resampled for seed in seeds], axis=0))
        for metric, seeds in estimates.items()
    }


def variant_scores(
    experiment: str, runs_of: Mapping[str, Sequence[VariantRun]], split: str, benchmark: str, resamples: int
) -> Iterator[VariantScore]:
    """Yield a row for each variant and metric."""
    estimates_of = {variant: _mean_estimates(runs, split, resamples) for variant, runs in runs_of.items()}
    published = published_scores(benchmark)
    for variant, runs in runs_of.items():
        estimates = estimates_of[variant]
        scores = [score for run in runs for score in SCORES.read(run.scored.folder) if score.split == split]
        values_of = defaultdict(list)  # for each metric, its value with each seed
        for score in scores:
            values_of[score.metric].append(score.value)
        values_of[_HOURS] = [run.trained.details.seconds_an_epoch / 3600 for run in runs]
        if FULL in runs_of and variant != FULL:
            estimates[_GAP_TO_FULL] = estimates["cider"].minus(estimates_of[FULL]["cider"])
            values_of[_GAP_TO_FULL] = [estimates[_GAP_TO_FULL].value]
        for metric, values in values_of.items():
            low, high = estimates[metric].interval if metric in estimates else (None, None)
            yield VariantScore(
                experiment=experiment,
                variant=variant,
                split=split,
                metric=metric,
                mean=fmean(values),
                sd=stdev(values) if len(values) > 1 else None,
                low=low,
                high=high,
                seeds=len(runs),
                samples=scores[0].samples,
                runs=" ".join(dict.fromkeys(score.run for score in scores)),
                published=published.get(variant, {}).get(metric),
            )


def _cell(score: VariantScore | None) -> str:
    if score is None:
        return "-"
    if score.metric == _HOURS:
        return f"{score.mean:.2g}"
    cell = f"{score.mean:+.1f}" if score.metric == _GAP_TO_FULL else f"{score.mean:.1f}"
    if score.sd is not None:
        cell += f" ± {score.sd:.1f}"
    if score.metric in ("cider", _GAP_TO_FULL) and score.low is not None:
        cell += f" ({interval_text(score.low, score.high)})"
    return cell


def _table(title: str, scores: Sequence[VariantScore], headings: Mapping[str, str], benchmark: str) -> str:
    """Return a row for each variant, with the published figures in italics under it."""
    rows = [["Variant", "Seeds", *headings.values()]]
    published = published_scores(benchmark)

    def add_published_row(variant: str, label: str) -> None:
        figures = published.get(variant, {})
        if figures.keys() & headings.keys():
            cells = [f"*{figures[metric]:.2f}*" if metric in figures else "-" for metric in headings]
            rows.append([f"*published: {label}*", "", *cells])

    if _HOURS not in headings:  # the strongest baseline reads faces and objects, so no variant here stands for it
        add_published_row("tell-full", "Tell (full)")
    for metrics in by_metric(scores, "variant"):
        variant = metrics["cider"].variant
        rows.append([f"`{variant}`", str(metrics["cider"].seeds), *(_cell(metrics.get(name)) for name in headings)])
        add_published_row(variant, VARIANTS[variant].label)
    return f"## {title}\n\n{markdown_table(rows)}\n\n" if scores else ""


def as_markdown(scores: Sequence[VariantScore], benchmark: str, notes: Sequence[str]) -> str:
    """Return the paper's tables, with the `notes` above them."""
    first = scores[0]
    text = (
        f"# {first.experiment}\n\n"
        f"{first.samples:,} {first.split} captions. Scores are x 100: the mean over seeds ± their standard deviation.\n"
        "Brackets are 95% intervals of that mean over articles, which leave out the luck of the seeds.\n"
    )
    text += "".join(f"{note}.\n" for note in notes)
    if benchmark:
        text += f"Rows in italics are what Yang et al. (2021) report on the whole of {benchmark}.\n"

    main_scores = [score for score in scores if not score.variant.startswith("mstr-")]
    length_scores = [score for score in scores if score.variant.startswith(("longformer", "joganic", "mstr"))]
    main_headings = dict(PAPER_HEADINGS)
    if any(score.metric == _GAP_TO_FULL for score in scores):
        main_headings[_GAP_TO_FULL] = "CIDEr less `full`'s"
    component_headings: dict[str, str] = {}
    for name in ("component", *COMPONENTS):
        component_headings |= {f"{name}_precision": f"{name} P", f"{name}_recall": f"{name} R"}
    length_headings = {name: heading for name, heading in PAPER_HEADINGS.items() if name not in component_headings}
    length_headings[_HOURS] = "Hours an epoch"
    text += "\n" + _table("Table 3: captions, names and components", main_scores, main_headings, benchmark)
    text += _table("Table 8: each component", main_scores, component_headings, benchmark)
    return text + _table("Table 10: reading long articles", length_scores, length_headings, benchmark)


def ablation(
    workspace: Workspace, name: str, runs_of: Mapping[str, Sequence[VariantRun]], benchmark: str, build: Output
) -> WorkSummary[Derived]:
    """Write the rows and the Markdown. `benchmark` is GoodNews or NYTimes800k if the source is one, and else empty."""
    settings = workspace.settings
    split = settings.selection.split_names[-1]
    scores = list(variant_scores(name, runs_of, split, benchmark, settings.scoring.resamples))
    ABLATIONS.write(workspace.folder, scores, part_name(name))
    notes = [f"Knowledge base: {coverage(build)}"]
    if settings.decoding.candidates:
        notes.append("Drafts were chosen among candidates, which are checked against the article even in `zero-text`")
    all_runs = [run for runs in runs_of.values() for run in runs]
    all_scores = [score for run in all_runs for score in SCORES.read(run.scored.folder) if score.split == split]
    notes += [f"Warning: {caveat}" for caveat in caveats(all_scores)]
    document_path(workspace.folder).write_text(as_markdown(scores, benchmark, notes), encoding="utf-8")
    return WorkSummary(details=Derived(), computed=len(all_runs), figures={"experiment": name})
