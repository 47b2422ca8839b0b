"""LabelComponents."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pipeline.label_components.labeller import ArticleLabeller, CaptionLabeller, spacy_version
from pipeline.label_components.statistics import article_statistics, caption_statistics
from pipeline.settings.fields import Group
from pipeline.support import disk
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels, CaptionLabels
from warehouse.layout import ARTICLE_LABELS, CAPTION_LABELS
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import ARTICLES, RECORDS
from warehouse.tables.schemas import STATISTICS


class LabelComponents(Stage):
    """Find each caption's components and each article's entity mentions."""

    version = 2
    item_version = 2
    upstream = (Ingest,)
    unit = "articles"

    def check(self) -> None:
        spacy_version(self.settings.labels.spacy_model)

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.labels,)

    def inputs(self) -> dict[str, str]:
        digests = self.of(Ingest).digests
        model = spacy_version(self.settings.labels.spacy_model)
        return {"records": digests["records"], "articles": digests["articles"], "spaCy model": model}

    def room(self, ingested: Path) -> int:
        return disk.for_labels(ingested, self.latest_store(ARTICLE_LABELS))

    def work(self, folder: Path) -> WorkSummary:
        source, model = self.of(Ingest).folder, self.settings.labels.spacy_model
        name = digest(self.item_version, spacy_version(model))
        captions = self.data.blobs(CAPTION_LABELS, name, self.not_before)
        articles = self.data.blobs(ARTICLE_LABELS, name, self.not_before)

        def all_captions() -> Iterator[tuple[str, str]]:
            return ((digest(record.caption), record.caption) for record in RECORDS.read(source) if record.caption)

        def all_articles() -> Iterator[tuple[str, str]]:
            return ((article.article_key, article.text) for article in ARTICLES.read(source))

        of_captions = self.fill(folder, captions, all_captions, CaptionLabeller(model), "Labelling", "captions")
        of_articles = self.fill(folder, articles, all_articles, ArticleLabeller(model), "Labelling")
        statistics = chain(
            caption_statistics(CaptionLabels.unpack(captions[key]) for key, _ in all_captions()),
            article_statistics(ArticleLabels.unpack(articles[key]) for key, _ in all_articles()),
        )
        STATISTICS.write(folder, statistics)
        return WorkSummary(
            digests={"captions": of_captions.digest, "articles": of_articles.digest},
            computed=of_articles.computed,
            reused=of_articles.reused,
            stores={CAPTION_LABELS: name, ARTICLE_LABELS: name},
            details={"captions_computed": of_captions.computed, "captions_reused": of_captions.reused},
        )
