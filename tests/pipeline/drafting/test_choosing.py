"""Checking and choosing for a run that finds subjects. All names here are invented."""

import dataclasses
import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.drafting.chooser import Chooser, Judged
from pipeline.drafting.doubts import borrowed_titles
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.mending import with_date, without_untraced
from pipeline.drafting.phrases import Consensus, count_phrases
from pipeline.drafting.pool import Attempt, Pool, varied
from pipeline.drafting.subject_drafter import subjects_for
from pipeline.drafting.text_decoder import Written
from pipeline.drafting.together import apart
from pipeline.settings.templates import template_of
from pipeline.subjects.people import named_in
from pipeline.subjects.ranker import NOBODY, STRANGER, Ranking
from pipeline.writers.photo_position import PhotoPosition
from tests.pipeline.subjects.stories import labelled, story_of
from warehouse.items.labels import CaptionLabels
from warehouse.trained.runs import RunFolder

STORY = story_of(
    "Mayor {Ada Lund} opened the pier on {May 2:DATE}.\n"
    "She met {Ola Berg}, 34, a pilot for {Fjord Lines:ORG}.\n"
    "Harbor Master {Eva Holm} watched."
)
CONSENSUS = Consensus(count_phrases(["a boat", "a bus"]))
STYLE = HouseStyle.of(["A boat in Oslo, Nov. 5. (Wire Photo/Mia Reed)"] * 5 + ["Ada Lund, Nov. 6. (Wire Photo)"] * 20)
DAY = datetime.date(2024, 9, 3)


def pool_of(*captions, chances=(0.7, 0.1, 0.05, 0.1, 0.05), shows_no_one=False, **asked):
    request = DraftRequest(STORY.text, STORY.labels, PhotoPosition(None, False), **asked)
    ranking = Ranking(STORY, np.array(chances), [], shows_no_one)
    pool = Pool(dataclasses.replace(request, ranking=ranking), ranking)
    for caption, mentions in map(labelled, captions):
        option = next(iter(named_in(caption, mentions, STORY.people)), NOBODY)
        pool.samples.append((caption, origin := Attempt(Written(caption, -1.0, True), option, False, None)))
        pool.add(caption, CaptionLabels(mentions, [], 0), origin)
    return pool


def drafts(*captions, **options):
    return [each.draft for each in varied(pool_of(*captions, **options).ranked(CONSENSUS, Chooser()))]


@pytest.mark.parametrize(
    ("caption", "check"),
    [
        ("Harbor Master {Ada Lund}", "The article gives 'Harbor Master' to Eva Holm, not to Ada Lund"),
        ("{Ada Lund}, {34:DATE}, waves.", "The article gives '34' to Ola Berg, not to Ada Lund"),
        ("{Ada Lund}, a pilot for {Fjord Lines:ORG}", "gives 'a pilot for Fjord Lines' to Ola Berg"),
        ("{Ada} {Holm} waves", "'Ada Holm' joins two people's names"),
        ("{Ada Lund} (L) waves", "who stands where: '(L)'"),
        ("{Ada Lund}, second from right, waves", "who stands where: 'second from right'"),
        ("{Ada Lund} waves to the", "garbled"),
        ("{Ada Lund} says “hello", "garbled"),
        ("{Ada Lund} in [place]", "Fill in [place]"),
        ("{Ola Berg} waves", "Unsure who is shown: Ada Lund 70%, Ola Berg 10%, nobody 10%"),
    ],
)
def test_what_tracing_misses_is_flagged(caption, check):
    assert check in "; ".join(drafts(caption)[0].checks)


@pytest.mark.parametrize(
    "caption", ["Mayor {Ada Lund} left the pier.", "{Ada Lund} and {Ola Berg}, {34:DATE}, a pilot, turn right."]
)
def test_a_sound_draft_is_not_flagged(caption):
    assert drafts(caption)[0].checks == []


def test_what_the_editor_gave_is_not_doubted():
    assert drafts("Mayor {Ola Berg} (L)", facts=Facts(who="Mayor Ola Berg (L)"))[0].checks == []


@pytest.mark.parametrize("faulty", ["{Ada Lund} opens the", "Harbor Master {Ada Lund} opens the pier"])
def test_a_faulty_draft_never_wins(faulty):
    assert drafts(faulty, faulty, faulty, "Gulls")[0].caption == "Gulls"


def test_a_photo_of_no_one_names_no_one_unless_asked():
    captions = ("{Ada Lund} waves", "{Ada Lund} waves", "The pier")
    assert drafts(*captions)[0].caption == "Ada Lund waves"
    assert drafts(*captions, shows_no_one=True)[0].caption == "The pier"
    assert drafts(*captions, shows_no_one=True, template=template_of("who"))[0].caption == "Ada Lund waves"


def test_alternatives_differ_in_subject_before_wording():
    alike = ("{Ada Lund} opens the pier", "{Ada Lund} opens the new pier", "{Ada Lund} opens the pier")
    found = [draft.caption for draft in drafts(*alike, "{Ada Lund} in a red coat", "{Ola Berg} waves", "The pier")]
    assert len(found) == 4 and set(found[1:3]) == {"Ola Berg waves", "The pier"} and "red coat" in found[3]


@pytest.mark.parametrize(
    ("asked", "subjects"),
    [
        ({}, [0, 0, 1, NOBODY]),
        ({"facts": Facts(who="the pilot Ola Berg")}, [1] * 4),
        ({"facts": Facts(who="Mia Reed")}, [STRANGER] * 4),
        ({"template": template_of("where")}, [NOBODY] * 4),
        ({"shows_no_one": True}, [NOBODY] * 4),
    ],
)
def test_whom_candidates_are_written_for(asked, subjects):
    pool = pool_of(**asked)
    assert subjects_for(pool.request, pool.ranking, 4) == subjects


@pytest.mark.parametrize(
    ("written", "known", "mended"),
    [
        ("Monday, Nov. 27, 2023", {"date": DAY}, "Tuesday, Sept. 3, 2024"),
        ("November 27th", {"date": DAY}, "September 3"),
        ("27 June 2020", {"date": DAY}, "3 September 2024"),
        ("May 2", {"date": DAY}, "May 2"),
        ("Monday, May 2, 2019", {"date": DAY}, "Thursday, May 2, 2024"),
        ("12 Oct. in fog", {"date": DAY}, "3 Sept. in fog"),
        ("Nov. 27, 2023", {"date": DAY, "facts": Facts(when="last week")}, "last week"),
        ("Nov. 27, 2023", {}, "[date]"),
    ],
)
def test_a_date_that_the_article_lacks_is_replaced_in_the_house_style(written, known, mended):
    assert with_date(f"The pier, {written}.", pool_of(**known).request) == f"The pier, {mended}."


@given(st.dates(datetime.date(1900, 1, 1)), st.sampled_from(["Friday, Oct. 6, 2017", "June 9, 2015", "1 April 1999"]))
def test_a_date_that_was_filled_in_is_traced_and_flagged(day, written):
    caption = with_date(f"The pier on {written}", pool_of(date=day).request)
    (draft,) = drafts(caption, date=day)
    assert [(each.text, each.source) for each in draft.traces] == [(caption.removeprefix("The pier on "), "date")]
    assert any("date" in check for check in draft.checks)


@pytest.mark.parametrize(
    ("caption", "mended"),
    [
        ("{Ada Lund}, {41:DATE}, waves in {Oslo:GPE}, {Norway:GPE}.", "Ada Lund waves."),
        ("The pier near the {Oslo Opera:FAC} on {May 2:DATE}", "The pier on May 2"),
        ("{Sen:ORG}. {Ada Lund} waves", "Ada Lund waves"),
        ("{Mia Reed's} boat has {41:CARDINAL} oars.", "[name]'s boat has [number] oars."),
        ("The pier ({Wire Photo/Mia Reed:ORG})", "The pier (Wire Photo/[name])"),
        ("The pier (Wire Photo)", "The pier (Wire Photo)"),
    ],
)
def test_what_is_untraced_goes_or_becomes_a_blank(caption, mended):
    assert without_untraced(drafts(caption, style=STYLE)[0], STYLE) == mended


def test_the_chooser_learns_what_predicts_a_good_draft_and_how_sure_to_be(tmp_path):
    random = np.random.default_rng(0)

    def photo():
        values = random.random((4, 3))
        signs = [
            {
                "always": 1,
                "agreement": a,
                "wrong name": 0,
                "blanks": 0,
                "cut": 0,
                "log-probability": 0,
                "person": 0,
                "length": b,
            }
            for a, b, _ in values
        ]
        return Judged(signs, 1.0 * (values[:, 2] < values[:, 1] ** 4), np.zeros(4), False)

    Chooser.fit([photo() for _ in range(3000)]).save(RunFolder(tmp_path))
    chooser, unseen = Chooser.load(RunFolder(tmp_path)), [photo() for _ in range(1000)]
    learned, prior = ([each.cider[c.merits(each.signs).argmax()] for each in unseen] for c in (chooser, Chooser()))
    confidence = np.array([chooser.confidences(each.signs)[chooser.merits(each.signs).argmax()] for each in unseen])
    assert np.mean(learned) > 2 * np.mean(prior)
    for half in (confidence > np.median(confidence), confidence <= np.median(confidence)):
        assert confidence[half].mean() == pytest.approx(np.array(learned)[half].mean(), abs=0.08)


def test_two_photos_of_an_article_do_not_get_the_same_draft():
    def options(*pairs):
        return [Draft(caption=caption, components=(), traces=[], confidence=sure) for caption, sure in pairs]

    unsure, sure, stuck = (
        options(("A", 0.4), ("B", 0.3)),
        options(("A", 0.8), ("C", 0.7)),
        options(("A", 0.4), ("D", 0.01)),
    )
    chosen = apart([("one", unsure), ("two", sure), ("two", sure), ("three", stuck)])
    assert [draft.caption for draft in chosen] == ["B", "A", "A", "A"]


def test_a_house_style_is_what_most_captions_have_in_their_credits():
    assert HouseStyle(["Photo", "Wire"], short_months=True, date_style="ap") == STYLE


def test_a_town_may_come_twice():
    (draft,) = drafts("{Ada Lund} of the {Port Lund Rovers:ORG} plays in {Port Lund:GPE}.")
    assert "It may be garbled" not in draft.checks


@pytest.mark.parametrize(
    ("caption", "garbled"),
    [
        ("Mayor {Ada Lund} opens the new pier on Monday. {Ada Lund} says that the new pier will last.", False),
        ("Mayor {Ada Lund} greets {Ada Lund}.", True),
        ("{Holm}, and {Holm}", True),
        ("The boats come in on the evening tide. The boats come in on the evening tide.", True),
    ],
)
def test_a_second_sentence_may_echo_the_first_but_not_repeat_it(caption, garbled):
    assert ("It may be garbled" in drafts(caption)[0].checks) == garbled


@pytest.mark.parametrize("share", [0.3, 0.8])
def test_drafts_name_someone_nearly_as_often_as_the_archive_and_where_they_are_surest(share):
    usual, chances = (
        {"always": 1, "agreement": 0.2, "blanks": 0, "cut": 0, "log-probability": 0},
        np.linspace(0, 1, 200),
    )
    photos = [
        Judged(
            [usual | {"person": 1, "wrong name": 1 - chance}, usual | {"person": 0, "wrong name": 0}],
            np.full(2, 0.2),
            np.array([chance < 1 - share, False]),
            chance >= 1 - share,
        )
        for chance in chances
    ]
    named = [Chooser.fit(photos).merits(photo.signs).argmax() == 0 for photo in photos[::10]]
    assert named == sorted(named) and np.mean(named) == pytest.approx(0.9 * share, abs=0.06)


@pytest.mark.parametrize(
    ("caption", "tidied"),
    [
        ("Lund and Dr. Berg,", "Ada Lund and Dr. Ola Berg"),
        ("Lund waves. Lund sails.", "Ada Lund waves. Lund sails."),
        *((same, same) for same in ("Ada Lund waves", "A. Lund waves", "Lund Street", "At the Holm lab")),
    ],
)
def test_a_lone_surname_gets_its_first_name(caption, tidied):
    assert pool_of().tidied(caption) == tidied


def test_in_a_list_of_people_the_next_is_no_title():
    story = story_of("{Eva Holm}, {Ola Berg}, and {Ada Lund} met.")
    caption, mentions = labelled("{Ada Lund}, {Ola Berg}, and {Eva Holm}")
    assert list(borrowed_titles(caption, named_in(caption, mentions, story.people), story)) == []
