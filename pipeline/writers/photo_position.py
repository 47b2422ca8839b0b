"""A photo's position decides which of its article's cached tokens the decoder reads, and how each is marked.

A caption mostly names someone from the paragraphs beside its photo. There the person is often only a surname,
so the sentence that introduces them is read too, however far back it is.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipeline.subjects.ranker import Ranking
from warehouse.items.features import ArticleFeatures
from warehouse.items.labels import ArticleLabels, Mention

_REACH = 4  # paragraphs each way that are told apart
_KINDS = ("full name", "short name", "who", "when", "where", "misc")
_COUNTS = 3  # a person is mentioned near the photo once or never, twice, or more often
# A mark is the first id of its range, plus an offset; 0 is no mark. Trained embeddings are indexed by these ids,
# so none may ever move. A range of distances has 10 ids: _REACH each way, and one for beyond that on either side.
_FIRST_ID = {
    "headline": 1,
    "inner photo": 2,  # + the paragraph's distance from the photo; likewise the next two
    "lead photo": 12,
    "unplaced photo": 22,
    "kind": 32,  # + the index in _KINDS
    "name": 38,  # + the distance of the person's nearest mention; likewise the next
    "introduction": 48,
    "prominence": 58,  # + the count of mentions near the photo, + _COUNTS if the first of all is among them
    # Only with a `Focus`, which adds two marks to each token:
    "subject": 64,  # + the index in SUBJECTS
    "subject's sentence": 67,
    "subject's introduction": 68,
    "subject's name": 69,
    "passage": 70,  # + its rank by likeness to the photo, up to FOCUS_PASSAGES
}
MARK_KINDS, FOCUSED_MARK_KINDS = 64, 76
MARKS_PER_TOKEN = 4
SUBJECT_NAME_MARK = _FIRST_ID["subject's name"]
SUBJECTS = ("person", "nobody", "stranger")
FOCUS_PASSAGES = 6


class PhotoPosition(NamedTuple):
    paragraphs_before: int | None
    has_headline: bool


class Focus(NamedTuple):
    """What a caption is to be about."""

    subject: str  # one of SUBJECTS
    mentions: list[tuple[int, int]]  # of that person, the introduction first
    passages: list[tuple[int, int]]  # the most like the photo first

    @classmethod
    def on(cls, option: int, ranking: Ranking) -> "Focus":
        passages = ranking.passages[:FOCUS_PASSAGES]
        if option < 0:
            return cls(SUBJECTS[option], [], passages)
        person = ranking.story.people[option]
        return cls(SUBJECTS[0], sorted(person.mentions, key=lambda span: span != person.introduction), passages)


@dataclass
class _Person:
    introduction: Mention
    mentions: list[Mention] = field(default_factory=list)
    distances: list[int] = field(default_factory=list)  # of each mention, in paragraphs; 0 is just after the photo

    @property
    def distance(self) -> int:
        return min(self.distances, key=_gap)


def _gap(distance: int) -> float:
    return abs(distance + 0.5)


def _bucket(distance: int | np.ndarray) -> np.ndarray:
    return np.clip(distance, -_REACH - 1, _REACH) + _REACH + 1


def _words(mention: Mention) -> list[str]:
    return re.sub(r"['’]s?$", "", mention.text).split() or [mention.text]


def _people(mentions: list[Mention], distances: list[int]) -> list[_Person]:
    """Group mentions by person. A lone surname or first name belongs to whoever last had it."""
    people: dict[str, _Person] = {}
    by_word: dict[str, _Person] = {}
    for mention, distance in zip(mentions, distances, strict=True):
        words = _words(mention)
        if mention.label == "PERSON" and len(words) > 1:
            person = people.setdefault(" ".join(words), _Person(mention))
            by_word |= {words[0]: person, words[-1]: person}
        elif len(words) == 1 and words[0] in by_word:  # spaCy often takes a lone surname for a firm or place
            person = by_word[words[0]]
        else:
            continue
        person.mentions.append(mention)
        person.distances.append(distance)
    return list(people.values())


def _focus_on(
    subject: str, mentions: list[slice], passages: list[slice], sentences: list[slice], ranks: list[float], length: int
) -> np.ndarray:
    """Bring the subject's sentences and the photo's passages forward in `ranks`, and give their marks [length, 2]."""
    marks, starts = np.zeros((length, 2), np.int64), np.array([span.start for span in sentences])
    marks[:, 0] = _FIRST_ID["subject"] + SUBJECTS.index(subject)
    for rank, passage in enumerate(passages):
        marks[passage, 1] = _FIRST_ID["passage"] + rank
        for sentence in range(*starts.searchsorted([passage.start, passage.stop])):
            ranks[sentence] = min(ranks[sentence], 0.6 + rank)
    own = list(dict.fromkeys(max(0, int(starts.searchsorted(span.start, "right")) - 1) for span in mentions))
    for order, sentence in enumerate(own[:1] + sorted(own[1:], key=lambda each: ranks[each])):
        marks[sentences[sentence], 0] = _FIRST_ID["subject's sentence" if order else "subject's introduction"]
        ranks[sentence] = min(ranks[sentence], order * 0.55) if order else -1
    for span in mentions:
        marks[span, 0] = SUBJECT_NAME_MARK
    return marks


def reading_window(
    text: ArticleFeatures, labels: ArticleLabels, photo: PhotoPosition, window: int, focus: Focus | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of at most `window` tokens to read, in order, and their marks [tokens, marks a token]."""
    starts, read_to = text.offsets[1:-1, 0], text.offsets[-1, 1]

    def tokens(start: int, end: int) -> slice:
        return slice(1 + int(starts.searchsorted(start)), 1 + int(starts.searchsorted(end)))

    after_photo = min((photo.paragraphs_before or 0) + photo.has_headline, int(text.lines[-1]) + 1)
    distance = text.lines - after_photo
    mentions = [mention for mention in labels.mentions if mention.end <= read_to]
    sentences = [span for start, end in labels.sentences if (span := tokens(start, end)).start < span.stop]
    sentence_starts = np.array([span.start for span in sentences])

    marks = np.zeros((len(text.tokens), MARKS_PER_TOKEN), np.int64)
    placing = (
        "unplaced photo"
        if photo.paragraphs_before is None
        else "inner photo"
        if photo.paragraphs_before
        else "lead photo"
    )
    marks[:, 0] = _FIRST_ID[placing] + _bucket(distance)
    if photo.has_headline:
        marks[text.lines == 0, 0] = _FIRST_ID["headline"]
    for mention in mentions:
        marks[tokens(mention.start, mention.end), 1] = _FIRST_ID["kind"] + _KINDS.index(mention.component)

    # Sentences of lower rank go into the window first. The opening always does: it says what the story is about.
    ranks = [0.0 if index <= photo.has_headline else _gap(distance[span.start]) for index, span in enumerate(sentences)]
    people = _people(mentions, [int(distance[tokens(m.start, m.end).start]) for m in mentions])
    people.sort(key=lambda person: -_gap(person.distance))  # so the nearest person wins a shared sentence
    for person in people:
        first = tokens(person.introduction.start, person.introduction.end).start
        sentence = max(0, int(sentence_starts.searchsorted(first, "right")) - 1)
        ranks[sentence] = min(ranks[sentence], _gap(person.distance) + 0.25)
        marks[sentences[sentence], 2] = _FIRST_ID["introduction"] + _bucket(person.distance)
    for person in people:
        nearby = int(np.clip(sum(_gap(d) < _REACH for d in person.distances), 1, _COUNTS)) - 1
        newcomer = _gap(person.distances[0]) < _REACH
        for mention in person.mentions:
            marks[tokens(mention.start, mention.end), 1:] = (
                _FIRST_ID["kind"] + _KINDS.index("full name" if len(_words(mention)) > 1 else "short name"),
                _FIRST_ID["name"] + _bucket(person.distance),
                _FIRST_ID["prominence"] + _COUNTS * newcomer + nearby,
            )
    marks[[0, -1]] = 0
    if focus:
        names, passages = (
            [tokens(*span) for span in each if span[0] < read_to] for each in (focus.mentions, focus.passages)
        )
        marks = np.hstack([marks, _focus_on(focus.subject, names, passages, sentences, ranks, len(marks))])

    order = np.argsort(ranks, kind="stable")
    by_rank = [np.array([0, len(text.tokens) - 1]), *(np.arange(sentences[i].start, sentences[i].stop) for i in order)]
    kept = np.sort(np.concatenate(by_rank)[:window])
    return kept, marks[kept]
