"""Greedy search, sampling and beam search. They write one token at a time, and finished captions leave the batch.

Shapes are as in `context.py`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from models.context import BOS, EOS, PAD, State
from models.decoder import Decoder

SAMPLE_TOP_K = 20

# A pick is given the probabilities [N, columns], each unfinished slot's row of them, those slots and the step's number.
# It returns the column that each of the slots writes next. A column is a token's id, or its index in the shortlist.
_Pick = Callable[[Tensor, Tensor, Tensor, int], Tensor]


class Hypothesis(NamedTuple):
    tokens: list[int]  # Without `</s>`.
    log_prob: float
    finished: bool = True  # False if it was cut off at the length limit.

    @property
    def mean_log_prob(self) -> float:
        scored_tokens = len(self.tokens) + 1 if self.finished else len(self.tokens)
        return self.log_prob / scored_tokens


def _next_probabilities(decoder: Decoder, last_tokens: Tensor, step: int, state: State) -> Tensor:
    """Return the probabilities [N, columns] of each caption's next token. Step 0 reads the decoder's prompt instead."""
    if step == 0:
        probabilities = decoder.step(last_tokens.new_tensor(decoder.prompt).expand(len(last_tokens), -1), state)
        probabilities[:, EOS] = 0  # A caption is never empty.
    else:
        probabilities = decoder.step(last_tokens[:, None], state)
    probabilities[:, BOS] = 0
    probabilities[:, PAD] = 0
    if state.openings is not None and step < state.openings.shape[1]:
        required = state.per_caption(state.openings)[:, step, None]
        forced = torch.zeros_like(probabilities).scatter_(1, state.columns(required), 1)
        probabilities = torch.where(required != PAD, forced, probabilities)
    return probabilities


def _write_every_slot(decoder: Decoder, state: State, limit: int, pick: _Pick) -> list[Hypothesis]:
    """Return a caption for each slot. A photo's captions share one row of the decoder for as long as they are equal.

    The bookkeeping is done in lists. At each step the host reads one tensor from the device, and sends it one.
    """
    photos = len(state.alpha)
    slots = torch.arange(photos * state.slots, device=state.alpha.device)  # The unfinished ones.
    row_of_slot = slots // state.slots
    state.rows = slots[:: state.slots]  # Each photo starts with one row, in its first slot.
    last_tokens = slots.new_zeros(photos)
    written: list[list[int]] = [[] for _ in range(len(slots))]
    log_probs = state.alpha.new_zeros(len(slots))
    for step in range(limit):
        probabilities = _next_probabilities(decoder, last_tokens, step, state)
        columns = pick(probabilities, row_of_slot, slots, step)
        log_probs[slots] += probabilities[row_of_slot, columns].log()
        tokens = columns if state.shortlist is None else state.shortlist[columns]

        # Each distinct pair of a row and its next token becomes a new row, which takes the slot of its first caption.
        new_rows: dict[tuple[int, int], int] = {}
        first_slots, unfinished, rows_of_unfinished = [], [], []
        for slot, row, token in torch.stack([slots, row_of_slot, tokens], 1).tolist():
            written[slot].append(token)
            if token == EOS:
                continue
            if (row, token) not in new_rows:
                new_rows[row, token] = len(new_rows)
                first_slots.append(slot)
            unfinished.append(slot)
            rows_of_unfinished.append(new_rows[row, token])
        if not unfinished or step == limit - 1:
            break
        parents = [row for row, _ in new_rows]
        lists = [parents, [token for _, token in new_rows], first_slots, unfinished, rows_of_unfinished]
        parent_rows, last_tokens, state.rows, slots, row_of_slot = _to_device(lists, slots.device)
        if parents != list(range(len(probabilities))):  # A row has ended, split or moved.
            state.keep(parent_rows, state.rows)
    return [_hypothesis(tokens, log_prob) for tokens, log_prob in zip(written, log_probs.tolist(), strict=True)]


def _to_device(lists: list[list[int]], device: torch.device) -> tuple[Tensor, ...]:
    """Return a tensor for each list. They travel as one, since every copy to a GPU makes the host wait."""
    joined = torch.tensor([number for numbers in lists for number in numbers], device=device)
    return tuple(joined.split([len(numbers) for numbers in lists]))


def _hypothesis(tokens: list[int], log_prob: float) -> Hypothesis:
    if tokens[-1] == EOS:
        return Hypothesis(tokens[:-1], log_prob)
    return Hypothesis(tokens, log_prob, finished=False)


def greedy(decoder: Decoder, state: State, limit: int) -> list[Hypothesis]:
    """Return a caption of at most `limit` tokens for each slot, always taking the likeliest token."""
    return _write_every_slot(decoder, state, limit, lambda probabilities, rows, *_: probabilities.argmax(-1)[rows])


def sample(
    decoder: Decoder, state: State, draws: Tensor, temperature: float, prefixes: Tensor | None = None
) -> list[list[Hypothesis]]:
    """Return each photo's captions, one for each of its slots, sampled from the likeliest tokens.

    `draws` [B, slots, limit] are uniform random numbers. The caller draws them for each photo, so that its captions do
    not depend on the rest of the batch. A slot whose draws are 0 is written greedily. `prefixes` [B, slots, tokens]
    are the padded tokens that each slot writes first. Unlike the state's openings, they count in its log-probability.
    """
    _, slots_of_photo, limit = draws.shape

    def pick(probabilities: Tensor, rows: Tensor, slots: Tensor, step: int) -> Tensor:
        likeliest = probabilities.topk(min(SAMPLE_TOP_K, probabilities.shape[1]))
        weights = likeliest.values[rows]
        cumulative = (weights / weights[:, :1]).pow(1 / temperature).cumsum(-1)
        threshold = draws.flatten(0, 1)[slots, step, None] * cumulative[:, -1:]
        rank = (cumulative < threshold).sum(-1, keepdim=True)
        columns = likeliest.indices[rows].gather(1, rank)[:, 0]
        if prefixes is None or step >= prefixes.shape[2]:
            return columns
        required = prefixes.flatten(0, 1)[slots, step]
        return torch.where(required != PAD, state.columns(required), columns)

    captions = _write_every_slot(decoder, state, limit, pick)
    return [captions[start : start + slots_of_photo] for start in range(0, len(captions), slots_of_photo)]


class _Extension(NamedTuple):
    """A caption of the beam with one more token."""

    log_prob: float
    parent: int  # Its row before this step.
    tokens: list[int]


def beam(decoder: Decoder, state: State, limit: int) -> list[Hypothesis]:
    """Return each photo's best caption by mean log-probability. Its beam of `state.slots` narrows as captions end."""
    size = state.slots
    device = state.alpha.device
    photos = range(len(state.alpha))
    ended: list[list[Hypothesis]] = [[] for _ in photos]
    alive = [_Extension(0.0, photo, []) for photo in photos]
    slots = [photo * size for photo in photos]
    state.rows = torch.tensor(slots, device=device)
    last_tokens = torch.zeros_like(state.rows)
    for step in range(limit):
        likeliest = _next_probabilities(decoder, last_tokens, step, state).topk(size)
        log_probs, tokens = likeliest.values.log().tolist(), likeliest.indices.tolist()
        extensions = defaultdict(list)
        for row, (caption, slot) in enumerate(zip(alive, slots, strict=True)):
            for log_prob, token in zip(log_probs[row], tokens[row], strict=True):
                if log_prob > -torch.inf:
                    extension = _Extension(caption.log_prob + log_prob, row, [*caption.tokens, token])
                    extensions[slot // size].append(extension)
        alive, slots = [], []
        for photo, candidates in extensions.items():
            for rank, extension in enumerate(sorted(candidates, reverse=True)[: size - len(ended[photo])]):
                if extension.tokens[-1] == EOS or step == limit - 1:
                    ended[photo].append(_hypothesis(extension.tokens, extension.log_prob))
                else:
                    alive.append(extension)
                    slots.append(photo * size + rank)
        if not alive:
            break
        lists = [[caption.parent for caption in alive], slots, [caption.tokens[-1] for caption in alive]]
        parents, rows, last_tokens = _to_device(lists, device)
        state.keep(parents, rows)
    return [max(captions, key=lambda caption: (caption.finished, caption.mean_log_prob)) for captions in ended]
