"""The marks, by value: trained embeddings are indexed by them. All names here are invented."""

import re

import numpy as np
import pytest

from pipeline.features.text import is_read_to_end
from pipeline.features.text_encoder import TextEncoder
from pipeline.labels import label_article
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.subjects.people import Story
from pipeline.subjects.ranker import NOBODY, STRANGER
from pipeline.writers.brief import Brief, Subject
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.decoder import beside_subject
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


@pytest.mark.parametrize(("option", "paragraphs_before"), [(0, 0), (STRANGER, 3), (NOBODY, 3)])
def test_the_window_moves_to_the_person_whom_the_editor_names(option, paragraphs_before):
    features = SampleFeatures({"text": FEATURES}, LABELS, PhotoPosition(3, True))
    brief = Brief(Story(TEXT, LABELS, True, "en_core_web_sm"), features, subject=Subject(option))
    assert beside_subject(brief).position == (paragraphs_before, True)


@pytest.mark.parametrize("position", [None, 0, 61, 62])
def test_a_photo_beyond_the_token_limit_has_its_neighbours_read(position):
    lines = ["Ferry returns", "It is back.", "Maria Lopez is the captain.", *["The tide rose and then fell."] * 59]
    text, settings = "\n".join([*lines, "Ms. Lopez waved."]), resolve({"preset": "tiny", "use_position": True})
    limit = None if is_read_to_end(settings, position, has_photo=True) else settings.text.text_tokens
    features = ArticleFeatures.unpack(TextEncoder(settings.text, Hardware("cpu"))([(text, limit)])[0])
    kept, marks = reading_window(features, label_article(text, "en_core_web_sm"), PhotoPosition(position, True), 128)
    read = "".join(text[start:end] for start, end in features.offsets[kept])
    assert len(kept) == len(marks) == 128
    assert read.startswith("Ferry returns") and "Maria Lopez is the captain." in read
    assert ("Ms. Lopez waved." in read) == bool(position)
