"""Picks the sentence of the story that follows a draft's first, to say why the photo matters. It is taken whole."""

import re
from collections import Counter
from collections.abc import Sequence

from pipeline.subjects.names import Span, folded
from pipeline.subjects.people import Story
from pipeline.writers.brief import Brief

_CONTEXT_WORDS = range(8, 41)  # the lengths that a second sentence may have
# A sentence that quotes, asks or leans on the one before it cannot stand alone: "He said that…", "But the plan…".
_NOT_ALONE = re.compile(
    r"[“”\"?!:\[\]]|http|\b(?:I|[Ww]e|[Oo]ur|[Yy]our?|me|my|us|also|however|(?:he|she|they) (?:said|says|added))\b"
    r"|^(?:\w+,? )?(?i:he|she|it|they|his|her|its|their|this|that|these|those|there|here|but|and|so|or|yet|then|still"
    r"|both|another|others?|such|instead|meanwhile|now|later|plus)\b"
)
# "TULSA, Okla. (AP) — "
_DATELINE = re.compile(r"^[A-Z][A-Z .'’-]{2,30}(?:, [A-Z][\w. ]{1,20})?(?: \(\w+\))?(?: ?[—–] ?| --? )(?=[A-Z])")
_OPENING = 10  # sentences, in which a story says why it matters
_PRONOUN = re.compile(r"\b(?:he|she|him|his|her)\b")
_REFERS_BACK = re.compile(r"The [a-z]+ (?:is|was|has|had|will|would|[a-z]+ed)\b")  # "The plan would", but which plan?


def context_sentences(brief: Brief, people: Sequence[int], used: Counter[str]) -> list[str]:
    """Return the story's sentences that could follow a caption of these people, the best first.

    A good one stands in the story's opening or goes on about these people, shares words with the headline, and is like
    the photo. None names anyone else, whom a reader would look for in the photo, or repeats a whole name and title.
    It counts for less each time that another photo has `used` it.
    """
    story = brief.story
    mentions = [span for index in people for span in story.people[index].mentions]
    surnames = [(start, end) for start, end in mentions if " " not in story.text[start:end]]
    names = [span for person in story.people for span in person.mentions]
    names += [(mention.start, mention.end) for mention in story.labels.mentions if mention.label == "PERSON"]
    other_names = [name for name in names if not _overlaps(surnames, name)]
    headline = _topic_words(story.text.partition("\n")[0])
    things_shown = _topic_words(brief.scene.subject) if brief.scene.shows_no_one else set()

    body_start = story.offset_after(paragraphs=0)
    scored = []
    for order, span in enumerate(span for span in story.labels.sentences if span[0] >= body_start):
        sentence = _DATELINE.sub("", story.text[slice(*span)])
        is_about_them = _overlaps(surnames, span)
        if not _can_stand_alone(sentence) or _overlaps(other_names, span):
            continue
        if not is_about_them and (order >= _OPENING or _PRONOUN.search(sentence)):
            continue
        score = min(3, len(headline & _topic_words(sentence))) - 0.3 * min(order, _OPENING)
        if is_about_them:
            score += 1.5
        if order > 0 and _REFERS_BACK.match(sentence):
            score -= 1.5
        score += sum(1 / (1 + rank) for rank, passage in enumerate(brief.passages) if _overlaps([passage], span))
        if things_shown & _topic_words(sentence):
            score += 3
        scored.append((2 * used[sentence] - score, sentence))
    return [sentence for _, sentence in sorted(scored)]


def introductions(story: Story, people: Sequence[int]) -> list[str]:
    """Return the story's sentences that name the first of these people in full, can stand alone and name no others."""
    others = [span for index, person in enumerate(story.people) if index not in people for span in person.mentions]
    full_names = [
        span for index in people[:1] for span in story.people[index].mentions if " " in story.text[slice(*span)]
    ]
    spans = [span for span in story.labels.sentences if _overlaps(full_names, span) and not _overlaps(others, span)]
    return [story.text[start:end] for start, end in spans if _can_stand_alone(story.text[start:end])]


def _topic_words(text: str) -> set[str]:
    """Return the longer words, cut short so that "schools" matches "school"."""
    return {word[:5] for word in folded(text).split() if len(word) > 4}


def _can_stand_alone(sentence: str) -> bool:
    is_whole = sentence[0].isupper() and sentence.endswith(".") and sentence.count("(") == sentence.count(")")
    return is_whole and len(sentence.split()) in _CONTEXT_WORDS and not _NOT_ALONE.search(sentence)


def _overlaps(spans: Sequence[Span], other: Span) -> bool:
    return any(start < other[1] and other[0] < end for start, end in spans)
