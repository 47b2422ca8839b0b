"""A run's decoder, taking and giving text."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models import search
from models.context import COMPONENT_COUNT, PAD, Context, State
from models.decoder import Decoder
from pipeline.drafting.draft import DraftRequest
from pipeline.features.tokenizer import TextTokenizer
from pipeline.runtime.hardware import Hardware
from pipeline.settings.drafting import DecodingSettings
from pipeline.settings.of_run import settings_of
from pipeline.writers.batches import MAX_CAPTION_TOKENS, make_context, padded
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.kinds import has_leading_space
from pipeline.writers.loading import load_decoder
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS
from warehouse.trained.runs import PHRASES, RunFolder

TEMPERATURE = 0.7
_COMMON_TOKENS = 8_000  # RoBERTa and BART number their tokens by frequency


class Written(NamedTuple):
    text: str
    mean_log_prob: float
    finished: bool


class Prompt(NamedTuple):
    """A batch of photos, ready for the decoder."""

    context: Context
    alpha: Tensor

    def only(self, photos: Sequence[int]) -> "Prompt":
        return Prompt(self.context.map(lambda x: x[list(photos)]), self.alpha[list(photos)])


def freeze_decoder(decoder: Decoder, hardware: Hardware) -> Decoder:
    return hardware.freeze(decoder, decoder.token_matrices())


class TextDecoder:
    """Call its methods under `torch.inference_mode` and the hardware's autocast."""

    def __init__(self, run: RunFolder, decoding: DecodingSettings, hardware: Hardware) -> None:
        self.settings, self.decoding, self.hardware = settings_of(run).decoder, decoding, hardware
        self.run, self.tokens = run, TextTokenizer.load(run.tokenizer)
        self.model = freeze_decoder(load_decoder(run), hardware)

    def prompt(self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest]) -> Prompt:
        stored = make_context(features, self.settings, self.model.config.sources)
        context = stored.to(self.hardware.device, self.hardware.dtype).zeroed(self.decoding.zeroed)
        logits = self.model.component_logits(context)
        alpha = torch.zeros(len(requests), COMPONENT_COUNT) if logits is None else logits.sigmoid()
        for weights, request, photo in zip(alpha, requests, features, strict=True):
            if photo.focus and photo.focus.mentions:
                weights[COMPONENTS.index("who")] = 1
            if request.template is not None:
                weights.zero_()
            weights[[COMPONENTS.index(name) for name in request.asked]] = 1
        return Prompt(context, alpha.to(self.hardware.device))

    def _ids(self, caption: str) -> np.ndarray:
        space = has_leading_space(self.settings)
        return np.array(self.tokens.caption(caption, MAX_CAPTION_TOKENS, leading_space=space))

    def _state(self, prompt: Prompt, slots: int, openings: Sequence[str | None]) -> State:
        starts = padded([self._ids(opening)[:-1] if opening else np.zeros(0, int) for opening in openings], PAD)[0]
        return State(*prompt, slots, openings=starts.to(self.hardware.device) if any(openings) else None)

    def _written(self, found: search.Hypothesis) -> Written:
        return Written(self.tokens.text(found.tokens), found.mean_log_prob, found.finished)

    def search(self, prompt: Prompt, openings: Sequence[str | None]) -> list[Written]:
        size, limit = self.decoding.beam_size, self.decoding.max_caption_tokens
        method = search.greedy if size == 1 else search.beam
        return [self._written(found) for found in method(self.model, self._state(prompt, size, openings), limit)]

    @cached_property
    def _usual_tokens(self) -> set[int]:
        """Those of common words, and of words that several training captions have."""
        words = (phrase.words for phrase in PHRASES.read(self.run.path) if " " not in phrase.words)
        return {*range(min(_COMMON_TOKENS, len(self.tokens))), *self._tokens_of(" ".join(words))}

    def _tokens_of(self, text: str) -> set[int]:
        return set(self.tokens.article(text, leading_space=True).ids)

    def _restrict(self, state: State, texts: Sequence[str]) -> None:
        """Let each photo's captions have only the usual tokens and those of its text, in either case.

        The output layer is then a quarter of the size, and fewer names are made up.
        """
        of_text = {text: self._tokens_of(f"{text}\n{text.title()}\n{text.lower()}") for text in set(texts)}
        given = state.context.tokens if state.openings is None else torch.cat([state.context.tokens, state.openings], 1)
        allowed = torch.zeros(len(texts), len(self.tokens), dtype=torch.bool).scatter_(1, given.cpu(), True)
        allowed[:, list(self._usual_tokens)] = True
        for row, text in zip(allowed, texts, strict=True):
            row[list(of_text[text])] = True
        shortlist = allowed.any(0).nonzero()[:, 0]
        state.shortlist, state.barred = (x.to(self.hardware.device) for x in (shortlist, ~allowed[:, shortlist]))

    def sample(
        self,
        prompt: Prompt,
        openings: Sequence[str | None],
        seeds: Sequence[str],
        count: int,
        *,
        greedy: Sequence[bool] = (),
        texts: Sequence[str] = (),
    ) -> list[list[Written]]:
        """`greedy` marks the photos whose first caption is not sampled. `texts` restrict the vocabulary."""
        shape, state = (count, self.decoding.max_caption_tokens), self._state(prompt, count, openings)
        draws = np.stack(
            [np.random.default_rng(int(digest(*pair), 16)).random(shape) for pair in zip(seeds, openings, strict=True)]
        )
        draws[np.flatnonzero(greedy), 0] = 0
        if texts:
            self._restrict(state, texts)
        uniform = torch.tensor(draws, dtype=torch.float32, device=self.hardware.device)
        found = search.sample(self.model, state, uniform, TEMPERATURE)
        return [[self._written(each) for each in photo] for photo in found]

    def likeliest(self, prompt: Prompt, captions: Sequence[str]) -> str:
        """Of these captions for a single photo, the one with the highest mean log-probability."""
        ids, real = padded([self._ids(caption) for caption in captions], PAD)
        totals = self.model.log_likelihoods(ids.to(self.hardware.device), State(*prompt, len(captions))).sum(1)
        return captions[int((totals.cpu() / real.sum(1)).argmax())]
