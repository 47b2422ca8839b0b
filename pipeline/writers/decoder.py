"""The writer that is a trained run's decoder."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from models import search
from models.context import COMPONENT_COUNT, PAD, Context, State
from pipeline.features.tokenizer import TextTokenizer
from pipeline.runtime.hardware import Hardware
from pipeline.settings.drafting import DecodingSettings
from pipeline.settings.of_run import settings_of
from pipeline.writers.batches import MAX_CAPTION_TOKENS, make_context, padded
from pipeline.writers.brief import Brief, Subject, Written, joined
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.kinds import has_leading_space
from pipeline.writers.loading import load_decoder
from pipeline.writers.photo_position import Focus
from warehouse.hashing import digest
from warehouse.items.labels import COMPONENTS
from warehouse.trained.runs import PHRASES, RunFolder

TEMPERATURE = 0.7
BATCH = 64  # briefs; it is large, since a step reads every weight however few captions it extends
_MOST_CAPTIONS = 256  # in a batch
_COMMON_TOKENS = 8_000  # RoBERTa and BART number their tokens by frequency


def focused_on_subject(brief: Brief) -> SampleFeatures:
    return brief.features._replace(focus=Focus.on(brief.subject.option, brief.story.people, brief.passages))


def beside_subject(brief: Brief) -> SampleFeatures:
    """Move the photo to where its subject is introduced, for a decoder that knows positions and not subjects."""
    story, features, option = brief.story, brief.features, brief.subject.option
    if option < 0 or "text" not in features.items:
        return features
    start, end = story.people[option].introduction
    if end > features.items["text"].offsets[-1, 1]:  # the encoder did not read that far
        return features
    line = story.text.count("\n", 0, start)
    paragraphs = max(0, line - 1) if story.has_headline else line
    return features._replace(position=features.position._replace(paragraphs_before=paragraphs))


def suggested_openings(subject: Subject) -> list[str]:
    """Return a likely person's name with the story's own title. Left to itself, a decoder often invents a title."""
    if subject.is_given or not subject.parts:
        return []
    return [joined(subject.parts).removesuffix(",")]


class DecoderWriter:
    def __init__(self, run: RunFolder, decoding: DecodingSettings, hardware: Hardware) -> None:
        self.run = run
        self.decoding = decoding
        self.hardware = hardware
        self.settings = settings_of(run).decoder
        self.follows_subject = self.settings.finds_subject
        self.tokens = TextTokenizer.load(run.tokenizer)
        decoder = load_decoder(run)
        self.model = hardware.freeze(decoder, decoder.token_matrices())

    def write(self, briefs: Sequence[Brief], count: int) -> list[list[Written]]:
        size = min(BATCH, max(1, _MOST_CAPTIONS // max(count, self.decoding.beam_size)))
        written = []
        with torch.inference_mode(), self.hardware.autocast():
            for start in range(0, len(briefs), size):
                written += self._write_batch(briefs[start : start + size], count)
        return written

    def _write_batch(self, briefs: Sequence[Brief], count: int) -> list[list[Written]]:
        """Write `count` captions for each brief. The first is the search's best, and the others are from `_sample`."""
        context, alpha = self.inputs(briefs)
        beam_size, limit = self.decoding.beam_size, self.decoding.max_caption_tokens
        hypotheses: list[list[search.Hypothesis]] = [[] for _ in briefs]
        if count > 1:
            hypotheses = self._sample(briefs, self._state(briefs, context, alpha, count))
        if count == 1 or beam_size > 1:  # Otherwise the first sampled caption is already the greedy one.
            method = search.greedy if beam_size == 1 else search.beam
            searched = method(self.model, self._state(briefs, context, alpha, beam_size), limit)
            hypotheses = [[best, *sampled[1:]] for best, sampled in zip(searched, hypotheses, strict=True)]

        written = []
        for of_brief, weights in zip(hypotheses, alpha.tolist(), strict=True):
            used_alpha = weights if self.model.config.guided else None
            written.append([self._written(hypothesis, used_alpha) for hypothesis in of_brief])
        return written

    def _written(self, hypothesis: search.Hypothesis, alpha: list[float] | None) -> Written:
        text = self.tokens.text(hypothesis.tokens)
        return Written(text, mean_log_prob=hypothesis.mean_log_prob, is_finished=hypothesis.finished, alpha=alpha)

    def inputs(self, briefs: Sequence[Brief]) -> tuple[Context, Tensor]:
        """Return the decoder's context, and the weights of the five components, [briefs, 5]."""
        reading = focused_on_subject if self.follows_subject else beside_subject
        stored = make_context([reading(brief) for brief in briefs], self.settings, self.model.config.sources)
        context = stored.to(self.hardware.device, self.hardware.dtype).zeroed(self.decoding.zeroed)
        logits = self.model.component_logits(context)
        alpha = torch.zeros(len(briefs), COMPONENT_COUNT) if logits is None else logits.sigmoid()
        for weights, brief in zip(alpha, briefs, strict=True):
            if brief.template is not None:
                weights.zero_()
            elif brief.subject.option >= 0:
                weights[COMPONENTS.index("who")] = 1
            # A known place or date is told in a sentence of its own, so asking for one would only invite a guess.
            wanted = brief.asked - set(brief.facts)
            weights[[COMPONENTS.index(component) for component in wanted]] = 1
            weights[[COMPONENTS.index(component) for component in ("when", "where") if component in brief.facts]] = 0
        return context, alpha.to(self.hardware.device)

    def _state(self, briefs: Sequence[Brief], context: Context, alpha: Tensor, slots: int) -> State:
        if not any(brief.subject.is_given for brief in briefs):
            return State(context, alpha, slots)
        openings = [joined(brief.subject.parts) if brief.subject.is_given else "" for brief in briefs]
        return State(context, alpha, slots, openings=self._first_tokens(openings))

    def _first_tokens(self, openings: Sequence[str]) -> Tensor:
        """Return the padded tokens [openings, tokens] with which captions start if they start with these words."""
        rows = []
        for words in openings:
            ids = self.tokens.caption(words, MAX_CAPTION_TOKENS, leading_space=has_leading_space(self.settings))
            rows.append(np.array(ids[:-1] if words else [], int))  # without `</s>`
        return padded(rows, PAD)[0].to(self.hardware.device)

    def _sample(self, briefs: Sequence[Brief], state: State) -> list[list[search.Hypothesis]]:
        """Fill each brief's slots: one greedily, one greedily after any suggested opening, and the rest at random.

        Each brief has random numbers of its own, so its captions do not depend on what else is in the batch.
        """
        draws, openings = [], []
        for brief in briefs:
            seed = digest(brief.story.text, brief.features.position, brief.subject.option)
            uniform = np.random.default_rng(int(seed, 16)).random((state.slots, self.decoding.max_caption_tokens))
            greedy_openings = ["", *suggested_openings(brief.subject)][: state.slots]
            uniform[: len(greedy_openings)] = 0  # A draw of 0 takes the likeliest token.
            draws.append(uniform)
            openings += greedy_openings + [""] * (state.slots - len(greedy_openings))
        prefixes = self._first_tokens(openings).unflatten(0, (len(briefs), state.slots))
        if self.follows_subject:
            self._restrict(state, [brief.story.text for brief in briefs], prefixes)
        uniforms = torch.tensor(np.stack(draws), dtype=torch.float32, device=self.hardware.device)
        return search.sample(self.model, state, uniforms, TEMPERATURE, prefixes)

    def _tokens_of(self, text: str) -> list[int]:
        return list(set(self.tokens.article(text, leading_space=True).ids))

    @cached_property
    def _usual_tokens(self) -> list[int]:
        """Return the tokens of common words, and of words that several training captions have."""
        words = (phrase.words for phrase in PHRASES.read(self.run.path) if " " not in phrase.words)
        return [*range(min(_COMMON_TOKENS, len(self.tokens))), *self._tokens_of(" ".join(words))]

    def _restrict(self, state: State, texts: Sequence[str], prefixes: Tensor) -> None:
        """Let each brief's captions have only the usual tokens and those of its story, in either case.

        The output layer is then a quarter of the size, and fewer names are made up.
        """
        tokens_by_text = {text: self._tokens_of(f"{text}\n{text.title()}\n{text.lower()}") for text in set(texts)}
        allowed = torch.zeros(len(texts), len(self.tokens), dtype=torch.bool)
        allowed[:, self._usual_tokens] = True
        allowed.scatter_(1, state.context.tokens.cpu(), True)
        allowed.scatter_(1, prefixes.flatten(1).cpu(), True)
        if state.openings is not None:
            allowed.scatter_(1, state.openings.cpu(), True)
        for row, text in zip(allowed, texts, strict=True):
            row[tokens_by_text[text]] = True
        shortlist = allowed.any(0).nonzero()[:, 0]  # the tokens that any brief may use
        state.shortlist = shortlist.to(self.hardware.device)
        state.barred = (~allowed[:, shortlist]).to(self.hardware.device)
