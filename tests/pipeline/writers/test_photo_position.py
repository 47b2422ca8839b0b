"""The marks, by value: trained embeddings are indexed by them. All names here are invented."""

import re

import numpy as np
import pytest

from pipeline.drafting.draft import DraftRequest
from pipeline.drafting.drafter import focused_on_who
from pipeline.drafting.facts import Facts
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.photo_position import MARK_KINDS, PhotoPosition, reading_window
from warehouse.items.features import ArticleFeatures
from warehouse.items.labels import ArticleLabels, Mention

TEXT = "Ferry back\nAna Ruiz sailed Monday .\nIt rained in Oslo .\nThen Ruiz waved ."
WORDS = list(re.finditer(r"\S+", TEXT))


def _mention(words, label, start=0):
    at = TEXT.index(words, start)
    return Mention(at, at + len(words), label, words)


LABELS = ArticleLabels(
    [_mention("Ana Ruiz", "PERSON"), _mention("Monday", "DATE"), _mention("Oslo", "GPE"), _mention("Ruiz", "ORG", 30)],
    [line.span() for line in re.finditer(".+", TEXT)],
    len(WORDS),
)
# One token a word.
FEATURES = ArticleFeatures(
    codes=None,
    bounds=None,
    tokens=np.zeros(len(WORDS) + 2),
    offsets=np.array([(0, 0), *(word.span() for word in WORDS), (len(TEXT), len(TEXT))]),
    lines=np.array([0, *(TEXT.count("\n", 0, word.start()) for word in WORDS), 3]),
)


def marked(paragraphs_before, window=99):
    kept, marks = reading_window(FEATURES, LABELS, PhotoPosition(paragraphs_before, True), window)
    assert not marks[[0, -1]].any()
    return [(WORDS[index - 1][0], *row) for index, row in zip(kept[1:-1], marks[1:-1].tolist(), strict=True)]


def test_the_marks_of_an_inner_photo():
    assert {marked(2)[index] for index in (0, 2, 4, 5, 7, 10, 13)} == {
        ("Ferry", 1, 0, 0, 0),
        ("Ana", 5, 32, 43, 62),
        ("sailed", 5, 0, 53, 0),
        ("Monday", 5, 35, 53, 0),
        ("It", 6, 0, 0, 0),
        ("Oslo", 6, 36, 0, 0),
        ("Ruiz", 7, 33, 43, 62),
    }
    assert MARK_KINDS == 64


@pytest.mark.parametrize(("paragraphs_before", "first"), [(0, 17), (None, 27)])
def test_a_lead_photo_and_an_unplaced_one_have_marks_of_their_own(paragraphs_before, first):
    assert [marked(paragraphs_before)[index][1] for index in (2, 7, 12)] == [first, first + 1, first + 2]


def test_the_window_takes_the_opening_and_then_what_is_beside_the_photo():
    assert (
        " ".join(word for word, *_ in marked(3, window=13)) == "Ferry back Ana Ruiz sailed Monday . Then Ruiz waved ."
    )


@pytest.mark.parametrize(("who", "paragraphs_before"), [("Oslo", 1), ("Ana Ruiz", 0), ("Zed Quill", 3), (None, 3)])
def test_the_window_moves_to_the_person_whom_the_editor_names(who, paragraphs_before):
    position = PhotoPosition(3, True)
    request = DraftRequest(TEXT, LABELS, position, facts=Facts(who))
    moved = focused_on_who(SampleFeatures({"text": FEATURES}, LABELS, position), request)
    assert moved.position == (paragraphs_before, True)
