"""Greedy search, beam search and sampling, one token at a time. Finished captions leave the batch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from models.context import BOS, EOS, PAD, State
from models.decoder import Decoder

SAMPLE_TOP_K = 20
Pick = Callable[[Tensor, Tensor, Tensor, int], Tensor]  # (probabilities, rows, slots, step) to a column for each slot


class Hypothesis(NamedTuple):
    tokens: list[int]  # without `</s>`
    log_prob: float
    finished: bool = True  # false if it was cut at the length limit

    @property
    def mean_log_prob(self) -> float:
        return self.log_prob / (len(self.tokens) + self.finished)


def _next_probabilities(decoder: Decoder, written: Tensor, state: State) -> Tensor:
    starting = written.shape[1] == 0
    tokens = written.new_tensor(decoder.prompt).expand(len(written), -1) if starting else written[:, -1:]
    probabilities = decoder.step(tokens, state)
    probabilities[:, BOS : (EOS if starting else PAD) + 1] = 0  # a caption is never empty
    if state.openings is not None and written.shape[1] < state.openings.shape[1]:
        given = state.per_caption(state.openings)[:, written.shape[1]]
        forced = torch.zeros_like(probabilities).scatter_(1, state.columns(given)[:, None], 1)
        probabilities = torch.where((given != PAD)[:, None], forced, probabilities)
    return probabilities


def _roll_out(decoder: Decoder, state: State, limit: int, pick: Pick) -> list[Hypothesis]:
    """Write a caption in every slot of `state`. A photo's captions share one row for as long as they are the same."""
    slots = torch.arange(len(state.alpha) * state.slots, device=state.alpha.device)  # the unfinished ones
    state.rows, shared = slots[:: state.slots], slots // state.slots  # `shared` is each one's index in the rows
    found: dict[int, Hypothesis] = {}
    written, totals = slots.new_zeros(len(slots), 0), state.alpha.new_zeros(len(slots))
    prefixes = written[: len(state.rows)]
    for step in range(limit):
        probabilities = _next_probabilities(decoder, prefixes, state)
        columns = pick(probabilities, shared, slots, step)
        tokens = columns if state.shortlist is None else state.shortlist[columns]
        written = torch.cat([written, tokens[:, None]], 1)
        totals = totals + probabilities[shared, columns].log()
        # One wait for the device a token. The rest is the host's work on short lists.
        kept, members = [], []
        firsts: dict[tuple[int, int], tuple[int, int]] = {}  # by row and token: the new row, and its first caption
        for at, (slot, row, token) in enumerate(torch.stack([slots, shared, tokens], 1).tolist()):
            if token == EOS or step == limit - 1:
                caption = written[at].tolist()
                found[slot] = Hypothesis(caption[:-1] if token == EOS else caption, totals[at].item(), token == EOS)
            else:
                kept.append(at)
                members.append(firsts.setdefault((row, token), (len(firsts), at))[0])
        if not kept:
            break
        leaders = slots.new_tensor([at for _, at in firsts.values()])
        if [row for row, _ in firsts] != list(range(len(probabilities))):
            state.keep(shared[leaders], slots[leaders])
        else:
            state.rows = slots[leaders]
        prefixes, shared, unfinished = written[leaders], slots.new_tensor(members), slots.new_tensor(kept)
        slots, written, totals = slots[unfinished], written[unfinished], totals[unfinished]
    return [found[slot] for slot in sorted(found)]


def greedy(decoder: Decoder, state: State, limit: int) -> list[Hypothesis]:
    return _roll_out(decoder, state, limit, lambda probabilities, shared, *_: probabilities.argmax(-1)[shared])


def sample(decoder: Decoder, state: State, draws: Tensor, temperature: float) -> list[list[Hypothesis]]:
    """A caption for each slot.

    `draws` [B, slots, limit] are uniform random numbers drawn per photo, so its samples do not depend on the batch.
    A slot whose draws are 0 is written greedily.
    """
    _, slots, limit = draws.shape

    def pick(probabilities: Tensor, shared: Tensor, unfinished: Tensor, step: int) -> Tensor:
        likeliest, tokens = (each[shared] for each in probabilities.topk(min(SAMPLE_TOP_K, probabilities.shape[1])))
        cumulative = (likeliest / likeliest[:, :1]).pow(1 / temperature).cumsum(-1)
        threshold = draws.flatten(0, 1)[unfinished, step, None] * cumulative[:, -1:]
        return tokens.gather(1, (cumulative < threshold).sum(-1, keepdim=True))[:, 0]

    found = _roll_out(decoder, state, limit, pick)
    return [found[start : start + slots] for start in range(0, len(found), slots)]


def beam(decoder: Decoder, state: State, limit: int) -> list[Hypothesis]:
    """The best caption of each photo by mean log-probability. Its beam of `slots` narrows as captions end."""
    alpha, size = state.alpha, state.slots
    state.rows = torch.arange(len(alpha), device=alpha.device) * size
    found: list[list[Hypothesis]] = [[] for _ in alpha]
    written, totals = torch.zeros(len(alpha), 0, dtype=torch.long, device=alpha.device), alpha.new_zeros(len(alpha))
    for step in range(limit):
        assert state.rows is not None
        probabilities, tokens = _next_probabilities(decoder, written, state).topk(size)
        options: dict[int, list[tuple[float, int, int]]] = {}  # by photo: (score, parent caption, token)
        extended_totals = (totals[:, None] + probabilities.log()).tolist()
        extended = zip(state.rows.tolist(), extended_totals, tokens.tolist(), strict=True)
        for parent, (row, scores, ids) in enumerate(extended):
            options.setdefault(row // size, []).extend((s, parent, t) for s, t in zip(scores, ids, strict=True))
        unfinished = []
        for photo, choices in options.items():
            possible = sorted((choice for choice in choices if choice[0] > -torch.inf), reverse=True)
            for slot, (score, parent, token) in enumerate(possible[: size - len(found[photo])]):
                if token == EOS:
                    found[photo].append(Hypothesis(written[parent].tolist(), score))
                elif step == limit - 1:
                    found[photo].append(Hypothesis([*written[parent].tolist(), token], score, False))
                else:
                    unfinished.append((parent, photo * size + slot, token, score))
        if not unfinished:
            break
        columns = zip(*unfinished, strict=True)
        parents, rows, last, totals = (torch.tensor(column, device=alpha.device) for column in columns)
        written = torch.cat([written[parents], last[:, None]], 1)
        state.keep(parents, rows)
    return [max(captions, key=lambda caption: (caption.finished, caption.mean_log_prob)) for captions in found]
