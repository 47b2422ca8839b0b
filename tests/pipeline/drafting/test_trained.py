"""A model's captions are held to the witnesses, and chosen among."""

import pytest

from pipeline.drafting.draft import StoryRequest
from pipeline.subjects.ranker import NOBODY, STRANGER
from tests.pipeline.drafting.drafting import BICYCLE, SPEAKER, STORY, drafted, drafter_of, first_sentence, photo_of
from tests.pipeline.subjects.stories import story_of
from warehouse.items.photos import People

LOPEZ = People(("Maria Lopez",), False)
SOUND = "Mayor Maria Lopez speaks at the terminal."


@pytest.mark.parametrize(
    "faulty",
    [
        "Maria Lopez, the harbor master, speaks at the terminal.",
        "Maria Lopez, 34, speaks at the terminal.",
        "Maria Chen speaks at the terminal.",
        "Maria Lopez speaks at the",
        "Mayor Maria Lopez, Mayor Maria Lopez speaks.",
    ],
)
def test_a_faulty_caption_never_wins(faulty):
    assert drafted(drafter_of([faulty, faulty, faulty, SOUND])).best_guess.caption == SOUND
    alone = drafted(drafter_of([faulty]))
    assert alone.best_guess.caption == "Mayor Maria Lopez is pictured."
    assert not any(faulty in draft.caption for draft in alone.drafts)


def test_a_person_is_named_without_a_witness_only_at_nine_in_ten():
    unsure = drafted(drafter_of([SOUND], (0.89, 0.05, 0.02, 0.02, 0.02)), seen=SPEAKER)
    assert first_sentence(unsure.drafts[0]) == "[name] speaks at a podium in [place] on [date]."
    assert unsure.choices[0].draft.caption == unsure.best_guess.caption == SOUND
    sure = drafted(drafter_of([SOUND], (0.91, 0.03, 0.02, 0.02, 0.02)), seen=SPEAKER).drafts[0]
    assert (sure.caption, sure.checks) == (SOUND, ["No witness names Maria Lopez, who is 91% likely"])


def test_a_caption_that_the_witnesses_bear_out_is_the_editors_draft():
    assert drafted(drafter_of([SOUND]), seen=SPEAKER, tags=LOPEZ).drafts[0].caption == SOUND


@pytest.mark.parametrize(
    "guess",
    [
        "Mayor Maria Lopez dances at the terminal.",
        "Mayor Maria Lopez speaks in Boston.",
        "Mayor Maria Lopez speaks on Tuesday.",
        "Mayor Maria Lopez, left, speaks at the terminal.",
        "Mayor Maria Lopez speaks with David Chen.",
    ],
)
def test_the_untrained_draft_stands_if_the_caption_guesses(guess):
    draft = drafted(drafter_of([guess]), seen=SPEAKER, tags=LOPEZ).drafts[0]
    assert first_sentence(draft) == "Mayor Maria Lopez speaks at a podium in [place] on [date]."


def test_known_facts_follow_a_models_sentence_and_leave_it_whole():
    draft = drafted(drafter_of([SOUND]), seen=SPEAKER, tags=LOPEZ, where="Oslo", taken="2019-05-04").drafts[0]
    assert draft.caption == f"{SOUND} The photo was taken in Oslo on May 4, 2019."
    assert not draft.untraced and not draft.unmet


def test_a_photo_of_no_one_names_no_one_unless_asked():
    drafter = drafter_of([SOUND, SOUND, "The pier"])
    assert drafted(drafter).best_guess.caption == SOUND
    assert drafted(drafter, seen=BICYCLE).best_guess.caption == "The pier"
    assert drafted(drafter, seen=BICYCLE, template="who").best_guess.caption == SOUND


def test_an_unsure_best_guess_says_so():
    checks = drafted(drafter_of(["David Chen waves."])).best_guess.checks
    assert checks == ["Unsure who is shown: Maria Lopez 70%, David Chen 10%, nobody 10%"]


def test_the_template_decides_among_sound_captions():
    captions = ["Maria Lopez", "Maria Lopez on Tuesday", "Maria Lopez steers the ferry in Boston."]
    for template, expected in zip(("who", "who+when", "who+where+context"), captions, strict=True):
        assert drafted(drafter_of(captions), template=template).best_guess.caption == expected


@pytest.mark.parametrize(
    ("photo", "subjects"),
    [
        ({}, [0, NOBODY, 1]),
        ({"who": "the pilot David Chen"}, [1]),
        ({"who": "Mia Reed"}, [STRANGER]),
        ({"template": "where"}, [NOBODY]),
    ],
)
def test_whom_captions_are_written_for(photo, subjects):
    drafter = drafter_of([SOUND], (0.5, 0.15, 0.05, 0.25, 0.05))
    drafted(drafter, **photo)
    assert [brief.subject.option for brief in drafter.writer.briefs] == subjects


def test_two_photos_of_a_story_do_not_get_the_same_best_guess():
    story = story_of(STORY, has_headline=True)
    drafter = drafter_of([SOUND, SOUND, "Maria Lopez waves."])
    drafts = drafter.draft([StoryRequest(story, [photo_of(story)] * 2)])
    assert [photo.best_guess.caption for photo in drafts] == [SOUND, "Maria Lopez waves."]


def test_alternatives_say_different_things():
    alike = ["Maria Lopez opens the pier.", "Maria Lopez opens the new pier.", "Maria Lopez opens the pier."]
    drafts = drafted(drafter_of([*alike, "The boats wait for the tide."])).drafts
    written = [draft.caption for draft in drafts if draft.unchosen]
    assert len(written) == 2 and "The boats wait for the tide." in written
