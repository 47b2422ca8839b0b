"""Who is shown, by the tags, a note, keywords, the file's name and the roster."""

import pytest

from pipeline.subjects.evidence import Cast, RosterEntry, read_roster
from tests.pipeline.subjects.stories import story_of
from warehouse.errors import JoganicError

STORY = (
    "Mayor Maria Lopez opened the terminal in Jackson.\n"
    "David Chen, the harbor master, thanked José Núñez.\n"
    "Councilwoman Ann Jackson and Tom Brown said that it was late."
)
ROSTER = (RosterEntry("Cy Orr", "ferry captain", "18", ("Cyrus Orr",)),)


@pytest.fixture(scope="module")
def cast():
    return Cast.of(story_of(STORY), ROSTER)


def names(people):
    return [known.name for known in people]


@pytest.mark.parametrize(
    ("tags", "people"),
    [
        (["maria lopez"], ["Maria Lopez"]),
        (["Lopez, Maria", "MARIA LOPEZ"], ["Maria Lopez"]),
        (["Jose Nunez"], ["José Núñez"]),
        (["David Chen; Maria Lopez"], ["David Chen", "Maria Lopez"]),
        (["Cyrus Orr"], ["Cy Orr"]),
        (["Eva Holm, deckhand"], ["Eva Holm"]),
        (["Holm, Eva"], ["Eva Holm"]),
    ],
)
def test_a_tag_is_taken_at_its_word(cast, tags, people):
    assert names(cast.from_tags(tags)) == people


@pytest.mark.parametrize(
    ("note", "people", "left_to_right"),
    [
        ("L-R: chen, LOPEZ at ribbon", ["David Chen", "Maria Lopez"], True),
        ("lopez w/ scissors", ["Maria Lopez"], False),
        ("#18 at the wheel", ["Cy Orr"], False),
        ("David is talking to regulars", ["David Chen"], False),
        ("David Holm waves", [], False),
        ("Brown speaks", ["Tom Brown"], False),
        ("Brown water at the pier", [], False),
        ("Protesters march through Jackson", [], False),
        ("Eva Lopez waves", [], False),
    ],
)
def test_a_note_names_people_in_any_case(cast, note, people, left_to_right):
    evidence = cast.from_note(note)
    assert (names(evidence.people), evidence.left_to_right) == (people, left_to_right)


def test_only_the_keywords_that_are_someone_count(cast):
    keywords = ["ferry", "Jackson", "brown", "Eva Holm", "People|david chen", "Lopez, Maria"]
    assert names(cast.from_keywords(keywords).people) == ["David Chen", "Maria Lopez"]


@pytest.mark.parametrize(
    ("name", "people"),
    [
        ("Maria_Lopez_01.jpg", ["Maria Lopez"]),
        ("DavidChen.JPG", ["David Chen"]),
        ("0412-nunez-portrait.jpg", ["José Núñez"]),
        ("Eva_Holm.jpg", []),
        ("IMG_0412.jpg", []),
        ("brown-boat.jpg", []),
    ],
)
def test_a_file_name_counts_only_if_it_matches_someone(cast, name, people):
    assert names(cast.from_file_name(name).people) == people


def test_a_roster_is_read_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "roster.csv"
    path.write_text("Name;Title;Number;Spellings\r\nCy  Orr;ferry captain;#18;Cyrus Orr\r\n", encoding="utf-16")
    assert read_roster(path) == ROSTER


def test_no_placeholder_or_control_character_of_a_roster_reaches_a_caption(tmp_path):
    (tmp_path / "roster.csv").write_text("name,title,number,spellings\nCy Orr\0,N/A,-,NULL\nBo\u200b Poe,#REF!,,\n")
    assert read_roster(tmp_path / "roster.csv") == (RosterEntry("Cy Orr"), RosterEntry("Bo Poe"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person,job\nCy Orr,captain\n", "needs a header"),
        ("name,title\n,captain\n", "Row 2"),
        ("```\nname,title\nCy Orr,captain\n```\n", "Row 4 .* no name"),
        ("name,title\nCy Orr,captain, retired\n", "Row 2 .* more cells"),
    ],
)
def test_a_bad_roster_gets_a_message(tmp_path, text, message):
    (tmp_path / "roster.csv").write_text(text)
    with pytest.raises(JoganicError, match=message):
        read_roster(tmp_path / "roster.csv")
