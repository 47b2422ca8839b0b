"""Article and image features against the stock baseline, and the size of their cache."""

import itertools
from functools import cached_property

import h5py
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from benchmarks import stock
from benchmarks.speed.measuring import centred_cosine
from benchmarks.speed.subset import enlarged
from pipeline.features.image import StoredPhotoEncoder
from pipeline.features.image_encoders import ResNetEncoder, build_resnet
from pipeline.features.text_encoder import TextEncoder, TokenCounter
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.engine import IMAGE_COSINE, TEXT_COSINE
from pipeline.runtime.workspace import compute_missing
from pipeline.settings import resolve
from warehouse.hashing import digest
from warehouse.items.features import ArticleFeatures, Quantised
from warehouse.layout import ARTICLE_FEATURES, ARTICLE_LENGTHS, IMAGE_FEATURES, PHOTOS, DataDir

_QUICK_SIZES = {"text_encoder": "FacebookAI/roberta-base", "width": 128, "heads": 4}


def _write_resnet152(path, hardware):
    """Write a ResNet-152 with ResNet-50's weights and faint random blocks between. Its own may be out of reach."""
    torch.manual_seed(0)
    resnet = build_resnet("resnet152")
    for name, parameter in resnet.named_parameters():
        if name.endswith("bn3.weight"):
            parameter.data.fill_(0.02)
    (resnet50,) = ResNetEncoder(resolve({}).images, hardware).files
    resnet.load_state_dict(load_file(resnet50), strict=False)
    save_file(resnet.state_dict(), path)


def paper_settings(bench):
    weights = bench.folder / "resnet152.safetensors"
    if not weights.exists():
        _write_resnet152(weights, bench.hardware)
    options = {"preset": "paper", "image_weights": weights, "precision": bench.hardware.wanted_precision}
    return resolve(options | _QUICK_SIZES if bench.quick else options)


def _bytes_on_disk(store):
    return sum(shard.stat().st_size for shard in store.shards())


class Encoders:
    """Runs both sides' encoders. Our features stay in `article_store` and `grid_store`, for training to read."""

    def __init__(self, bench):
        self.bench = bench
        self.data = DataDir(bench.folder)
        self.settings = paper_settings(bench)
        self.image = ResNetEncoder(self.settings.images, bench.hardware)
        self.text = TextEncoder(self.settings.text, bench.hardware)
        self.article_store = self.grid_store = None
        self.stored_bytes = {}
        self.float16_bytes = {}
        self._store_numbers = itertools.count(1)

    @cached_property
    def stock_resnet(self):
        resnet = build_resnet("resnet152")
        resnet.load_state_dict(load_file(self.image.files[0]))
        return resnet.eval().to(self.bench.hardware.device)

    @cached_property
    def _stock_text_model(self):
        return self.text.load().to(self.bench.hardware.device)

    @cached_property
    def _stock_tokenizer(self):
        return Tokenizer.from_file(str(self.text.folder / "tokenizer.json"))

    def stock_articles(self, texts):
        limit = self.settings.text.text_tokens
        return stock.encode_articles(self._stock_text_model, self._stock_tokenizer, texts, limit)

    def _empty_store(self, kind):
        return self.data.store(kind, str(next(self._store_numbers)))

    def _filled_store(self, kind, inputs, job):
        store = self._empty_store(kind)
        compute_missing(self.data.root, store, inputs.items, job, "Encoding", "items")
        return store

    def time_our_articles(self):
        """Time the whole stage, into an empty store, with the model already loaded."""
        pairs = self.bench.pairs
        texts = {pair.record.article_key: pair.text for pair in pairs}
        limit = self.settings.text.text_tokens
        self.text([("A warm-up.", limit)])
        with self.bench.results.timing("ours", len(pairs), "articles"):
            self._filled_store(ARTICLE_LENGTHS, texts, TokenCounter(self.text))
            inputs = {key: (text, limit) for key, text in texts.items()}
            self.article_store = self._filled_store(ARTICLE_FEATURES, inputs, self.text)
        lengths = [len(ArticleFeatures.unpack(self.article_store[key]).tokens) for key in texts]
        self.bench.results.figures |= {"articles": len(texts), "photos": len(pairs), "article_tokens": lengths}
        self.stored_bytes["articles"] = _bytes_on_disk(self.article_store)
        self.float16_bytes["articles"] = 2 * sum(lengths) * self.text.config["hidden_size"]

    def check_articles(self, stock_vectors, mask):
        items = [self.article_store[pair.record.article_key] for pair in self.bench.pairs]
        ours = np.vstack([ArticleFeatures.unpack(item).vectors for item in items])
        self.bench.results.agree("articles", centred_cosine(ours, stock_vectors[mask].cpu()), TEXT_COSINE)

    def time_images(self):
        results = self.bench.results
        originals = [pair.jpeg for pair in self.bench.pairs]
        reduced = [prepare_photo(jpeg).jpeg for jpeg in originals]
        exact = stock.encode_photos(self.stock_resnet, reduced).flatten(0, 1).cpu()
        self.image(reduced)  # A warm-up.
        for name, jpegs in (("images_2048", [enlarged(jpeg) for jpeg in originals]), ("images", originals)):
            for _ in range(self.bench.repeats):
                with results.timing("baseline", len(jpegs), name), h5py.File(self.data.root / "stock.h5", "w") as file:
                    file["grids"] = stock.encode_photos(self.stock_resnet, jpegs).cpu().numpy()
                with results.timing("ours", len(jpegs), name):
                    self.grid_store = self._our_images(jpegs)
        ours = [Quantised.unpack(self.grid_store[digest(number)]).vectors for number in range(len(originals))]
        results.agree("images", centred_cosine(np.vstack(ours), exact), IMAGE_COSINE)
        self.stored_bytes["images"] = _bytes_on_disk(self.grid_store)
        self.float16_bytes["images"] = 2 * exact.numel()

    def _our_images(self, jpegs):
        """Run both of our stages: each photo is reduced and stored, and then read back and encoded."""
        keys = [digest(number) for number in range(len(jpegs))]
        photos = self._empty_store(PHOTOS)
        with photos.writer() as writer:
            for key, jpeg in zip(keys, jpegs, strict=True):
                writer.put(key, prepare_photo(jpeg).pack())
        return self._filled_store(IMAGE_FEATURES, {key: key for key in keys}, StoredPhotoEncoder(self.image, photos))
