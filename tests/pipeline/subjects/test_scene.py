"""Reading a subject and an action out of a description."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.features.descriptions import Description
from pipeline.subjects.scene import GRAPHIC, GROUP, MAN, PAIR, THING, WOMAN, action_in_note, read_scene
from tests.pipeline.subjects.stories import MODEL


@pytest.mark.parametrize(
    ("sentence", "kind", "subject", "action"),
    [
        ("A man in a suit is speaking at a podium.", MAN, "A man", "speaks at a podium"),
        ("A woman with long hair smiling at the camera.", WOMAN, "A woman", "smiles at the camera"),
        ("A man is riding a bicycle.", MAN, "A man", "rides a bicycle"),
        ("A man is looking downhill.", MAN, "A man", "looks downhill"),
        ("A woman is wearing a red coat.", WOMAN, "A woman", None),
        ("A man and a woman are sitting at a table.", PAIR, "A man and a woman", "sits at a table"),
        ("A group of people are marching down a street.", GROUP, "A group of people", "marches down a street"),
        ("A bicycle is parked on a sidewalk.", THING, "A bicycle", "is parked on a sidewalk"),
        ("A map of a city.", GRAPHIC, "A map of a city", None),
    ],
)
def test_a_description_gives_a_subject_and_a_present_tense_action(sentence, kind, subject, action):
    scene = read_scene(Description(sentence, ""), MODEL)
    assert (scene.subject_kind, scene.subject, scene.action and scene.action.singular) == (kind, subject, action)


@pytest.mark.parametrize(
    ("sentence", "is_plural"),
    [
        ("A building with a red roof and a parking lot.", False),
        ("A building with a sign on it and a fence.", False),
        ("A man in a suit and a woman are talking.", True),
        ("A truck and a crane are parked on a street.", True),
    ],
)
def test_the_verb_agrees_with_the_subject_as_it_is_written(sentence, is_plural):
    assert read_scene(Description(sentence, ""), MODEL).is_plural == is_plural


_WORDS = "a man woman group of people is are and with in holding sitting sign the - 's has been".split()


@given(st.lists(st.sampled_from(_WORDS), min_size=1, max_size=10))
def test_whatever_the_model_says_the_subject_is_in_its_own_words(words):
    sentence = f"A {' '.join(words)}."
    scene = read_scene(Description(sentence, f"The person is {' '.join(words)}."), MODEL)
    assert set(scene.subject.split()) <= {*sentence.split(), *words}


@pytest.mark.parametrize(
    ("note", "action"),
    [("teachers lobbying, hallway", "lobbies"), ("serna w/ sign, CHECK", "is pictured with sign"), ("dock", None)],
)
def test_a_rough_note_may_give_the_action(note, action):
    found = action_in_note(note, ["Maria Serna"], MODEL)
    assert (found and found.singular) == action
