"""BART's decoder with the paper's ideas added. Every addition starts at zero, so it begins as plain BART.

The pretrained parts keep the names that they have in a BART checkpoint. Shapes are as in `context.py`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.attention import CrossAttention
from models.context import BOS, COMPONENT_COUNT, EOS, FeatureBatch, State
from models.decoder import Decoder, DecoderConfig
from models.kernels import TiedOutput

_POSITION_OFFSET = 2
_NARROW = 128  # width inside the additions: they learn from a few hundred captions
_ADDED_RATE = 10.0  # additions start from nothing, so they learn faster than the pretrained weights
_MARK_RATE = 100.0
_PHOTO_RANK, _PHOTO_SCALE = 64, 8.0
_SUBJECT_COLUMN = 4  # of the marks; that of `<s>` says whether the caption is of a person


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, state: State) -> Tensor:
        queries, keys, values = (
            state.unpack(projection(x)).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        seen = torch.stack([keys, values], 1)  # [N, 2, H, T, d]
        state.past[self] = seen = torch.cat([state.past[self], seen], 3) if self in state.past else seen
        causal = torch.ones(queries.shape[2], seen.shape[3], dtype=torch.bool, device=x.device).tril(state.position)
        dropout = self.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(queries, seen[:, 0], seen[:, 1], causal, dropout)
        return self.out_proj(state.pack(mixed.transpose(1, 2).flatten(2)))


class BartLayer(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        width, heads, dropout = config.width, config.heads, config.dropout
        self.dropout = nn.Dropout(dropout)
        self.self_attn = SelfAttention(width, heads, dropout)
        self.encoder_attn = CrossAttention(width, width, heads, dropout, spare_slots=False)
        self.fc1 = nn.Linear(width, config.extra["feed_forward"])
        self.fc2 = nn.Linear(config.extra["feed_forward"], width)
        self.self_attn_layer_norm, self.encoder_attn_layer_norm, self.final_layer_norm = (
            nn.LayerNorm(width) for _ in range(3)
        )

    def forward(self, x: Tensor, text: Tensor, state: State, bias: Tensor | None) -> Tensor:
        x = self.self_attn_layer_norm(x + self.dropout(self.self_attn(x, state)))
        attended = self.encoder_attn(x, text, state.context.sources["text"].mask, state, bias)
        x = self.encoder_attn_layer_norm(x + self.dropout(attended))
        return self.final_layer_norm(x + self.dropout(self.fc2(F.gelu(self.fc1(x)))))


class SideAttention(nn.Module):
    """Attention to the photo or the entities, which BART has never seen."""

    def __init__(self, width: int, source_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.attention = CrossAttention(width, source_width, 2, dropout, spare_slots=True, inner=_NARROW)
        nn.init.zeros_(self.attention.out_proj.weight)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor, state: State) -> Tensor:
        if self not in state.shared:
            # One scale, whatever the encoder's. In float16 a row of padding would be 0/0.
            state.shared[self] = (F.normalize(source.float(), dim=-1).to(source.dtype) * 8,)
        return self.dropout(self.attention(x, state.shared[self][0], mask, state))


class PhotoShift(nn.Module):
    """A low-rank map from the photo's own vector, which is the first of its rows, to a shift before each layer."""

    usual: Tensor

    def __init__(self, source_width: int, layers: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(source_width))  # the mean training photo
        self.dropout = nn.Dropout(dropout)
        self.down = nn.Linear(source_width, _PHOTO_RANK, bias=False)
        self.up = nn.Parameter(torch.zeros(layers, _PHOTO_RANK, width))

    def forward(self, photos: FeatureBatch) -> Tensor:
        """[layers, B, D]."""
        own = photos.vectors[:, 0].float()  # all zeros for a photo that is missing or zeroed out
        vectors = (F.normalize(own, dim=-1) - self.usual) * own.any(-1, keepdim=True)
        return self.down(self.dropout(vectors * _PHOTO_SCALE)) @ self.up


class ComponentBlocks(nn.Module):
    """The five component-specific blocks, as residual feed-forward layers weighted by alpha."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, COMPONENT_COUNT * _NARROW)
        self.contract = nn.Linear(COMPONENT_COUNT * _NARROW, width, bias=False)
        nn.init.zeros_(self.contract.weight)

    def forward(self, x: Tensor, alpha: Tensor) -> Tensor:
        inner = F.gelu(self.expand(x)).unflatten(-1, (COMPONENT_COUNT, -1)) * alpha[..., None]
        return x + self.contract(inner.flatten(-2)) / COMPONENT_COUNT


class Pretrained(nn.Module):
    """Exactly the tensors of a checkpoint's `decoder`."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocabulary, config.width).requires_grad_(False)
        self.embed_positions = nn.Embedding(config.extra["positions"] + _POSITION_OFFSET, config.width)
        self.embed_positions.requires_grad_(False)
        self.layernorm_embedding = nn.LayerNorm(config.width)
        self.layers = nn.ModuleList(BartLayer(config) for _ in range(config.extra["layers"]))


class BartDecoder(Decoder):
    prompt = (EOS, BOS)
    initial_gate = -3.0
    fine_tuned = True

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config, head_width=_NARROW)
        width, layers = config.width, config.extra["layers"]
        self.dropout = nn.Dropout(config.dropout)
        self.pretrained, self.output = Pretrained(config), TiedOutput()
        for name, parameter in self.pretrained.named_parameters():
            if "encoder_attn.k_proj" in name or "encoder_attn.v_proj" in name:
                parameter.requires_grad_(False)
        self.sides = nn.ModuleDict(
            {
                name: SideAttention(width, size, config.dropout)
                for name, size in config.sources.items()
                if name != "text"
            }
        )
        self.blocks = ComponentBlocks(width) if config.guided else None
        # The template also enters before each layer: last blocks alone come too late to steer what is attended to.
        self.template = nn.Parameter(torch.zeros(layers, 2 * COMPONENT_COUNT, width)) if config.guided else None
        self.mark_vectors = nn.Embedding(config.mark_kinds, width) if config.mark_kinds else None
        if self.mark_vectors is not None:
            nn.init.zeros_(self.mark_vectors.weight)
        self.subject, self.photo = None, None
        if config.extra.get("subject"):
            self.subject = nn.Parameter(torch.zeros(layers, config.mark_kinds, width))
        if config.extra.get("photo"):
            self.photo = PhotoShift(config.sources["image"], layers, width, config.dropout)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        rates: dict[float, list[nn.Parameter]] = {1.0: [], _ADDED_RATE: [], _MARK_RATE: []}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                fast = name.startswith(("mark_bias", "pointer.continuation"))
                rates[1.0 if name.startswith("pretrained") else _MARK_RATE if fast else _ADDED_RATE].append(parameter)
        return [(parameters, rate) for rate, parameters in rates.items()]

    def _text(self, state: State) -> Tensor:
        text = state.context.text
        if self.mark_vectors is None:
            return text
        if self.mark_vectors not in state.shared:
            marks = F.embedding_bag(state.context.marks.flatten(0, 1), self.mark_vectors.weight, mode="sum")
            state.shared[self.mark_vectors] = (text + marks.view_as(text).to(text.dtype),)
        return state.shared[self.mark_vectors][0]

    def _shifts(self, state: State) -> Tensor | None:
        """[layers, B, D]: what the subject and the photo add before each layer."""
        if self.subject is None:
            return None
        if self not in state.shared:
            shifts = self.subject[:, state.context.marks[:, 0, _SUBJECT_COLUMN]]
            state.shared[self] = (
                shifts if self.photo is None else shifts + self.photo(state.context.sources["image"]),
            )
        return state.shared[self][0]

    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        bart, alpha = self.pretrained, state.per_token(state.alpha)
        first = state.position + _POSITION_OFFSET
        x = bart.embed_tokens(tokens) + bart.embed_positions.weight[first : first + tokens.shape[1]]
        x = self.dropout(bart.layernorm_embedding(state.pack(x)))
        bias, shifts = self.text_bias(state), self._shifts(state)
        for depth, layer in enumerate(bart.layers):
            if shifts is not None:
                x = x + state.per_token(shifts[depth])
            if self.template is not None:
                x = x + torch.cat([alpha, 1 - alpha], -1) @ self.template[depth]
            if depth == len(bart.layers) // 2:
                x = x + sum(side(x, *state.context.sources[name], state) for name, side in self.sides.items())
            x = layer(x, self._text(state), state, None if bias is None else bias[:, :-1])
        return x if self.blocks is None else self.blocks(x, alpha)

    def _logits(self, hidden: Tensor) -> Tensor:
        return self.output(hidden, self.pretrained.embed_tokens.weight).float()

    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        return self._logits(hidden).softmax(-1)

    def shortlist_logits(self, hidden: Tensor, state: State) -> Tensor:
        if self.output not in state.shared:
            state.shared[self.output] = (self.pretrained.embed_tokens.weight[state.shortlist],)
        return F.linear(hidden, state.shared[self.output][0]).float()

    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return -F.cross_entropy(self._logits(hidden), targets, reduction="none")

    def token_matrices(self) -> list[nn.Parameter]:
        return list(self.pretrained.embed_tokens.parameters())
