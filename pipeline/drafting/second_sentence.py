"""Picks the sentence of the story that follows a draft's first, to say why the photo matters. It is taken whole."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from pipeline.subjects.names import Span, folded
from pipeline.subjects.parsing import NOUNS, children, parse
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
_SUMMARY = 4  # sentences, which are on the story's topic whatever their words
_OPENING = 10  # sentences, in which a story says why it matters
_PRONOUN = re.compile(r"\b(?:he|she|him|his|her)\b")
_REFERS_BACK = re.compile(r"The [a-z]+ (?:is|was|has|had|will|would|[a-z]+ed)\b")  # "The plan would", but which plan?


def context_sentences(brief: Brief, people: Sequence[int], used: Counter[str]) -> list[str]:
    """Return the story's sentences that could follow a caption of these people, the best first.

    Each goes on about these people, or else stands in the story's opening and is on its topic or the photo's. None
    names anyone else, whom a reader would look for in the photo, or repeats a whole name or a title. It counts for less
    each time that another photo has `used` it.
    """
    story = brief.story
    mentions = [span for index in people for span in story.people[index].mentions]
    surnames = [(start, end) for start, end in mentions if " " not in story.text[start:end]]
    names = [span for person in story.people for span in person.mentions]
    names += [(mention.start, mention.end) for mention in story.labels.mentions if mention.label == "PERSON"]
    other_names = [name for name in names if not _overlaps(surnames, name)]
    title_sentences = [span for index in people for _, span in story.people[index].titles]
    headline = _topic_words(story.text.partition("\n")[0])
    things_shown = _topic_words(brief.scene.subject) if brief.scene.shows_no_one else set()

    body_start = story.offset_after(paragraphs=0)
    lead = _topic_words(story.text[body_start:].lstrip().partition("\n")[0])
    scored = []
    for order, span in enumerate(span for span in story.labels.sentences if span[0] >= body_start):
        sentence = _DATELINE.sub("", story.text[slice(*span)])
        is_about_them = _overlaps(surnames, span)
        if _overlaps(other_names, span) or _overlaps(title_sentences, span):
            continue
        topic = _topic_words(sentence)
        is_on_topic = order < _SUMMARY or bool(topic & (headline | lead | things_shown))
        tells_the_story = order < _OPENING and is_on_topic and not _PRONOUN.search(sentence)
        if not (is_about_them or tells_the_story) or not _can_stand_alone(sentence, story.spacy_model):
            continue
        score = min(3, len(headline & topic)) - 0.3 * min(order, _OPENING)
        if is_about_them:
            score += 1.5
        if order > 0 and _REFERS_BACK.match(sentence):
            score -= 1.5
        score += sum(1 / (1 + rank) for rank, passage in enumerate(brief.passages) if _overlaps([passage], span))
        if things_shown & topic:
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
    sentences = [story.text[start:end] for start, end in spans]
    return [sentence for sentence in sentences if _can_stand_alone(sentence, story.spacy_model)]


def _topic_words(text: str) -> set[str]:
    """Return the longer words, cut short so that "schools" matches "school"."""
    return {word[:5] for word in folded(text).split() if len(word) > 4}


@lru_cache(maxsize=1024)  # Each of a story's photos asks about the same sentences.
def _can_stand_alone(sentence: str, spacy_model: str) -> bool:
    """Say whether a sentence is whole and names its subject, as "See the gallery" and "If so, it will" do not."""
    is_whole = sentence[0].isupper() and sentence.endswith(".") and sentence.count("(") == sentence.count(")")
    if not is_whole or len(sentence.split()) not in _CONTEXT_WORDS or _NOT_ALONE.search(sentence):
        return False
    (doc,) = parse([sentence], spacy_model)
    return any(subject.pos_ in NOUNS for subject in children(doc[:].root, "nsubj", "nsubjpass"))


def _overlaps(spans: Sequence[Span], other: Span) -> bool:
    return any(start < other[1] and other[0] < end for start, end in spans)
