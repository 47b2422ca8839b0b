"""Settings of the stages that learn from Wikipedia."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class WikipediaSettings(Group):
    """Wikipedia2Vec"""

    wikipedia: str = setting("excerpt", "A Wikipedia dump, or `excerpt` for gensim's", fingerprinted=False)
    entity_vectors: str = setting("", "Published Wikipedia2Vec vectors, used instead of a dump", fingerprinted=False)
    entity_width: int = setting(300, "Dimensions of the vectors trained on a dump", minimum=1)
    wikipedia_iterations: int = setting(5, "Passes over the dump", minimum=1)
    wikipedia_articles: int = setting(0, "Articles to read from the start of the dump; 0 is all", minimum=0)


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(Group):
    """Entity predictor"""

    predictor_epochs: int = setting(5, "Passes over the linked paragraphs", minimum=1)


@dataclass(frozen=True, kw_only=True)
class EntitySettings(Group):
    """Entity features"""

    not_in_store_name = ("max_entities",)  # EmbedEntities adds it

    max_entities: int = setting(70, "Mentions of an article that get a vector, from its start", minimum=1)
