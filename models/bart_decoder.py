"""BART's decoder with the paper's ideas added. Every addition starts at zero, so it begins as plain BART.

The pretrained modules keep the names that they have in a BART checkpoint. Shapes are as in `context.py`, with H heads.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.attention import CrossAttention, merge_heads, split_heads
from models.context import BOS, COMPONENT_COUNT, EOS, FeatureBatch, State
from models.decoder import Decoder, DecoderConfig

_POSITION_OFFSET = 2  # BART leaves the first two rows of its position embeddings unused.
_ADDED_WIDTH = 128  # The additions are narrow, since they learn from a few hundred captions.
_ADDED_RATE = 10.0  # They start from nothing, so they learn this many times as fast as the pretrained weights.
_BIAS_RATE = 100.0  # Likewise for the few numbers that are added directly to attention scores.
_PHOTO_RANK = 64
_SOURCE_LENGTH = 8.0  # Vectors of photos and entities are scaled to this length, whatever their encoder's scale.
_SUBJECT_COLUMN = 4  # In this column of the marks, the token `<s>` says whether the caption is of a person.


class SelfAttention(nn.Module):
    """Causal attention within a caption. It keeps the keys and values of earlier steps in the state."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, state: State) -> Tensor:
        queries = split_heads(state.unpack(self.q_proj(x)), self.heads)
        keys = split_heads(state.unpack(self.k_proj(x)), self.heads)
        values = split_heads(state.unpack(self.v_proj(x)), self.heads)
        seen = torch.stack([keys, values], 1)  # [N, 2, H, tokens, head width]
        if self in state.past:
            seen = torch.cat([state.past[self], seen], 3)
        state.past[self] = seen
        causal = torch.ones(queries.shape[2], seen.shape[3], dtype=torch.bool, device=x.device).tril(state.position)
        dropout = self.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(queries, seen[:, 0], seen[:, 1], causal, dropout)
        return self.out_proj(state.pack(merge_heads(mixed)))


class BartLayer(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        width = config.width
        self.dropout = nn.Dropout(config.dropout)
        self.self_attn = SelfAttention(width, config.heads, config.dropout)
        self.encoder_attn = CrossAttention(width, width, config.heads, config.dropout, spare_slots=False)
        self.encoder_attn.k_proj.requires_grad_(False)
        self.encoder_attn.v_proj.requires_grad_(False)
        self.fc1 = nn.Linear(width, config.extra["feed_forward"])
        self.fc2 = nn.Linear(config.extra["feed_forward"], width)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, text: FeatureBatch, state: State, bias: Tensor | None) -> Tensor:
        x = self.self_attn_layer_norm(x + self.dropout(self.self_attn(x, state)))
        x = self.encoder_attn_layer_norm(x + self.dropout(self.encoder_attn(x, text, state, bias)))
        return self.final_layer_norm(x + self.dropout(self.fc2(F.gelu(self.fc1(x)))))


class Pretrained(nn.Module):
    """Holds exactly the tensors of a checkpoint's `decoder`."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocabulary, config.width).requires_grad_(False)
        self.embed_positions = nn.Embedding(config.extra["positions"] + _POSITION_OFFSET, config.width)
        self.embed_positions.requires_grad_(False)
        self.layernorm_embedding = nn.LayerNorm(config.width)
        self.layers = nn.ModuleList(BartLayer(config) for _ in range(config.extra["layers"]))


class SideAttention(nn.Module):
    """Attention to the photo or to the entities, which BART has never seen."""

    def __init__(self, width: int, source_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        heads = 2
        self.attention = CrossAttention(width, source_width, heads, dropout, spare_slots=True, inner=_ADDED_WIDTH)
        nn.init.zeros_(self.attention.out_proj.weight)

    def forward(self, x: Tensor, source: FeatureBatch, state: State) -> Tensor:
        if self not in state.shared:
            # In float16, normalising a row of padding would give 0/0.
            directions = F.normalize(source.vectors.float(), dim=-1).to(source.vectors.dtype)
            state.shared[self] = (directions * _SOURCE_LENGTH,)
        return self.dropout(self.attention(x, FeatureBatch(state.shared[self][0], source.mask), state))


class PhotoShift(nn.Module):
    """A low-rank map from SigLIP's vector of the whole photo to a shift before each layer."""

    usual: Tensor  # The mean direction of the training photos.

    def __init__(self, source_width: int, layers: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(source_width))
        self.dropout = nn.Dropout(dropout)
        self.down = nn.Linear(source_width, _PHOTO_RANK, bias=False)
        self.up = nn.Parameter(torch.zeros(layers, _PHOTO_RANK, width))

    def forward(self, photos: FeatureBatch) -> Tensor:
        """Return the shifts [layers, B, D], which are zero for a photo that is missing or zeroed out."""
        vectors = photos.vectors[:, 0].float()
        is_present = vectors.any(-1, keepdim=True)
        centred = (F.normalize(vectors, dim=-1) - self.usual) * is_present
        return self.down(self.dropout(centred * _SOURCE_LENGTH)) @ self.up


class ComponentBlocks(nn.Module):
    """The paper's five component blocks, here as residual feed-forward layers: x + 1/5 sum(alpha_i f_i(x))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, COMPONENT_COUNT * _ADDED_WIDTH)
        self.contract = nn.Linear(COMPONENT_COUNT * _ADDED_WIDTH, width, bias=False)
        nn.init.zeros_(self.contract.weight)

    def forward(self, x: Tensor, alpha: Tensor) -> Tensor:
        by_component = F.gelu(self.expand(x)).unflatten(-1, (COMPONENT_COUNT, -1)) * alpha[..., None]
        return x + self.contract(by_component.flatten(-2)) / COMPONENT_COUNT


class BartDecoder(Decoder):
    prompt = (EOS, BOS)
    initial_gate = -3.0
    fine_tuned = True

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config, head_width=_ADDED_WIDTH)
        width = config.width
        layers = config.extra["layers"]
        self.dropout = nn.Dropout(config.dropout)
        self.pretrained = Pretrained(config)
        self.sides = nn.ModuleDict()
        for name, source_width in config.sources.items():
            if name != "text":
                self.sides[name] = SideAttention(width, source_width, config.dropout)
        self.blocks = self.template = self.mark_vectors = self.subject = self.photo = None
        if config.guided:
            self.blocks = ComponentBlocks(width)
            # The template also enters before each layer, since the blocks come too late to steer what is attended to.
            self.template = nn.Parameter(torch.zeros(layers, 2 * COMPONENT_COUNT, width))
        if config.mark_kinds:
            self.mark_vectors = nn.Embedding(config.mark_kinds, width)
            nn.init.zeros_(self.mark_vectors.weight)
        if config.extra.get("subject"):
            self.subject = nn.Parameter(torch.zeros(layers, config.mark_kinds, width))
        if config.extra.get("photo"):
            self.photo = PhotoShift(config.sources["image"], layers, width, config.dropout)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        pretrained, added, biases = [], [], []
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad:
                continue
            if name.startswith("pretrained"):
                pretrained.append(parameter)
            elif name.startswith(("mark_bias", "pointer.continuation")):
                biases.append(parameter)
            else:
                added.append(parameter)
        return [(pretrained, 1.0), (added, _ADDED_RATE), (biases, _BIAS_RATE)]

    def _marked_text(self, state: State) -> FeatureBatch:
        """Return the article, with the vectors of each token's marks added to it."""
        text = state.context.sources["text"]
        if self.mark_vectors is None:
            return text
        if self.mark_vectors not in state.shared:
            marks = F.embedding_bag(state.context.marks.flatten(0, 1), self.mark_vectors.weight, mode="sum")
            state.shared[self.mark_vectors] = (text.vectors + marks.view_as(text.vectors).to(text.vectors.dtype),)
        return FeatureBatch(state.shared[self.mark_vectors][0], text.mask)

    def _shifts(self, state: State) -> Tensor | None:
        """Return what the subject and the photo add before each layer, as [layers, B, D]."""
        if self.subject is None:
            return None
        if self not in state.shared:
            shifts = self.subject[:, state.context.marks[:, 0, _SUBJECT_COLUMN]]
            if self.photo is not None:
                shifts = shifts + self.photo(state.context.sources["image"])
            state.shared[self] = (shifts,)
        return state.shared[self][0]

    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        bart = self.pretrained
        alpha = state.per_token(state.alpha)
        first = state.position + _POSITION_OFFSET
        x = bart.embed_tokens(tokens) + bart.embed_positions.weight[first : first + tokens.shape[1]]
        x = self.dropout(bart.layernorm_embedding(state.pack(x)))
        text_bias, _ = self.text_biases(state)
        shifts = self._shifts(state)
        for depth, layer in enumerate(bart.layers):
            if shifts is not None:
                x = x + state.per_token(shifts[depth])
            if self.template is not None:
                # Each component has one vector for its presence and one for its absence.
                x = x + torch.cat([alpha, 1 - alpha], -1) @ self.template[depth]
            if depth == len(bart.layers) // 2:
                x = x + sum(side(x, state.context.sources[name], state) for name, side in self.sides.items())
            x = layer(x, self._marked_text(state), state, text_bias)
        return x if self.blocks is None else self.blocks(x, alpha)

    def _logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.pretrained.embed_tokens.weight).float()

    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        return self._logits(hidden).softmax(-1)

    def shortlist_logits(self, hidden: Tensor, state: State) -> Tensor:
        embedding = self.pretrained.embed_tokens
        if embedding not in state.shared:
            state.shared[embedding] = (embedding.weight[state.shortlist],)
        return F.linear(hidden, state.shared[embedding][0]).float()

    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return -F.cross_entropy(self._logits(hidden), targets, reduction="none")

    def token_matrices(self) -> list[nn.Parameter]:
        return list(self.pretrained.embed_tokens.parameters())
