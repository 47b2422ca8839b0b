"""A vector for each of an article's first entity mentions."""

from pipeline.features.base import Encoder, Feature, Size
from pipeline.settings import Settings
from warehouse.items.features import EntityFeatures
from warehouse.layout import ENTITY_FEATURES
from warehouse.trained.knowledge_base import KnowledgeBase

_CHARACTERS_PER_MENTION = 70  # measured on English news


def _encoder(settings: Settings, knowledge: KnowledgeBase | None) -> Encoder:
    from pipeline.features.entity_embedder import EntityEmbedder

    assert knowledge is not None
    return EntityEmbedder(knowledge, settings.entities.max_entities)


FEATURE = Feature(
    task="EmbedEntities",
    item_kind=ENTITY_FEATURES,
    key_column="article_key",
    encoder=_encoder,
    size=lambda settings: Size(
        settings.wikipedia.entity_width, settings.entities.max_entities, _CHARACTERS_PER_MENTION
    ),
    group=lambda settings: settings.entities,
    unpack=EntityFeatures.unpack,
    quantised=False,
)
