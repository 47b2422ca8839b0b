"""Parses sentences with spaCy. Stored labels have entities and sentence bounds, but no syntax."""

from collections.abc import Iterable
from typing import Any

from pipeline.labels import load_spacy

# spaCy's types are not followed by mypy, since that takes minutes.
Doc = Any
Token = Any
NOUNS = ("NOUN", "PROPN")


def parse(sentences: Iterable[str], spacy_model: str) -> list[Doc]:
    """Return each text as one sentence, with parts of speech, dependencies and lemmas, and without entities."""
    nlp = load_spacy(spacy_model)
    docs = list(nlp.pipe(sentences, disable=["senter", "ner"]))
    for doc in docs:
        for token in doc[1:]:
            token.is_sent_start = False
    return list(nlp.get_pipe("lemmatizer").pipe(nlp.get_pipe("parser").pipe(docs)))


def is_ordinary_word(word: str, spacy_model: str) -> bool:
    """Say whether a name is also a verb or an adjective in the dictionary, as Park and Brown are."""
    dictionary = load_spacy(spacy_model).get_pipe("lemmatizer").lookups.get_table("lemma_index")
    return any(word.lower() in dictionary[kind] for kind in ("verb", "adj"))


def is_finite_verb(token: Token) -> bool:
    return token.tag_ in ("VBZ", "VBP", "VBD", "MD")


def children(token: Token, *relations: str) -> list[Token]:
    return [child for child in token.children if child.dep_ in relations]
