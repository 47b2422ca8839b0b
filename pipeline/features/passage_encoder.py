"""Articles to one vector a passage, by the text half of SigLIP."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from pipeline import sample
from pipeline.features.siglip import TOKENIZER_FILE, SiglipEncoder
from pipeline.runtime.engine import TEXT_COSINE, Applied, Engine, Trial, best_engine
from warehouse.items.features import MAX_PASSAGES, PassageFeatures
from warehouse.items.labels import ArticleLabels

_BATCH, _ENGINE_BATCH = 16, 4
Span = tuple[int, int]


def packed(sentences: Sequence[Span], lengths: Sequence[int], limit: int) -> list[Span]:
    """Join neighbouring sentences, of these `lengths` in tokens, into passages of up to `limit`.

    The model pads every text to one length, so full passages cost the least. A longer sentence stands alone.
    """
    starts: list[int] = []
    filled = 0
    for index, length in enumerate(lengths):
        if filled + length > limit or not starts:
            starts.append(index)
            filled = 0
        filled += length
    starts = starts[:: max(1, -(-len(starts) // MAX_PASSAGES))]
    return [(sentences[first][0], sentences[end - 1][1]) for first, end in pairwise([*starts, len(sentences)])]


def _pooled(model: Any, ids: Tensor) -> Tensor:
    return model(input_ids=ids).pooler_output


@dataclass(frozen=True)
class PassageEncoder:
    siglip: SiglipEncoder
    chunk_size = 8
    files = ()  # they are the image encoder's

    def identity(self) -> str:
        return self.siglip.identity()

    @cached_property
    def _float32(self) -> Any:
        return self.siglip.whole_model().text_model

    @cached_property
    def _model(self) -> Any:
        return self.siglip.hardware.freeze(self._float32)

    def _trial(self) -> Trial:
        texts = [text[: 40 + 30 * (at // 2)] for at, text in enumerate(sample.articles()[:16])]
        return Trial(self.ids(texts[::2]), self.ids(texts[3::2]), TEXT_COSINE, free_axis=0)

    @cached_property
    def engine(self) -> Engine | None:
        return best_engine(Applied(self._float32, _pooled), self._trial, self.siglip.hardware)

    @property
    def runs_on(self) -> str:
        return self.engine.name if self.engine else self.siglip.hardware.describe()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self.siglip.files[-1].with_name(TOKENIZER_FILE)))
        length = self._float32.config.max_position_embeddings
        # The vector is read at the last position, so the padding matters. The first SigLIP's tokenizer.json declares
        # none, and that model was trained with `</s>`.
        padding = tokenizer.padding or {"pad_id": tokenizer.token_to_id("</s>") or 0}
        tokenizer.enable_padding(**padding | {"length": length})
        tokenizer.enable_truncation(length)
        return tokenizer

    def _encoded(self, texts: Sequence[str]) -> list[Any]:
        """SigLIP was trained on lower case."""
        return self._tokenizer.encode_batch([" ".join(text.lower().split()) for text in texts])

    def ids(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor([each.ids for each in self._encoded(texts)])

    def vectors(self, texts: Sequence[str]) -> Tensor:
        """[texts, width], of length 1."""
        hardware, ids = self.siglip.hardware, self.ids(texts)
        if self.engine:
            found = self.engine.map(ids.split(_ENGINE_BATCH))
        else:
            model = self._model
            with torch.inference_mode(), hardware.autocast():
                found = [_pooled(model, batch.to(hardware.device)).float().cpu() for batch in ids.split(_BATCH)]
        return F.normalize(torch.cat(found), dim=-1).half()

    def _spans(self, text: str, labels: ArticleLabels | None) -> list[Span]:
        if labels is None:
            return [line.span() for line in re.finditer(".+", text)]
        sentences = self._encoded([text[start:end] for start, end in labels.sentences])
        lengths = [sum(each.attention_mask) - 1 for each in sentences]
        return packed(labels.sentences, lengths, self._float32.config.max_position_embeddings - 1)

    def __call__(self, articles: Sequence[tuple[str, ArticleLabels | None]]) -> list[bytes]:
        """A text that comes without labels has a passage on each line."""
        spans = [self._spans(*article) for article in articles]
        texts = [text[start:end] for (text, _), own in zip(articles, spans, strict=True) for start, end in own]
        vectors = self.vectors(texts).split([len(own) for own in spans])
        return [
            PassageFeatures(x.numpy(), np.array(own, np.int32)).pack() for x, own in zip(vectors, spans, strict=True)
        ]
