"""Archives made by a rule, which the ranker must find."""

import re

import numpy as np
import pytest

from pipeline.features.passages import SCENE_TEXTS
from pipeline.subjects.ranker import NOBODY, LabelledStory, Ranker
from pipeline.subjects.ranker_features import PhotoClues, StoryClues
from tests.pipeline.subjects.stories import story_of
from warehouse.items.features import PassageFeatures
from warehouse.trained.runs import RunFolder

TEXT = "Maria Lopez said so.\nThe tide turns.\nDavid Chen said so.\nGulls cry.\nSarah Miller said so."
SCENES, LINES = np.split(np.eye(len(SCENE_TEXTS) + 5), [len(SCENE_TEXTS)])


def clues_of(text):
    """Each line is a passage, and is unlike every other."""
    spans = np.array([line.span() for line in re.finditer(".+", text)])
    return StoryClues(story_of(text), passages=PassageFeatures(LINES[: len(spans)], spans))


def photo(person=None, position=None):
    """Return a photo that is like the line that names that person, or else a map."""
    if person is None:
        return PhotoClues(position, SCENES[SCENE_TEXTS.index("a map")])
    return PhotoClues(position, SCENES[0] + 0.02 * LINES[2 * person])


@pytest.fixture(scope="module")
def ranker():
    """A photo shows the person whom it is like."""
    random, stories = np.random.default_rng(0), []
    for _ in range(60):
        people = random.permutation(3).tolist()
        answers = [*([person] for person in people), [NOBODY]]
        stories.append(LabelledStory(clues_of(TEXT), [*map(photo, people), photo()], answers))
    return Ranker.fit(stories, SCENES)


def test_the_photo_decides_and_a_map_shows_nobody(ranker):
    rankings = ranker.rank(clues_of(TEXT), [photo(2), photo(), photo(0)])
    assert [ranking.options[0] for ranking in rankings] == [2, NOBODY, 0]
    assert [ranking.shows_no_one for ranking in rankings] == [False, True, False]
    start, end = rankings[0].passages[0]
    assert TEXT[start:end] == "Sarah Miller said so."


def test_without_photos_the_position_decides():
    clues = StoryClues(story_of(TEXT))
    stories = [LabelledStory(clues, [PhotoClues(2 * person, None)], [[person]]) for person in (0, 1, 2)]
    ranker = Ranker.fit(stories * 10, None)
    assert [ranker.rank(clues, [PhotoClues(position, None)])[0].options[0] for position in (0, 2, 4)] == [0, 1, 2]


def test_it_is_the_same_when_loaded_and_in_any_order_of_photos(ranker, tmp_path):
    ranker.save(RunFolder(tmp_path))
    photos = [photo(1, 3), PhotoClues(0, None), photo()]
    ours = ranker.rank(clues_of(TEXT), photos)
    loaded = Ranker.load(RunFolder(tmp_path)).rank(clues_of(TEXT), photos[::-1])
    for first, second in zip(ours, reversed(loaded), strict=True):
        np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-6)


def test_a_story_without_people_has_nobody(ranker):
    (ranking,) = ranker.rank(clues_of("Gulls cry."), [photo(0)])
    assert ranking.options == [NOBODY] and ranking.probabilities.sum() == pytest.approx(1)


def test_only_a_fitted_ranker_is_taken_at_its_word(ranker):
    assert ranker.is_calibrated and not Ranker.untrained(SCENES).is_calibrated
