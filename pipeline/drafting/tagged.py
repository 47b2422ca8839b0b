"""Drafts for a photo whose people are tagged: each names all of them and nobody else, in a whole sentence."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from pipeline.drafting.doubts import BLANK, is_cut_off, repeats_itself
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.introductions import doubts_of, subject_of
from pipeline.drafting.sentences import PICTURED, sentences, setting_in
from pipeline.drafting.trace import contains
from pipeline.labels import label_captions, load_spacy
from pipeline.subjects.people import find_people, name_words, named_in
from warehouse.items.labels import COMPONENTS
from warehouse.items.photos import People

_VERBS = {False: ("VBZ", "VBD", "MD"), True: ("VBP", "VBD", "MD")}  # by whether the subject is plural


def with_people(request: DraftRequest, people: People | None) -> DraftRequest:
    """They count as supplied, unless the editor has said who it is, or the template has no who."""
    if not people or request.facts.who or (request.template and not request.template[COMPONENTS.index("who")]):
        return request
    who = subject_of(people, request.text, request.labels).words
    return dataclasses.replace(request, tagged=people, facts=request.facts._replace(who=who))


def names_just(people: People, draft: Draft, request: DraftRequest) -> bool:
    caption = draft.caption
    if not all(contains(caption, name) for name in people.names):
        return False
    own = {word for name in people.names for word in name_words(name)}
    cast = find_people(request.text, request.labels)
    others = [*draft.names, *(caption[slice(*span)] for span in named_in(caption, (), cast).values())]
    return all(own.issuperset(name_words(name)[-1:]) for name in others) and not any(
        each.words[-1] not in own and contains(caption, each.name) for each in cast if len(each.words) > 1
    )


def _goes_on_with_verb(caption: str, who: str, plural: bool, spacy_model: str) -> bool:
    if not caption.startswith(f"{who} "):
        return False
    tokens = (each for each in load_spacy(spacy_model)(caption) if each.idx > len(who))
    verb = next(dropwhile(lambda each: each.pos_ == "ADV", tokens), None)
    return bool(verb and verb.tag_ in _VERBS[plural] and verb.text != ("was" if plural else "were") and verb.is_lower)


def checked(request: DraftRequest, captions: Sequence[str], spacy_model: str) -> Iterator[Draft]:
    """Captions that no decoder wrote, as drafts."""
    for caption, labels in zip(captions, label_captions(captions, spacy_model), strict=True):
        blanks = [f"Fill in {blank}" for blank in dict.fromkeys(BLANK.findall(caption))]
        yield dataclasses.replace(request.check(caption, labels), checks=blanks)


def by_rule(request: DraftRequest, verbs: tuple[str, str], spacy_model: str) -> list[Draft]:
    """With their titles and the article's setting, or if those bring in another name, without."""
    people = request.tagged
    assert people
    setting = setting_in(request, request.ranking.passages if request.ranking else ())
    found = []
    for titled in (True, False):
        subject = subject_of(people, request.text, request.labels, titled=titled)
        own = dataclasses.replace(request, facts=request.facts._replace(who=subject.words))
        for draft in checked(own, list(sentences(own, subject, verbs, setting)), spacy_model):
            guessed = [f"{setting!r} is a guess from the article"] * bool(setting and setting in draft.caption)
            found.append(dataclasses.replace(draft, checks=[*draft.checks, *guessed * (not request.facts.where)]))
    found = list({draft.caption: draft for draft in found}.values())
    return [draft for draft in found if names_just(people, draft, request)] or found[-1:]


def with_doubts(drafts: Sequence[Draft], request: DraftRequest) -> list[Draft]:
    doubts = list(doubts_of(request.tagged, request.text, request.labels)) if request.tagged else []
    return [dataclasses.replace(draft, checks=[*doubts, *draft.checks]) for draft in drafts]


def for_tagged(drafts: Sequence[Draft], request: DraftRequest, spacy_model: str) -> list[Draft]:
    """Those of a decoder's drafts that will do, then those by rule."""
    people, who = request.tagged, request.facts.who
    assert people and who

    def is_sound(draft: Draft) -> bool:
        rest = draft.caption.removeprefix(who)
        is_broken = is_cut_off(draft.caption) or repeats_itself(rest, ()) or len(rest.split()) < 2
        is_repeated = any(contains(rest, name) for name in people.names)
        return not (is_broken or is_repeated or draft.untraced or draft.unmet.keys() & request.facts.supplied().keys())

    kept = [
        draft
        for draft in drafts
        if is_sound(draft)
        and names_just(people, draft, request)
        and _goes_on_with_verb(draft.caption, who, len(people.names) > 1, spacy_model)
    ]
    shared = {name: getattr(drafts[0], name) for name in ("confidence", "alpha", "unchosen", "people")}
    plain = [dataclasses.replace(each, **shared) for each in by_rule(request, PICTURED, spacy_model)]
    return with_doubts([*kept, *plain], request)
