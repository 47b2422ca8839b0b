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
from torch.nn import functional as F

from pipeline.encode_images.siglip import TOKENIZER_FILE, SiglipEncoder
from pipeline.support.chunks import chunked
from warehouse.items.features import MAX_PASSAGES, PassageFeatures
from warehouse.items.labels import ArticleLabels

_BATCH = 16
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


@dataclass(frozen=True)
class PassageEncoder:
    siglip: SiglipEncoder
    chunk_size = 8
    files = ()  # they are the image encoder's

    def identity(self) -> str:
        return self.siglip.identity()

    @cached_property
    def _model(self) -> Any:
        return self.siglip.hardware.freeze(self.siglip.whole_model().text_model)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self.siglip.files[-1].with_name(TOKENIZER_FILE)))
        length = self._model.config.max_position_embeddings
        tokenizer.enable_padding(**(tokenizer.padding or {}) | {"length": length})
        tokenizer.enable_truncation(length)
        return tokenizer

    def _encoded(self, text: str, spans: Sequence[Span]) -> list[Any]:
        """SigLIP was trained on lower case."""
        return self._tokenizer.encode_batch([" ".join(text[start:end].lower().split()) for start, end in spans])

    def vectors(self, text: str, spans: Sequence[Span]) -> np.ndarray:
        """[spans, width], of length 1."""
        hardware, model, found = self.siglip.hardware, self._model, []
        with torch.inference_mode(), hardware.autocast():
            for batch in chunked(self._encoded(text, spans), _BATCH):
                ids = torch.tensor([each.ids for each in batch], device=hardware.device)
                found.append(F.normalize(model(input_ids=ids).pooler_output.float(), dim=-1).cpu())
        return torch.cat(found).half().numpy()

    def _item(self, text: str, labels: ArticleLabels | None) -> bytes:
        if labels is None:
            spans = [line.span() for line in re.finditer(".+", text)]
        else:
            lengths = [sum(each.attention_mask) - 1 for each in self._encoded(text, labels.sentences)]
            spans = packed(labels.sentences, lengths, self._model.config.max_position_embeddings - 1)
        return PassageFeatures(self.vectors(text, spans), np.array(spans, np.int32)).pack()

    def __call__(self, articles: Sequence[tuple[str, ArticleLabels | None]]) -> list[bytes]:
        """A text that comes without labels has a passage on each line."""
        return [self._item(*article) for article in articles]
