"""Learns who is in a photo and which candidate to choose, for a run that finds subjects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked

from pipeline.drafting.chooser import Chooser, Judged
from pipeline.drafting.draft import PhotoRequest, StoryRequest
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.editing import PhotoWork
from pipeline.drafting.trace import contains
from pipeline.runtime.progress import progress
from pipeline.settings import Settings
from pipeline.settings.of_run import settings_of
from pipeline.settings.training import PASSAGES
from pipeline.subjects.names import has_surname, named_in
from pipeline.subjects.people import Story
from pipeline.subjects.ranker import NOBODY, STRANGER, LabelledStory, Ranker
from pipeline.subjects.ranker_features import PhotoClues, StoryClues
from pipeline.training.examples import Example
from pipeline.writers.cache import FeatureCache
from pipeline.writers.photo_position import Focus
from warehouse.hashing import digest
from warehouse.items.labels import CaptionLabels
from warehouse.layout import CAPTION_LABELS, DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.records import article_texts
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder

MAX_RANKER_ARTICLES = 5_000  # The ranker has only about a hundred weights.
_CANDIDATES = 8
_STORIES_AT_ONCE = 16


@dataclass
class TrainingData:
    """Reads the stories, labels and features of a build's examples."""

    data: DataDir
    build: Output[Build]
    ingested: Path
    settings: Settings

    def __post_init__(self) -> None:
        self.cache = FeatureCache(self.data, self.build.stores, self.settings.features_read)
        self._caption_labels = self.data.store(CAPTION_LABELS, self.build.stores[CAPTION_LABELS])
        self._stories: dict[str, Story] = {}  # The ranker's stories are kept, since their people are found already.

    def caption_labels(self, example: Example) -> CaptionLabels:
        return CaptionLabels.unpack(self._caption_labels[digest(example.caption)])

    def stories(self, examples: Iterable[Example]) -> Iterator[tuple[Story, list[Example]]]:
        by_article: dict[str, list[Example]] = {}
        for example in examples:
            by_article.setdefault(example.keys.article_key, []).append(example)
        for key, text in article_texts(self.ingested):
            if key in by_article:
                has_headline = by_article[key][0].keys.position.has_headline
                story = Story(text, self.cache.labels(key), has_headline, self.settings.labels.spacy_model)
                yield self._stories.get(key, story), by_article[key]

    def _labelled(self, story: Story, examples: Sequence[Example]) -> LabelledStory:
        """Return the story's photos, each with its answer: the story's people whom its published caption names.

        If it names none of them, the answer is STRANGER if it has a name that the story lacks, and else NOBODY.
        """
        photos, answers = [], []
        items: dict[str, Any] = {}
        for example in examples:
            features = self.cache[example.keys]
            items |= features.items
            photos.append(PhotoClues(features.position.paragraphs_before, features.photo_vector))
            mentions = self.caption_labels(example).mentions
            people = [mention.text for mention in mentions if mention.label == "PERSON"]
            unknown = NOBODY if all(contains(story.text, name) for name in people) else STRANGER
            answers.append(list(named_in(example.caption, mentions, story.people)) or [unknown])
        return LabelledStory(StoryClues(story, items["text"], items.get(PASSAGES)), photos, answers)

    def fit_ranker(self, examples: Sequence[Example]) -> Ranker:
        wanted = set(sorted({example.keys.article_key for example in examples})[:MAX_RANKER_ARTICLES])
        labelled = {}
        for story, of_story in self.stories(example for example in examples if example.keys.article_key in wanted):
            key = of_story[0].keys.article_key
            self._stories[key] = story
            labelled[key] = self._labelled(story, of_story)
        return Ranker.fit([labelled[key] for key in sorted(labelled)], self.cache.scene_vectors())

    def focused(self, examples: Sequence[Example], ranker: Ranker) -> list[Example]:
        """Tell each example whom its caption names first, so that the decoder need not guess that too."""
        focus = {}
        for story, of_story in self.stories(examples):
            clues, photos, answers = self._labelled(story, of_story)
            for example, ranking, answer in zip(of_story, ranker.rank(clues, photos), answers, strict=True):
                focus[example.sample_id] = Focus.on(answer[0], story.people, ranking.passages)
        return [example._replace(focus=focus[example.sample_id]) for example in examples]


def held_out(val: Sequence[Example], wanted: int, start: RunFolder | None) -> list[Example]:
    """Return up to `wanted` validation captions, in whole articles that a warm start has not seen."""
    seen = {row.article_key for row in TRAINING_ARTICLES.read(start.path)} if start else set()
    sizes = Counter(example.keys.article_key for example in val if example.keys.article_key not in seen)
    chosen = set()
    for key in sorted(sizes):
        if sizes[key] <= wanted:
            chosen.add(key)
            wanted -= sizes[key]
    return [example for example in val if example.keys.article_key in chosen]


def _judged(photo: PhotoWork, example: Example, drafter: Drafter, published: CaptionLabels) -> Judged:
    """Compare a photo's candidates with its published caption. Only the least faulty count, as no other is chosen."""
    soundest = photo.candidates[0].checked.faults  # The candidates are sorted by their faults.
    drafts = [candidate.checked.draft for candidate in photo.candidates if candidate.checked.faults == soundest]
    agreement = drafter.consensus.agreement([draft.caption for draft in drafts], [example.caption])
    cider = 10 * agreement[:, 0]  # CIDEr runs from 0 to 10.
    is_wrong = [bool(draft.names) and not has_surname(example.caption, draft.names[0]) for draft in drafts]
    is_named_in_print = any(mention.label == "PERSON" for mention in published.mentions)
    return Judged(photo.features[: len(drafts)], cider, np.array(is_wrong), is_named_in_print)


def learn_chooser(run: RunFolder, data: TrainingData, examples: Sequence[Example]) -> Chooser:
    """Return a chooser that has learned from the run's drafts for these held-out examples.

    About half of the articles are drafted without positions. Decoding is the preset's, whatever the user asked for.
    """
    hardware = {name: getattr(data.settings.build, name) for name in ("device", "precision")}
    settings = settings_of(run, hardware)
    drafter = Drafter(run, settings)
    stories = sorted(data.stories(examples), key=lambda pair: pair[1][0].keys.article_key)
    judged = []
    with progress("Drafting held-out captions", len(examples), "captions") as advance:
        for chunk in chunked(stories, _STORIES_AT_ONCE):
            requests = []
            for story, of_story in chunk:
                is_unplaced = int(of_story[0].keys.article_key, 16) % 2 == 1
                keys = [example.keys.unplaced() if is_unplaced else example.keys for example in of_story]
                requests.append(StoryRequest(story, [PhotoRequest(data.cache[of_photo]) for of_photo in keys]))
            written = drafter.write(requests, roster=(), count=settings.decoding.candidates or _CANDIDATES)
            in_order = [example for _, of_story in chunk for example in of_story]
            for example, photo in zip(in_order, written, strict=True):
                judged.append(_judged(photo, example, drafter, data.caption_labels(example)))
            advance(len(in_order))
    return Chooser.fit(judged)
