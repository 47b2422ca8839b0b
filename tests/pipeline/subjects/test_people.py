"""All names here are invented."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.subjects.people import named_in
from tests.pipeline.subjects.stories import labelled, story_of

STORY = story_of(
    "Harbor Master {Jonathan P. Reed} opened {Reed Street:FAC}.\n"
    "{Reed:ORG} waved to Dr. {Ada Lund}, 34, a ferry pilot, and {Jon Reed} left.\n"
    "{Mia Reed} came too. Then Reed spoke of {Lund's} boat.\n"
    "“It floats,” said Ola Berg."
)


def test_the_mentions_of_one_person_are_joined():
    assert {each.name: [STORY.text[slice(*span)] for span in each.mentions] for each in STORY.people} == {
        "Jonathan P. Reed": ["Jonathan P. Reed", "Reed", "Jon Reed"],
        "Ada Lund": ["Ada Lund", "Lund"],
        "Mia Reed": ["Mia Reed", "Reed"],
        "Ola Berg": ["Ola Berg"],
    }


def test_each_keeps_their_own_titles():
    assert STORY.titles[:3] == [
        ["Harbor Master"],
        ["Dr.", "34", "a ferry pilot"],
        [],
    ]


@pytest.mark.parametrize(
    ("caption", "named"),
    [
        ("{Mia Reed} and {Jon Reed}", [2, 0]),
        ("Pilot Ada Lund’s boat", [1]),
        ("{Lund} steers", [1]),
        ("{Eva Reed} on {Reed Street:FAC}", []),
    ],
)
def test_whom_a_caption_names(caption, named):
    assert list(named_in(*labelled(caption), STORY.people)) == named


@given(st.lists(st.text("AB ab.,'’-(\\É", min_size=1, max_size=9), max_size=6))
def test_any_names_give_people_whose_mentions_do_not_overlap(names):
    story = story_of("So " + " met ".join(f"{{{name}}}" for name in names))
    spans = sorted(span for each in story.people for span in each.mentions)
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert all(each.introduction in each.mentions for each in story.people)
    assert set(named_in(story.text, story.labels.mentions, story.people)) <= set(range(len(story.people)))


def test_relatives_stay_apart_and_a_surname_may_start_small():
    story = story_of("{Mark Reed}, {Mary Reed} and {Samir al-Lund} met. Later {al-Lund} left.")
    assert [(each.name, len(each.mentions)) for each in story.people] == [
        ("Mark Reed", 1),
        ("Mary Reed", 1),
        ("Samir al-Lund", 2),
    ]
    assert list(named_in(*labelled("{Mary Reed} and {Maria Reed}"), story.people)) == [1]
