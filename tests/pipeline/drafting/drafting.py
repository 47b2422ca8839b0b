"""Runs the real drafter on one story, with a scripted writer and ranking where a test needs them."""

import numpy as np

from pipeline.drafting.baselines import RULES
from pipeline.drafting.draft import PhotoRequest, StoryRequest, Witnesses
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.phrases import Consensus, count_phrases
from pipeline.features.descriptions import Description
from pipeline.settings import resolve
from pipeline.settings.templates import template_of
from pipeline.subjects.ranker import Ranking
from pipeline.writers.brief import Written
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.photo_position import PhotoPosition
from tests.pipeline.subjects.stories import story_of

STORY = (
    "Ferry returns\n"
    "The new terminal will serve about 1,500 islanders a day from next spring.\n"
    "Mayor Maria Lopez opened it in Boston on Tuesday.\n"
    "David Chen, 34, the harbor master, thanked Sarah Miller.\n"
    "The old pier had been closed since a storm tore away its planks."
)
SPEAKER = Description("A woman is speaking at a podium.", "The person is speaking.")
BICYCLE = Description("A bicycle is parked on a sidewalk.", "The person is riding a bicycle.")
UNSURE = (0.7, 0.1, 0.05, 0.1, 0.05)  # the story's three people, nobody and a stranger


class ScriptedWriter:
    follows_subject = True

    def __init__(self, captions):
        self.captions, self.briefs = captions, []

    def write(self, briefs, count):
        self.briefs += briefs
        return [[Written(caption, (), -1.0) for caption in self.captions] for _ in briefs]


class ScriptedRanker:
    is_calibrated = True

    def __init__(self, probabilities):
        self.probabilities = np.array(probabilities)

    def rank(self, story, photos):
        return [Ranking(self.probabilities, [], False) for _ in photos]


def drafter_of(captions=(), probabilities=UNSURE, **settings):
    """With `captions` it is as a trained run that always writes those. Without them it is the untrained way."""
    drafter = Drafter(RULES, resolve({"preset": "newsroom", "candidates": 16 if captions else 0, **settings}))
    if captions:
        consensus = Consensus(count_phrases(["a boat", "a bus"]))
        vars(drafter).update(writer=ScriptedWriter(captions), ranker=ScriptedRanker(probabilities), consensus=consensus)
    return drafter


def photo_of(story, seen=None, template=None, position=None, **witnesses):
    features = SampleFeatures({"descriptions": seen} if seen else {}, story.labels, PhotoPosition(position, True))
    return PhotoRequest(features, Witnesses(**witnesses), template and template_of(template))


def drafted(drafter=None, text=STORY, roster=(), **photo):
    """Return the drafts of one photo."""
    story = story_of(text, has_headline=True)
    (drafts,) = (drafter or drafter_of()).draft([StoryRequest(story, [photo_of(story, **photo)])], roster)
    return drafts


def first_sentence(draft):
    return "".join(part.text for part in draft.parts if part.kind != "context").strip()
