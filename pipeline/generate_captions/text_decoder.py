"""A run's decoder, taking and giving text."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models import search
from models.attention import CrossAttention
from models.context import COMPONENT_COUNT, PAD, Context, State
from models.decoder import Decoder
from pipeline.decoder.batches import MAX_CAPTION_TOKENS, make_context, padded
from pipeline.decoder.cache import SampleFeatures
from pipeline.decoder.kinds import has_leading_space
from pipeline.decoder.loading import load_decoder
from pipeline.encode_articles.tokenizer import TextTokenizer
from pipeline.generate_captions.draft import DraftRequest
from pipeline.settings.drafting import DecodingSettings
from pipeline.settings.of_run import settings_of
from pipeline.support.runtime.hardware import Hardware
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS
from warehouse.trained.runs import RunFolder

TEMPERATURE = 0.7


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
    folded = [(each.k_proj, each.v_proj) for each in decoder.modules() if isinstance(each, CrossAttention)]
    return hardware.freeze(decoder, decoder.token_matrices(), unpacked=set(chain.from_iterable(folded)))


class TextDecoder:
    """Call its methods under `torch.inference_mode` and the hardware's autocast."""

    def __init__(self, run: RunFolder, decoding: DecodingSettings, hardware: Hardware) -> None:
        self.settings, self.decoding, self.hardware = settings_of(run).decoder, decoding, hardware
        self.tokens = TextTokenizer.load(run.tokenizer)
        self.model = freeze_decoder(load_decoder(run), hardware)

    def prompt(self, features: Sequence[SampleFeatures], requests: Sequence[DraftRequest]) -> Prompt:
        stored = make_context(features, self.settings, self.model.config.sources)
        context = stored.to(self.hardware.device, self.hardware.dtype).zeroed(self.decoding.zeroed)
        logits = self.model.component_logits(context)
        alpha = torch.zeros(len(requests), COMPONENT_COUNT) if logits is None else logits.sigmoid()
        for weights, request in zip(alpha, requests, strict=True):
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

    def sample(
        self, prompt: Prompt, openings: Sequence[str | None], seeds: Sequence[str], count: int
    ) -> list[list[Written]]:
        shape = (count, self.decoding.max_caption_tokens)
        draws = [
            np.random.default_rng(int(digest(*pair), 16)).random(shape) for pair in zip(seeds, openings, strict=True)
        ]
        uniform = torch.tensor(np.stack(draws), dtype=torch.float32, device=self.hardware.device)
        found = search.sample(self.model, self._state(prompt, count, openings), uniform, TEMPERATURE)
        return [[self._written(each) for each in photo] for photo in found]

    def likeliest(self, prompt: Prompt, captions: Sequence[str]) -> str:
        """Of these captions for a single photo, the one with the highest mean log-probability."""
        ids, real = padded([self._ids(caption) for caption in captions], PAD)
        totals = self.model.log_likelihoods(ids.to(self.hardware.device), State(*prompt, len(captions))).sum(1)
        return captions[int((totals.cpu() / real.sum(1)).argmax())]
