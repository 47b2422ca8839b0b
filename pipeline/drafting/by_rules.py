"""Drafting with no trained run: from the photo's tags, the ranked people and the passages that are like the photo."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import softmax

from pipeline.drafting.doubts import is_cut_off
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.introductions import Subject, introduced
from pipeline.drafting.rank import within_length
from pipeline.drafting.sentences import PICTURED, sentences, setting_in
from pipeline.drafting.tagged import by_rule, checked, with_doubts
from pipeline.features.passages import SCENE_TEXTS, SCENES
from pipeline.subjects.clues import SHARPNESS, Shot, Story
from pipeline.subjects.people import find_people
from pipeline.subjects.ranker import NOBODY, Ranker, Ranking
from warehouse.items.features import PassageFeatures

_LISTED = 3
# Set by judgement, since there is no archive to learn from. docs/results.md has their scores.
_WEIGHTS = {
    "mentions": 0.5,
    "order": -0.3,
    "titled": 0.3,
    "one word": -1.5,
    "rivals": -0.5,
    "mean passage": 0.3,
    "likeness among people": 0.2,
    "likeness among photos": 0.3,
    "pronouns": 1.5,
    "nobody: always": 0.5,
    "nobody: man": -1.5,
    "nobody: woman": -1.5,
    "nobody: crowd": 1.0,
    "nobody: place": 1.5,
    "nobody: thing": 1.5,
    "nobody: graphic": 1.5,
    "stranger: always": -0.5,
}
_CLAIMED = (0.0, -1.0, -1.0)  # the weight, in each round, of another photo's having taken the person
# What a photo's likeliest scenes let a caption say, for one person and for several.
_ACTIONS = {
    "speaking": ("speaks", "speak"),
    "talking": ("talks", "talk"),
    "posing": ("poses for a photo", "pose for a photo"),
    "at work": ("works", "work"),
    "sitting": ("sits", "sit"),
    "standing": ("stands", "stand"),
    "meeting": ("attends a meeting", "attend a meeting"),
    "protest": ("joins a protest", "protest"),
}
_SURE_SCENE = 0.5
_SENTENCE_WORDS = range(6, 36)
_NOT_A_CAPTION = re.compile(
    r"[“”\"?]|\b(?:I|[Ww]e|[Oo]ur|[Yy]ou|said|says)\b|^(?:He|She|It|They|This|That|These|But|And|So)\b"
)


def rank_by_rules(
    request: DraftRequest,
    passages: PassageFeatures | None,
    vectors: Sequence[np.ndarray | None],
    scenes: np.ndarray | None,
) -> list[Ranking]:
    """For all the photos of the request's article. Their positions are not used."""
    people = find_people(request.text, request.labels)
    story = Story(
        request.text, request.labels, request.position.has_headline, people, np.zeros((len(people), 1)), passages
    )
    weights = np.array([[*_WEIGHTS.values(), claimed] for claimed in _CLAIMED])
    ranker = Ranker(
        list(_WEIGHTS), weights, np.zeros((1, 2)), scenes, None if scenes is None else np.zeros(scenes.shape[1])
    )
    return ranker.rank(story, [Shot(None, vector) for vector in vectors])


def _scene(vector: np.ndarray | None, scenes: np.ndarray | None) -> tuple[tuple[str, str], Subject]:
    """What the photo's people are doing, and what to call its subject if it has no name."""
    if vector is None or scenes is None:
        return PICTURED, Subject("[name]")
    shares = dict(zip(SCENE_TEXTS, softmax(SHARPNESS * scenes @ vector), strict=True))
    actions = {verbs: sum(x for text, x in shares.items() if word in text) for word, verbs in _ACTIONS.items()}
    verbs = next((verbs for verbs, share in actions.items() if share > _SURE_SCENE), PICTURED)
    group = max(SCENES, key=lambda name: sum(shares[text] for text in SCENES[name]))
    if group in ("place", "thing", "graphic"):
        text = max(SCENES[group], key=shares.__getitem__)
        return PICTURED, Subject(text.capitalize())
    if group in ("man", "woman"):
        return verbs, Subject("[name]")
    return (PICTURED[0], "gather") if verbs == PICTURED and group == "crowd" else verbs, Subject("People", True)


def _like_sentences(request: DraftRequest, ranking: Ranking) -> Iterator[str]:
    """Those of the passages most like the photo that can stand alone, and name nobody."""
    names = [start for person in ranking.story.people for start, _ in person.mentions]
    for first, last in ranking.passages[:_LISTED]:
        for start, end in request.labels.sentences:
            if first <= start < last and not any(start <= at < end for at in names):
                text = request.text[start:end]
                if len(text.split()) in _SENTENCE_WORDS and text.endswith(".") and text[0].isupper():
                    yield from [] if _NOT_A_CAPTION.search(text) or is_cut_off(text) else [text]


def drafts_by_rules(
    request: DraftRequest, vector: np.ndarray | None, scenes: np.ndarray | None, spacy_model: str
) -> list[Draft]:
    """The best first. A draft's confidence is the chance of its subject. The request must have its `ranking`."""
    ranking, (verbs, unnamed) = request.ranking, _scene(vector, scenes)
    assert ranking is not None
    if request.tagged:
        drafts = [dataclasses.replace(each, confidence=1.0) for each in by_rule(request, verbs, spacy_model)]
        return within_length(with_doubts(drafts, request), request.style.max_caption_characters)

    people, likeliest = ranking.story.people, ranking.likeliest(_LISTED)
    options = [int(at) for at in np.argsort(-ranking.chances[: len(people)])[:_LISTED] if not ranking.shows_no_one]
    shows_someone = bool(options) and ranking.chances[: len(people)].sum() > ranking.chances[NOBODY]
    options.insert(len(options) * shows_someone, NOBODY)
    setting, drafts = setting_in(request, ranking.passages), []
    unsure = ", ".join(f"{name or 'nobody'} {chance:.0%}" for name, chance in likeliest)
    for option in options:
        if option == NOBODY:
            captions = [next(sentences(request, unnamed, verbs, setting)), *list(_like_sentences(request, ranking))[:2]]
        else:
            words = introduced(people[option].name, request.text, request.labels)
            captions = [next(sentences(request, Subject(words[0].upper() + words[1:]), verbs, setting))]
        for draft in checked(request, captions, spacy_model):
            checks = [] if ranking.shows_no_one or not people else [f"Unsure who is shown: {unsure}"]
            if draft.caption in request.text:
                checks.append("It is the article's sentence, and may not describe the photo")
            elif setting and setting in draft.caption and not request.facts.where:
                checks.append(f"{setting!r} is a guess from the article")
            chance = float(ranking.chances[option])
            drafts.append(
                dataclasses.replace(draft, checks=[*checks, *draft.checks], confidence=chance, people=likeliest)
            )
    return within_length(drafts, request.style.max_caption_characters)
