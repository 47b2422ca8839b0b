"""Ranking a photo's candidates: first by faithfulness to the facts, article and template, then by consensus."""

import dataclasses

from pipeline.drafting.doubts import repeats_itself
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.phrases import Consensus
from pipeline.drafting.trace import SUPPLIED, contains

_UNASKED_PENALTY = 0.25  # for each component that the template did not ask for


def _names_another(draft: Draft, request: DraftRequest) -> bool:
    """Whether the editor has said who is in the photo, and the draft names someone else too."""
    who = request.facts.who
    people = (traced for traced in draft.traces if traced.label == "PERSON" and traced.source != SUPPLIED)
    return who is not None and any(not contains(who, traced.text) for traced in people)


def rank(drafts: list[Draft], samples: list[str], request: DraftRequest, consensus: Consensus) -> list[Draft]:
    """Best first, each with its confidence: its agreement with the `samples`, halved for each untraced name."""
    agreement = consensus.agreement([draft.caption for draft in drafts], samples)
    rated = []
    for draft, row in zip(drafts, agreement, strict=True):
        # Leave out the closest sample, which is the draft itself or the one that it was repaired from.
        others = (row.sum() - row.max()) / max(1, len(row) - 1)
        rated.append(dataclasses.replace(draft, confidence=min(1.0, float(others)) / 2 ** len(draft.untraced)))

    def sort_key(draft: Draft) -> tuple[float, ...]:
        repeats = repeats_itself(draft.caption, draft.names)
        return steered(draft, request, draft.confidence or 0, -len(draft.untraced), -repeats)

    return sorted(rated, key=sort_key, reverse=True)


def steered(draft: Draft, request: DraftRequest, score: float, *soundness: int) -> tuple[float, ...]:
    """A key by which the greater draft is the better. The editor's facts come first, and the `score` last."""
    unasked = len(set(draft.components) - request.asked) if request.template else 0
    return (
        -len(draft.unmet.keys() & request.facts.supplied().keys()),
        *soundness,
        -len(draft.unmet),
        -_names_another(draft, request),
        score * _UNASKED_PENALTY**unasked,
    )


def within_length(drafts: list[Draft], limit: int) -> list[Draft]:
    """Put first the best that has at most `limit` characters and is as sound as the first. Flag those over it."""
    if not limit:
        return drafts
    best = drafts[0]
    fits = (each for each in drafts if len(each.caption) <= limit and each.unmet.keys() <= best.unmet.keys())
    first = next((each for each in fits if len(each.untraced) <= len(best.untraced) and each.names == best.names), best)
    return [
        dataclasses.replace(
            each, checks=[*each.checks, *[f"It is over {limit} characters"] * (len(each.caption) > limit)]
        )
        for each in (first, *(each for each in drafts if each is not first))
    ]
