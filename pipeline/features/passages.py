"""The feature `passages`: SigLIP's vector for each passage of an article that has a photo.

The decoder does not attend to them. They are compared with the photo's vector, to find the passages that describe it.
"""

from collections.abc import Iterator

from pipeline.features.base import Encoder, Feature, Size
from pipeline.features.image import operations_per_token, siglip_config
from pipeline.labels import LabelledArticles
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from warehouse.hashing import digest
from warehouse.items.features import MAX_PASSAGES, PassageFeatures
from warehouse.items.labels import ArticleLabels
from warehouse.layout import PASSAGE_FEATURES
from warehouse.stages.manifest import Encoded, WorkSummary
from warehouse.tables.records import RECORDS

# Comparing a photo with these texts tells roughly who or what is in it, with no training. They are cached like
# an article's passages. A run keeps their vectors, so their order must not change.
SCENES = {
    "man": (
        "a portrait of a man",
        "a man speaking",
        "a man at work",
        "a man standing outdoors",
        "a man sitting at a table",
    ),
    "woman": (
        "a portrait of a woman",
        "a woman speaking",
        "a woman at work",
        "a woman standing outdoors",
        "a woman sitting at a table",
    ),
    "men": ("two men", "two men talking"),
    "women": ("two women", "two women talking"),
    "pair": ("a man and a woman", "an adult and a child"),
    "group": ("three people", "a group of people posing for a photo", "several people at a meeting"),
    "crowd": ("a crowd", "an audience in a room", "people at a protest", "people in a street", "a group of children"),
    "place": ("a building", "a house", "an empty street", "an empty room", "a landscape", "a construction site"),
    "thing": ("a sign", "an object", "a machine", "a vehicle", "food", "a plant", "an animal", "a close-up of hands"),
    "graphic": ("a map", "a chart", "a diagram", "a microscope image", "a document", "a logo", "a drawing"),
}
SCENE_TEXTS = [text for texts in SCENES.values() for text in texts]
SCENES_KEY = digest(SCENE_TEXTS)
_CHARACTERS_PER_PASSAGE = 220  # Measured on English news.


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.features.transformers_encoders import PassageEncoder, SiglipEncoder
    from pipeline.runtime.hardware import Hardware

    return PassageEncoder(SiglipEncoder(settings.images, Hardware.of(settings.build)))


def _size(settings: Settings) -> Size:
    config = siglip_config(settings.images, "text")
    operations = config["max_position_embeddings"] * operations_per_token(config)
    return Size(config["hidden_size"], MAX_PASSAGES, _CHARACTERS_PER_PASSAGE, operations)


FEATURE = Feature(
    task="EncodePassages",
    item_kind=PASSAGE_FEATURES,
    key_column="article_key",
    encoder=_encoder,
    size=_size,
    unpack=PassageFeatures.unpack,
    quantised=False,
)


def encode_passages(workspace: Workspace, feature: Feature, articles: LabelledArticles) -> WorkSummary[Encoded]:
    """Cache the scenes, and the passages of each article that has a photo."""
    illustrated = {record.article_key for record in RECORDS.read(articles.ingested) if record.image}

    def inputs() -> Iterator[tuple[str, tuple[str, ArticleLabels | None]]]:
        if illustrated:
            yield SCENES_KEY, ("\n".join(SCENE_TEXTS), None)  # Without labels, each line is a passage.
        yield from ((key, article) for key, article in articles() if key in illustrated)

    encoder = feature.encoder(workspace.settings, None)
    return feature.cache(workspace, encoder.identity(), inputs, encoder, "articles", articles.labels.name)
