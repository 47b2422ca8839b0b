"""Drafts by rule, for tagged people and in a house style. All names here are invented."""

import dataclasses
import datetime

import pytest

from pipeline.desk.notes import Note
from pipeline.drafting import dates, places
from pipeline.drafting.by_rules import drafts_by_rules, rank_by_rules
from pipeline.drafting.draft import DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.introductions import introduced
from pipeline.drafting.rank import within_length
from pipeline.drafting.tagged import checked, for_tagged, with_people
from pipeline.settings import resolve
from pipeline.writers.photo_position import PhotoPosition
from tests.pipeline.subjects.stories import story_of
from warehouse.errors import JoganicError
from warehouse.items.labels import ArticleLabels
from warehouse.items.photos import People

MODEL = "en_core_web_sm"
STORY = story_of(
    "Mayor {Maria Lopez} opened the terminal in {Boston:GPE}.\n"
    "{David Chen}, the harbor master, thanked {Lopez}.\n"
    "Islanders praised {Sarah Miller}."
)


def request(*names, ordered=False, **facts):
    plain = DraftRequest(STORY.text, STORY.labels, PhotoPosition(None, False), facts=Facts(**facts))
    (ranking,) = rank_by_rules(plain, None, [None], None)
    return with_people(dataclasses.replace(plain, ranking=ranking), People(names, ordered) if names else None)


def drafts(asked):
    return drafts_by_rules(asked, None, None, MODEL)


@pytest.mark.parametrize(
    ("names", "ordered", "start"),
    [
        (["Maria Lopez"], False, "Mayor Maria Lopez is"),
        (["Sarah Miller"], False, "Sarah Miller is"),
        (["David Chen", "Maria Lopez"], False, "David Chen, the harbor master, and Mayor Maria Lopez are"),
        (["Sarah Miller", "Maria Lopez"], True, "Sarah Miller, left, and Mayor Maria Lopez are"),
        (["Sarah Miller", "David Chen", "Tom Ward"], True, "From left, Sarah Miller, David Chen and Tom Ward are"),
    ],
)
def test_tagged_people_get_their_own_titles(names, ordered, start):
    best, *_ = drafts(request(*names, ordered=ordered, when="May 4, 2019", where="Fen, Ohio"))
    assert best.caption == f"{start} pictured in Fen, Ohio, on May 4, 2019."
    assert not best.untraced and not best.unmet


def test_a_spelling_that_differs_is_kept_and_flagged():
    best, *_ = drafts(request("Maria Lopes", "Tom Ward"))
    assert best.caption.startswith("Mayor Maria Lopes and Tom Ward are")
    assert best.checks[:2] == [
        "The photo's file spells 'Maria Lopes', and the article 'Maria Lopez'",
        "Tom Ward is named in the photo's file, and not in the article",
    ]


def test_what_is_unknown_is_a_blank_or_a_marked_guess():
    best = next(each for each in drafts(request()) if each.names)
    assert best.caption == "Mayor Maria Lopez is pictured in Boston on [date]."
    assert best.checks[0].startswith("Unsure who is shown")
    assert best.checks[1:] == ["'in Boston' is a guess from the article", "Fill in [date]"]


def test_a_decoder_s_draft_is_kept_only_if_it_names_just_the_tagged_in_a_sentence():
    asked, sound = request("Maria Lopez"), "Mayor Maria Lopez speaks at the terminal."
    unsound = ["Mayor Maria Lopez speaks with David Chen.", "Mayor Maria Lopez at the terminal.", "The terminal opens."]
    found = [each.caption for each in for_tagged(list(checked(asked, [*unsound, sound], MODEL)), asked, MODEL)]
    assert found[0] == sound and not set(found) & set(unsound)


def test_a_description_is_a_note_to_draft_from():
    def first(description, *tagged):
        note = Note(description, STORY.text, STORY.labels, MODEL)
        asked = with_people(request(*tagged, when="May 4, 2019"), note.people)
        return note.among(drafts(asked), asked)[0].caption

    assert first("Lopez cuts the ribbon. (Mia Ott/AP)") == "Maria Lopez cuts the ribbon on May 4, 2019."
    assert first("david chen, dock").startswith("David Chen, the harbor master, is")
    assert first("Lopez cuts the ribbon.", "Sarah Miller").startswith("Sarah Miller is")
    assert first("OLYMPUS DIGITAL CAMERA") == first(None)


@pytest.mark.parametrize(
    ("style", "written"),
    [("long", "September 5, 2024"), ("ap", "Thursday, Sept. 5, 2024"), ("day-first", "5 September 2024")],
)
def test_a_date_style_is_learned_from_what_it_writes(style, written):
    assert dates.in_style(datetime.date(2024, 9, 5), style) == written
    assert HouseStyle.of([f"A boat on {written}."] * 10).date_style == style


def test_places_and_credits_in_a_house_style():
    found = [places.in_style("Tulsa, Oklahoma, USA", style) for style in ("full", "state", "ap", "local")]
    assert found == ["Tulsa, Oklahoma, USA", "Tulsa, Oklahoma", "Tulsa, Okla.", "Tulsa"]
    learned = HouseStyle.of(["A boat in Tulsa, Okla., today."] * 10, ["Mia Ott/The Wire"] * 10)
    assert learned.place_style == "ap"
    credits = [learned.credit(*each) for each in (("Bo Reed", "AP"), ("Bo Reed", None), (None, "AP"), (None, None))]
    assert credits == [" (Bo Reed/AP)", " (Bo Reed)", " (AP)", ""]
    assert learned.under(resolve({"credit_style": "none"}).decoding).credit("Bo Reed", "AP") == ""
    with pytest.raises(JoganicError, match="--credit-style"):
        resolve({"credit_style": "({name})"})


def test_a_draft_over_the_limit_gives_way_or_is_flagged():
    found = list(checked(request(), ["The terminal opens its doors to the islanders.", "The terminal opens."], MODEL))
    assert [(each.caption, each.checks) for each in within_length(found, 20)] == [
        (found[1].caption, []),
        (found[0].caption, ["It is over 20 characters"]),
    ]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("former OKC mayor ", "former OKC mayor "),
        ("former Gov. ", "former Gov. "),
        ("acting Police Chief ", "acting Police Chief "),
        ("civic leader ", ""),
    ],
)
def test_a_title_keeps_the_word_that_makes_it_true(before, expected):
    text = f"We met {before}Ada Lund there."
    assert introduced("Ada Lund", text, ArticleLabels([], [], 0)) == f"{expected}Ada Lund"
