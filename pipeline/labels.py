"""Finds with spaCy a caption's components (the paper's section 3), and an article's mentions and sentences.

Captions are labelled apart from articles, so that nothing of a caption can reach a feature. The labels also give the
statistics of the paper's Tables 2, 5, 6 and 7.
"""

import importlib.metadata
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from pipeline.runtime.workspace import Workspace
from pipeline.settings.templates import template_name
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels, Mention
from warehouse.items.store import ItemStore
from warehouse.layout import ARTICLE_LABELS, CAPTION_LABELS
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS, article_texts
from warehouse.tables.schemas import STATISTICS, Statistic

# A line such as "The ferry is back.", or up to 5,000 characters of a longer one, cut at a space if it has one.
# An article is labelled in these pieces, since spaCy's memory grows with the length of a text.
_PIECE = re.compile(r"\S(?:[^\n]{0,4999}(?!\S)|[^\n]{0,4999})")


def spacy_version(model: str) -> str:
    """Return the name and version of an installed model, without importing spaCy."""
    try:
        return f"{model} {importlib.metadata.version(model)}"
    except (importlib.metadata.PackageNotFoundError, ValueError):
        raise JoganicError(
            f"The spaCy model {model!r} is not installed. Run `python -m spacy download {model}`."
        ) from None


@lru_cache(maxsize=1)
def load_spacy(model: str) -> Any:
    import spacy

    spacy_version(model)  # This gives our own message if the model is missing.
    # Only `subjects.parsing` runs the parser and the lemmatizer. The model's table of strings takes most of the loading
    # time and is not needed, since a text brings its own words.
    nlp = spacy.load(model, disable=["parser", "lemmatizer"], exclude=["strings"])
    nlp.enable_pipe("senter")
    return nlp


def _mentions(doc: Any, offset: int = 0) -> list[Mention]:
    return [Mention(offset + span.start_char, offset + span.end_char, span.label_, span.text) for span in doc.ents]


def _words(doc: Any) -> list[Any]:
    return [token for token in doc if not (token.is_punct or token.is_space)]


def caption_labels(doc: Any) -> CaptionLabels:
    words = _words(doc)
    entity_words = [word for word in words if word.ent_type_]
    return CaptionLabels(_mentions(doc), [word.pos_ for word in words], len(entity_words))


def label_captions(captions: Iterable[str], model: str) -> Iterator[CaptionLabels]:
    return map(caption_labels, load_spacy(model).pipe(captions, batch_size=128, disable=["senter"]))


def verb_spans(captions: Iterable[str], model: str) -> Iterator[list[tuple[int, int]]]:
    """Yield the (start, end) offsets of each caption's verbs, which give it the component `context`."""
    for doc in load_spacy(model).pipe(captions, batch_size=128, disable=["senter", "ner"]):
        yield [(token.idx, token.idx + len(token)) for token in doc if token.pos_ == "VERB"]


def label_article(text: str, model: str) -> ArticleLabels:
    pieces = list(_PIECE.finditer(text))
    texts = (piece.group() for piece in pieces)
    docs = load_spacy(model).pipe(texts, batch_size=64, disable=["tok2vec", "tagger", "attribute_ruler"])
    mentions, sentences = [], []
    words = 0
    for piece, doc in zip(pieces, docs, strict=True):
        mentions += _mentions(doc, piece.start())
        sentences += [(piece.start() + span.start_char, piece.start() + span.end_char) for span in doc.sents]
        words += len(_words(doc))
    return ArticleLabels(mentions, sentences, words)


@dataclass(frozen=True)
class CaptionLabeller:
    model: str
    chunk_size = 512

    def __call__(self, captions: Sequence[str]) -> list[bytes]:
        with load_spacy(self.model).memory_zone():  # Otherwise spaCy's vocabulary grows with every new word.
            return [labels.pack() for labels in label_captions(captions, self.model)]


@dataclass(frozen=True)
class ArticleLabeller:
    model: str
    chunk_size = 16

    def __call__(self, texts: Sequence[str]) -> list[bytes]:
        with load_spacy(self.model).memory_zone():
            return [label_article(text, self.model).pack() for text in texts]


_TAGS = {"nouns": "NOUN", "pronouns": "PRON", "proper nouns": "PROPN", "verbs": "VERB", "adjectives": "ADJ"}


def _shares(topic: str, counts: dict[str, int], total: int) -> list[Statistic]:
    if not total:
        return []
    return [Statistic(topic=topic, name=f"% {name}", value=100 * count / total) for name, count in counts.items()]


def caption_statistics(captions: Iterable[CaptionLabels]) -> Iterator[Statistic]:
    components = Counter(dict.fromkeys(COMPONENTS, 0))
    templates: Counter[str] = Counter()
    tags: Counter[str] = Counter()
    entity_words = with_entities = with_people = 0
    for labels in captions:
        components.update(name for name, present in zip(COMPONENTS, labels.template, strict=True) if present)
        templates[template_name(labels.template)] += 1
        tags.update(labels.tags)
        entity_words += labels.entity_words
        if labels.mentions:
            with_entities += 1
        if any(mention.label == "PERSON" for mention in labels.mentions):
            with_people += 1
    total = templates.total()
    yield Statistic(topic="summary", name="captions", value=total)
    if total:
        yield Statistic(topic="summary", name="words in a caption", value=tags.total() / total)
    words = {f"of caption words that are {name}": tags[tag] for name, tag in _TAGS.items()}
    yield from _shares("summary", {**words, "of caption words that are named entities": entity_words}, tags.total())
    having = {"of captions with named entities": with_entities, "of captions with people's names": with_people}
    yield from _shares("summary", having, total)
    yield from _shares("components", components, total)
    yield from _shares("templates", dict(templates.most_common()), total)


def article_statistics(articles: Iterable[ArticleLabels]) -> Iterator[Statistic]:
    lengths = [labels.words for labels in articles]
    yield Statistic(topic="summary", name="articles", value=len(lengths))
    yield from length_statistics(lengths, "words")


def length_statistics(lengths: list[int], unit: str) -> Iterator[Statistic]:
    yield Statistic(topic="article_length", name=f"{unit} in an article", value=sum(lengths) / len(lengths))
    for limit in (512, 1000):
        longer = [length for length in lengths if length > limit]
        yield from _shares("article_length", {f"over {limit} {unit}": len(longer)}, len(lengths))


def label_components(workspace: Workspace, ingested: Path) -> WorkSummary:
    """Cache the labels of every caption and article, and write their statistics."""
    settings = workspace.settings.labels
    model = settings.spacy_model
    captions = workspace.store(CAPTION_LABELS, settings, spacy_version(model))
    articles = workspace.store(ARTICLE_LABELS, settings, spacy_version(model))

    def all_captions() -> Iterator[tuple[str, str]]:
        return ((digest(record.caption), record.caption) for record in RECORDS.read(ingested) if record.caption)

    all_articles = partial(article_texts, ingested)
    of_captions = workspace.compute(captions, all_captions, CaptionLabeller(model), "Labelling", "captions")
    of_articles = workspace.compute(articles, all_articles, ArticleLabeller(model), "Labelling", "articles")
    statistics = chain(
        caption_statistics(CaptionLabels.unpack(captions[key]) for key, _ in all_captions()),
        article_statistics(ArticleLabels.unpack(articles[key]) for key, _ in all_articles()),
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
    """Calling it streams each article's key with its text and labels, for the later stages."""

    ingested: Path
    labels: ItemStore[bytes]

    def __call__(self) -> Iterator[tuple[str, tuple[str, ArticleLabels]]]:
        for key, text in article_texts(self.ingested):
            yield key, (text, ArticleLabels.unpack(self.labels[key]))
