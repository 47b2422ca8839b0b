"""Ranking a photo's candidates: first by faithfulness to the facts, article and template, then by consensus."""

import dataclasses
import re
from itertools import pairwise

from pipeline.generate_captions.consensus import Consensus
from pipeline.generate_captions.draft import Draft, DraftRequest
from pipeline.generate_captions.trace import SUPPLIED, contains
from pipeline.support.metric_protocol import prepare

_UNASKED_PENALTY = 0.25  # for each component that the template did not ask for


def _repeats_itself(draft: Draft) -> bool:
    """Whether it doubles a word, or repeats a run of three words, two capitalised words or a person's name."""
    words = prepare(draft.caption).split()
    triples = [" ".join(triple).lower() for triple in zip(words, words[1:], words[2:], strict=False)]
    titles = [pair for pair in pairwise(words) if all(word[0].isupper() for word in pair)]
    people = [traced.text for traced in draft.traces if traced.label == "PERSON"]
    doubled = re.search(r"\b(\w+) \1\b", draft.caption, re.IGNORECASE)
    return bool(doubled) or any(len(set(found)) < len(found) for found in (triples, titles, people))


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
        unasked = len(set(draft.components) - request.asked) if request.template else 0
        return (
            -len(draft.unmet.keys() & request.facts.supplied().keys()),
            -len(draft.untraced),
            -_repeats_itself(draft),
            -len(draft.unmet),
            -_names_another(draft, request),
            (draft.confidence or 0) * _UNASKED_PENALTY**unasked,
        )

    return sorted(rated, key=sort_key, reverse=True)
