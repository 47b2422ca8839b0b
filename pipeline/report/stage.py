"""Reads a run's scored drafts and the other runs' scores, and fills in `pages/report.html`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from pipeline.analysis import difference_rows, estimates_of, slice_rows, with_samples
from pipeline.entities.linker import NAME_LABELS
from pipeline.features.build import coverage
from pipeline.pages import write_page
from pipeline.report import FINDINGS
from pipeline.report.charts import interval_chart, learning_chart, loss_charts
from pipeline.report.findings import Findings, gather_findings
from pipeline.report.gallery import MAX_PHOTOS, Gallery, GalleryItem
from pipeline.report.tables import bias_tables, build_label, score_rows, statistic_tables
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.import_run import imported_rows
from pipeline.scoring.tables import HEADINGS, Rows, experiment_rows, is_helped
from pipeline.text_tables import counted
from warehouse.catalog import Catalog
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS, CaptionLabels, Mention
from warehouse.items.store import ItemStore
from warehouse.layout import CAPTION_LABELS, PHOTOS, DataDir
from warehouse.stages.manifest import Build, Derived, Drafted, Output, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.builds import build_rows
from warehouse.tables.history import imported_runs
from warehouse.tables.schemas import (
    CAPTIONS,
    CURVES,
    SAMPLES,
    SCORES,
    STATISTICS,
    TRACES,
    BuildRow,
    Sample,
    Score,
    Trace,
)

_MAX_CHARTED_RUNS = 30


def _published_mentions(caption_labels: ItemStore[bytes], sample: Sample) -> list[Mention]:
    return CaptionLabels.unpack(caption_labels[digest(sample.caption)]).mentions if sample.caption else []


def _gallery_items(
    data: DataDir, build: Output, drafted: Output, scored: Output, guidances: Sequence[str], imports: Sequence[str]
) -> list[GalleryItem]:
    """Return each drafted photo, with its draft for each guidance and then its caption from each imported run."""
    drafts = {(row.sample_id, row.guidance): row for row in CAPTIONS.read(scored.folder)}
    drafted_ids = {sample_id for sample_id, _ in drafts}
    samples = {sample.sample_id: sample for sample in SAMPLES.read(build.folder) if sample.sample_id in drafted_ids}
    traces = defaultdict(list)
    for trace in TRACES.read(drafted.folder):
        traces[trace.sample_id, trace.guidance].append(trace)
    for run in imports:
        for sample, row in with_samples(imported_rows(data, CAPTIONS, run), samples):
            drafts[sample.sample_id, run] = row
        for trace in imported_rows(data, TRACES, run):
            if trace.build != build.details.build:  # the sentence may have been taken out of the article since
                trace = replace(trace, sentence=None)
            traces[trace.sample_id, run].append(trace)
    caption_labels = data.store(CAPTION_LABELS, build.stores[CAPTION_LABELS])
    items = []
    for sample in samples.values():
        keys = [(sample.sample_id, label) for label in (*guidances, *imports)]
        mentions = _published_mentions(caption_labels, sample)
        items.append(GalleryItem(sample, mentions, [drafts.get(key) for key in keys], [traces[key] for key in keys]))
    return items


def _name_bias(data: DataDir, build: Output, items: Sequence[GalleryItem]) -> dict[str, Rows]:
    """Return the tables that compare the names in the first guidance's drafts with the published ones."""

    def names(mentions: Iterable[Mention | Trace]) -> set[str]:
        return {mention.text for mention in mentions if mention.label in NAME_LABELS}

    caption_labels = data.store(CAPTION_LABELS, build.stores[CAPTION_LABELS])
    samples = SAMPLES.read(build.folder)
    training = (names(_published_mentions(caption_labels, sample)) for sample in samples if sample.split == "train")
    pairs = [(names(item.traces[0]), names(item.mentions)) for item in items if item.sample.caption]
    return bias_tables(training, pairs)


def _carried_over(scores: Sequence[Score], items: Sequence[GalleryItem], run: str, split: str) -> list[Score]:
    """Return the scores of a run that was imported into an earlier build, on the photos that this build still has."""
    drafts = [draft for item in items if item.sample.split == split for draft in item.drafts if draft]
    rows = [draft for draft in drafts if draft.run == run and draft.reference]
    stored = next((score for score in scores if score.run == run), None)
    if not rows or not stored or stored.build == items[0].sample.build:
        return []
    stored = replace(stored, build=items[0].sample.build, split=split, samples=len(rows))
    return [
        replace(stored, metric=metric, value=score.value, low=score.interval[0], high=score.interval[1])
        for metric, score in estimates_of(rows, is_subset=True).items()
    ]


def _score_sections(
    scores: Sequence[Score], build: str, split: str, builds: Mapping[str, BuildRow]
) -> dict[str, object]:
    """Return the template's values for the scores of every run."""
    here = [score for score in scores if score.build == build]
    elsewhere = [score for score in scores if score.build != build]
    charted = [score for score in here if score.metric == "cider" and score.split == split]
    charted.sort(key=lambda score: (is_helped(score), -score.value))
    return {
        "scores": score_rows(here, builds, name_builds=False),
        "other_scores": score_rows(elsewhere, builds, name_builds=True),
        "is_any_helped": any(is_helped(score) for score in scores),
        "interval_chart": charted and interval_chart(charted[:_MAX_CHARTED_RUNS]),
    }


def _finding_sections(findings: Findings) -> dict[str, object]:
    """Return the template's values for the findings that are shown as tables and charts."""
    changes = [replace(gap, metric=HEADINGS[gap.metric]) for gap in findings.against_previous if gap.metric in HEADINGS]
    by_column = groupby(findings.slices, lambda score: score.column)
    return {
        "findings": findings,
        "changes": difference_rows("Now", "Before", changes),
        "slices": {column: slice_rows(list(scores)) for column, scores in by_column},
        "learning_chart": findings.learning_curve and learning_chart(findings.learning_curve),
        "learning_rows": experiment_rows(findings.learning_curve),
    }


def report(
    workspace: Workspace, build: Output[Build], drafted: Output[Drafted], scored: Output, guidances: Sequence[str]
) -> WorkSummary[Derived]:
    """Write the page and its findings. The findings are of the first of `guidances`."""
    data = workspace.data
    settings = workspace.settings
    name = build.details.build
    builds = {row.build: row for row in build_rows(data, Catalog.read(data))}
    imports = sorted(imported_runs(data) - set(guidances))
    items = _gallery_items(data, build, drafted, scored, guidances, imports)

    scores = list(SCORES.read(scored.folder))
    scored_splits = {score.split for score in scores}
    split = "test" if "test" in scored_splits else max(scored_splits, default="")
    first_drafts = [(item.sample, item.drafts[0]) for item in items]
    pairs = [(sample, draft) for sample, draft in first_drafts if draft and draft.reference and draft.split == split]
    findings = gather_findings(data, drafted.details.run, settings.build.preset, build, builds.get(name), pairs, scores)
    findings.write(workspace.folder / FINDINGS)

    every_score = list(SCORES.read(data.tables))
    for run in imports:
        every_score += _carried_over(every_score, items, run, split)
    shown = items[:MAX_PHOTOS]
    photos = data.store(PHOTOS, build.stores[PHOTOS])
    with progress("Writing the report", len(shown), "photos") as advance:
        write_page(
            document_path(workspace.folder),
            "report",
            summary=f"{name}: {build.computed:,} photos of {build.details.articles:,} articles; {coverage(build)}.",
            reasons=counted(Counter(build.details.reasons)),
            build_label=lambda name: build_label(name, builds),
            **_score_sections(every_score, name, split, builds),
            **_finding_sections(findings),
            losses=loss_charts([point for point in CURVES.read(data.tables) if point.run == drafted.details.trained]),
            statistics=statistic_tables(list(STATISTICS.read(build.folder))),
            bias=_name_bias(data, build, items),
            components=COMPONENTS,
            gallery=Gallery(shown, [*guidances, *imports], photos, settings.labels.spacy_model, advance),
            left_out=len(items) - len(shown),
        )
    return WorkSummary(details=Derived(), computed=len(shown))
