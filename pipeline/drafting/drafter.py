"""Drafting: search; then, if asked, sample candidates, check them, add what is missing and choose."""

import dataclasses
import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.phrases import Consensus
from pipeline.drafting.rank import rank, within_length
from pipeline.drafting.repair import endings, opening, with_ending, without_trailing_comma
from pipeline.drafting.tagged import for_tagged
from pipeline.drafting.text_decoder import Prompt, TextDecoder
from pipeline.drafting.trace import occurrences
from pipeline.labels import label_captions, spacy_version
from pipeline.runtime.hardware import Hardware
from pipeline.settings.drafting import DecodingSettings
from pipeline.writers.cache import SampleFeatures
from warehouse.hashing import digest
from warehouse.tables.schemas import RUNS
from warehouse.trained.runs import PHRASES, RunFolder

log = logging.getLogger(__name__)
_REPAIRED = 4  # how many of the best candidates are repaired when none has all that was asked for


class _Candidates(NamedTuple):
    """One photo's candidates."""

    request: DraftRequest
    samples: list[str]
    drafts: dict[str, Draft]


@dataclass(frozen=True)
class Drafter:
    run: Path
    decoding: DecodingSettings
    spacy_model: str
    hardware: Hardware

    @cached_property
    def decoder(self) -> TextDecoder:
        (row,) = RUNS.read(self.run)
        if (trained := json.loads(row.versions)["spacy_model"]) != (installed := spacy_version(self.spacy_model)):
            log.warning("%s was trained with %s and runs with %s, so drafts may differ", row.run, trained, installed)
        return TextDecoder(RunFolder(self.run), self.decoding, self.hardware)

    @cached_property
    def consensus(self) -> Consensus:
        return Consensus(PHRASES.read(self.run))

    @cached_property
    def style(self) -> HouseStyle:
        return HouseStyle.load(RunFolder(self.run)).under(self.decoding)

    def draft(
        self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest], candidates: int | None = None
    ) -> list[list[Draft]]:
        """Each photo's distinct drafts, best first."""
        count = self.decoding.candidates if candidates is None else candidates
        results = []
        for request, drafts in zip(requests, self._decoded(features, requests, count), strict=True):
            drafts = for_tagged(drafts, request, self.spacy_model) if request.tagged else drafts
            results.append(within_length(drafts, self.style.max_caption_characters))
        return results

    def _decoded(
        self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest], count: int
    ) -> list[list[Draft]]:
        decoder, choosing = self.decoder, count > 0
        with torch.inference_mode(), self.hardware.autocast():
            prompt = decoder.prompt([focused_on_who(*pair) for pair in zip(features, requests, strict=True)], requests)
            openings = [request.facts.who for request in requests]
            searched = decoder.search(prompt, openings)
            pools = [
                _Candidates(request, [without_trailing_comma(found.text) if choosing else found.text], {})
                for request, found in zip(requests, searched, strict=True)
            ]
            if choosing:
                self._sample(prompt, pools, openings, count)
            for pool in pools:
                self._check(pool, pool.samples)
            if choosing:
                self._add_who(prompt, pools, count)
            for photo, pool in enumerate(pools):
                for component in ("where", "when"):
                    if choosing or component in pool.request.facts.supplied():
                        self._repair(prompt, photo, pool, component)
        results = []
        for pool, found, alpha in zip(pools, searched, prompt.alpha.tolist(), strict=True):
            shared: dict[str, object] = {"alpha": alpha if decoder.model.config.guided else None}
            shared |= {"unchosen": found.text} if choosing else {"confidence": math.exp(found.mean_log_prob)}
            results.append([dataclasses.replace(draft, **shared) for draft in self._ranked(pool)])  # type: ignore[arg-type]
        return results

    def _ranked(self, pool: _Candidates) -> list[Draft]:
        return rank(list(pool.drafts.values()), pool.samples, pool.request, self.consensus)

    def _check(self, pool: _Candidates, captions: Sequence[str]) -> None:
        new = [caption for caption in dict.fromkeys(captions) if caption not in pool.drafts]
        for caption, labels in zip(new, label_captions(new, self.spacy_model), strict=True):
            pool.drafts[caption] = pool.request.check(caption, labels)

    def _sample(self, prompt: Prompt, pools: Sequence[_Candidates], openings: Sequence[str | None], count: int) -> None:
        seeds = [digest(pool.request.text, pool.request.position) for pool in pools]
        for pool, found in zip(pools, self.decoder.sample(prompt, openings, seeds, count), strict=True):
            pool.samples.extend(without_trailing_comma(each.text) for each in found if each.finished)

    def _add_who(self, prompt: Prompt, pools: Sequence[_Candidates], count: int) -> None:
        """If the best candidate lacks a who that was asked for, sample more that start with one from the article."""
        lacking = {
            photo: words
            for photo, pool in enumerate(pools)
            if "who" in self._ranked(pool)[0].unmet and not pool.request.facts.who and (words := opening(pool.request))
        }
        if lacking:
            self._sample(prompt.only(list(lacking)), [pools[photo] for photo in lacking], list(lacking.values()), count)
            for photo in lacking:
                self._check(pools[photo], pools[photo].samples)

    def _repair(self, prompt: Prompt, photo: int, pool: _Candidates, component: str) -> None:
        if component not in pool.request.asked or not (phrases := endings(pool.request, component)):
            return
        lacking = [draft.caption for draft in self._ranked(pool)[:_REPAIRED] if component in draft.unmet]
        if lacking:
            options = {with_ending(lacking[0], phrase): phrase for phrase in phrases}
            phrase = options[self.decoder.likeliest(prompt.only([photo]), list(options))]
            self._check(pool, [with_ending(caption, phrase) for caption in lacking])


def focused_on_who(features: SampleFeatures, request: DraftRequest) -> SampleFeatures:
    """If the editor names someone whom the article has, read around that person rather than around the photo."""
    found = next(occurrences(request.facts.who, request.text), None) if request.facts.who else None
    if found is None or "text" not in features.items or found.end() > features.items["text"].offsets[-1, 1]:
        return features
    paragraphs = max(0, request.text.count("\n", 0, found.start()) - request.position.has_headline)
    return features._replace(position=request.position._replace(paragraphs_before=paragraphs))
