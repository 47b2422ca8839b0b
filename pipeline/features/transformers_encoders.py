"""Encoders from transformers: any vision model, and the two halves of SigLIP, which compare a photo with passages.

Shapes: B photos, G cells in a photo's grid.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline import sample
from pipeline.features.image import siglip_config
from pipeline.features.image_encoders import ImageEncoder
from pipeline.features.passages import SCENE_TEXTS, SCENES_KEY
from pipeline.runtime.engine import TEXT_PROBE_COSINE, Applied, Engine, Probe, best_engine
from pipeline.settings.features import RANDOM
from pipeline.settings.weights import WEIGHTS_FILE, load_pretrained, model_files, model_folder, remembered
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.features import MAX_PASSAGES, PassageFeatures
from warehouse.items.labels import ArticleLabels

Span = tuple[int, int]  # The first character, and the one after the last.
_CONFIG_FILES = ("config.json", "preprocessor_config.json")
_TOKENIZER_FILE = "tokenizer.json"
_TORCH_BATCH_PASSAGES = 16
_OPENVINO_BATCH_PASSAGES = 4


class TransformersEncoder(ImageEncoder):
    """Any vision model, or the vision half of one such as CLIP, with its own size and preprocessing."""

    @property
    def _weights(self) -> str:
        if self.settings.image_weights == RANDOM:
            raise JoganicError(
                f"--image-encoder {self.settings.image_encoder} needs a repository or a folder as --image-weights."
            )
        return self.settings.image_weights

    @cached_property
    def _config_folder(self) -> Path:
        return model_folder(self._weights, _CONFIG_FILES, "--image-weights")

    @cached_property
    def files(self) -> list[Path]:
        return model_files(self._weights, (*_CONFIG_FILES, WEIGHTS_FILE), "--image-weights")

    def make_network(self) -> nn.Module:
        from transformers import AutoConfig, AutoModel

        model = AutoModel.from_config(AutoConfig.from_pretrained(self._config_folder), dtype=torch.float32)
        return getattr(model, "vision_model", model)

    def load(self) -> nn.Module:
        from transformers import AutoModel

        model = load_pretrained(AutoModel, self.files[-1].parent, "--image-weights")
        return getattr(model, "vision_model", model)

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoImageProcessor

        return AutoImageProcessor.from_pretrained(self._config_folder)

    def _processed(self, photo: Image.Image) -> Tensor:
        return self._processor(photo, return_tensors="pt")["pixel_values"][0]

    @cached_property
    def _keeps_aspect(self) -> bool:
        return self._processed(Image.new("RGB", (96, 64))).shape != self._processed(Image.new("RGB", (64, 96))).shape

    def preprocess(self, photo: Image.Image) -> Tensor:
        """Return the network's input. A model that takes any shape gets the central square, so that grids are alike."""
        if self._keeps_aspect:
            photo = ImageOps.fit(photo, (min(photo.size), min(photo.size)))
        return self._processed(photo)

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        features = network(pixel_values=pixels).last_hidden_state
        return features.flatten(2).transpose(1, 2) if features.ndim == 4 else features


def _lay_out_patches_first(attention: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Reorder the keys and values in memory. Otherwise torch's attention copies its weights for each patch."""
    query, patches, _ = inputs
    patches = patches.transpose(0, 1).contiguous().transpose(0, 1)
    return query, patches, patches


class SiglipEncoder(TransformersEncoder):
    """The photo half of SigLIP, whose vector for a photo can be compared with the other half's vectors for texts."""

    @cached_property
    def files(self) -> list[Path]:
        """Return the files of the text half too, so that an export has both."""
        return model_files(self._weights, (*_CONFIG_FILES, _TOKENIZER_FILE, WEIGHTS_FILE), "--image-weights")

    def load(self) -> nn.Module:
        from transformers import SiglipVisionModel

        siglip_config(self.settings, "vision")  # This refuses any other model.
        network = load_pretrained(SiglipVisionModel, self.files[-1].parent, "--image-weights")
        network.head.attention.register_forward_pre_hook(_lay_out_patches_first)
        return network

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        """Return the photo's own vector, followed with `image_patches` by its patches averaged in squares of four."""
        output = network(pixel_values=pixels)
        whole_photo = output.pooler_output[:, None]
        if not self.settings.image_patches:
            return whole_photo
        patches = output.last_hidden_state.transpose(1, 2)  # [B, width, patches]
        square = patches.unflatten(2, (math.isqrt(int(patches.shape[2])), -1))
        return torch.cat([whole_photo, F.avg_pool2d(square, 2).flatten(2).transpose(1, 2)], 1)


def join_sentences(sentences: Sequence[Span], lengths: Sequence[int], limit: int) -> list[Span]:
    """Join neighbouring sentences, of these `lengths` in tokens, into passages of up to `limit` tokens.

    The model pads every text to one length, so full passages cost the least. A longer sentence stands alone. If there
    would be over MAX_PASSAGES, neighbouring passages are joined too, and the model reads only the start of each.
    """
    first_sentences: list[int] = []
    filled = 0
    for index, length in enumerate(lengths):
        if not first_sentences or filled + length > limit:
            first_sentences.append(index)
            filled = 0
        filled += length
    stride = max(1, math.ceil(len(first_sentences) / MAX_PASSAGES))
    bounds = [*first_sentences[::stride], len(sentences)]
    return [(sentences[first][0], sentences[end - 1][1]) for first, end in pairwise(bounds)]


def _text_vectors(model: Any, x: Tensor) -> Tensor:
    """Return SigLIP's vectors [texts, width] from the embeddings x [texts, tokens, width].

    Only the last position is read out, so the last layer's feed-forward block is computed for that position alone.
    """
    *layers, last = model.encoder.layers
    for layer in layers:
        x = layer(x, attention_mask=None)
    attended, _ = last.self_attn(last.layer_norm1(x))
    x = x[:, -1] + attended[:, -1]
    x = x + last.mlp(last.layer_norm2(x))
    return model.head(model.final_layer_norm(x))


@dataclass(frozen=True)
class PassageEncoder:
    """The text half of SigLIP, which gives an article one vector for each passage."""

    siglip: SiglipEncoder
    chunk_size = 8
    files = ()  # They are among the image encoder's.

    def identity(self) -> str:
        return self.siglip.identity()

    def load(self) -> Any:
        from transformers import SiglipTextModel

        return load_pretrained(SiglipTextModel, self.siglip.files[-1].parent, "--image-weights").requires_grad_(False)

    @cached_property
    def _embeddings_and_engine(self) -> tuple[nn.Module, Engine]:
        """Return the embeddings apart from the engine, since they are most of the file and few rows need be read."""
        model = self.load()
        embeddings = model.embeddings
        del model.embeddings

        def probe() -> Probe:
            """Return texts to check an engine on: the first 70 to 250 characters of seven built-in stories."""
            texts = [text[: 70 + 30 * index] for index, text in enumerate(sample.articles()[3:16:2])]
            return Probe([embeddings(self.ids(texts))], TEXT_PROBE_COSINE, free_axis=0)

        return embeddings, best_engine(Applied(model, _text_vectors), probe, self.siglip.hardware)

    @property
    def runs_on(self) -> str:
        _, engine = self._embeddings_and_engine
        return engine.name

    @cached_property
    def _length(self) -> int:
        """Return the number of tokens that every text is padded or cut to."""
        return siglip_config(self.siglip.settings, "text")["max_position_embeddings"]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self.siglip.files[-1].with_name(_TOKENIZER_FILE)))
        # The vector is read at the last position, so the padding matters. The first SigLIP's tokenizer.json declares
        # none, and that model was trained with `</s>`.
        padding = tokenizer.padding or {"pad_id": tokenizer.token_to_id("</s>") or 0}
        tokenizer.enable_padding(**padding | {"length": self._length})
        tokenizer.enable_truncation(self._length)
        return tokenizer

    def _tokenise(self, texts: Sequence[str]) -> list[Encoding]:
        # SigLIP was trained on lower case.
        return self._tokenizer.encode_batch([" ".join(text.lower().split()) for text in texts])

    def ids(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor([encoding.ids for encoding in self._tokenise(texts)])

    def vectors(self, ids: Tensor) -> Tensor:
        """Return a vector of length 1 for each text's `ids`, as float16 [texts, width]."""
        embeddings, engine = self._embeddings_and_engine
        batch_size = _TORCH_BATCH_PASSAGES if engine.wants_batches else _OPENVINO_BATCH_PASSAGES
        vectors = torch.cat(engine.map(ids.split(batch_size), embeddings))
        return F.normalize(vectors, dim=-1).half().cpu()

    def scene_vectors(self) -> np.ndarray:
        """Return the vectors of `SCENE_TEXTS`. They take seconds and never change, so they are remembered."""
        question = digest(SCENES_KEY, self.identity(), self.siglip.hardware.describe())
        answer = remembered(self.siglip.files[-1], question, lambda: self([("\n".join(SCENE_TEXTS), None)])[0])
        return PassageFeatures.unpack(answer).vectors

    def _passages(self, text: str, labels: ArticleLabels | None) -> list[Span]:
        if labels is None:
            return [line.span() for line in re.finditer(".+", text)]
        sentences = self._tokenise([text[start:end] for start, end in labels.sentences])
        # Each text ends with one closing token, which a passage needs only once.
        lengths = [sum(sentence.attention_mask) - 1 for sentence in sentences]
        return join_sentences(labels.sentences, lengths, self._length - 1)

    def __call__(self, articles: Sequence[tuple[str, ArticleLabels | None]]) -> list[bytes]:
        """Return the packed `PassageFeatures` of each article. One without labels has a passage on each line."""
        texts, spans_by_article = [], []
        for text, labels in articles:
            spans_by_article.append(self._passages(text, labels))
            texts += [text[start:end] for start, end in spans_by_article[-1]]
        vectors_by_article = self.vectors(self.ids(texts)).split([len(spans) for spans in spans_by_article])
        return [
            PassageFeatures(vectors.numpy(), np.array(spans, np.int32)).pack()
            for vectors, spans in zip(vectors_by_article, spans_by_article, strict=True)
        ]
