"""Archives made by a rule, which the ranker must find. All names here are invented."""

import numpy as np
import pytest

from pipeline.features.passages import SCENE_TEXTS
from pipeline.subjects.clues import Shot
from pipeline.subjects.ranker import NOBODY, Answered, Ranker
from tests.pipeline.subjects.stories import story_of
from warehouse.trained.runs import RunFolder

TEXT = "{Ada Lund} rows.\nThe tide turns.\n{Ola Berg} sails.\nGulls cry.\n{Eva Holm} swims."
WIDTH = len(SCENE_TEXTS) + 5
SCENES, LINES = np.split(np.eye(WIDTH), [len(SCENE_TEXTS)])
STORY = story_of(TEXT, LINES)


def photo(person=None, position=None):
    """Like the line that names that person; or else a map."""
    if person is None:
        return Shot(position, SCENES[SCENE_TEXTS.index("a map")])
    return Shot(position, SCENES[0] + 0.02 * LINES[2 * person])


def likeliest(ranker, shots):
    return [ranking.likeliest(1)[0][0] for ranking in ranker.rank(STORY, shots)]


@pytest.fixture(scope="module")
def ranker():
    """A photo shows the person whom it is like, and no two of an article show the same."""
    random, articles = np.random.default_rng(0), []
    for _ in range(60):
        people = random.permutation(3).tolist()
        shots = [photo(each) if random.random() < 0.6 else Shot(None, SCENES[0]) for each in people]
        articles.append(Answered(STORY, [*shots, photo()], [*([each] for each in people), [NOBODY]]))
    return Ranker.fit(articles, SCENES)


def test_the_photo_decides_and_a_map_shows_nobody(ranker):
    assert likeliest(ranker, [photo(2), photo(), photo(0)]) == ["Eva Holm", None, "Ada Lund"]
    portrait, chart = ranker.rank(STORY, [photo(2), photo()])
    assert (portrait.shows_no_one, chart.shows_no_one) == (False, True)
    assert STORY.text[slice(*portrait.passages[0])] == "Eva Holm swims."


@pytest.mark.parametrize(("others", "left"), [((0, 1), "Eva Holm"), ((0, 2), "Ola Berg"), ((1, 2), "Ada Lund")])
def test_an_unclear_photo_gets_the_person_whom_the_others_leave(ranker, others, left):
    assert likeliest(ranker, [Shot(None, SCENES[0]), *map(photo, others)])[0] == left


def test_without_photos_the_position_decides():
    story = story_of(TEXT)
    ranker = Ranker.fit([Answered(story, [Shot(2 * each, None)], [[each]]) for each in (0, 1, 2)] * 10, None)
    assert [ranker.rank(story, [Shot(at, None)])[0].chances.argmax() for at in (0, 2, 4)] == [0, 1, 2]


def test_it_is_the_same_when_loaded_and_in_any_order_of_photos(ranker, tmp_path):
    ranker.save(RunFolder(tmp_path))
    shots = [photo(1, 3), Shot(0, None), photo()]
    ours, theirs = ranker.rank(STORY, shots), Ranker.load(RunFolder(tmp_path)).rank(STORY, shots[::-1])
    np.testing.assert_allclose([each.chances for each in ours], [each.chances for each in theirs[::-1]], atol=1e-6)


def test_a_story_without_people_has_nobody(ranker):
    (ranking,) = ranker.rank(story_of("Gulls cry.", LINES[:1]), [photo(0)])
    assert [name for name, _ in ranking.likeliest(3)] == [None] and ranking.chances.sum() == pytest.approx(1)
