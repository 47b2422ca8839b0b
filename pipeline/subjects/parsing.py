"""Parses sentences with spaCy. Stored labels have entities and sentence bounds, but no syntax."""

from collections.abc import Iterable
from typing import Any

from pipeline.labels import caption_labels, load_spacy
from warehouse.items.labels import CaptionLabels

# spaCy's types are not followed by mypy, since that takes minutes.
Doc = Any
Token = Any
NOUNS = ("NOUN", "PROPN")


def parse(sentences: Iterable[str], spacy_model: str) -> list[Doc]:
    """Return each text as one sentence, with parts of speech, dependencies and lemmas, and without entities."""
    nlp = load_spacy(spacy_model)
    return _with_syntax(list(nlp.pipe(sentences, disable=["senter", "ner"])), nlp)


def label_and_parse(captions: Iterable[str], spacy_model: str) -> list[tuple[CaptionLabels, Doc]]:
    """Return what `label_captions` and `parse` would, for little more than the work of one."""
    nlp = load_spacy(spacy_model)
    docs = list(nlp.pipe(captions, disable=["senter"]))
    return list(zip(list(map(caption_labels, docs)), _with_syntax(docs, nlp), strict=True))


def _with_syntax(docs: list[Doc], nlp: Any) -> list[Doc]:
    for doc in docs:
        for token in doc[1:]:
            token.is_sent_start = False  # This keeps the parser from splitting the text.
    return list(nlp.get_pipe("lemmatizer").pipe(nlp.get_pipe("parser").pipe(docs)))


def is_ordinary_word(word: str, spacy_model: str) -> bool:
    """Say whether a name is also a verb or an adjective in the dictionary, as Park and Brown are."""
    dictionary = load_spacy(spacy_model).get_pipe("lemmatizer").lookups.get_table("lemma_index")
    return any(word.lower() in dictionary[kind] for kind in ("verb", "adj"))


def is_finite_verb(token: Token) -> bool:
    return token.tag_ in ("VBZ", "VBP", "VBD", "MD")


def children(token: Token, *relations: str) -> list[Token]:
    return [child for child in token.children if child.dep_ in relations]
