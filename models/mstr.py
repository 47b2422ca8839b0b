"""Multi-span text reading (the paper's section 4.3.2): spans are encoded apart, and averaged where they overlap."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from models.context import BOS, EOS, PAD

SPAN_TOKENS = 512  # This counts `<s>` and `</s>`.
_MIN_OVERLAP = 22  # The paper's two spans over 1,000 tokens overlap by this many.


class _Span(NamedTuple):
    article: int
    start: int  # The index, in its article, of the token after `<s>`.
    ids: Tensor  # With `<s>` and `</s>`.


def span_starts(tokens: int, span: int) -> list[int]:
    """Return the starts of the fewest evenly spaced spans of `span` tokens that cover `tokens`."""
    if tokens <= span:
        return [0]
    count = math.ceil((tokens - _MIN_OVERLAP) / (span - _MIN_OVERLAP))
    return [index * (tokens - span) // (count - 1) for index in range(count)]


def _batches(articles: Sequence[list[int]], batch_tokens: int, span_tokens: int) -> list[list[_Span]]:
    """Cut the articles into spans, and group the spans by length, so that little padding is needed."""
    inner = span_tokens - 2
    spans = []
    for article, tokens in enumerate(articles):
        for start in span_starts(len(tokens), inner):
            spans.append(_Span(article, start, torch.tensor([BOS, *tokens[start : start + inner], EOS])))
    batches: list[list[_Span]] = []
    for span in sorted(spans, key=lambda span: -len(span.ids)):
        if not batches or (len(batches[-1]) + 1) * len(batches[-1][0].ids) > batch_tokens:
            batches.append([])
        batches[-1].append(span)
    return batches


def read_articles(
    encode: Callable[[list[Tensor]], Iterable[Tensor]],
    articles: Sequence[list[int]],
    batch_tokens: int,
    span_tokens: int = SPAN_TOKENS,
) -> list[Tensor]:
    """Return vectors [tokens + 2, width] for each article, from its first span's `<s>` to its last span's `</s>`.

    `encode` turns batches of padded ids [spans, length] into vectors [spans, length, width]. The results stay on the
    device that those are on.
    """
    batches = _batches(articles, batch_tokens, span_tokens)
    padded = [pad_sequence([span.ids for span in batch], batch_first=True, padding_value=PAD) for batch in batches]
    sums: dict[int, Tensor] = {}
    counts: dict[int, Tensor] = {}
    for batch, encoded in zip(batches, encode(padded), strict=True):
        for (article, start, ids), vectors in zip(batch, encoded, strict=True):
            length = len(articles[article]) + 2
            if article not in sums:
                sums[article] = torch.zeros(length, vectors.shape[1], device=vectors.device)
                counts[article] = torch.zeros(length, 1, device=vectors.device)
            # An `<s>` or `</s>` that falls inside the article is dropped.
            first = 0 if start == 0 else 1
            end = len(ids) if start + len(ids) == length else len(ids) - 1
            sums[article][start + first : start + end] += vectors[first:end]
            counts[article][start + first : start + end] += 1
    return [sums[article].div_(counts[article]) for article in range(len(articles))]
