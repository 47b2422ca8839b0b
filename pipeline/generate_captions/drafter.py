"""Drafting: search; then, if asked, sample candidates, check them, mend what is missing and choose."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from pipeline.decoder.batches import FeatureCache, Features, SampleKeys
from pipeline.generate_captions.consensus import Consensus
from pipeline.generate_captions.draft import Draft, DraftRequest
from pipeline.generate_captions.rank import rank
from pipeline.generate_captions.repair import endings, opening, tidied, with_ending
from pipeline.generate_captions.text_decoder import Prompt, TextDecoder
from pipeline.generate_captions.trace import occurrences
from pipeline.label_components.labeller import label_captions
from pipeline.settings.drafting import DecodingSettings
from pipeline.support.runtime.hardware import Hardware
from warehouse.hashing import digest
from warehouse.trained.runs import PHRASES, RunFolder

GREEDY_BATCH = 64
_MENDED = 4  # how many of the best candidates are mended when none has all that was asked for


class _Pool(NamedTuple):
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
    def writer(self) -> TextDecoder:
        return TextDecoder(RunFolder(self.run), self.decoding, self.hardware)

    @cached_property
    def consensus(self) -> Consensus:
        return Consensus(PHRASES.read(self.run))

    def draft(
        self, features: Sequence[Features], requests: Sequence[DraftRequest], candidates: int | None = None
    ) -> list[list[Draft]]:
        """Each photo's distinct drafts, best first."""
        count = self.decoding.candidates if candidates is None else candidates
        writer, choosing = self.writer, count > 0
        with torch.inference_mode(), self.hardware.autocast():
            prompt = writer.prompt([_beside_who(*pair) for pair in zip(features, requests, strict=True)], requests)
            openings = [request.facts.who for request in requests]
            searched = writer.search(prompt, openings)
            pools = [
                _Pool(request, [tidied(found.text) if choosing else found.text], {})
                for request, found in zip(requests, searched, strict=True)
            ]
            if choosing:
                self._sample(prompt, pools, openings, count)
            for pool in pools:
                self._check(pool, pool.samples)
            if choosing:
                self._reopen(prompt, pools, count)
            for photo, pool in enumerate(pools):
                for component in ("where", "when"):
                    if choosing or component in pool.request.facts.supplied():
                        self._mend(prompt, photo, pool, component)
        results = []
        for pool, found, alpha in zip(pools, searched, prompt.alpha.tolist(), strict=True):
            shared: dict[str, object] = {"alpha": alpha if writer.decoder.config.guided else None}
            shared |= {"unchosen": found.text} if choosing else {"confidence": math.exp(found.mean_log_prob)}
            results.append([dataclasses.replace(draft, **shared) for draft in self._ranked(pool)])  # type: ignore[arg-type]
        return results

    def _ranked(self, pool: _Pool) -> list[Draft]:
        return rank(list(pool.drafts.values()), pool.samples, pool.request, self.consensus)

    def _check(self, pool: _Pool, captions: Sequence[str]) -> None:
        new = [caption for caption in dict.fromkeys(captions) if caption not in pool.drafts]
        for caption, labels in zip(new, label_captions(new, self.spacy_model), strict=True):
            pool.drafts[caption] = pool.request.check(caption, labels)

    def _sample(self, prompt: Prompt, pools: Sequence[_Pool], openings: Sequence[str | None], count: int) -> None:
        seeds = [digest(pool.request.text, pool.request.place) for pool in pools]
        for pool, found in zip(pools, self.writer.sample(prompt, openings, seeds, count), strict=True):
            pool.samples.extend(tidied(each.text) for each in found if each.finished)

    def _reopen(self, prompt: Prompt, pools: Sequence[_Pool], count: int) -> None:
        """Where no sound candidate has the who that was asked for, write more that start with one from the article."""
        lacking = {
            photo: words
            for photo, pool in enumerate(pools)
            if "who" in self._ranked(pool)[0].unmet and not pool.request.facts.who and (words := opening(pool.request))
        }
        if lacking:
            self._sample(prompt.only(list(lacking)), [pools[photo] for photo in lacking], list(lacking.values()), count)
            for photo in lacking:
                self._check(pools[photo], pools[photo].samples)

    def _mend(self, prompt: Prompt, photo: int, pool: _Pool, component: str) -> None:
        if component not in pool.request.asked or not (phrases := endings(pool.request, component)):
            return
        lacking = [draft.caption for draft in self._ranked(pool)[:_MENDED] if component in draft.unmet]
        if lacking:
            options = {with_ending(lacking[0], phrase): phrase for phrase in phrases}
            phrase = options[self.writer.likeliest(prompt.only([photo]), list(options))]
            self._check(pool, [with_ending(caption, phrase) for caption in lacking])


def _beside_who(features: Features, request: DraftRequest) -> Features:
    """If the editor names someone whom the article has, read around that person rather than around the photo."""
    found = next(occurrences(request.facts.who, request.text), None) if request.facts.who else None
    if found is None or found.end() > features.text.offsets[-1, 1]:
        return features
    position = max(0, request.text.count("\n", 0, found.start()) - request.place.has_headline)
    return dataclasses.replace(features, place=request.place._replace(position=position))


@dataclass(frozen=True)
class CachedDrafter:
    """Drafts from the feature cache, for `fill`."""

    drafter: Drafter
    cache: FeatureCache

    @property
    def chunk_size(self) -> int:
        """A step reads every weight, however few captions it extends."""
        return 16 if self.drafter.decoding.candidates or self.drafter.decoding.beam_size > 1 else GREEDY_BATCH

    def __call__(self, inputs: Sequence[tuple[SampleKeys, DraftRequest]]) -> list[bytes]:
        ranked = self.drafter.draft([self.cache[keys] for keys, _ in inputs], [request for _, request in inputs])
        return [drafts[0].pack() for drafts in ranked]
