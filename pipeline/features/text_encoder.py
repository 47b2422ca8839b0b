"""Articles to one vector a token.

Caching the features of each article.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from models.context import BOS, EOS, PAD
from models.mstr import SPAN_TOKENS, read_articles
from pipeline import sample
from pipeline.features.base import Feature
from pipeline.features.text import TokenLimits, has_decoder, layer_count, text_config
from pipeline.features.tokenizer import ArticleTokens, TextTokenizer
from pipeline.runtime.engine import TEXT_COSINE, Applied, Engine, Trial, best_engine
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import KeyedInputs, Workspace
from pipeline.settings.features import RANDOM, TextSettings
from pipeline.settings.weights import TEXT_MODEL_FILES, model_folder
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.items.features import ArticleFeatures, Quantised
from warehouse.layout import ARTICLE_LENGTHS
from warehouse.stages.manifest import Encoded, WorkSummary
from warehouse.tables.records import article_texts
from warehouse.trained.runs import tokenizer_path

_ENGINE_SPANS = 64  # given to an engine at once; cores idle only at the end of each lot


@dataclass(frozen=True)
class TextEncoder:
    settings: TextSettings
    hardware: Hardware
    chunk_size = 32

    @cached_property
    def folder(self) -> Path | None:
        name = self.settings.text_encoder
        return None if name == RANDOM else model_folder(name, TEXT_MODEL_FILES, "--text-encoder")

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in TEXT_MODEL_FILES] if self.folder else []

    @cached_property
    def config(self) -> dict[str, Any]:
        return text_config(self.settings)

    @cached_property
    def tokens(self) -> TextTokenizer:
        return TextTokenizer.load(self.folder / "tokenizer.json") if self.folder else TextTokenizer.of_bytes()

    @cached_property
    def layers(self) -> list[int]:
        """The hidden states to average; 0 is the embeddings."""
        last, wanted = layer_count(self.config), self.settings.text_layers
        if wanted in ("last", "all"):
            return [last] if wanted == "last" else list(range(last + 1))
        layers = sorted({int(number) for number in wanted.split(",")})
        if layers[-1] > last:
            raise JoganicError(f"--text-layers has {layers[-1]}, but this encoder's hidden states are 0 to {last}.")
        return layers

    def identity(self) -> str:
        return digest(self.layers, [digest_file(path) for path in self.files] or None)

    @cached_property
    def _float32(self) -> Any:
        from transformers import AutoConfig, AutoModel
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            if self.folder is None:
                model = AutoModel.from_config(AutoConfig.for_model(**self.config, vocab_size=len(self.tokens)))
            else:
                model = AutoModel.from_pretrained(self.folder, dtype=torch.float32)
        return model.get_encoder() if has_decoder(self.config) else model

    @cached_property
    def model(self) -> Any:
        return self.hardware.freeze(self._float32)

    @property
    def _is_long(self) -> bool:
        return self.config["model_type"] == "longformer"

    def _trial(self) -> Trial:
        texts = sample.articles()
        first, second = (self.tokenise("\n".join(text[:250] for text in texts[at::4])).ids for at in (0, 1))
        spans = torch.tensor([[BOS, *first[: SPAN_TOKENS - 2], EOS]]), torch.tensor([[BOS, *second[:254], EOS]])
        # Real articles round less kindly than the sample's, so these may use only two thirds of the allowed error.
        return Trial(*spans, 1 - (1 - TEXT_COSINE) * 2 / 3, free_axis=1)

    @cached_property
    def engine(self) -> Engine | None:
        if self._is_long:  # its windows depend on the length, which a traced graph cannot follow
            return None
        return best_engine(Applied(self._float32, self._states), self._trial, self.hardware)

    @property
    def runs_on(self) -> str:
        return self.engine.name if self.engine else self.hardware.describe()

    def tokenise(self, text: str) -> ArticleTokens:
        # A pretrained decoder copies names token for token, so a name must have the same tokens wherever it is.
        return self.tokens.article(text, leading_space=has_decoder(self.config))

    def _states(self, model: Any, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        mixed = self.settings.text_layers != "last"
        output = model(input_ids=ids, attention_mask=mask, output_hidden_states=mixed)
        if not mixed:
            return output.last_hidden_state
        return torch.stack([output.hidden_states[layer].float() for layer in self.layers]).mean(0)

    def _encode(self, ids: Tensor) -> Sequence[Tensor]:
        if self.engine:
            return [each[0] for each in self.engine.map(span[span != PAD][None] for span in ids)]
        ids = ids.to(self.hardware.device)
        with torch.inference_mode(), self.hardware.autocast():
            return self._states(self.model, ids, (ids != PAD).long()).float().cpu().unbind()

    def read(self, articles: Sequence[list[int]]) -> list[Tensor]:
        """float32 [tokens + 2, width] for each article's tokens."""
        span = self.config["max_position_embeddings"] - 2 if self._is_long else SPAN_TOKENS
        tokens = span * max(_ENGINE_SPANS, 4 * self.engine.streams) if self.engine else self.settings.text_batch
        return read_articles(self._encode, articles, tokens, span)

    def __call__(self, articles: Sequence[tuple[str, int | None]]) -> list[bytes]:
        """Features of each (text, token limit). The limit counts `<s>` and `</s>`; None reads to the end."""
        tokenised = [self.tokenise(text) for text, _ in articles]
        kept = [
            tokens.ids[: limit - 2 if limit else None] for tokens, (_, limit) in zip(tokenised, articles, strict=True)
        ]
        return [
            ArticleFeatures(
                *Quantised.of(vectors.numpy()),
                tokens=np.array([BOS, *ids, EOS], np.int32),
                offsets=np.array(
                    [(0, 0), *tokens.offsets[: len(ids)], (tokens.offsets[len(ids) - 1][1],) * 2], np.int32
                ),
                lines=np.array([0, *tokens.lines[: len(ids)], tokens.lines[len(ids) - 1]], np.int32),
            ).pack()
            for tokens, ids, vectors in zip(tokenised, kept, self.read(kept), strict=True)
        ]


@dataclass(frozen=True)
class TokenCounter:
    encoder: TextEncoder
    chunk_size = 256

    def __call__(self, texts: Sequence[str]) -> list[bytes]:
        return [b"%d" % (len(self.encoder.tokenise(text).ids) + 2) for text in texts]


def encode_articles(workspace: Workspace, feature: Feature, ingested: Path, wanted: bool) -> WorkSummary[Encoded]:
    """Count each article's tokens, and encode them if the feature is `wanted`."""
    settings, encoder = workspace.settings, cast(TextEncoder, feature.encoder(workspace.settings, None))
    encoder.tokens.save(tokenizer_path(workspace.folder))
    identity = encoder.identity()
    lengths = dataclasses.replace(workspace, not_before=0).store(ARTICLE_LENGTHS, settings.text, identity)
    workspace.compute(lengths, lambda: article_texts(ingested), TokenCounter(encoder), "Counting tokens", "articles")
    inputs: KeyedInputs = TokenLimits(ingested, settings, lengths).articles if wanted else lambda: ()
    summary = feature.cache(workspace, identity, inputs, encoder, "articles")
    digests = summary.digests if wanted else {ARTICLE_LENGTHS: digest(lengths.name, settings.text.text_tokens)}
    return dataclasses.replace(summary, digests=digests, stores=summary.stores | {ARTICLE_LENGTHS: lengths.name})
