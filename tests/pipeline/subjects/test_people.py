"""Finding a story's people and their titles."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.subjects.stories import names_in, story_of

STORY = (
    "Harbor Master Jonathan P. Reed opened Reed Street.\n"
    "Reed waved to Dr. Ada Lund, 34, a ferry pilot, and Jon Reed left.\n"
    "Mia Reed came too. Then Reed spoke of Lund's boat.\n"
    "“It floats,” said Tom Berg."
)


def titles_in(text):
    return {person.name: [title.words for title, _ in person.titles] for person in story_of(text).people}


def test_the_mentions_of_one_person_are_joined():
    assert {person.name: [STORY[start:end] for start, end in person.mentions] for person in story_of(STORY).people} == {
        "Jonathan P. Reed": ["Jonathan P. Reed", "Reed", "Jon Reed"],
        "Ada Lund": ["Ada Lund", "Lund"],
        "Mia Reed": ["Mia Reed", "Reed"],
        "Tom Berg": ["Tom Berg"],
    }


def test_each_keeps_their_own_titles():
    assert list(titles_in(STORY).values()) == [["Harbor Master"], ["Dr.", "34", "a ferry pilot"], [], []]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("They met former Gov. Maria Lopez there.", "former Gov."),
        ("They met acting Police Chief Maria Lopez there.", "acting Police Chief"),
        ("Board member Maria Lopez voted no.", "Board member"),
        ("“No,” said Maria Lopez, the director of the food bank.", "the director of the food bank"),
        ("The school's principal, Maria Lopez, said no.", "the school's principal"),
        ("Maria Lopez said no.\nLopez is the president of the union.", "the president of the union"),
        ("Maria Lopez, who serves as treasurer, said no.", "treasurer"),
        ("Maria Lopez, Tulsa Board of Education member, was there.", "Tulsa Board of Education member"),
        ("On Monday, state Superintendent of Schools Maria Lopez said no.", "state Superintendent of Schools"),
        ("Marine Pfc. Maria Lopez just graduated.", "Marine Pfc."),
        ("Central High senior Maria Lopez said no.", "Central High senior"),
        ("Pupils cheered their principal, Maria Lopez.", "the principal"),
        ("Maria Lopez was named editor of the paper on Friday.", "editor of the paper"),
        ("Maria Lopez, attorney for Wendy’s, said no.", "attorney for Wendy’s"),
    ],
)
def test_a_title_is_found_wherever_the_sentence_puts_it(text, title):
    assert titles_in(text) == {"Maria Lopez": [title]}


@pytest.mark.parametrize(
    "text",
    [
        "According to Maria Lopez, the plan failed.",
        "According to Maria Lopez, city staff from Parks and Recreation were eager to have her expand the cafe.",
        "In Tulsa Maria Lopez said no.",
        "Maria Lopez, Mayor David Chen and others came.",
        "Sarah Miller, Maria Lopez, and David Chen met.",
        "Maria Lopez is not the director.",
        "Maria Lopez was a teacher.",
        "Maria Lopez was named editor in 2009.",
    ],
)
def test_what_only_stands_near_a_name_is_no_title(text):
    assert titles_in(text)["Maria Lopez"] == []


@pytest.mark.parametrize(
    "sentence",
    [
        "By David Chen",
        "Photos by David Chen for the paper.",
        "David Chen contributed to this report.",
        "Pupils left Horace Mann Elementary School early.",
        "A pipe burst on Martin Luther King Avenue.",
        "The author is Unknown.",
    ],
)
def test_bylines_schools_and_streets_are_no_people(sentence):
    assert list(titles_in(f"{sentence}\nMaria Lopez said no.")) == ["Maria Lopez"]


@pytest.mark.parametrize("name", ["Tim O’Connor", "Ana Ortiz-Lund", "Maria de la Cruz", "José Núñez"])
def test_a_name_is_whole(name):
    assert list(titles_in(f"“It floats,” {name} said.")) == [name]


@pytest.mark.parametrize(
    ("caption", "named"),
    [
        ("Mia Reed and Jon Reed", ["Mia Reed", "Jonathan P. Reed"]),
        ("Pilot Ada Lund’s boat", ["Ada Lund"]),
        ("Tom Berg waves as Lund steers the boat.", ["Tom Berg", "Ada Lund"]),
        ("Eva Reed on Reed Street", []),
    ],
)
def test_whom_a_caption_names(caption, named):
    assert names_in(caption, story_of(STORY)) == named


_WORDS = ["Ada", "Lund", "Reed", "Mia", "Dr.", "said", ",", ".", "(", "’s", "-", "\n", "the", "of", "mayor", "34", "É"]


@given(st.lists(st.sampled_from(_WORDS), max_size=25))
def test_any_words_give_people_whose_mentions_do_not_overlap(words):
    story = story_of(" ".join(["So", *words, "then"]))
    spans = sorted(span for person in story.people for span in person.mentions)
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert all(person.introduction in person.mentions for person in story.people)


def test_a_double_surname_is_the_same_person():
    story = story_of("Ana Ortiz Lund said no.\nLater Ortiz Lund said yes.")
    assert [(person.name, len(person.mentions)) for person in story.people] == [("Ana Ortiz Lund", 2)]


def test_relatives_stay_apart():
    story = story_of("Mark Reed and Mary Reed met.")
    assert [person.name for person in story.people] == ["Mark Reed", "Mary Reed"]
    assert names_in("Mary Reed and Maria Reed", story) == ["Mary Reed"]
