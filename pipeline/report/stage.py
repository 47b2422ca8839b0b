"""From a run's scored drafts to the page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from pipeline.entities.linker import NAME_LABELS
from pipeline.experiments.resplits import experiment_rows
from pipeline.features.build import coverage
from pipeline.labels import verb_spans
from pipeline.pages import write_page
from pipeline.report import FINDINGS
from pipeline.report.charts import curve_charts, interval_chart, learning_chart
from pipeline.report.findings import findings
from pipeline.report.gallery import MAX_PHOTOS, Gallery, GalleryItem, article_words
from pipeline.report.name_bias import bias_tables
from pipeline.report.tables import build_label, difference_rows, is_helped, score_rows, statistic_tables
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.slices import slice_rows, with_samples
from pipeline.text_tables import counted
from warehouse.catalog import Catalog
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS, CaptionLabels, Mention
from warehouse.items.photos import Photo
from warehouse.layout import CAPTION_LABELS, PHOTOS, DataDir
from warehouse.stages.manifest import Build, Derived, Drafted, Output, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.builds import build_rows
from warehouse.tables.history import imported_runs
from warehouse.tables.parts import part_keys
from warehouse.tables.records import article_texts
from warehouse.tables.schemas import CAPTIONS, CURVES, SAMPLES, SCORES, STATISTICS, TRACES, Caption, Sample, Trace
from warehouse.tables.table import Table

_CHARTED = 30


def _names(mentions: Iterable[Mention | Trace]) -> set[str]:
    return {mention.text for mention in mentions if mention.label in NAME_LABELS}


def _imported(data: DataDir, table: Table[Any], run: str) -> Iterator[Any]:
    return (row for part in table.parts(data.tables) if part_keys(part)["run"] == run for row in table.read_part(part))


def _photos(
    data: DataDir,
    build: Output,
    drafted: Output,
    scored: Output,
    guidances: Sequence[str],
    imports: Sequence[str],
    mentions: Callable[[Sample], list[Mention]],
) -> list[GalleryItem]:
    """Each has a draft for each of the `guidances`, and then a caption from each of the `imports`."""
    drafts: dict[str, dict[str, Caption]] = defaultdict(dict)
    for row in CAPTIONS.read(scored.folder):
        drafts[row.sample_id][row.guidance] = row
    samples = {sample.sample_id: sample for sample in SAMPLES.read(build.folder) if sample.sample_id in drafts}
    traces = defaultdict(list)
    for trace in TRACES.read(drafted.folder):
        traces[trace.sample_id, trace.guidance].append(trace)
    for run in imports:
        for row, _ in with_samples(_imported(data, CAPTIONS, run), samples):
            drafts[row.sample_id][run] = row
        for trace in _imported(data, TRACES, run):
            traces[trace.sample_id, run].append(trace)
    lines = [*guidances, *imports]
    return [
        GalleryItem(each, mentions(each), [drafts[name].get(x) for x in lines], [traces[name, x] for x in lines])
        for name, each in samples.items()
    ]


def report(
    workspace: Workspace,
    build: Output[Build],
    ingested: Path,
    drafted: Output[Drafted],
    scored: Output,
    guidances: Sequence[str],
) -> WorkSummary[Derived]:
    data = workspace.data
    labels, jpegs = (data.store(kind, build.stores[kind]) for kind in (CAPTION_LABELS, PHOTOS))

    def mentions(sample: Sample) -> list[Mention]:
        return CaptionLabels.unpack(labels[digest(sample.caption)]).mentions if sample.caption else []

    imports, name = sorted(imported_runs(data) - {*guidances}), build.details.build
    photos, lines = _photos(data, build, drafted, scored, guidances, imports, mentions), [*guidances, *imports]
    training = (_names(mentions(sample)) for sample in SAMPLES.read(build.folder) if sample.split == "train")
    pairs = ((_names(each.traces[0]), _names(each.mentions)) for each in photos if each.sample.caption)
    everything = list(SCORES.read(data.tables))
    builds = {row.build: row for row in build_rows(data, Catalog.read(data))}
    here, elsewhere = ([score for score in everything if (score.build == name) == is_own] for is_own in (True, False))
    charted = sorted((s for s in here if s.metric == "cider"), key=lambda s: (is_helped(s), -s.value))
    split = max((score.split for score in charted), key=lambda split: (split == "test", split), default=None)
    charted = [score for score in charted if score.split == split]
    own = [
        (draft, each.sample)
        for each in photos
        if (draft := each.drafts[0]) and draft.reference and draft.split == split
    ]
    preset, scores = workspace.settings.build.preset, list(SCORES.read(scored.folder))
    found = findings(data, drafted.details.run, preset, build, builds.get(name), own, scores)
    found.write(workspace.folder / FINDINGS)
    shown, curve = photos[:MAX_PHOTOS], found.learning_curve
    with progress("Writing the report", len(shown), "photos") as advance:
        write_page(
            document_path(workspace.folder),
            "report",
            run=drafted.details.run,
            summary=f"{name}: {build.computed:,} photos of {build.details.articles:,} articles; {coverage(build)}.",
            found=found,
            reasons=counted(Counter(build.details.reasons)),
            previous=found.build and found.build.previous and build_label(found.build.previous, builds),
            changes=difference_rows(found.against_previous),
            scores=here and score_rows(here),
            is_any_helped=any(map(is_helped, everything)),
            other_scores=elsewhere and score_rows(elsewhere, builds),
            slices={column: slice_rows(list(own)) for column, own in groupby(found.slices, lambda each: each.column)},
            learning=curve and (learning_chart(curve), experiment_rows(curve), build_label(curve[0].build, builds)),
            intervals=interval_chart(charted[:_CHARTED]) if charted else None,
            curves=curve_charts([point for point in CURVES.read(data.tables) if point.run == drafted.details.trained]),
            statistics=statistic_tables(list(STATISTICS.read(build.folder))),
            bias=bias_tables(training, pairs),
            components=COMPONENTS,
            guidances=lines,
            left_out=len(photos) - len(shown),
            gallery=Gallery(
                shown,
                lines,
                article_words(article_texts(ingested), shown),
                lambda key: Photo.unpack(jpegs[key]).jpeg,
                lambda texts: verb_spans(texts, workspace.settings.labels.spacy_model),
                advance,
            ),
        )
    return WorkSummary(details=Derived(), computed=len(shown))
