"""Multi-span text reading (section 4.3.2): encode overlapping spans apart, and average where they overlap."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from models.context import BOS, EOS, PAD

SPAN_TOKENS = 512  # with `<s>` and `</s>`
_MIN_OVERLAP = 22  # tokens; the overlap of the paper's two spans over 1,000 tokens


def span_starts(tokens: int, span: int) -> list[int]:
    """The fewest spans of `span` tokens that cover `tokens`: the first at the start, the last at the end."""
    if tokens <= span:
        return [0]
    count = math.ceil((tokens - _MIN_OVERLAP) / (span - _MIN_OVERLAP))
    return [index * (tokens - span) // (count - 1) for index in range(count)]


def read_articles(
    encode: Callable[[Tensor], Iterable[Tensor]],
    articles: Sequence[list[int]],
    batch_tokens: int,
    span: int = SPAN_TOKENS,
) -> list[Tensor]:
    """Vectors [tokens + 2, width] for each article's tokens, between the first span's `<s>` and the last's `</s>`.

    `encode` maps padded ids [spans, length] to each span's vectors. Spans are batched by length, to pad little.
    """
    inner = span - 2
    spans = [
        (article, start, torch.tensor([BOS, *tokens[start : start + inner], EOS]))
        for article, tokens in enumerate(articles)
        for start in span_starts(len(tokens), inner)
    ]
    spans.sort(key=lambda item: -len(item[2]))
    sums: dict[int, Tensor] = {}
    counts = [torch.zeros(len(tokens) + 2, 1) for tokens in articles]
    while spans:
        size = max(1, batch_tokens // len(spans[0][2]))
        batch, spans = spans[:size], spans[size:]
        vectors = encode(pad_sequence([ids for _, _, ids in batch], batch_first=True, padding_value=PAD))
        for (article, start, ids), encoded in zip(batch, vectors, strict=True):
            count = counts[article]
            first = 0 if start == 0 else 1  # inner `<s>` and `</s>` are dropped
            last = len(ids) if start + len(ids) == len(count) else len(ids) - 1
            total = sums.setdefault(article, torch.zeros(len(count), encoded.shape[1]))
            total[start + first : start + last] += encoded[first:last]
            count[start + first : start + last] += 1
    return [sums[article] / count for article, count in enumerate(counts)]
