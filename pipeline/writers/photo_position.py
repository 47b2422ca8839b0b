"""Decides which of an article's cached tokens the decoder reads for a photo, and how each is marked.

A caption mostly names someone from the paragraphs beside its photo. There the person is often only a surname, so the
sentence that introduces them is read too, however far back it is. A mark is an id that tells the decoder how a token
relates to the photo. Stored runs were trained on exactly these windows and marks; see `INPUT_VERSION`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipeline.subjects.names import Person, Span
from pipeline.subjects.ranker import NOBODY, STRANGER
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
MARK_KINDS, FOCUSED_MARK_KINDS = 64, 76  # the number of ids, without and with a `Focus`
MARKS_PER_TOKEN = 4  # the columns are its paragraph, its kind, its name or introduction, and its prominence
SUBJECT_NAME_MARK = _FIRST_ID["subject's name"]
SUBJECTS = ("person", "nobody", "stranger")
FOCUS_PASSAGES = 6


class PhotoPosition(NamedTuple):
    paragraphs_before: int | None
    has_headline: bool


class Focus(NamedTuple):
    """What a caption is to be about."""

    subject: str  # one of SUBJECTS
    mentions: list[Span]  # of that person, the introduction first
    passages: list[Span]  # the most like the photo first

    @classmethod
    def on(cls, option: int, people: Sequence[Person], passages: list[Span]) -> "Focus":
        if option in (NOBODY, STRANGER):
            return cls("nobody" if option == NOBODY else "stranger", [], passages[:FOCUS_PASSAGES])
        person = people[option]
        others = [span for span in person.mentions if span != person.introduction]
        return cls("person", [person.introduction, *others], passages[:FOCUS_PASSAGES])


@dataclass
class _NameGroup:
    """The mentions of one name. Training groups them at every step, so this is simpler than `find_people`."""

    mentions: list[Mention] = field(default_factory=list)  # the first is the introduction
    distances: list[int] = field(default_factory=list)  # of each mention, in paragraphs; 0 is just after the photo

    @property
    def distance(self) -> int:
        return min(self.distances, key=_gap)


def _gap(distance: int) -> float:
    """Return 0.5 for the paragraph on either side of the photo, 1.5 for the next, and so on."""
    return abs(distance + 0.5)


def _bucket(distance: int | np.ndarray) -> np.ndarray:
    """Return a distance's offset in a range of mark ids, from 0 to 9."""
    return np.clip(distance, -_REACH - 1, _REACH) + _REACH + 1


def _words(mention: Mention) -> list[str]:
    return re.sub(r"['’]s?$", "", mention.text).split() or [mention.text]


class _Window:
    """Gives each sentence a priority and each token its marks. Sentences of a lower number are read first."""

    def __init__(self, text: ArticleFeatures, labels: ArticleLabels, photo: PhotoPosition) -> None:
        self.text = text
        self.read_to = text.offsets[-1, 1]
        self.mentions = [mention for mention in labels.mentions if mention.end <= self.read_to]
        spans = (self.tokens(start, end) for start, end in labels.sentences)
        self.sentences = [span for span in spans if span.start < span.stop]
        self.sentence_starts = np.array([span.start for span in self.sentences])
        self.marks = np.zeros((len(text.tokens), MARKS_PER_TOKEN), np.int64)

        headlines = 1 if photo.has_headline else 0
        line_after_photo = min((photo.paragraphs_before or 0) + headlines, int(text.lines[-1]) + 1)
        self.distances = text.lines - line_after_photo
        self.priorities = [_gap(self.distances[span.start]) for span in self.sentences]
        # The headline and the opening are always read, since they say what the story is about.
        for index in range(min(headlines + 1, len(self.priorities))):
            self.priorities[index] = 0.0

    def tokens(self, start: int, end: int) -> slice:
        """Return the tokens of these characters. Token 0 is `<s>`."""
        starts = self.text.offsets[1:-1, 0]
        return slice(1 + int(starts.searchsorted(start)), 1 + int(starts.searchsorted(end)))

    def _sentence_of(self, token: int) -> int:
        return max(0, int(self.sentence_starts.searchsorted(token, "right")) - 1)

    def mark_paragraphs(self, photo: PhotoPosition) -> None:
        placing = {None: "unplaced photo", 0: "lead photo"}.get(photo.paragraphs_before, "inner photo")
        self.marks[:, 0] = _FIRST_ID[placing] + _bucket(self.distances)
        if photo.has_headline:
            self.marks[self.text.lines == 0, 0] = _FIRST_ID["headline"]
        for mention in self.mentions:
            self.marks[self.tokens(mention.start, mention.end), 1] = _FIRST_ID["kind"] + _KINDS.index(mention.component)

    def _name_groups(self) -> list[_NameGroup]:
        """Group the mentions of each full name. A lone surname or first name belongs to whoever last had it."""
        by_name: dict[str, _NameGroup] = {}
        by_word: dict[str, _NameGroup] = {}
        for mention in self.mentions:
            words = _words(mention)
            if mention.label == "PERSON" and len(words) > 1:
                group = by_name.setdefault(" ".join(words), _NameGroup())
                by_word[words[0]] = by_word[words[-1]] = group
            elif len(words) == 1 and words[0] in by_word:  # spaCy often takes a lone surname for a firm or place
                group = by_word[words[0]]
            else:
                continue
            group.mentions.append(mention)
            group.distances.append(int(self.distances[self.tokens(mention.start, mention.end).start]))
        return list(by_name.values())

    def mark_people(self) -> None:
        """Mark names and their introductions. An introduction is read just after its person's nearest paragraph."""
        # The nearest person comes last, and so wins a shared sentence.
        groups = sorted(self._name_groups(), key=lambda group: -_gap(group.distance))
        for group in groups:
            introduction = group.mentions[0]
            sentence = self._sentence_of(self.tokens(introduction.start, introduction.end).start)
            self.priorities[sentence] = min(self.priorities[sentence], _gap(group.distance) + 0.25)
            self.marks[self.sentences[sentence], 2] = _FIRST_ID["introduction"] + _bucket(group.distance)
        for group in groups:
            nearby = [distance for distance in group.distances if _gap(distance) < _REACH]
            prominence = int(np.clip(len(nearby), 1, _COUNTS)) - 1
            if _gap(group.distances[0]) < _REACH:
                prominence += _COUNTS
            for mention in group.mentions:
                self.marks[self.tokens(mention.start, mention.end), 1:] = (
                    _FIRST_ID["kind"] + _KINDS.index("full name" if len(_words(mention)) > 1 else "short name"),
                    _FIRST_ID["name"] + _bucket(group.distance),
                    _FIRST_ID["prominence"] + prominence,
                )
        self.marks[[0, -1]] = 0  # `<s>` and `</s>`

    def mark_focus(self, focus: Focus) -> None:
        """Bring the subject's sentences and the photo's passages forward, and add two marks to each token."""
        names = [self.tokens(*span) for span in focus.mentions if span[0] < self.read_to]
        passages = [self.tokens(*span) for span in focus.passages if span[0] < self.read_to]
        marks = np.zeros((len(self.marks), 2), np.int64)  # The columns are for the subject and for the passage.
        marks[:, 0] = _FIRST_ID["subject"] + SUBJECTS.index(focus.subject)
        # Paragraphs have the priorities 0.5, 1.5 and so on, and the numbers below put these sentences among them.
        for rank, passage in enumerate(passages):
            marks[passage, 1] = _FIRST_ID["passage"] + rank
            for sentence in range(*self.sentence_starts.searchsorted([passage.start, passage.stop])):
                self.priorities[sentence] = min(self.priorities[sentence], 0.6 + rank)
        if names:
            introduction, *others = dict.fromkeys(self._sentence_of(name.start) for name in names)
            marks[self.sentences[introduction], 0] = _FIRST_ID["subject's introduction"]
            self.priorities[introduction] = -1
            for order, sentence in enumerate(sorted(others, key=self.priorities.__getitem__), 1):
                marks[self.sentences[sentence], 0] = _FIRST_ID["subject's sentence"]
                self.priorities[sentence] = min(self.priorities[sentence], order * 0.55)
        for name in names:
            marks[name, 0] = SUBJECT_NAME_MARK
        self.marks = np.hstack([self.marks, marks])


def reading_window(
    text: ArticleFeatures, labels: ArticleLabels, photo: PhotoPosition, window: int, focus: Focus | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of at most `window` tokens to read, in order, and their marks [tokens, marks a token]."""
    reading = _Window(text, labels, photo)
    reading.mark_paragraphs(photo)
    reading.mark_people()
    if focus:
        reading.mark_focus(focus)
    by_priority = [np.array([0, len(text.tokens) - 1])]  # `<s>` and `</s>` are always read.
    for index in np.argsort(reading.priorities, kind="stable"):
        by_priority.append(np.arange(reading.sentences[index].start, reading.sentences[index].stop))
    kept = np.sort(np.concatenate(by_priority)[:window])
    return kept, reading.marks[kept]
