"""One photo's candidates, when each was written for a subject: what to check in each, and what speaks for it."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipeline.drafting.chooser import Chooser, Signs
from pipeline.drafting.doubts import BLANK, borrowed_titles, is_cut_off, joined_names, repeats_itself, where_standing
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.mending import with_date, with_full_names
from pipeline.drafting.phrases import Consensus, ngrams
from pipeline.drafting.rank import steered
from pipeline.drafting.repair import without_trailing_comma
from pipeline.drafting.text_decoder import Written
from pipeline.drafting.trace import DATED, UNTRACED
from pipeline.metric_protocol import prepare
from pipeline.subjects.people import named_in
from pipeline.subjects.ranker import NOBODY, STRANGER, Ranking
from warehouse.items.labels import CaptionLabels

_SURE = 0.6  # the chance of its subject below which a draft says that it is unsure
_LISTED = 3
_LONGEST_ECHO = 6  # words
_LISTED_TWICE = re.compile(r"\b([A-Z]\w+)(?:, | and |, and )\1\b(?! [A-Z])")
_SENTENCE_END = re.compile(r"(?<=[a-z\d]{4}[.!?]) (?=[A-Z])")
_ALIKE = 0.6  # share of words in common at which two drafts of one subject say the same


class Attempt(NamedTuple):
    """A caption as the decoder wrote it."""

    written: Written
    option: int  # the subject that it was written for, as an index of the ranking's chances
    greedy: bool
    alpha: list[float] | None
    cut: bool = False  # whether untraced words were taken out of it, which may leave it lame


class Candidate(NamedTuple):
    draft: Draft
    origin: Attempt  # what it is, or was mended from
    named: list[int]  # the article's people in it, in order
    faults: tuple[bool, ...]  # the gravest first

    @property
    def subject(self) -> int:
        return self.named[0] if self.named else STRANGER if self.draft.names else NOBODY


def _is_garbled(draft: Draft) -> bool:
    """A sound caption may give a town twice, once in a team's name, and its second sentence may echo the first."""
    text = draft.caption
    for each in reversed(draft.traces):
        text = f"{text[: each.start]}place{each.start}{text[each.end :]}" if each.label == "GPE" else text
    sentences = _SENTENCE_END.split(text)
    names = ([name for name in set(draft.names) if " " in name for _ in range(each.count(name))] for each in sentences)
    echoes = max(ngrams(prepare(text).lower().split(), _LONGEST_ECHO + 1).values(), default=0) > 1
    return (
        is_cut_off(draft.caption)
        or echoes
        or bool(_LISTED_TWICE.search(text))
        or any(map(repeats_itself, sentences, names))
    )


@dataclass
class Pool:
    request: DraftRequest
    ranking: Ranking
    samples: list[tuple[str, Attempt]] = field(default_factory=list)  # each with its caption, `tidied`
    candidates: dict[str, Candidate] = field(default_factory=dict)

    def tidied(self, caption: str) -> str:
        caption = with_date(without_trailing_comma(caption), self.request)
        return caption if self.request.facts.who else with_full_names(caption, self.ranking.story.people)

    def add(self, caption: str, labels: CaptionLabels, origin: Attempt) -> Candidate:
        draft, story = self.request.check(caption, labels), self.ranking.story
        named, who = named_in(caption, labels.mentions, story.people), self.request.facts.who or ""
        wrong = [f"{name!r} joins two people's names" for name in joined_names(caption, story) if name not in who]
        for title, given_to, owner in borrowed_titles(caption, named, story):
            wrong += [] if title in who else [f"The article gives {title!r} to {owner}, not to {given_to}"]
        broken = not origin.written.finished or _is_garbled(draft)
        unseen = bool(named) and self.ranking.shows_no_one and "who" not in self.request.asked
        candidate = Candidate(draft, origin, list(named), (broken, bool(draft.untraced), bool(wrong), unseen))
        checks = [*self._unsure(candidate), *wrong, *self._unsupported(draft), *["It may be garbled"] * broken]
        draft = dataclasses.replace(draft, checks=checks, people=self.ranking.likeliest(_LISTED))
        self.candidates[caption] = candidate = candidate._replace(draft=draft)
        return candidate

    def _unsure(self, candidate: Candidate) -> Iterator[str]:
        chance = self.ranking.chances[candidate.named or [NOBODY, STRANGER]].sum()
        if chance < _SURE and not self.request.facts.who:
            ranked = (f"{name or 'nobody'} {chance:.0%}" for name, chance in self.ranking.likeliest(_LISTED))
            yield f"Unsure who is shown: {', '.join(ranked)}"

    def _unsupported(self, draft: Draft) -> Iterator[str]:
        for words in dict.fromkeys(where_standing(draft.caption)):
            if words not in (self.request.facts.who or ""):
                yield f"Nothing shows who stands where: {words!r}"
        yield from (
            f"{each.text!r} is worked out from a date of the photo or the article"
            for each in draft.traces
            if each.source == DATED
        )
        yield from (f"Fill in {blank}" for blank in dict.fromkeys(BLANK.findall(draft.caption)))

    def signs(self, consensus: Consensus) -> list[Signs]:
        """For each of `candidates`."""
        candidates, chances = list(self.candidates.values()), self.ranking.chances
        agreement = consensus.agreement(list(self.candidates), [caption for caption, _ in self.samples])
        options = np.array([sample.option for _, sample in self.samples])
        found = []
        for candidate, row in zip(candidates, agreement, strict=True):
            # Each subject's samples share its chance. The candidate's own sample is left out.
            others = np.array([sample.written is not candidate.origin.written for _, sample in self.samples])
            counts = Counter(options[others].tolist())
            shares = others / np.array([max(1, counts[option]) for option in options.tolist()])
            expected = 10 * float(row @ (shares * chances[options]))  # CIDEr-D is 10 for a caption itself
            draft, written = candidate.draft, candidate.origin.written
            person, chance = candidate.subject != NOBODY, float(chances[candidate.subject])
            found.append(
                {
                    "always": 1.0,
                    "agreement": math.sqrt(expected) / 2,
                    "own agreement": math.sqrt(float(row @ (shares * (options == candidate.origin.option)))),
                    "person": float(person),
                    "chance of person": chance * person,
                    "chance of nobody": chance * (not person),
                    "wrong name": person * (1 - float(chances[candidate.named].sum())),
                    "more people": math.log(max(1, len(candidate.named))),
                    "log-probability": written.mean_log_prob + 1,
                    "greedy": float(candidate.origin.greedy),
                    "length": math.log((1 + len(draft.caption.split())) / 12),
                    "names": math.log1p(sum(each.source != UNTRACED for each in draft.traces)),
                    "cut": float(candidate.origin.cut),
                    "blanks": float(len(BLANK.findall(draft.caption))),
                }
            )
        return found

    def ranked(self, consensus: Consensus, chooser: Chooser) -> list[Candidate]:
        """Best first, each with its confidence."""
        signs, rated = self.signs(consensus), []
        scores = zip(self.candidates.values(), chooser.merits(signs), chooser.confidences(signs).tolist(), strict=True)
        for candidate, merit, confidence in scores:
            key = steered(candidate.draft, self.request, math.exp(merit), *(-fault for fault in candidate.faults))
            rated.append((key, candidate._replace(draft=dataclasses.replace(candidate.draft, confidence=confidence))))
        return [candidate for _, candidate in sorted(rated, key=lambda pair: pair[0], reverse=True)]


def varied(ranked: list[Candidate]) -> list[Candidate]:
    """The best; then the best for each other subject; then those that say something else. None is broken."""
    kept, words = ranked[:1], {id(each): set(prepare(each.draft.caption).lower().split()) for each in ranked}
    sound = [each for each in ranked[1:] if not each.faults[0]]
    for candidate in sound:
        if all(candidate.subject != each.subject for each in kept):
            kept.append(candidate)
    for candidate in sound:
        own, rivals = words[id(candidate)], (words[id(each)] for each in kept if each.subject == candidate.subject)
        if all(len(own & theirs) < _ALIKE * min(len(own), len(theirs)) for theirs in rivals):
            kept.append(candidate)
    return kept
