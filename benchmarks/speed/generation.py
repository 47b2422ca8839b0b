"""Generation against the stock baseline.

The decoders are untrained, so both sides are made to end each caption at the length of its published one.
"""

import dataclasses
import statistics

import torch
from transformers import BartForConditionalGeneration, GenerationConfig, LogitsProcessorList
from transformers.modeling_outputs import BaseModelOutput

from benchmarks import stock
from benchmarks.speed.training import every_example, paper_decoder
from models import search
from models.context import BOS, COMPONENT_COUNT, EOS, PAD, State
from pipeline.features.text_encoder import TextEncoder
from pipeline.settings import resolve
from pipeline.writers.batches import make_context
from pipeline.writers.decoder import BATCH, TEMPERATURE
from pipeline.writers.loading import new_decoder
from warehouse.items.features import ArticleFeatures

_COPIES = BATCH // stock.BATCH  # Our usual batch holds this many of the baseline's.
_SAMPLED_PHOTOS = 2
_CANDIDATES = 16
_TOKEN_LIMIT = 250


def _force_ends(scores, is_ending, never, certain):
    """Make `</s>` certain in the rows that are ending, and impossible in the others."""
    scores[:, [BOS, PAD, EOS]] = never
    scores[is_ending] = never
    scores[is_ending, EOS] = certain
    return scores


class EndingDecoder:
    """Our decoder, made to end each photo's captions after its number of tokens."""

    def __init__(self, decoder, lengths, hardware):
        self.decoder = hardware.freeze(decoder, decoder.token_matrices())
        self.lengths = lengths
        self.prompt = decoder.prompt

    def step(self, tokens, state):
        probabilities = self.decoder.step(tokens, state)
        is_ending = state.per_caption(self.lengths) == state.position - len(self.prompt)
        return _force_ends(probabilities, is_ending, never=0, certain=1)


def _first(context, photos):
    return context.map(lambda x: x[:photos])


def _lengths(batch, device):
    """Return each caption's number of tokens, without `</s>`."""
    return ((batch.captions != PAD).sum(1) - 1).to(device)


def _time_our_greedy(bench, name, decoder, context, alpha):
    """Time the baseline's size of batch, and then the larger one of GenerateCaptions. Return the former's captions."""
    captions = {}
    for label, photos in ((f"{name}_same_batch", len(alpha) // _COPIES), (name, len(alpha))):
        with bench.results.timing("ours", photos, label), torch.inference_mode(), bench.hardware.autocast():
            captions[label] = search.greedy(decoder, State(_first(context, photos), alpha[:photos]), _TOKEN_LIMIT)
    return captions[f"{name}_same_batch"]


def _agree(bench, name, ours, theirs):
    """Record the share of tokens written alike. It may fall short of 1, since one near tie changes all that follows."""
    alike = []
    for caption, stock_tokens in zip(ours, theirs, strict=True):
        alike += [token == stock_token for token, stock_token in zip(caption.tokens, stock_tokens, strict=True)]
    bench.results.agree(name, statistics.fmean(alike), 0.95 if bench.hardware.dtype == torch.float32 else 0.5)


def generate_paper(bench, encoders, examples):
    hardware = bench.hardware
    photos = len(examples)
    batch = examples[every_example(examples) * _COPIES]
    lengths = _lengths(batch, hardware.device)
    exact_context = batch.context.to(hardware.device, torch.float32)
    decoder = paper_decoder(encoders, examples).eval()
    baseline = stock.StockDecoder(decoder).eval()
    with torch.no_grad():
        alpha = decoder.head(exact_context).sigmoid()
    ending = EndingDecoder(decoder, lengths, hardware)
    for _ in range(bench.repeats):
        with bench.results.timing("baseline", photos, "generation", "generation_same_batch"), hardware.autocast():
            theirs = baseline.greedy(_first(exact_context, photos), alpha[:photos], lengths[:photos])
        ours = _time_our_greedy(bench, "generation", ending, batch.context.to(hardware.device, hardware.dtype), alpha)
    _agree(bench, "generation", ours, theirs)


def _bart_context(bench, examples, encoder, settings, widths):
    """Return the examples' context, with BART's features of the articles in place of the cached ones."""
    texts = {pair.record.article_key: pair.text for pair in bench.pairs}
    items = encoder([(text, settings.text.text_tokens) for text in texts.values()])
    encoded = dict(zip(texts, map(ArticleFeatures.unpack, items), strict=True))
    features = []
    for example in examples.rows:
        cached = examples.cache[example.keys]
        features.append(cached._replace(items=cached.items | {"text": encoded[example.keys.article_key]}))
    return make_context(features * _COPIES, settings.decoder, widths).to(bench.hardware.device, bench.hardware.dtype)


def generate_newsroom(bench, encoders, examples):
    """Time ours against transformers' `generate`. Ours also runs its additions, such as the pointer."""
    hardware = bench.hardware
    results = bench.results
    photos = len(examples)
    settings = resolve({"preset": "newsroom", "find_subject": False})
    encoder = TextEncoder(settings.text, dataclasses.replace(hardware, wanted_engine="torch"))
    all_widths = examples.widths | {"text": encoder.config["d_model"]}
    widths = {name: all_widths[name] for name in settings.decoder.input_names}
    context = _bart_context(bench, examples, encoder, settings, widths)
    lengths = _lengths(examples[every_example(examples) * _COPIES], hardware.device)
    alpha = torch.ones(len(lengths), COMPONENT_COUNT, device=hardware.device)

    decoder = new_decoder(settings, len(encoder.tokens), widths)
    decoder.pointer.gate.bias.data.fill_(-30)  # It runs but copies nothing, so that BART's output is left as it is.
    ending = EndingDecoder(decoder, lengths, hardware)
    baseline = BartForConditionalGeneration.from_pretrained(encoder.folder).to(hardware.device, hardware.dtype)
    baseline.generation_config = GenerationConfig(
        decoder_start_token_id=EOS, eos_token_id=EOS, pad_token_id=PAD, max_new_tokens=_TOKEN_LIMIT
    )

    def stock_generate(count, candidates=1, **sampling):
        ends = lengths[:count].repeat_interleave(candidates) + len(decoder.prompt)

        def force_ends(ids, scores):
            return _force_ends(scores, ends <= ids.shape[1], never=-torch.inf, certain=0)

        written = baseline.generate(
            encoder_outputs=BaseModelOutput(context.text[:count]),
            attention_mask=context.sources["text"].mask[:count].long(),
            decoder_input_ids=lengths.new_tensor(decoder.prompt).expand(count, -1),
            logits_processor=LogitsProcessorList([force_ends]),
            num_return_sequences=candidates,
            **sampling,
        )
        return [row[len(decoder.prompt) : end] for row, end in zip(written.tolist(), ends.tolist(), strict=True)]

    draws = torch.rand(_SAMPLED_PHOTOS, _CANDIDATES, _TOKEN_LIMIT, device=hardware.device)
    sampling = {"do_sample": True, "top_k": search.SAMPLE_TOP_K, "temperature": TEMPERATURE}
    for _ in range(bench.repeats):
        with results.timing("baseline", photos, "generation_newsroom", "generation_newsroom_same_batch"):
            theirs = stock_generate(photos)
        ours = _time_our_greedy(bench, "generation_newsroom", ending, context, alpha)
        with results.timing("baseline", _SAMPLED_PHOTOS, "sampling_newsroom"):
            stock_generate(_SAMPLED_PHOTOS, _CANDIDATES, **sampling)
        with results.timing("ours", _SAMPLED_PHOTOS, "sampling_newsroom"), torch.inference_mode(), hardware.autocast():
            state = State(_first(context, _SAMPLED_PHOTOS), alpha[:_SAMPLED_PHOTOS], _CANDIDATES)
            search.sample(ending, state, draws, TEMPERATURE)
    _agree(bench, "generation_newsroom", ours, theirs)
