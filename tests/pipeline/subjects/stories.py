"""Stories with their entities marked, as in `{Ada Reed}` or `{Oslo:GPE}`, so that no test depends on spaCy."""

import re

import numpy as np

from pipeline.subjects.clues import Story
from pipeline.subjects.people import find_people
from warehouse.items.features import PassageFeatures
from warehouse.items.labels import ArticleLabels, Mention


def labelled(marked):
    text, mentions = "", []
    for plain, name, label in re.findall(r"([^{]*)(?:\{([^}:]*):?(\w*)\})?", marked):
        text += plain + name
        mentions += [Mention(len(text) - len(name), len(text), label or "PERSON", name)] * bool(name)
    return text, mentions


def story_of(marked, vectors=None):
    """Each line is a sentence, and with `vectors` also a passage."""
    text, mentions = labelled(marked)
    lines = [line.span() for line in re.finditer(".+", text)]
    labels = ArticleLabels(mentions, lines, 0)
    people, passages = find_people(text, labels), None if vectors is None else PassageFeatures(vectors, np.array(lines))
    return Story(text, labels, False, people, np.zeros((len(people), 4)), passages)
