"""From a run's scored drafts to the page."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from pipeline.build_features.summary import coverage
from pipeline.label_components.labeller import verb_spans
from pipeline.report.charts import curve_charts, interval_chart
from pipeline.report.gallery import MAX_PHOTOS, Gallery, GalleryItem
from pipeline.report.name_bias import bias_tables
from pipeline.report.tables import score_rows, statistic_tables
from pipeline.support.pages import write_page
from pipeline.support.runtime.progress import progress
from pipeline.support.workspace import Workspace
from pipeline.train_entity_predictor.linker import NAME_LABELS
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS, CaptionLabels, Mention
from warehouse.items.photos import Photo
from warehouse.layout import CAPTION_LABELS, PHOTOS
from warehouse.stages.details import Build, Derived, Drafted
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import document_path
from warehouse.tables.schemas import CAPTIONS, CURVES, SAMPLES, SCORES, STATISTICS, TRACES, Caption, Sample, Trace

_CHARTED = 30


def _names(mentions: Iterable[Mention | Trace]) -> set[str]:
    return {mention.text for mention in mentions if mention.label in NAME_LABELS}


def _photos(
    build: Output,
    drafted: Output,
    scored: Output,
    guidances: Sequence[str],
    mentions: Callable[[Sample], list[Mention]],
) -> list[GalleryItem]:
    drafts: dict[str, dict[str, Caption]] = defaultdict(dict)
    for row in CAPTIONS.read(scored.folder):
        drafts[row.sample_id][row.guidance] = row
    traces = defaultdict(list)
    for trace in TRACES.read(drafted.folder):
        traces[trace.sample_id, trace.guidance].append(trace)
    return [
        GalleryItem(
            sample, mentions(sample), [own.get(g) for g in guidances], [traces[sample.sample_id, g] for g in guidances]
        )
        for sample in SAMPLES.read(build.folder)
        if (own := drafts.get(sample.sample_id))
    ]


def report(
    workspace: Workspace, build: Output[Build], drafted: Output[Drafted], scored: Output, guidances: Sequence[str]
) -> WorkSummary[Derived]:
    data = workspace.data
    labels, jpegs = (data.store(kind, build.stores[kind]) for kind in (CAPTION_LABELS, PHOTOS))

    def mentions(sample: Sample) -> list[Mention]:
        return CaptionLabels.unpack(labels[digest(sample.caption)]).mentions if sample.caption else []

    photos, name = _photos(build, drafted, scored, guidances, mentions), build.details.build
    training = (_names(mentions(sample)) for sample in SAMPLES.read(build.folder) if sample.split == "train")
    pairs = ((_names(each.traces[0]), _names(each.mentions)) for each in photos if each.sample.caption)
    everything = list(SCORES.read(data.tables))
    groups = {
        "On this build": [score for score in everything if score.build == name],
        "On other builds, whose photos may differ": [score for score in everything if score.build != name],
    }
    charted = sorted((s for s in everything if s.build == name and s.metric == "cider"), key=lambda s: -s.value)
    split = max((score.split for score in charted), key=lambda split: (split == "test", split), default=None)
    charted = [score for score in charted if score.split == split]
    shown = photos[:MAX_PHOTOS]
    with progress("Writing the report", len(shown), "photos") as advance:
        write_page(
            document_path(workspace.folder),
            "report",
            run=drafted.details.run,
            summary=f"{name}: {build.computed:,} photos of {build.details.articles:,} articles; {coverage(build)}.",
            scores={title: score_rows(scores) for title, scores in groups.items() if scores},
            intervals=interval_chart(charted[:_CHARTED]) if charted else None,
            curves=curve_charts([point for point in CURVES.read(data.tables) if point.run == drafted.details.trained]),
            statistics=statistic_tables(list(STATISTICS.read(build.folder))),
            bias=bias_tables(training, pairs),
            components=COMPONENTS,
            guidances=guidances,
            left_out=len(photos) - len(shown),
            gallery=Gallery(
                shown,
                guidances,
                lambda key: Photo.unpack(jpegs[key]).jpeg,
                lambda texts: verb_spans(texts, workspace.settings.labels.spacy_model),
                advance,
            ),
        )
    return WorkSummary(details=Derived(), computed=len(shown))
