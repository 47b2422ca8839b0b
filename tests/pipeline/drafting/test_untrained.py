"""The drafts that an editor gets with no training."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drafting.baselines import BASELINES
from pipeline.drafting.briefs import when_phrase
from pipeline.drafting.draft import PhotoDrafts, StoryRequest
from pipeline.drafting.style import HouseStyle
from pipeline.features.descriptions import Description
from pipeline.settings import resolve
from pipeline.subjects.evidence import RosterEntry
from pipeline.writers.brief import Brief, joined
from tests.pipeline.drafting.drafting import BICYCLE, SPEAKER, STORY, drafted, drafter_of, first_sentence, photo_of
from tests.pipeline.subjects.stories import story_of
from warehouse.errors import JoganicError
from warehouse.items.photos import People

KNOWN = {"taken": "2019-05-04", "place": "Fen, Ohio"}
SETTING = "in Fen, Ohio, on May 4, 2019."


def tags(*names, left_to_right=False):
    return People(names, left_to_right)


def test_a_whole_caption_has_a_source_for_each_part():
    drafts = drafted(seen=SPEAKER, tags=tags("Maria Lopez"), event="ribbon cutting", **KNOWN)
    draft = drafts.drafts[0]
    why = "The new terminal will serve about 1,500 islanders a day from next spring."
    assert draft.caption == f"Mayor Maria Lopez speaks at a podium during the ribbon cutting {SETTING} {why}"
    assert joined(draft.parts) == draft.caption and not draft.untraced and not draft.unmet
    assert [(part.kind, part.source) for part in draft.parts if part.kind] == [
        ("title", "the story"),
        ("who", "the tags"),
        ("action", "the vision model"),
        ("event", "the metadata"),
        ("where", "the metadata"),
        ("when", "the metadata"),
        ("context", "the story"),
    ]
    assert [(trace.text, trace.source) for trace in draft.traces] == [
        ("Maria Lopez", "article"),
        ("Fen, Ohio", "supplied"),
        ("May 4, 2019", "supplied"),
        ("about 1,500", "article"),
        ("next spring", "article"),
    ]
    assert all(draft.caption[trace.start : trace.end] == trace.text for trace in draft.traces)
    assert drafts.alt_text == SPEAKER.scene
    assert PhotoDrafts.unpack(drafts.pack()) == drafts


@pytest.mark.parametrize(
    ("names", "left_to_right", "start"),
    [
        (["Sarah Miller"], False, "Sarah Miller is"),
        (["David Chen", "Maria Lopez"], False, "David Chen, the harbor master, and Mayor Maria Lopez are"),
        (["Sarah Miller", "Maria Lopez"], True, "Sarah Miller, left, and Mayor Maria Lopez are"),
        (["Sarah Miller", "David Chen", "Tom Ward"], True, "From left, Sarah Miller, David Chen and Tom Ward are"),
    ],
)
def test_tagged_people_get_their_own_titles(names, left_to_right, start):
    draft = drafted(tags=tags(*names, left_to_right=left_to_right), **KNOWN).drafts[0]
    assert first_sentence(draft) == f"{start} pictured {SETTING}"


def test_a_title_comes_from_the_story_and_else_from_the_roster():
    roster = [RosterEntry("Maria Lopez", "Councilwoman"), RosterEntry("Sarah Miller", "the owner of the cafe")]
    draft = drafted(roster=roster, tags=tags("Maria Lopez", "Sarah Miller")).drafts[0]
    assert draft.caption.startswith("Mayor Maria Lopez and Sarah Miller, the owner of the cafe, are")


def test_a_spelling_that_differs_is_kept_and_flagged():
    draft = drafted(tags=tags("Maria Lopes", "Tom Ward")).drafts[0]
    assert draft.caption.startswith("Mayor Maria Lopes and Tom Ward are")
    assert draft.checks[:2] == [
        "The photo's file spells 'Maria Lopes', and the article 'Maria Lopez'",
        "Tom Ward is named in the tags, and not in the article",
    ]


@pytest.mark.parametrize(
    "witness",
    [
        {"who": "chen"},
        {"keywords": ("ferry", "david chen")},
        {"file_name": "chen_01.jpg"},
        {"note": "david chen, dock"},
    ],
)
def test_each_witness_can_say_who_is_shown(witness):
    assert drafted(**witness).drafts[0].caption.startswith("David Chen, the harbor master, is pictured")


def test_what_no_witness_gives_is_a_blank_and_each_likely_person_has_a_draft():
    drafts = drafted(seen=SPEAKER, file_name="Eva_Holm.jpg")
    assert first_sentence(drafts.drafts[0]) == "[name] speaks at a podium in [place] on [date]."
    assert {"Fill in [name]", "Fill in [place]", "Fill in [date]"} <= set(drafts.drafts[0].checks)
    assert {choice.draft.caption.partition(" speaks")[0] for choice in drafts.choices} == {
        "Mayor Maria Lopez",
        "David Chen, the harbor master,",
        "Sarah Miller",
    }


@pytest.mark.parametrize(
    ("seen", "sentence"),
    [
        (BICYCLE, f"A bicycle is parked on a sidewalk {SETTING}"),
        (Description("A crowd of people are marching.", ""), f"A crowd of people march {SETTING}"),
        (Description("A map of a city.", ""), f"A map of a city is pictured {SETTING}"),
    ],
)
def test_a_thing_a_crowd_and_a_chart_have_their_own_wording(seen, sentence):
    assert first_sentence(drafted(seen=seen, **KNOWN).drafts[0]) == sentence


def test_a_chart_needs_no_place_or_date():
    assert first_sentence(drafted(seen=Description("A map of a city.", "")).drafts[0]) == "A map of a city."


def test_a_keyword_on_a_photo_of_a_thing_says_whom_it_is_about_and_not_who_is_shown():
    first, second, *_ = drafted(seen=BICYCLE, keywords=("Maria Lopez",), **KNOWN).drafts
    assert first.caption == f"A bicycle is parked on a sidewalk {SETTING} {STORY.splitlines()[2]}"
    assert second.caption.startswith("Mayor Maria Lopez is pictured")


def test_the_second_sentence_names_nobody_else():
    text = "Ferry returns\nDavid Chen said that the ferry returns to the island next week.\nMaria Lopez said so."
    draft = drafted(text=text, tags=tags("Maria Lopez"), **KNOWN).drafts[0]
    assert draft.caption == f"Maria Lopez is pictured {SETTING}"


def test_a_dateline_and_a_sentences_capital_stay_in_the_story():
    lead = "The ferry returns to the island after a year in dry dock."
    text = f"Ferry returns\nFEN, Ohio (AP) — {lead}\nFerry captain David Chen said so.\nMaria Lopez said no."
    draft = drafted(text=text, tags=tags("Maria Lopez", "David Chen"), **KNOWN).drafts[0]
    assert draft.caption == f"Maria Lopez and ferry captain David Chen are pictured {SETTING} {lead}"


def test_a_storys_photos_do_not_all_read_the_same():
    story = story_of(STORY, has_headline=True)
    drafts = list(drafter_of().draft([StoryRequest(story, [photo_of(story, SPEAKER)] * 2)]))
    assert drafts[0].drafts[0].caption != drafts[1].drafts[0].caption


def test_a_photo_of_a_thing_gets_the_sentence_about_that_thing():
    seen = Description("A stack of planks is lying on a beach.", "")
    assert drafted(seen=seen).drafts[0].caption.endswith(STORY.splitlines()[-1])


@pytest.mark.parametrize(
    ("template", "caption"),
    [("who", "Mayor Maria Lopez."), ("who+when", "Mayor Maria Lopez on May 4, 2019.")],
)
def test_a_template_steers_it(template, caption):
    assert drafted(seen=SPEAKER, tags=tags("Maria Lopez"), template=template, **KNOWN).drafts[0].caption == caption


def test_the_editors_facts_come_before_the_metadata():
    assert first_sentence(drafted(who="Two firefighters", where="Oslo", **KNOWN).drafts[0]) == (
        "Two firefighters are pictured in Oslo on May 4, 2019."
    )


def test_the_second_sentence_gives_way_to_the_length_limit():
    def draft(limit):
        return drafted(drafter_of(max_caption_characters=limit), tags=tags("Sarah Miller"), **KNOWN).drafts[0]

    assert (draft(60).caption, draft(60).checks) == (f"Sarah Miller is pictured {SETTING}", [])
    assert draft(20).checks == ["It is over 20 characters"]


_OWN = ["Protesters march through Jackson", "Lopez cuts the ribbon", "Chen, left, and Dr. Miller wait", "Gulls fly by"]


@given(st.sampled_from(_OWN), st.sampled_from([".", " on Monday.", " in Fen.", "!"]), st.sampled_from([{}, KNOWN]))
def test_a_photographers_sentence_is_never_rewritten(words, ending, known):
    text = f"{STORY}\nCouncilwoman Ann Jackson said no."
    note = f"{words}{ending}"
    rest = drafted(text=text, note=note, **known).drafts[0].caption.removeprefix(note)
    assert rest == "" or rest.startswith(" The photo was taken ")


def test_the_tags_come_before_a_description_of_someone_else():
    drafts = drafted(note="Maria Lopez cuts the ribbon.", tags=tags("Sarah Miller")).drafts
    assert drafts[0].caption.startswith("Sarah Miller is") and drafts[1].caption == "Maria Lopez cuts the ribbon."


def test_a_message_to_the_desk_is_not_published():
    draft = drafted(note="Maria Lopez cuts the ribbon, CHECK spelling, do not use before Friday.").drafts[0]
    assert draft.caption.startswith("Mayor Maria Lopez cuts the ribbon in [place]") and "Friday" not in draft.caption
    assert "do not use before Friday" in draft.checks[0]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("Sept. 3rd", "on Sept. 3rd"),
        ("3 May 2019", "on 3 May 2019"),
        ("March 2024", "in March 2024"),
        ("last week", "last week"),
        ("yesterday", "yesterday"),
    ],
)
def test_a_date_gets_the_preposition_that_it_needs(words, phrase):
    assert when_phrase(words, HouseStyle()) == phrase


@pytest.mark.parametrize(
    ("style", "written"),
    [("long", "September 5, 2024"), ("ap", "Thursday, Sept. 5, 2024"), ("day-first", "5 September 2024")],
)
def test_a_date_style_is_learned_from_what_it_writes(style, written):
    assert HouseStyle(date_style=style).date(datetime.date(2024, 9, 5)) == written
    assert HouseStyle.of([f"A boat on {written}."] * 10).date_style == style


def test_places_and_credits_in_a_house_style():
    places = [HouseStyle(place_style=style).place("Tulsa, Oklahoma, USA") for style in ("full", "state", "ap", "local")]
    assert places == ["Tulsa, Oklahoma, USA", "Tulsa, Oklahoma", "Tulsa, Okla.", "Tulsa"]
    learned = HouseStyle.of(["A boat in Tulsa, Okla., today."] * 10, ["Mia Ott/The Wire"] * 10)
    assert learned.place_style == "ap"
    credits = [learned.credit(*given) for given in (("Bo Reed", "AP"), ("Bo Reed", None), (None, "AP"), (None, None))]
    assert credits == [" (Bo Reed/AP)", " (Bo Reed)", " (AP)", ""]
    assert learned.under(resolve({"credit_style": "none"}).decoding).credit("Bo Reed", "AP") == ""
    with pytest.raises(JoganicError, match="--credit-style"):
        resolve({"credit_style": "({name})"})


def test_baselines():
    story = story_of(STORY, has_headline=True)
    brief = Brief(story, photo_of(story, position=1).features)
    assert [write(brief) for write in BASELINES.values()] == STORY.splitlines()[:3]


def test_an_answer_without_a_word_names_nobody():
    assert drafted(who=",").drafts[0].caption == drafted().drafts[0].caption


@pytest.mark.parametrize(
    ("sentence", "is_taken"),
    [
        ("The ferry company will run six boats a day from spring.", True),
        ("Chen has worked on the docks for over twenty years.", True),
        ("See a full gallery of the ferry at the end of the page.", False),
        ("If approved by the board, it will double the ferry fares.", False),
        ("The transcript has been edited for brevity and clarity.", False),
        ("Chen is the harbor master of the town and its islands.", False),
    ],
)
def test_a_second_sentence_stands_alone_is_on_the_topic_and_repeats_no_title(sentence, is_taken):
    text = f"Ferry returns\nDavid Chen opened the terminal with Sarah Miller.\n{'It rained. ' * 3}\n{sentence}"
    draft = drafted(text=text, tags=tags("David Chen")).drafts[0]
    assert draft.caption.endswith(sentence) == is_taken


@pytest.mark.parametrize(
    ("scene", "action"),
    [
        ("A group of people are marching down a street.", "marches down a street"),
        ("A man and a woman are sitting in a row.", "holds a banner"),
    ],
)
def test_one_tagged_person_among_several_does_what_they_all_do(scene, action):
    draft = drafted(seen=Description(scene, "The person is holding a banner."), tags=tags("Sarah Miller")).drafts[0]
    assert draft.caption.startswith(f"Sarah Miller {action} in [place]")
