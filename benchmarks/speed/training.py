"""Training steps at the paper's sizes against the stock baseline, and the loader that feeds them."""

import dataclasses
import os

import numpy as np
import torch

from benchmarks import stock
from benchmarks.speed.measuring import now
from models.context import PAD, FeatureBatch, State
from pipeline.labels import label_article, label_captions
from pipeline.training.examples import Example, Examples, Pick
from pipeline.training.loop import Trainer
from pipeline.writers.cache import FeatureCache, SampleKeys
from pipeline.writers.loading import new_decoder
from pipeline.writers.photo_position import PhotoPosition
from warehouse.hashing import digest
from warehouse.items.features import EntityFeatures
from warehouse.items.shards import close_shards
from warehouse.layout import ARTICLE_FEATURES, ARTICLE_LABELS, ENTITY_FEATURES, IMAGE_FEATURES

_ENTITY_WIDTH = 300
_SPACY = "en_core_web_sm"


def cached_examples(encoders):
    """Return the subset as training reads it. Its entity vectors are random, with one for each real mention."""
    data = encoders.data
    pairs = encoders.bench.pairs
    with data.store(ARTICLE_LABELS, "0").writer() as labels, data.store(ENTITY_FEATURES, "0").writer() as entities:
        for key, text in {pair.record.article_key: pair.text for pair in pairs}.items():
            article = label_article(text, _SPACY)
            rows = min(len(article.mentions), encoders.settings.entities.max_entities)
            vectors = np.random.default_rng(0).normal(size=(rows, _ENTITY_WIDTH)).astype(np.float16)
            labels.put(key, article.pack())
            entities.put(key, EntityFeatures(vectors, np.ones(len(article.mentions), bool)).pack())
    stores = {
        IMAGE_FEATURES: encoders.grid_store.name,
        ARTICLE_FEATURES: encoders.article_store.name,
        ARTICLE_LABELS: "0",
        ENTITY_FEATURES: "0",
    }
    examples = []
    for number, caption in enumerate(label_captions([pair.record.caption for pair in pairs], _SPACY)):
        record = pairs[number].record
        position = PhotoPosition(record.position, bool(record.headline))
        keys = SampleKeys(record.article_key, record.article_key, digest(number), position)
        examples.append(Example(record.sample_id, keys, record.caption, caption.template, 0))
    widths = {"image": 2048, "text": encoders.text.config["hidden_size"], "entities": _ENTITY_WIDTH}
    cache = FeatureCache(data, stores, widths)
    return Examples(examples, cache, encoders.text.tokens, encoders.settings.decoder, widths)


def every_example(examples):
    return [Pick(row) for row in range(len(examples))]


def paper_decoder(encoders, examples):
    return new_decoder(encoders.settings, len(examples.tokens), examples.widths).to(encoders.bench.hardware.device)


def train(bench, encoders, examples):
    """Time a training step. The baseline's is timed whole, and so are its article encoder and its decoder within it."""
    results = bench.results
    device = bench.hardware.device
    count = len(bench.pairs)
    picks = every_example(examples)
    decoder = paper_decoder(encoders, examples)
    baseline = stock.StockDecoder(decoder)
    stock_optimizer = stock.PlainBertAdam(baseline.parameters(), 1e-6)
    trainer = Trainer(decoder, examples, examples, encoders.settings.training, bench.hardware)

    def on_device(batch):
        return batch.captions.to(device), batch.context.to(device, torch.float32), batch.templates.to(device)

    def stock_step(captions, context, templates):
        with bench.hardware.autocast():
            losses = baseline.train().losses(captions, context, templates)
        sum(losses).backward()
        stock_optimizer.step()
        stock_optimizer.zero_grad()

    captions, context, templates = on_device(examples[[picks[0], picks[-1]]])
    with torch.no_grad():
        theirs = baseline.eval().log_likelihoods(captions, context, templates)
        ours = decoder.eval().log_likelihoods(captions, State(context, templates))
    results.agree("training", 1 - (ours - theirs).norm() / theirs.norm(), 0.9999)

    # These warm both sides up, and make each optimiser's state.
    stock_step(*on_device(examples[picks[:1]]))
    trainer.step(examples[picks[:1]])
    encoders.stock_articles(["A warm-up."])
    trainer.history.seconds = 0.0

    captions, context, templates = on_device(examples[picks])
    batches = iter(trainer.loader(examples, [picks] * bench.repeats))
    for repeat in range(bench.repeats):
        if repeat:  # Our first turn at the articles filled the cache.
            encoders.time_our_articles()
        with results.timing("baseline", count, "training"):
            with results.timing("baseline", count, "articles"):
                text, mask = encoders.stock_articles([pair.text for pair in bench.pairs])
            grids = stock.encode_photos(encoders.stock_resnet, [pair.jpeg for pair in bench.pairs])
            with results.timing("baseline", count, "training_cached"):
                fresh = {"image": FeatureBatch(grids, context.sources["image"].mask), "text": FeatureBatch(text, mask)}
                stock_step(captions, dataclasses.replace(context, sources=context.sources | fresh), templates)
        with results.timing("ours", count, "training", "training_cached"):
            trainer.step(next(trainer.timed(batches)))
    encoders.check_articles(text, mask)
    results.figures["waiting_for_data"] = trainer.history.waited / trainer.history.seconds
    results.figures["caption_tokens"] = (captions != PAD).sum(1).tolist()


def cold_loader_rate(encoders, examples, repeats=5):
    """Return the examples that one process reads in a second, when none is in the page cache.

    Each has an article of its own, as in a shuffled batch of a large set.
    """
    by_article = {example.keys.text_key: Pick(row) for row, example in enumerate(examples.rows)}
    seconds = 0.0
    for _ in range(repeats):
        close_shards()
        for path in encoders.data.items.glob("*/*/*.*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started = now()
        examples[list(by_article.values())]
        seconds += now() - started
    return repeats * len(by_article) / seconds
