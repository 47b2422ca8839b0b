"""Training steps at the paper's sizes, and the loader that feeds them."""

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

WIDTHS = {"image": 2048, "text": 1024, "entities": 300}
_SPACY = "en_core_web_sm"


def cached_examples(encoders):
    """The subset as training reads it. Entity vectors are random, one for each real mention."""
    data, pairs, settings = encoders.data, encoders.pairs, encoders.settings
    with data.store(ARTICLE_LABELS, "0").writer() as labels, data.store(ENTITY_FEATURES, "0").writer() as entities:
        for key, text in {pair.record.article_key: pair.text for pair in pairs}.items():
            found = label_article(text, _SPACY)
            shape = (min(len(found.mentions), settings.entities.max_entities), WIDTHS["entities"])
            vectors = np.random.default_rng(0).normal(size=shape).astype(np.float16)
            labels.put(key, found.pack())
            entities.put(key, EntityFeatures(vectors, np.ones(len(found.mentions), bool)).pack())
    stores = {IMAGE_FEATURES: encoders.grids.folder.name, ARTICLE_FEATURES: encoders.texts.folder.name}
    cache, rows = FeatureCache(data, {**stores, ARTICLE_LABELS: "0", ENTITY_FEATURES: "0"}, WIDTHS), []
    for number, labels in enumerate(label_captions([pair.record.caption for pair in pairs], _SPACY)):
        record = pairs[number].record
        keys = SampleKeys(
            record.article_key,
            record.article_key,
            digest(number),
            PhotoPosition(record.position, bool(record.headline)),
        )
        rows.append(Example(record.sample_id, keys, record.caption, labels.template, 0))
    return Examples(rows, cache, encoders.text.tokens, settings.decoder, WIDTHS)


def paper_decoder(encoders):
    return new_decoder(encoders.settings, len(encoders.text.tokens), WIDTHS).to(encoders.hardware.device)


def train(encoders, examples, repeats):
    """The baseline's step is timed whole, and so are its article encoder and its decoder within it."""
    results, hardware, pairs = encoders.results, encoders.hardware, encoders.pairs
    decoder, everything = paper_decoder(encoders), list(map(Pick, range(len(pairs))))
    baseline, trainer = (
        stock.StockDecoder(decoder),
        Trainer(decoder, examples, examples, encoders.settings.training, hardware),
    )
    optimizer = stock.PlainBertAdam(baseline.parameters(), 1e-6)

    def on_device(batch):
        context = batch.context.to(hardware.device, torch.float32)
        return batch.captions.to(hardware.device), context, batch.templates.to(hardware.device)

    def stock_step(*inputs):
        with hardware.autocast():
            losses = baseline.train().losses(*inputs)
        sum(losses).backward()
        optimizer.step()
        optimizer.zero_grad()

    captions, context, templates = on_device(examples[[everything[0], everything[-1]]])
    with torch.no_grad():
        theirs = baseline.eval().log_likelihoods(captions, context, templates)
        ours = decoder.eval().log_likelihoods(captions, State(context, templates))
    results.agree("training", 1 - (ours - theirs).norm() / theirs.norm(), 0.9999)
    stock_step(*on_device(examples[everything[:1]]))  # warm-ups, which also make each optimiser's state
    trainer.step(examples[everything[:1]])
    encoders.stock_articles([pairs[0]._replace(text="A warm-up.")])
    trainer.history.seconds = 0.0

    captions, context, templates = on_device(examples[everything])
    batches = iter(trainer.loader(examples, [everything] * repeats))
    for repeat in range(repeats):
        if repeat:
            encoders.our_articles()
        with results.timing("baseline", len(pairs), "training"):
            with results.timing("baseline", len(pairs), "articles"):
                text, mask = encoders.stock_articles(pairs)
            image = stock.encode_photos(encoders.resnet, [pair.jpeg for pair in pairs])
            with results.timing("baseline", len(pairs), "training_cached"):
                live = {"image": context.sources["image"]._replace(vectors=image), "text": FeatureBatch(text, mask)}
                stock_step(captions, dataclasses.replace(context, sources=context.sources | live), templates)
        with results.timing("ours", len(pairs), "training", "training_cached"):
            trainer.step(next(trainer.timed(batches)))
    encoders.check_articles(text, mask)
    results.figures["waiting_for_data"] = trainer.history.waited / trainer.history.seconds
    results.figures["caption_tokens"] = (captions != PAD).sum(1).tolist()


def cold_loader_rate(encoders, examples, repeats=5):
    """Examples a second in one process. Each has an article of its own, as in a shuffled batch of a large set."""
    distinct = list({row.keys.text_key: Pick(number) for number, row in enumerate(examples.rows)}.values())
    seconds = 0.0
    for _ in range(repeats):
        close_shards()
        for path in encoders.data.items.glob("*/*/*.*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started = now()
        examples[distinct]
        seconds += now() - started
    return repeats * len(distinct) / seconds
