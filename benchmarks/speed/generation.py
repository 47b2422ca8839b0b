"""Generation. The decoders are untrained, so both sides end each caption at the length of its published one."""

import dataclasses

import numpy as np
import torch
from transformers import BartForConditionalGeneration, GenerationConfig, LogitsProcessorList
from transformers.modeling_outputs import BaseModelOutput

from benchmarks import stock
from benchmarks.speed.training import WIDTHS, paper_decoder
from models import search
from models.context import BOS, EOS, PAD, State
from pipeline.features.text_encoder import TextEncoder
from pipeline.settings import resolve
from pipeline.training.examples import Pick
from pipeline.writers.batches import make_context
from pipeline.writers.decoder import BATCH, TEMPERATURE
from pipeline.writers.loading import new_decoder
from warehouse.items.features import ArticleFeatures

_SAMPLED_PHOTOS = 2
_COPIES = BATCH // stock.BATCH  # ours takes its usual batch, which is so many of the baseline's


def _end_at(scores, ending, never, certain):
    scores[:, [BOS, PAD, EOS]] = never
    scores[ending] = never
    scores[ending, EOS] = certain
    return scores


class Ending:
    """Our decoder, made to end each photo's captions after its number of tokens."""

    def __init__(self, decoder, lengths):
        self.decoder, self.lengths, self.prompt = decoder, lengths, decoder.prompt

    def step(self, tokens, state):
        probabilities = self.decoder.step(tokens, state)
        return _end_at(probabilities, state.per_caption(self.lengths) == state.position - len(self.prompt), 0, 1)


def _agree(results, name, ours, theirs, hardware):
    """One near tie changes all that follows it, so the share of tokens written alike may fall short of 1."""
    same = [a == b for pair in zip(ours, theirs, strict=True) for a, b in zip(pair[0].tokens, pair[1], strict=True)]
    results.agree(name, np.mean(same), 0.95 if hardware.dtype == torch.float32 else 0.5)


def _time_ours(results, name, decoder, context, alpha, hardware):
    """In the baseline's batch, and then in the larger one of a greedy GenerateCaptions."""
    for label, count in ((f"{name}_same_batch", len(alpha) // _COPIES), (name, len(alpha))):
        with results.timing("ours", count, label), torch.inference_mode(), hardware.autocast():
            found = search.greedy(decoder, State(context.map(lambda x, count=count: x[:count]), alpha[:count]), 250)
    return found


def generate_paper(encoders, examples, repeats):
    results, hardware, count = encoders.results, encoders.hardware, len(examples)
    decoder, batch = paper_decoder(encoders).eval(), examples[list(map(Pick, range(count))) * _COPIES]
    baseline, exact = stock.StockDecoder(decoder).eval(), batch.context.to(hardware.device, torch.float32)
    lengths = ((batch.captions != PAD).sum(1) - 1).to(hardware.device)
    with torch.no_grad():
        alpha = decoder.head(exact).sigmoid()
    ours = Ending(hardware.freeze(decoder, decoder.token_matrices()), lengths)
    for _ in range(repeats):
        with results.timing("baseline", count, "generation", "generation_same_batch"), hardware.autocast():
            theirs = baseline.greedy(exact.map(lambda x: x[:count]), alpha[:count], lengths[:count])
        found = _time_ours(
            results, "generation", ours, batch.context.to(hardware.device, hardware.dtype), alpha, hardware
        )
    _agree(results, "generation", found[:count], theirs, hardware)


def generate_newsroom(encoders, examples, repeats):
    """Ours also runs its additions: the pointer, the template, and attention to the photo and entities."""
    results, hardware, settings, count = (
        encoders.results,
        encoders.hardware,
        resolve({"preset": "newsroom", "find_subject": False}),
        len(examples),
    )
    encoder, texts = (
        TextEncoder(settings.text, dataclasses.replace(hardware, wanted_engine="torch")),
        {pair.record.article_key: pair.text for pair in encoders.pairs},
    )
    encoded = dict(
        zip(texts, map(ArticleFeatures.unpack, encoder([(text, 1000) for text in texts.values()])), strict=True)
    )
    cached = [(examples.cache[row.keys], encoded[row.keys.article_key]) for row in examples.rows]
    features = [each._replace(items=each.items | {"text": text}) for each, text in cached]
    widths = {**WIDTHS, "text": encoder.config["d_model"]}
    stored = make_context(features * _COPIES, settings.decoder, widths)
    context = stored.to(hardware.device, hardware.dtype)
    lengths = ((examples[list(map(Pick, range(count))) * _COPIES].captions != PAD).sum(1) - 1).to(hardware.device)
    decoder = new_decoder(settings, len(encoder.tokens), widths)
    decoder.pointer.gate.bias.data.fill_(-30)  # it runs, but copies nothing, so that BART's output is left as it is
    decoder, alpha = (
        hardware.freeze(decoder, decoder.token_matrices()),
        torch.ones(_COPIES * count, 5, device=hardware.device),
    )
    baseline = BartForConditionalGeneration.from_pretrained(encoder.folder).to(hardware.device, hardware.dtype)
    baseline.generation_config = GenerationConfig(
        decoder_start_token_id=EOS, eos_token_id=EOS, pad_token_id=PAD, max_new_tokens=250
    )

    def stock_generate(photos, each=1, **sampling):
        ends = lengths[:photos].repeat_interleave(each) + len(decoder.prompt)
        written = baseline.generate(
            encoder_outputs=BaseModelOutput(context.text[:photos]),
            attention_mask=context.sources["text"].mask[:photos].long(),
            decoder_input_ids=lengths.new_tensor(decoder.prompt).expand(photos, -1),
            logits_processor=LogitsProcessorList(
                [lambda ids, scores: _end_at(scores, ends <= ids.shape[1], -torch.inf, 0)]
            ),
            num_return_sequences=each,
            **sampling,
        )
        return [row[len(decoder.prompt) : end] for row, end in zip(written.tolist(), ends.tolist(), strict=True)]

    slots = settings.decoding.candidates
    few, draws = (
        context.map(lambda x: x[:_SAMPLED_PHOTOS]),
        torch.rand(_SAMPLED_PHOTOS, slots, 250, device=hardware.device),
    )
    for _ in range(repeats):
        with results.timing("baseline", count, "generation_newsroom", "generation_newsroom_same_batch"):
            theirs = stock_generate(count)
        found = _time_ours(results, "generation_newsroom", Ending(decoder, lengths), context, alpha, hardware)
        with results.timing("baseline", _SAMPLED_PHOTOS, "sampling_newsroom"):
            stock_generate(_SAMPLED_PHOTOS, slots, do_sample=True, top_k=search.SAMPLE_TOP_K, temperature=TEMPERATURE)
        with results.timing("ours", _SAMPLED_PHOTOS, "sampling_newsroom"), torch.inference_mode(), hardware.autocast():
            search.sample(Ending(decoder, lengths), State(few, alpha[:_SAMPLED_PHOTOS], slots), draws, TEMPERATURE)
    _agree(results, "generation_newsroom", found[:count], theirs, hardware)
