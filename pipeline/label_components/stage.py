"""Labelling captions apart from articles, so that no caption can reach a feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pipeline.label_components.labeller import ArticleLabeller, CaptionLabeller, spacy_version
from pipeline.label_components.statistics import article_statistics, caption_statistics
from pipeline.support.workspace import Workspace
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels, CaptionLabels
from warehouse.items.store import ItemStore
from warehouse.layout import ARTICLE_LABELS, CAPTION_LABELS
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS, article_texts
from warehouse.tables.schemas import STATISTICS


def label_components(workspace: Workspace, ingested: Path) -> WorkSummary:
    group, model = workspace.settings.labels, workspace.settings.labels.spacy_model
    captions, articles = (
        workspace.store(kind, group, spacy_version(model)) for kind in (CAPTION_LABELS, ARTICLE_LABELS)
    )

    def all_captions() -> Iterator[tuple[str, str]]:
        return ((digest(record.caption), record.caption) for record in RECORDS.read(ingested) if record.caption)

    of_captions = workspace.compute(captions, all_captions, CaptionLabeller(model), "Labelling", "captions")
    of_articles = workspace.compute(
        articles, lambda: article_texts(ingested), ArticleLabeller(model), "Labelling", "articles"
    )
    statistics = chain(
        caption_statistics(CaptionLabels.unpack(captions[key]) for key, _ in all_captions()),
        article_statistics(ArticleLabels.unpack(articles[key]) for key, _ in article_texts(ingested)),
    )
    STATISTICS.write(workspace.folder, statistics)
    return WorkSummary(
        digests={"captions": of_captions.digests[CAPTION_LABELS], "articles": of_articles.digests[ARTICLE_LABELS]},
        computed=of_articles.computed,
        reused=of_articles.reused,
        stores=of_captions.stores | of_articles.stores,
        figures={"captions_computed": of_captions.computed, "captions_reused": of_captions.reused},
    )


@dataclass(frozen=True)
class LabelledArticles:
    """Streams each article's key, with its text and labels, for the later stages."""

    ingested: Path
    labels: ItemStore[bytes]

    def __call__(self) -> Iterator[tuple[str, tuple[str, ArticleLabels]]]:
        return ((key, (text, ArticleLabels.unpack(self.labels[key]))) for key, text in article_texts(self.ingested))
