"""Tracing a caption to its story, and finding its faults."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drafting.checks import check_written
from pipeline.drafting.style import HouseStyle
from pipeline.drafting.trace import contains
from pipeline.writers.brief import Brief, Part, Subject, Written
from tests.pipeline.drafting.drafting import STORY, photo_of
from tests.pipeline.subjects.stories import MODEL, story_of


def checked(caption, text=STORY, date=None, **brief):
    story = story_of(text, True, date)
    brief = Brief(story, photo_of(story).features, **brief)
    (result,) = check_written([(Written(caption), brief)], "a run", MODEL)
    return result.draft


def test_each_name_is_traced_to_its_span_and_sentence():
    traces = checked("David Chen waits in Boston on Tuesday.").traces
    assert [STORY[trace.article_start : trace.article_end] for trace in traces] == ["David Chen", "Boston", "Tuesday"]
    assert traces[2].sentence == "Mayor Maria Lopez opened it in Boston on Tuesday."


@pytest.mark.parametrize(
    ("caption", "flagged"),
    [
        ("Maria Chen waits.", "Maria Chen"),
        ("The ferry docks in Denver.", "Denver"),
        ("The ferry docks on Friday.", "Friday"),
        ("The ferry carried 500 people.", "500"),
    ],
)
def test_what_the_article_lacks_is_flagged_unless_it_was_given(caption, flagged):
    assert checked(caption).untraced == [flagged]
    assert checked(caption, facts={"where": Part(f"in {flagged}", "where", "the editor")}).untraced == []


@pytest.mark.parametrize(
    ("caption", "text", "is_traced"),
    [
        ("A ship of the US.", "She told us so.", False),
        ("A ship of the US.", "It sails for the US now.", True),
        ("It cost $5 million.", "It has 5 million bricks.", False),
        ("It cost $5 million.", "It cost 5 million dollars.", True),
        ("It docks at 7 P.M.", "It is due at 7 p.m. today.", True),
        ("Fares rose 5%.", "She has 5 dogs.", False),
        ("Fares rose 5%.", "They rose by 5 percent.", True),
    ],
)
def test_a_look_alike_is_no_source(caption, text, is_traced):
    draft = checked(caption, text)
    assert draft.traces and (not draft.untraced) == is_traced


@given(st.dates(datetime.date(1900, 1, 1), datetime.date(2099, 1, 1)), st.sampled_from(["ap", "long", "day-first"]))
def test_the_day_of_publication_is_traced_and_flagged(day, style):
    draft = checked(f"The pier on {HouseStyle(date_style=style).date(day)}", "The pier is new.", day)
    assert {trace.source for trace in draft.traces} == {"date"}
    assert any("day of publication" in check for check in draft.checks)


@given(st.text(), st.text())
def test_any_words_are_found_beside_any_text_and_only_there(words, text):
    sought = f"zq{words}qz"
    assert contains(f"{text} zq {text}", "zq")
    assert not contains(text.replace("z", "").replace("Z", ""), sought)


@given(st.lists(st.text("abcé", min_size=2), min_size=1, max_size=3), st.sampled_from(["", "So, ", "(", "x\n"]))
def test_whole_words_are_found_in_any_case_and_parts_of_words_are_not(words, before):
    sought = " ".join(f"z{word}" for word in words)
    assert contains(f"{before}{sought.upper()}.", sought)
    assert not contains(f"{before}q{sought}q.", sought)


@pytest.mark.parametrize(
    ("caption", "claim"),
    [
        ("Harbor Master Maria Lopez waves.", "Harbor Master"),
        ("Senator Sarah Miller waves.", "Senator"),
        ("Maria Lopez, 34, waves.", "34"),
        ("Sarah Miller, a resident of the island, waves.", "a resident of the island"),
        ("Sarah Miller of Boston waves.", "Boston"),
        ("David Chen waves to his wife.", "wife"),
    ],
)
def test_what_the_story_does_not_say_of_that_person_is_unsupported(caption, claim):
    draft = checked(caption)
    assert draft.unsupported == [claim]
    assert f"The article does not say {claim!r} of that person" in draft.checks


@pytest.mark.parametrize(
    "caption",
    [
        "Mayor Maria Lopez left the pier.",
        "Maria Lopez, the mayor, waves.",
        "Maria Lopez was pleased by the show.",
        "Maria Lopez and David Chen, 34, the harbor master, turn right.",
        "Sarah Miller, David Chen, and Maria Lopez",
        "Mayor Maria Lopez opens the new pier. Maria Lopez says that the new pier will last.",
    ],
)
def test_a_sound_caption_is_not_flagged(caption):
    assert checked(caption).warnings == []


@pytest.mark.parametrize(
    ("caption", "check"),
    [
        ("Maria Lopez (L) waves", "Nothing shows who stands where: '(L)'"),
        ("Maria Lopez, second from right, waves", "Nothing shows who stands where: 'second from right'"),
        ("Maria Lopez in [place]", "Fill in [place]"),
        ("Maria Lopez waves to the", "It may be garbled"),
        ("Maria Lopez says “hello", "It may be garbled"),
        ("Mayor Maria Lopez greets Maria Lopez.", "It may be garbled"),
        ("The boats come in on the evening tide. The boats come in on the evening tide.", "It may be garbled"),
    ],
)
def test_what_tracing_misses_is_flagged(caption, check):
    assert check in checked(caption).checks


def test_an_abbreviation_is_supported_only_by_its_own_long_form():
    text = "Ferry returns\nOklahoma Governor Maria Lopez said so. Senior planner David Chen agreed."
    assert checked("Okla. Gov. Maria Lopez waves.", text).warnings == []
    assert checked("Sen. David Chen waves.", text).unsupported == ["Sen."]


def test_a_town_may_come_twice():
    assert "It may be garbled" not in checked("Maria Lopez of the New York Rovers plays in New York.").checks


def test_what_the_editor_gave_is_not_doubted():
    subject = Subject(1, (Part("Mayor David Chen (L)", "who", "the editor"),), is_given=True)
    assert checked("Mayor David Chen (L) waves.", subject=subject).warnings == []
