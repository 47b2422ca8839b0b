"""Forecasts an ablation's time, and summarises its runs as the table `ablations` and the paper's Tables 3, 8 and 10.

The forecast divides each stage's floating-point operations by this machine's rate of multiplying matrices. Only
encoding, training and drafting are counted. They take nearly all the time of an ablation that needs a forecast.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from pipeline.disk_estimates import decoder_size, free_bytes
from pipeline.experiments.variants import FULL, VARIANTS, chosen_variants, published_scores, why_not_applicable
from pipeline.features.build import coverage
from pipeline.features.registry import FEATURES
from pipeline.features.text import CHARACTERS_PER_TOKEN
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.bootstrap import Estimate
from pipeline.scoring.metrics import stored_estimates
from pipeline.scoring.tables import PAPER_HEADINGS, by_metric, caveats, interval_text
from pipeline.settings import Settings
from pipeline.text_tables import aligned, markdown_table, readable_bytes
from warehouse.errors import JoganicError
from warehouse.items.labels import COMPONENTS
from warehouse.stages.manifest import Derived, Output, Trained, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.records import RECORDS, article_texts
from warehouse.tables.schemas import ABLATIONS, CAPTIONS, SCORES, VariantScore
from warehouse.tables.table import part_name

log = logging.getLogger(__name__)

# The shares of the rate that were reached on a CPU. Those of a GPU have not been measured, and are taken as half.
_ENCODING_EFFICIENCY = 0.85
_TRAINING_EFFICIENCY = 0.6
_DRAFTING_EFFICIENCY = 0.4
_CAPTION_TOKENS = 25  # the 18 words of the paper's mean caption
_HOURS_METRIC = "hours_an_epoch"
_GAP_METRIC = "cider_minus_full"  # a variant's CIDEr less that of the variant `full`


def operations(stage: str, settings: Settings, article_lengths: Sequence[int], photos: Counter[str]) -> float:
    """Return a stage's operations divided by its efficiency. Lengths are in characters, and `photos` is by split."""
    for name in settings.feature_names:
        if FEATURES[name].task == stage:
            size = FEATURES[name].size(settings)
            is_of_photos = FEATURES[name].key_column == "photo_key"
            rows = photos.total() * size.rows if is_of_photos else sum(map(size.rows_for, article_lengths))
            return rows * size.operations_per_row / _ENCODING_EFFICIENCY
    if stage == "TrainDecoder":
        training = settings.training
        examples = training.steps * training.batch_size or training.epochs * photos["train"]  # `steps` is 0 if not set
        # The backward pass costs twice the forward one.
        return 3 * examples * _forward_pass(settings, article_lengths) / _TRAINING_EFFICIENCY
    if stage == "GenerateCaptions":
        drafts = sum(photos[split] for split in settings.selection.split_names) * len(settings.selection.guidance_names)
        captions = drafts * (settings.decoding.beam_size + settings.decoding.candidates)
        return captions * _forward_pass(settings, article_lengths) / _DRAFTING_EFFICIENCY
    return 0


def _forward_pass(settings: Settings, article_lengths: Sequence[int]) -> float:
    """Return the operations for one caption. Each token meets every weight, and each head attends over the article."""
    parameters, heads = decoder_size(settings)
    text = FEATURES["text"].size(settings)
    tokens_read = min(text.rows, fmean(article_lengths) / CHARACTERS_PER_TOKEN)
    if settings.decoder.use_position:
        tokens_read = settings.decoder.window
    return _CAPTION_TOKENS * (2 * parameters + 4 * heads * tokens_read * text.width)


def _readable_time(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def plan_ablation(
    workspace: Workspace, ingested: Path, pending: Sequence[tuple[str, Settings]], needed_bytes: int
) -> WorkSummary:
    """Log the variants, and the time and disk that the `pending` stages need, each given by its name and settings."""
    settings = workspace.settings
    variants = chosen_variants(settings)
    lines = ["Variants and seeds: " + ", ".join(f"{name}:{seeds}" for name, seeds in variants.items())]
    if "all" in settings.ablation.variants.lower():
        lines += [f"Left out {name}: {why_not_applicable(name, settings)}" for name in VARIANTS if name not in variants]

    hardware = Hardware.of(settings.build)
    rate = hardware.matrix_rate(seconds=0.3)
    if hardware.device.type == "cuda":
        rate /= 2
    article_lengths = [len(text) for _, text in article_texts(ingested)]
    photos = Counter(split for (split,) in RECORDS.values(ingested, "split"))
    seconds: dict[str, float] = defaultdict(float)
    for stage, its_settings in pending:
        try:
            seconds[stage] += operations(stage, its_settings, article_lengths, photos) / rate
        except JoganicError as error:  # a model's configuration cannot be had
            lines.append(f"Left out the time of {stage}: {error}")

    rows = [["stage", "to run", "time"]]
    for stage, count in Counter(stage for stage, _ in pending).items():
        rows.append([stage, str(count), _readable_time(seconds[stage]) if seconds[stage] else "-"])
    total = sum(seconds.values())
    lines += [
        aligned(rows, left=1),
        f"Expect about {_readable_time(total)} of encoding, training and drafting on {hardware.describe()},",
        f"and up to {readable_bytes(needed_bytes)} of disk; {readable_bytes(free_bytes(workspace.data.root))} is free.",
    ]
    log.info("%s", "\n".join(dict.fromkeys(lines)))
    return WorkSummary(computed=len(pending), figures={"seconds": total, "bytes": needed_bytes})


class VariantRun(NamedTuple):
    """The outputs of TrainDecoder and ScoreCaptions for one seed of one variant."""

    trained: Output[Trained]
    scored: Output


def _mean_estimates(runs: Sequence[VariantRun], split: str, resamples: int) -> dict[str, Estimate]:
    """Return each metric's mean over the seeds, with its value in each bootstrap resample of the articles.

    All runs are resampled alike, so their resamples can be averaged too.
    """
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
    """Yield a row for each variant and metric. Means come from the stored scores, and intervals from the bootstrap."""
    estimates_of = {variant: _mean_estimates(runs, split, resamples) for variant, runs in runs_of.items()}
    published = published_scores(benchmark)
    for variant, runs in runs_of.items():
        estimates = estimates_of[variant]
        scores = [score for run in runs for score in SCORES.read(run.scored.folder) if score.split == split]
        values_of = defaultdict(list)  # for each metric, its value with each seed
        for score in scores:
            values_of[score.metric].append(score.value)
        values_of[_HOURS_METRIC] = [run.trained.details.seconds_an_epoch / 3600 for run in runs]
        if FULL in runs_of and variant != FULL:
            estimates[_GAP_METRIC] = estimates["cider"].minus(estimates_of[FULL]["cider"])
            values_of[_GAP_METRIC] = [estimates[_GAP_METRIC].value]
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
    if score.metric == _HOURS_METRIC:
        return f"{score.mean:.2g}"
    cell = f"{score.mean:+.1f}" if score.metric == _GAP_METRIC else f"{score.mean:.1f}"
    if score.sd is not None:
        cell += f" ± {score.sd:.1f}"
    if score.metric in ("cider", _GAP_METRIC) and score.low is not None:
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

    # Tables 3 and 8 open with Transform and Tell, the paper's strongest baseline, for which no variant here stands.
    is_table_10 = _HOURS_METRIC in headings
    if not is_table_10:
        add_published_row("tell-full", "Tell (full)")
    for score_of_metric in by_metric(scores, "variant"):
        variant, seeds = score_of_metric["cider"].variant, score_of_metric["cider"].seeds
        rows.append([f"`{variant}`", str(seeds), *(_cell(score_of_metric.get(name)) for name in headings)])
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

    # `mstr` is multi-span text reading. Its other token limits, such as `mstr-800`, are in Table 10 alone.
    main_scores = [score for score in scores if not score.variant.startswith("mstr-")]
    length_scores = [score for score in scores if score.variant.startswith(("longformer", "joganic", "mstr"))]
    main_headings = dict(PAPER_HEADINGS)
    if any(score.metric == _GAP_METRIC for score in scores):
        main_headings[_GAP_METRIC] = "CIDEr less `full`'s"
    component_headings: dict[str, str] = {}
    for name in ("component", *COMPONENTS):  # The first is all five together.
        component_headings |= {f"{name}_precision": f"{name} P", f"{name}_recall": f"{name} R"}
    length_headings = {name: heading for name, heading in PAPER_HEADINGS.items() if name not in component_headings}
    length_headings[_HOURS_METRIC] = "Hours an epoch"
    text += "\n" + _table("Table 3: captions, names and components", main_scores, main_headings, benchmark)
    text += _table("Table 8: each component", main_scores, component_headings, benchmark)
    return text + _table("Table 10: reading long articles", length_scores, length_headings, benchmark)


def ablation(
    workspace: Workspace, name: str, runs_of: Mapping[str, Sequence[VariantRun]], benchmark: str, build: Output
) -> WorkSummary[Derived]:
    """Write the rows and the Markdown. `benchmark` is GoodNews or NYTimes800k if the source is one, and else empty."""
    settings = workspace.settings
    split = settings.selection.split_names[-1]  # This is test, if it was drafted.
    scores = list(variant_scores(name, runs_of, split, benchmark, settings.scoring.resamples))
    ABLATIONS.write(workspace.folder, scores, part_name(name))
    notes = [f"Knowledge base: {coverage(build)}"]
    if settings.decoding.candidates:  # `zero-text` is the variant whose decoder is not given the article.
        notes.append("Drafts were chosen among candidates, which are checked against the article even in `zero-text`")
    all_runs = [run for runs in runs_of.values() for run in runs]
    all_scores = [score for run in all_runs for score in SCORES.read(run.scored.folder) if score.split == split]
    notes += [f"Warning: {caveat}" for caveat in caveats(all_scores)]
    document_path(workspace.folder).write_text(as_markdown(scores, benchmark, notes), encoding="utf-8")
    return WorkSummary(details=Derived(), computed=len(all_runs), figures={"experiment": name})
