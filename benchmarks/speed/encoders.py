"""Article and image features, and the size of their cache."""

from functools import cached_property

import h5py
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoModel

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
from warehouse.layout import ARTICLE_FEATURES, ARTICLE_LENGTHS, IMAGE_FEATURES, PHOTOS


def resnet152(path, hardware):
    """ResNet-152's own weights cannot be had everywhere. This has ResNet-50's, and faint random blocks between."""
    torch.manual_seed(0)
    resnet, smaller = build_resnet("resnet152").eval(), ResNetEncoder(resolve({}).images, hardware).files[0]
    for name, parameter in resnet.named_parameters():
        if name.endswith("bn3.weight"):
            parameter.data.fill_(0.02)
    resnet.load_state_dict(load_file(smaller), strict=False)
    save_file(resnet.state_dict(), path)
    return resnet.to(hardware.device)


class Encoders:
    def __init__(self, pairs, data, hardware, results):
        self.pairs, self.data, self.hardware, self.results = pairs, data, hardware, results
        self.resnet = resnet152(data.root / "resnet152.safetensors", hardware)
        self.settings = resolve(
            {
                "preset": "paper",
                "image_weights": data.root / "resnet152.safetensors",
                "precision": hardware.wanted_precision,
            }
        )
        self.image, self.text = ResNetEncoder(self.settings.images, hardware), TextEncoder(self.settings.text, hardware)
        self.sizes, self._stores = {}, 0

    @cached_property
    def _stock_text(self):
        model = AutoModel.from_pretrained(self.text.folder).to(self.hardware.device)
        return model, Tokenizer.from_file(str(self.text.folder / "tokenizer.json"))

    def stock_articles(self, pairs):
        return stock.encode_articles(*self._stock_text, [pair.text for pair in pairs], self.settings.text.text_tokens)

    def _new_name(self):
        self._stores += 1
        return str(self._stores)

    def _fill(self, store, inputs, job):
        compute_missing(self.data.root, store, inputs.items, job, "Encoding", "items")
        return store

    def our_articles(self):
        """The whole stage, into an empty store, with the model loaded."""
        texts, limit = {pair.record.article_key: pair.text for pair in self.pairs}, self.settings.text.text_tokens
        self.text([("A warm-up.", limit)])
        with self.results.timing("ours", len(self.pairs), "articles"):
            self._fill(self.data.store(ARTICLE_LENGTHS, self._new_name()), texts, TokenCounter(self.text))
            inputs = {key: (text, limit) for key, text in texts.items()}
            self.texts = self._fill(self.data.store(ARTICLE_FEATURES, self._new_name()), inputs, self.text)
        lengths = [len(ArticleFeatures.unpack(self.texts[key]).tokens) for key in texts]
        self.results.figures |= {"articles": len(texts), "photos": len(self.pairs), "article_tokens": lengths}
        self.sizes["articles"] = _bytes(self.texts), 2 * sum(lengths) * self.text.config["hidden_size"]

    def check_articles(self, vectors, mask):
        ours = [ArticleFeatures.unpack(self.texts[pair.record.article_key]).vectors for pair in self.pairs]
        self.results.agree("articles", centred_cosine(np.vstack(ours), vectors[mask].cpu().numpy()), TEXT_COSINE)

    def images(self, repeats):
        originals = [pair.jpeg for pair in self.pairs]
        prepared = [prepare_photo(jpeg).jpeg for jpeg in originals]
        exact, _ = stock.encode_photos(self.resnet, prepared).flatten(0, 1).cpu().numpy(), self.image(prepared)
        for name, jpegs in (("images_2048", [enlarged(jpeg) for jpeg in originals]), ("images", originals)):
            for _ in range(repeats):
                with (
                    self.results.timing("baseline", len(jpegs), name),
                    h5py.File(self.data.root / "stock.h5", "w") as file,
                ):
                    file["grids"] = stock.encode_photos(self.resnet, jpegs).cpu().numpy()
                with self.results.timing("ours", len(jpegs), name):
                    self.grids = self._our_images(jpegs)
        ours = [Quantised.unpack(self.grids[digest(number)]).vectors for number in range(len(originals))]
        self.results.agree("images", centred_cosine(np.vstack(ours), exact), IMAGE_COSINE)
        self.sizes["images"] = _bytes(self.grids), 2 * exact.size

    def _our_images(self, jpegs):
        """Both stages: the photo is reduced and stored, then read back and encoded."""
        photos, keys = self.data.store(PHOTOS, self._new_name()), {digest(n): digest(n) for n in range(len(jpegs))}
        with photos.writer() as writer:
            for key, jpeg in zip(keys, jpegs, strict=True):
                writer.put(key, prepare_photo(jpeg).pack())
        return self._fill(
            self.data.store(IMAGE_FEATURES, self._new_name()), keys, StoredPhotoEncoder(self.image, photos)
        )


def _bytes(store):
    return sum(shard.stat().st_size for shard in store.shards())
