"""spaCy's entities and verbs: the components of a caption (section 3) and the mentions of an article."""

import importlib.metadata
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from warehouse.errors import JoganicError
from warehouse.items.labels import ArticleLabels, CaptionLabels, Mention

# spaCy's memory grows with a text's length, so a longer line is cut at a space.
_PIECE = re.compile(r"\S(?:[^\n]{0,4999}(?!\S)|[^\n]{0,4999})")


def spacy_version(model: str) -> str:
    """Name and version of an installed model, found without importing spaCy."""
    try:
        return f"{model} {importlib.metadata.version(model)}"
    except (importlib.metadata.PackageNotFoundError, ValueError):
        raise JoganicError(
            f"The spaCy model {model!r} is not installed. Run `python -m spacy download {model}`."
        ) from None


@lru_cache(maxsize=1)
def load_spacy(model: str) -> Any:
    import spacy

    spacy_version(model)
    nlp = spacy.load(model, exclude=["parser", "lemmatizer"])
    nlp.enable_pipe("senter")
    return nlp


def _mentions(doc: Any, offset: int = 0) -> list[Mention]:
    return [Mention(offset + span.start_char, offset + span.end_char, span.label_, span.text) for span in doc.ents]


def label_captions(captions: Iterable[str], model: str) -> Iterator[CaptionLabels]:
    for doc in load_spacy(model).pipe(captions, batch_size=128, disable=["senter"]):
        words = [token for token in doc if not (token.is_punct or token.is_space)]
        yield CaptionLabels(_mentions(doc), [word.pos_ for word in words], sum(bool(word.ent_type_) for word in words))


def verb_spans(captions: Iterable[str], model: str) -> Iterator[list[tuple[int, int]]]:
    """The characters that give each caption its context."""
    for doc in load_spacy(model).pipe(captions, batch_size=128, disable=["senter", "ner"]):
        yield [(token.idx, token.idx + len(token)) for token in doc if token.pos_ == "VERB"]


def label_article(text: str, model: str) -> ArticleLabels:
    pieces = list(_PIECE.finditer(text))
    texts = (piece.group() for piece in pieces)
    docs = load_spacy(model).pipe(texts, batch_size=64, disable=["tok2vec", "tagger", "attribute_ruler"])
    mentions, sentences, words = [], [], 0
    for piece, doc in zip(pieces, docs, strict=True):
        mentions += _mentions(doc, piece.start())
        sentences += [(piece.start() + span.start_char, piece.start() + span.end_char) for span in doc.sents]
        words += sum(not (token.is_punct or token.is_space) for token in doc)
    return ArticleLabels(mentions, sentences, words)


@dataclass(frozen=True)
class CaptionLabeller:
    model: str
    chunk_size = 512

    def __call__(self, captions: Sequence[str]) -> list[bytes]:
        with load_spacy(self.model).memory_zone():  # otherwise the vocabulary grows with every new word
            return [labels.pack() for labels in label_captions(captions, self.model)]


@dataclass(frozen=True)
class ArticleLabeller:
    model: str
    chunk_size = 16

    def __call__(self, texts: Sequence[str]) -> list[bytes]:
        with load_spacy(self.model).memory_zone():
            return [label_article(text, self.model).pack() for text in texts]
