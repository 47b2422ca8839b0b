"""Drafting with a run that finds subjects: rank them, write for the likeliest, check, mend and choose."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from pipeline.drafting.chooser import Chooser
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.mending import without_untraced
from pipeline.drafting.pool import Attempt, Candidate, Pool, varied
from pipeline.drafting.repair import endings, with_ending
from pipeline.drafting.text_decoder import Prompt, Written
from pipeline.labels import label_captions
from pipeline.runtime.hardware import Hardware
from pipeline.settings import Settings
from pipeline.subjects.people import named_in
from pipeline.subjects.ranker import NOBODY, STRANGER, Ranker, Ranking
from pipeline.writers.cache import SampleFeatures, story_and_shots
from pipeline.writers.photo_position import Focus
from warehouse.hashing import digest
from warehouse.items.labels import Mention
from warehouse.trained.runs import RunFolder

_SLOTS = 4  # captions written from one reading of the article
_AGAIN = 5  # a subject gets a second reading only if it is this many times as likely as one that has none
_REPAIRED = 4


def subjects_for(request: DraftRequest, ranking: Ranking, count: int) -> list[int]:
    """The options to write for, the likeliest first. A likely one may come more than once."""
    if who := request.facts.who:
        named = named_in(who, [Mention(0, len(who), "PERSON", who)], ranking.story.people)
        return [next(iter(named), STRANGER)] * count
    asked = "who" in request.asked
    if not asked and (request.template is not None or ranking.shows_no_one):
        return [NOBODY] * count
    options, chances, chosen = [*range(len(ranking.story.people)), NOBODY], ranking.chances[:STRANGER].copy(), []
    for _ in range(count):
        chosen.append(options[best := int(chances.argmax())])
        chances[best] /= _AGAIN
    return chosen


@dataclass(frozen=True)
class SubjectDrafter(Drafter):
    @cached_property
    def ranker(self) -> Ranker:
        return Ranker.load(RunFolder(self.run))

    @cached_property
    def chooser(self) -> Chooser:
        return Chooser.load(RunFolder(self.run))

    def rankings(self, text: str, photos: Iterable[SampleFeatures]) -> list[Ranking]:
        """For all the photos of one article."""
        story, shots = story_and_shots(text, photos)
        if "image" in self.decoding.zeroed:
            shots = [shot._replace(vector=None) for shot in shots]
        return self.ranker.rank(story, shots)

    def _decoded(
        self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest], count: int
    ) -> list[list[Draft]]:
        """A request that has no `ranking` is taken for its article's only photo."""
        results = []
        for pool in self.pools(features, requests, count):
            ranked, (_, plain) = pool.ranked(self.consensus, self.chooser), pool.samples[0]
            shared: dict[str, Any] = {"unchosen": plain.written.text}
            if not count:
                shared = {"confidence": math.exp(plain.written.mean_log_prob)}
            drafts = ranked if pool.request.tagged else varied(ranked)  # few of those will do
            results.append([dataclasses.replace(each.draft, alpha=each.origin.alpha, **shared) for each in drafts])
        return results

    def pools(self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest], count: int) -> list[Pool]:
        """Each photo's candidates. The first of its samples is the plain search's, for its likeliest subject."""
        pools = []
        for photo, request in zip(features, requests, strict=True):
            ranking = request.ranking or self.rankings(request.text, [photo])[0]
            pools.append(Pool(dataclasses.replace(request, ranking=ranking, style=self.style), ranking))
        each = max(1, math.ceil(count / _SLOTS))
        rows = [
            (pool, option, photo._replace(focus=Focus.on(option, pool.ranking)))
            for pool, photo in zip(pools, features, strict=True)
            for option in subjects_for(pool.request, pool.ranking, each)
        ]
        with torch.inference_mode(), self.hardware.autocast():
            prompt = self.decoder.prompt([photo for *_, photo in rows], [pool.request for pool, *_ in rows])
            alphas = prompt.alpha.tolist() if self.decoder.model.config.guided else [None] * len(rows)
            written = self._write(prompt, [(pool.request, option) for pool, option, _ in rows], each, count)
            for (pool, option, _), alpha, found in zip(rows, alphas, written, strict=True):
                for caption, greedy in found:
                    text = pool.tidied(caption.text) if count else caption.text
                    pool.samples.append((text, Attempt(caption, option, greedy, alpha)))
            for number, pool in enumerate(pools):
                added = self._add(pool, pool.samples)
                if count:
                    untraced = [pool.candidates.pop(each.draft.caption) for each in added if each.draft.untraced]
                    self._add(
                        pool,
                        [
                            (without_untraced(each.draft, self.style), each.origin._replace(cut=True))
                            for each in untraced
                        ],
                    )
                for component in ("where", "when"):
                    if count or component in pool.request.facts.supplied():
                        self._mend(prompt.only([number * each]), pool, component)
        return pools

    def _write(
        self, prompt: Prompt, rows: Sequence[tuple[DraftRequest, int]], each: int, count: int
    ) -> list[list[tuple[Written, bool]]]:
        """For each row, its captions, and whether each is a search's. A photo has `each` rows."""
        openings = [request.facts.who for request, _ in rows]
        if not count:
            return [[(found, True)] for found in self.decoder.search(prompt, openings)]
        options = [option for _, option in rows]
        firsts = [option not in options[at - at % each : at] for at, option in enumerate(options)]
        seeds = [digest(request.text, request.position, at % each) for at, (request, _) in enumerate(rows)]
        sampled = self.decoder.sample(prompt, openings, seeds, _SLOTS, greedy=firsts, texts=[r.text for r, _ in rows])
        if self.decoding.beam_size > 1:
            searched = self.decoder.search(prompt.only(range(0, len(rows), each)), openings[::each])
            for found, best in zip(sampled[::each], searched, strict=True):
                found[0] = best
        return [
            [(w, first and not slot) for slot, w in enumerate(found)]
            for found, first in zip(sampled, firsts, strict=True)
        ]

    def _add(self, pool: Pool, captions: Sequence[tuple[str, Attempt]]) -> list[Candidate]:
        new = {caption: origin for caption, origin in reversed(captions) if caption not in pool.candidates}
        labelled = zip(new.items(), label_captions(new, self.spacy_model), strict=True)
        return [pool.add(caption, labels, origin) for (caption, origin), labels in labelled]

    def _mend(self, prompt: Prompt, pool: Pool, component: str) -> None:
        """Add a when or where that was asked for to the best candidates that lack it."""
        if component not in pool.request.asked or not (phrases := endings(pool.request, component)):
            return
        best = pool.ranked(self.consensus, self.chooser)[:_REPAIRED]
        if lacking := [each for each in best if component in each.draft.unmet]:
            options = {with_ending(lacking[0].draft.caption, phrase): phrase for phrase in phrases}
            phrase = options[self.decoder.likeliest(prompt, list(options))]
            self._add(pool, [(with_ending(each.draft.caption, phrase), each.origin) for each in lacking])


def drafter_for(run: RunFolder, settings: Settings) -> Drafter:
    kind = SubjectDrafter if settings.decoder.finds_subject else Drafter
    return kind(run.path, settings.decoding, settings.labels.spacy_model, Hardware.of(settings.build))
