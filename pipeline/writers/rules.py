"""The writer that needs no training. It fills a news caption's slots: who does what, at which event, where and when.

Every slot has a witness or stays a blank, so nothing here guesses.
"""

import re
from collections.abc import Iterator, Sequence

from pipeline.subjects.evidence import NOTE
from pipeline.subjects.people import Story
from pipeline.subjects.scene import GRAPHIC, GROUP, PAIR, PICTURED, Action
from pipeline.writers.brief import STORY, VISION_MODEL, Brief, Part, Written, joined
from warehouse.items.labels import CaptionLabels, Mention

_USUAL_LIMIT = 300  # characters, where the house style sets none
_BLANKS = {"where": Part("in [place]", "where"), "when": Part("on [date]", "when")}
_SPACE = Part(" ")
_LABEL_OF_KIND = {"who": "PERSON", "event": "EVENT", "where": "GPE", "when": "DATE"}
_AFTER_PREPOSITION = re.compile(r"\b(?![a-z]|From left)\w.*")  # the "Fen, Ohio" of "in Fen, Ohio"


class RulesWriter:
    follows_subject = True

    def write(self, briefs: Sequence[Brief], count: int) -> list[list[Written]]:
        captions = [_caption(brief) for brief in briefs]
        return [[Written(joined(parts), tuple(parts))] for parts in captions]


def _caption(brief: Brief) -> list[Part]:
    parts = _first_sentence(brief)
    if brief.for_editor and (brief.allows("context") or brief.allows("misc")):
        room = (brief.max_characters or _USUAL_LIMIT) - len(joined([*parts, _SPACE]))
        if sentence := next((sentence for sentence in brief.context if len(sentence) <= room), None):
            parts += [_SPACE, Part(sentence, "context", STORY, sentence)]
    return parts


def _first_sentence(brief: Brief) -> list[Part]:
    scene, subject = brief.scene, brief.subject
    if subject.parts:
        parts, is_plural = list(subject.parts), subject.is_plural
    elif scene.subject:
        parts, is_plural = [Part(scene.subject, "who", VISION_MODEL)], scene.is_plural
    else:
        parts, is_plural = [Part("[subject]" if brief.for_editor else "The scene", "who")], False

    # A chart or a document needs no verb, place or date, unless it was photographed somewhere.
    is_graphic = scene.subject_kind == GRAPHIC and not subject.parts and not brief.facts
    if brief.allows("context") and not is_graphic:
        action, source = _action(brief)
        parts += [_SPACE, Part(action.plural if is_plural else action.singular, "action", source)]
    phrases = dict(brief.facts)
    if brief.for_editor and not is_graphic:
        phrases = {kind: blank for kind, blank in _BLANKS.items() if brief.allows(kind)} | phrases
    return with_phrases(parts, [phrases[kind] for kind in ("event", "where", "when") if kind in phrases])


def _action(brief: Brief) -> tuple[Action, str]:
    """Return what the subject does, and who says so. What one person does may not be true of two, nor the reverse."""
    scene, subject = brief.scene, brief.subject
    if brief.noted_action:
        return brief.noted_action, NOTE
    if not subject.parts:
        action = scene.action
    elif subject.is_plural:
        action = scene.action if scene.subject_kind in (PAIR, GROUP) else None
    elif scene.shows_one_person:
        action = scene.action or scene.main_persons_action
    elif scene.shows_no_one:
        action = None
    elif scene.action and _suits_one(scene.action):
        action = scene.action  # What they all do is true of this one, who may not be the photo's main person.
    else:
        action = scene.main_persons_action
    return (action, VISION_MODEL) if action else (PICTURED, "")


def _suits_one(action: Action) -> bool:
    return not any(words in action.singular for words in ("each other", "together", "in a row", "in a circle"))


def with_phrases(opening: Sequence[Part], phrases: Sequence[Part]) -> list[Part]:
    """Finish a sentence. A phrase with a comma inside, such as "in Tulsa, Okla.", needs one after it too."""
    parts = list(opening)
    separator = _SPACE
    for phrase in phrases:
        parts += [separator, phrase]
        separator = Part(", ") if "," in phrase.text else _SPACE
    if parts[-1].text == ",":
        parts.pop()
    if not parts[-1].text.endswith((".", "!", "?")):
        parts.append(Part("."))
    return parts


def labels_of(parts: Sequence[Part], story: Story) -> CaptionLabels:
    """Label a caption that the rules wrote. Its parts say what they are, which is quicker and surer than spaCy."""
    mentions = []
    offset = 0
    for part in parts:
        for label, words in _entities_in(part, story):
            start = offset + part.text.index(words)
            mentions.append(Mention(start, start + len(words), label, words))
        offset += len(part.text)
    has_verb = any(part.kind in ("action", "context") for part in parts)
    return CaptionLabels(sorted(set(mentions)), ["VERB"] if has_verb else [], entity_words=0)


def _entities_in(part: Part, story: Story) -> Iterator[tuple[str, str]]:
    """Yield the label and the words of each mention in a part."""
    if part.sentence:
        start = story.text.index(part.sentence)
        for mention in story.labels.mentions:
            if start <= mention.start < start + len(part.sentence) and mention.text in part.text:
                yield mention.label, mention.text
    elif part.kind in _LABEL_OF_KIND and part.source not in ("", VISION_MODEL):
        yield from ((_LABEL_OF_KIND[part.kind], words) for words in _AFTER_PREPOSITION.findall(part.text))
