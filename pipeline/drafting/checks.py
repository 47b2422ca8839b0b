"""Checks a caption against its brief, and words every warning that an editor gets. It never changes the caption."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pipeline.drafting.draft import Draft
from pipeline.drafting.phrases import ngrams
from pipeline.drafting.trace import BLANK, DATED, UNTRACED, contains, spelled_out, trace
from pipeline.metric_protocol import prepare
from pipeline.subjects.evidence import FILE_NAME, KEYWORD, NOTE, Evidence
from pipeline.subjects.names import Span, folded, name_words, named_in
from pipeline.subjects.parsing import Doc, label_and_parse
from pipeline.subjects.people import Sentence, Story
from pipeline.subjects.titles import claims_about
from pipeline.writers.brief import VISION_MODEL, Brief, Part, Written, joined
from warehouse.items.labels import COMPONENTS, CaptionLabels

_SIDE = r"(?:(?:far|top|bottom|front|back|at|\w{5,6} from(?: the)?) )?(?:left|right|cent(?:er|re)|middle)"
# "(L)", "left to right", ", second from right," and "from left".
_WHERE_STANDING = re.compile(
    rf"\((?:[lrcm]|{_SIDE})\)|\b(?:l|left)(?: to |-to-|-| - )(?:r|right)\b"
    rf"|(?<=, ){_SIDE}(?=[,.]|$)|\bfrom (?:left|right)\b",
    re.IGNORECASE,
)
# The end of a caption that stops in the middle: "Ada Lund speaks at the."
_DANGLING = re.compile(r"\b(?:a|an|the|of|and|or|but|to|with|from|at|that|which|who|their|its)\W*$|[,;:–—]$")
_SENTENCE_END = re.compile(r"(?<=[a-z\d]{4}[.!?]) (?=[A-Z])")  # the space in "Tulsa. The", but not in "Gov. Lund"
_LONGEST_ECHO = 6  # words that a second sentence may repeat from the first
_FILLER = {"the", "and", "for", "with", "from", "who", "his", "her", "one"}
FROM_NOTE_CHECK = "It is the photographer's own sentence"
UNWITNESSED_CHECK = "Nothing confirms what it says is happening"
_COMPONENT_OF_PART = {"action": "context", "event": "misc", "where": "where", "when": "when", "who": "who"}


class Faults(NamedTuple):
    """What is wrong with a model's caption, the gravest first."""

    is_garbled: bool
    has_unsupported_claim: bool
    has_wrong_person: bool  # one who is not in the story, or not among those who are known to be shown
    contradicts_facts: bool  # it has a place or date of its own, although one was supplied
    has_untraced: bool  # it has a name, place, date or number without a source
    names_the_unseen: bool  # it names someone, although the photo shows no one

    @property
    def is_unusable(self) -> bool:
        return self.is_garbled or self.has_unsupported_claim or self.has_wrong_person or self.contradicts_facts


class Checked(NamedTuple):
    """A model's caption, with all that was found in it."""

    draft: Draft
    named: list[int]  # the indices of the story's people in it, in order; `draft.names` has strangers too
    faults: Faults
    guesses: list[str]  # the places, dates and sides, such as "left", that no witness gave
    verbs: set[str]  # their lemmas


def basic_draft(text: str, labels: CaptionLabels, brief: Brief, parts: Sequence[Part] = ()) -> Draft:
    """Return a caption as a draft, with its names traced and its components compared with those asked for."""
    story = brief.story
    given = [*brief.facts.values(), *(brief.subject.parts if brief.subject.is_given else ())]
    supplied = [part.text for part in (*given, *parts) if part.kind in (*_COMPONENT_OF_PART, "title") and part.source]
    supplied = [words for words in supplied if words != text]
    near = story.offset_after(brief.features.position.paragraphs_before)
    present = {component for component, is_there in zip(COMPONENTS, labels.template, strict=True) if is_there}
    # A given word counts whatever spaCy makes of it, and a blank holds the place of its component.
    for part in (*parts, *given):
        if part.kind in _COMPONENT_OF_PART and part.text in text and (part in given or part.kind != "who"):
            present.add(_COMPONENT_OF_PART[part.kind])
    if "[name]" in text:
        present.add("who")

    offered = {"context", *(mention.component for mention in story.labels.mentions), *brief.supplied}
    unmet = {}
    for component in COMPONENTS:
        if component in brief.asked - present:
            unmet[component] = "no draft could work one in" if component in offered else "the article offers none"
    checks = [f"Fill in {blank}" for blank in dict.fromkeys(BLANK.findall(text))]
    if brief.max_characters and len(text) > brief.max_characters:
        checks.append(f"It is over {brief.max_characters} characters")
    return Draft(
        caption=text,
        supplied=tuple(brief.supplied),
        parts=tuple(parts),
        components=tuple(component for component in COMPONENTS if component in present),
        traces=trace(text, labels, story, supplied, near),
        unmet=unmet,
        checks=checks,
    )


def check_written(captions: Sequence[tuple[Written, Brief]], writer: str, spacy_model: str) -> list[Checked]:
    """Find the faults of captions that a model wrote. spaCy is several times as quick on many as on one."""
    labelled = label_and_parse([written.text for written, _ in captions], spacy_model)
    return [_check(*caption, *parsed, writer) for caption, parsed in zip(captions, labelled, strict=True)]


def _check(written: Written, brief: Brief, labels: CaptionLabels, doc: Doc, writer: str) -> Checked:
    """Check the model's own words. A subject that the caption was made to open with is not held against it."""
    text, story, subject = written.text, brief.story, brief.subject
    opening = joined(subject.parts) if subject.is_given and text.startswith(joined(subject.parts)) else ""
    parts = [*(subject.parts if opening else ()), Part(text[len(opening) :], "action", writer)]
    draft = basic_draft(text, labels, brief)
    named = named_in(text, labels.mentions, story.people)
    unsupported = list(_unsupported_claims(doc, labels, named, story, opening))

    own_traces = [traced for traced in draft.traces if traced.start >= len(opening)]
    titles = " ".join(title.words for index in named for title, _ in story.people[index].titles)
    own_mentions = [mention for mention in labels.mentions if mention.start >= len(opening)]
    guessed = [mention for mention in own_mentions if mention.component in ("where", "when")]
    # A town in someone's title and an age, which spaCy takes for a date, are no guesses.
    guessed = [mention for mention in guessed if not contains(titles, mention.text) and not mention.text.isdigit()]
    sides = _WHERE_STANDING.findall(text[len(opening) :])
    own_people = [traced for traced in own_traces if traced.label == "PERSON"]
    names_another = bool(opening) and bool(own_people or any(start >= len(opening) for start, _ in named.values()))
    faults = Faults(
        is_garbled=not written.is_finished or is_garbled(draft),
        has_unsupported_claim=bool(unsupported),
        has_wrong_person=names_another or any(traced.source == UNTRACED for traced in own_people),
        contradicts_facts=any(mention.component in brief.facts for mention in guessed),
        has_untraced=bool(draft.untraced),
        names_the_unseen=bool(named) and brief.scene.shows_no_one and "who" not in brief.asked,
    )

    checks = [f"The article does not say {claim!r} of that person" for claim in unsupported]
    checks += [f"Nothing shows who stands where: {words!r}" for words in dict.fromkeys(sides)]
    checks += [f"{traced.text!r} is the day of publication" for traced in own_traces if traced.source == DATED]
    if faults.is_garbled:
        checks.append("It may be garbled")
    draft = dataclasses.replace(
        draft, parts=tuple(parts), unsupported=unsupported, checks=[*checks, *draft.checks], alpha=written.alpha
    )
    verbs = {token.lemma_ for token in doc if token.pos_ == "VERB" and token.idx >= len(opening)}
    return Checked(draft, list(named), faults, [*(mention.text for mention in guessed), *sides], verbs)


def _stems(text: str) -> set[str]:
    """Return the words that carry meaning, cut short so that a plural or an abbreviation's full stop matches."""
    return {word.removesuffix("s")[:7] for word in folded(text).split() if word not in _FILLER and word[1:2].isalnum()}


def _says(text: str, words: str) -> bool:
    """Say whether the text has each of these words, in any order, as it is or spelled out."""
    return _stems(words) <= _stems(text) or _stems(spelled_out(words, text)) <= _stems(text)


def _unsupported_claims(
    doc: Doc, labels: CaptionLabels, named: dict[int, Span], story: Story, opening: str
) -> Iterator[str]:
    """Yield each title, age, relation or affiliation that the story does not give to the person who has it here.

    A role must be one of that person's own titles. Its other words, and an affiliation, may be anywhere in a sentence
    about them.
    """
    sentence = Sentence(doc, 0, labels.mentions)
    for index, span in named.items():
        person = story.people[index]
        titles = " ".join(title.words for title, _ in person.titles)
        nearby = " ".join(story.sentence_at(start) for start, _ in person.mentions)
        for claim in claims_about(sentence.name_at(span, list(named.values()))):
            is_supported = _says(nearby, claim.words) and _says(titles, claim.role)
            if not is_supported and not contains(opening, claim.words):
                yield claim.words


def is_garbled(draft: Draft) -> bool:
    """Say whether it stops in the middle or repeats itself. A town may come twice, once in a team's name."""
    text = draft.caption
    is_unpaired = any(text.count(start) != text.count(end) for start, end in ("()", "“”")) or text.count('"') % 2
    if is_unpaired or _DANGLING.search(text) or not re.match(r"[\w\[(“\"‘'$#]", text):
        return True
    for traced in reversed(draft.traces):
        if traced.label == "GPE":
            text = f"{text[: traced.start]}place{traced.start}{text[traced.end :]}"
    if max(ngrams(prepare(text).lower().split(), _LONGEST_ECHO + 1).values(), default=0) > 1:
        return True
    return any(map(_repeats_itself, _SENTENCE_END.split(text)))


def _repeats_itself(sentence: str) -> bool:
    """Say whether it doubles a word, or repeats three words or two capitalised ones, such as a name."""
    words = prepare(sentence).split()
    capitalised = [pair for pair in pairwise(words) if pair[0][0].isupper() and pair[1][0].isupper()]
    repeats_three = max(ngrams([word.lower() for word in words], 3).values(), default=0) > 1
    doubles = re.search(r"\b(\w+)(?: |, | and |, and )\1\b(?! [A-Z])", sentence, re.IGNORECASE)
    return repeats_three or bool(doubles) or len(set(capitalised)) < len(capitalised)


def evidence_checks(evidence: Evidence, story: Story) -> Iterator[str]:
    """Yield what an editor should know about where the names came from."""
    for known in evidence.people:
        if known.person is None:
            if known.entry is None and known.name not in story.text:
                yield f"{known.name} is named in {evidence.source}, and not in the article"
        elif name_words(known.name) != story.people[known.person].words:
            yield f"The photo's file spells {known.name!r}, and the article {story.people[known.person].name!r}"
        if evidence.source in (NOTE, KEYWORD, FILE_NAME):
            yield f"{known.name} is taken from {evidence.source}"


def source_checks(parts: Sequence[Part]) -> Iterator[str]:
    """Yield a warning for each part whose source may be wrong or out of date."""
    for part in parts:
        if part.kind == "title" and part.source.startswith("the archive"):
            yield f"{part.text!r} is from {part.source}"
        if part.kind == "action" and part.source == VISION_MODEL:
            yield f"The vision model sees {part.text!r}"


def unsure_check(people: Sequence[tuple[str | None, float]]) -> str:
    ranked = ", ".join(f"{name or 'nobody'} {probability:.0%}" for name, probability in people)
    return f"Unsure who is shown: {ranked}"


def note_check(note: str) -> str:
    return f"The photographer notes: {note}"


def likely_check(name: str, probability: float) -> str:
    return f"No witness names {name}, who is {probability:.0%} likely"
