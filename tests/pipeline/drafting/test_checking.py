"""Tracing, choosing, mending and reading around the photo. All names here are invented."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drafting.baselines import BASELINES
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.phrases import Consensus, count_phrases
from pipeline.drafting.rank import rank
from pipeline.drafting.repair import endings, with_ending, without_trailing_comma
from pipeline.drafting.trace import contains
from pipeline.features.text import is_read_to_end
from pipeline.features.text_encoder import TextEncoder
from pipeline.labels import label_article, label_captions
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.settings.templates import template_of
from pipeline.writers.photo_position import PhotoPosition, reading_window
from warehouse.items.features import ArticleFeatures

MODEL = "en_core_web_sm"
TEXT = (
    "Ferry returns\n"
    "Maria Lopez steered the ferry on Tuesday. It had cost 1,500 dollars.\n"
    "The crew met David Chen in Boston."
)
NO_FACTS = Facts()


def request(template=None, facts=NO_FACTS):
    return DraftRequest(
        TEXT, label_article(TEXT, MODEL), PhotoPosition(1, True), template and template_of(template), facts
    )


def checked(caption, asked=None):
    return (asked or request()).check(caption, next(label_captions([caption], MODEL)))


def best(captions, samples, asked):
    consensus = Consensus(count_phrases(["a boat", "a bus"]))
    return rank([checked(caption, asked) for caption in captions], samples, asked, consensus)[0].caption


def test_each_name_is_traced_to_its_span_and_sentence():
    draft = checked("David Chen waits in Boston on Tuesday.")
    assert [TEXT[each.article_start : each.article_end] for each in draft.traces] == ["David Chen", "Boston", "Tuesday"]
    assert draft.traces[2].sentence == "Maria Lopez steered the ferry on Tuesday."
    assert Draft.unpack(draft.pack()) == draft


@pytest.mark.parametrize(
    ("caption", "flagged"),
    [
        ("Maria Chen waits.", "Maria Chen"),
        ("The ferry docks in Denver.", "Denver"),
        ("The ferry docks on Friday.", "Friday"),
        ("The ferry carried 500 people.", "500"),
    ],
)
def test_what_the_article_lacks_is_flagged(caption, flagged):
    assert checked(caption).untraced == [flagged]
    assert checked(caption, request(facts=Facts(where=flagged))).untraced == []


@pytest.mark.parametrize(
    ("caption", "text", "traced"),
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
def test_a_look_alike_is_no_source(caption, text, traced):
    draft = checked(caption, DraftRequest(text, label_article(text, MODEL), PhotoPosition(None, False)))
    assert draft.traces and (not draft.untraced) == traced


def test_a_draft_with_no_other_sample_has_no_confidence():
    (draft,) = rank(
        [checked("The ferry docks.")], ["The ferry docks."], request(), Consensus(count_phrases(["a", "b"]))
    )
    assert draft.confidence == 0


def test_a_warm_start_keeps_the_earlier_phrases():
    counts = {each.words: each.captions for each in count_phrases(["a bus"], count_phrases(["a boat", "a boat"]))}
    assert counts == {"": 3, "a": 3, "boat": 2, "a boat": 2}


@pytest.mark.parametrize(
    ("words", "ending"),
    [("Sept. 3rd", "on Sept. 3rd"), ("3 May 2019", "on 3 May 2019"), ("June", "in June")]
    + [(words, words) for words in ("age 12", "about 20 years", "decades")],
)
def test_only_a_date_gets_a_preposition(words, ending):
    assert endings(request(facts=Facts(when=words)), "when") == [ending]


@pytest.mark.parametrize(
    ("caption", "mended"),
    [
        ("Al King Jr.", "Al King Jr. on Monday"),
        ("A pier in Duluth, Minn.", "A pier in Duluth, Minn. on Monday"),
        ("A sign reads “stop.”", "A sign reads “stop” on Monday."),
    ],
)
def test_an_ending_leaves_the_punctuation_whole(caption, mended):
    assert with_ending(caption, "on Monday") == mended


@given(st.text(), st.text())
def test_any_words_can_be_sought(words, text):
    assert not contains(text, words) or any(character.isalnum() or character == "_" for character in words)


@given(st.lists(st.text("abcé", min_size=2), min_size=1, max_size=3), st.sampled_from(["", "So, ", "(", "x\n"]))
def test_whole_words_are_found_in_any_case_and_parts_of_words_are_not(words, before):
    sought = " ".join(["z" + word for word in words])
    assert contains(f"{before}{sought.upper()}.", sought)
    assert not contains(f"{before}q{sought}q.", sought)


def test_a_sound_draft_beats_a_more_popular_faulty_one():
    sound = "Maria Lopez steers the ferry."
    for faulty in ("Maria Chen steers.", "Captain Maria Lopez, Captain Maria", "The the ferry"):
        assert best([faulty, sound], [faulty, faulty, faulty, sound], request()) == sound


def test_the_template_decides_among_sound_drafts():
    drafts = ["Maria Lopez", "Maria Lopez on Tuesday", "Maria Lopez steers the ferry in Boston."]
    for template, expected in zip(("who", "who+when", "who+where+context"), drafts, strict=True):
        assert best(drafts, drafts * 2, request(template)) == expected


def test_mending_uses_the_articles_words_or_the_editors():
    assert (endings(request(), "when"), endings(request(), "where")) == (["on Tuesday"], ["in Boston"])
    assert endings(request(facts=Facts(when="March 2024")), "when") == ["in March 2024"]
    assert with_ending("She docks.", "at 5 p.m.") == "She docks at 5 p.m."
    assert without_trailing_comma("Maria Lopez, the captain,") == "Maria Lopez, the captain"


def test_metadata_fills_only_what_the_editor_and_template_leave_open():
    assert Facts.gather(Facts(where="Oslo"), "2024-03-05", "Bergen", None) == (None, "March 5, 2024", "Oslo")
    assert Facts.gather(Facts(), "2024-03-05", "Bergen", template_of("who+where")) == (None, None, "Bergen")


def test_baselines():
    assert [write(request()) for write in BASELINES.values()] == [
        "Ferry returns",
        "Maria Lopez steered the ferry on Tuesday.",
        "The crew met David Chen in Boston.",
    ]


@pytest.mark.parametrize("position", [None, 0, 61, 62])
def test_a_photo_beyond_the_token_limit_has_its_neighbours_read(position):
    lines = ["Ferry returns", "It is back.", "Maria Lopez is the captain.", *["The tide rose and then fell."] * 59]
    text, settings = "\n".join([*lines, "Ms. Lopez waved."]), resolve({"preset": "tiny", "use_position": True})
    limit = None if is_read_to_end(settings, position, has_photo=True) else settings.text.text_tokens
    features = ArticleFeatures.unpack(TextEncoder(settings.text, Hardware("cpu"))([(text, limit)])[0])
    kept, marks = reading_window(features, label_article(text, MODEL), PhotoPosition(position, True), 128)
    read = "".join(text[start:end] for start, end in features.offsets[kept])
    assert len(kept) == len(marks) == 128
    assert read.startswith("Ferry returns") and "Maria Lopez is the captain." in read
    assert ("Ms. Lopez waved." in read) == bool(position)
