"""Reads who or what is shown, and what they are doing, out of the vision model's sentences or a photographer's note."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.features.descriptions import Description
from pipeline.subjects.parsing import NOUNS, Doc, Token, children, parse

MAN, WOMAN, PERSON, PAIR, GROUP, THING, GRAPHIC = "man", "woman", "person", "pair", "group", "thing", "graphic"
_ONE_PERSON = (MAN, WOMAN, PERSON)
_KINDS = {
    MAN: "man boy male gentleman guy businessman policeman",
    WOMAN: "woman girl female lady businesswoman",
    PERSON: """person child baby toddler teenager student teacher worker officer player soldier firefighter doctor nurse
        scientist researcher chef farmer musician singer speaker priest artist adult kid individual dancer athlete""",
    PAIR: "couple pair",
    GROUP: "group crowd audience family team band choir people",
    GRAPHIC: """map chart graph diagram illustration drawing logo document screenshot poster flyer infographic cartoon
        sketch rendering model page letter release graphic micrograph image microscope plot""",
}
_KIND_OF_NOUN = {noun: kind for kind, nouns in _KINDS.items() for noun in nouns.split()}
# What follows these is mostly about looks, and is where a small model goes wrong most often.
_ENDS_ACTION = ("with", ",", "while", "as", "wearing", "-", ";", ".")
# What may follow "looks" and tell nothing, as in "looks to the right".
_ONLY_A_GAZE = re.compile(r"$|(?:up|down|off|away|forward|ahead|to the|(?:at|into) the camera)\b")
_NOT_ACTIONS = ("wear", "dress", "have", "show", "see", "picture", "photograph", "do", "use", "check")


class Action(NamedTuple):
    """A verb phrase in a caption's present tense."""

    singular: str  # such as "speaks at a podium"
    plural: str
    verb: str  # its lemma


PICTURED = Action("is pictured", "are pictured", "picture")


class Scene(NamedTuple):
    subject_kind: str | None = None  # one of the kinds above, or None if the photo has no description
    subject: str = ""  # such as "A group of people"
    is_plural: bool = False
    action: Action | None = None  # of that subject
    main_persons_action: Action | None = None  # from the vision model's second sentence

    @property
    def shows_one_person(self) -> bool:
        return self.subject_kind in _ONE_PERSON

    @property
    def shows_no_one(self) -> bool:
        return self.subject_kind in (THING, GRAPHIC)


def _third_person(lemma: str) -> str:
    if lemma.endswith(("s", "sh", "ch", "x", "z", "o")):
        return f"{lemma}es"
    if lemma.endswith("y") and lemma[-2] not in "aeiou":
        return f"{lemma[:-1]}ies"
    return f"{lemma}s"


def _lemma(verb: Token) -> str:
    """Return a verb's lemma. spaCy gives "rid" for "riding", although that would double its consonant."""
    if verb.lower_ == f"{verb.lemma_}ing" and re.fullmatch("[^aeiou]+[aeiou][^aeiouwxy]", verb.lemma_):
        return f"{verb.lemma_}e"
    return str(verb.lemma_)


def _action_of(verb: Token) -> Action | None:
    """Return the verb with what follows it, as far as that is about the action and would be true of any name."""
    lemma = _lemma(verb)
    if lemma in _NOT_ACTIONS or any(word.lemma_ == "have" for word in children(verb, "aux")):
        return None
    doc = verb.doc
    end = verb.i + 1
    while end < len(doc):
        token = doc[end]
        starts_clause = token.pos_ == "VERB" and token.dep_ in ("conj", "advcl", "acl", "relcl")
        is_hyphen = token.text == "-" and not token.whitespace_
        is_gendered = token.lower_ in ("his", "her", "him", "their", "them", "himself", "herself")
        if (token.lower_ in _ENDS_ACTION and not is_hyphen) or starts_clause or is_gendered:
            break
        end += 1
    while end > verb.i + 1 and doc[end - 1].pos_ not in NOUNS and doc[end - 1].dep_ not in ("prt", "pobj", "advmod"):
        end -= 1
    if doc[end - 2 : end].text == "in front":
        end -= 2
    if any(thing.i >= end for thing in children(verb, "dobj")):  # "is holding her" would become "holds"
        return None
    rest = doc[verb.i + 1 : end].text
    if (lemma == "be" and not rest) or (lemma == "look" and _ONLY_A_GAZE.match(rest)):
        return None
    if verb.tag_ == "VBN":
        singular, plural = f"is {verb.lower_}", f"are {verb.lower_}"
    else:
        singular, plural = ("is", "are") if lemma == "be" else (_third_person(lemma), lemma)
    return Action(f"{singular} {rest}".strip(), f"{plural} {rest}".strip(), lemma)


def _subject_and_verb(doc: Doc) -> tuple[Token, Token | None]:
    """Return a description's subject and its verb, if any. It may lack an "is", as "A woman smiling" does."""
    root = doc[:].root
    first_noun = next((token for token in doc if token.pos_ in NOUNS and token.dep_ != "compound"), root)
    if _KIND_OF_NOUN.get(first_noun.lemma_) in _ONE_PERSON:
        verbs = [token for token in doc[first_noun.i :] if token.pos_ == "VERB" and token.dep_ != "amod"]
        deeds = [verb for verb in verbs if verb.lemma_ not in _NOT_ACTIONS and verb.tag_ != "VBN"]
        copula = root if root.pos_ == "AUX" else None
        return first_noun, copula or next(iter(deeds), None)
    if subjects := children(root, "nsubj", "nsubjpass"):
        return subjects[0], root
    for token in doc:
        if token.lower_ == "with":  # what follows is about something else
            break
        if token.tag_ == "VBG" and token.dep_ not in ("amod", "compound"):
            return first_noun, token
    return first_noun, None


def _people_in(words: Doc) -> list[Token]:
    return [token for token in words if _KIND_OF_NOUN.get(token.lemma_) in _ONE_PERSON]


def _kind_of(noun: Token, words: Doc) -> str:
    """Return the kind of a subject, given its main noun and its words. "A group of" goes by what follows it."""
    nouns = [token.lemma_ for token in words if token.pos_ in NOUNS]
    if noun.lemma_ in ("group", "couple", "pair", "crowd", "bunch", "line", "row") and "of" in words.text.split():
        is_of_people = any(_KIND_OF_NOUN.get(lemma) not in (None, GRAPHIC) for lemma in nouns[1:])
        return GROUP if is_of_people else THING
    if noun.lemma_ in ("photo", "portrait", "picture", "photograph", "headshot", "up") and len(nouns) > 1:  # "close up"
        return _KIND_OF_NOUN.get(nouns[-1], THING)
    kind = _KIND_OF_NOUN.get(noun.lemma_, THING)
    people = _people_in(words)
    if kind in _ONE_PERSON and len(people) > 1 and "and" in words.text.split():
        return PAIR if len(people) == 2 and people[1].tag_ == "NN" else GROUP
    return kind


def read_scene(description: Description | None, spacy_model: str) -> Scene:
    if description is None or not description.scene:
        return Scene()
    scene, main_person = parse([description.scene, description.action or "The person is."], spacy_model)
    noun, verb = _subject_and_verb(scene)
    words = scene[: verb.i] if verb and verb.i > noun.i else scene[:-1]
    while words[-1].pos_ == "AUX" or words[-1].is_punct:
        words = words[:-1]
    kind = _kind_of(noun, words)
    if kind in _ONE_PERSON:
        subject = scene[: noun.i + 1].text
    elif kind == PAIR and _people_in(words):
        subject = " and ".join(scene[token.left_edge.i : token.i + 1].text for token in _people_in(words))
    elif kind == GRAPHIC:
        subject = words.text
    else:
        subject = words.text.partition(" with ")[0]
    # A second noun counts only if it is in the subject, and not in a phrase that was cut off.
    has_second_noun = any(other.idx < len(subject) for other in children(noun, "conj"))
    is_plural = kind == PAIR or (kind == GROUP and " of " in subject) or has_second_noun
    action = _action_of(verb) if verb else None
    persons_action = _action_of(main_person[:].root) if main_person[:].root.pos_ == "VERB" else None
    return Scene(kind, subject, is_plural, action, persons_action)


def action_in_note(note: str, names: Sequence[str], spacy_model: str) -> Action | None:
    """Read "lobby" from "teachers lobbying, hallway", and "is pictured with sign" from "serna w/ sign".

    Only a note's first action is taken, since what follows may be meant for the desk alone.
    """
    (doc,) = parse([note.replace("w/ ", "with ").replace("w/", "with ")], spacy_model)
    for token in doc:
        is_after_name = token.i > 0 and any(token.nbor(-1).lower_ in name.lower().split() for name in names)
        if token.lower_ == "with" and is_after_name:
            things = doc[token.i : token.right_edge.i + 1].text.partition(",")[0]
            return Action(f"is pictured {things}", f"are pictured {things}", "picture") if things.islower() else None
        is_participle = token.tag_ == "VBG" and token.dep_ not in ("amod", "compound")
        if token.is_lower and (is_participle or (is_after_name and token.pos_ == "VERB")):
            return _action_of(token)
    return None
