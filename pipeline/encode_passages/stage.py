"""Caching the passages of each article that has a photo."""

from collections.abc import Iterator

from pipeline.encode_passages.scenes import SCENE_TEXTS, SCENES_KEY
from pipeline.label_components.stage import LabelledArticles
from pipeline.support.feature import Feature
from pipeline.support.workspace import Workspace
from warehouse.items.labels import ArticleLabels
from warehouse.stages.details import Encoded
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS


def encode_passages(workspace: Workspace, feature: Feature, articles: LabelledArticles) -> WorkSummary[Encoded]:
    illustrated = {record.article_key for record in RECORDS.read(articles.ingested) if record.image}

    def inputs() -> Iterator[tuple[str, tuple[str, ArticleLabels | None]]]:
        if illustrated:
            yield SCENES_KEY, ("\n".join(SCENE_TEXTS), None)
        yield from (pair for pair in articles() if pair[0] in illustrated)

    encoder = feature.encoder(workspace.settings, None)
    return workspace.encode(feature, encoder.identity(), inputs, encoder, "articles", articles.labels.name)
