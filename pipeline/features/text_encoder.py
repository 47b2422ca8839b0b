"""The text encoder (the paper's section 4.3), which gives each token a vector, and the stage that caches them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.context import BOS, EOS, PAD
from models.mstr import SPAN_TOKENS, read_articles
from pipeline import sample
from pipeline.features.base import Feature
from pipeline.features.text import TokenLimits, has_decoder, layer_count, text_config
from pipeline.features.tokenizer import ArticleTokens, TextTokenizer
from pipeline.runtime.engine import TEXT_PROBE_COSINE, Applied, Engine, Probe, TorchEngine, best_engine, quantise
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.settings.features import RANDOM, TextSettings
from pipeline.settings.weights import TEXT_MODEL_FILES, load_pretrained, model_folder, weights_digest
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.features import ArticleFeatures
from warehouse.layout import ARTICLE_LENGTHS
from warehouse.stages.manifest import Encoded, WorkSummary
from warehouse.tables.records import article_texts
from warehouse.trained.runs import tokenizer_path

_CPU_BATCH_TOKENS = 2_048
_GPU_BATCH_TOKENS = 16_384


@dataclass(frozen=True)
class TextEncoder:
    settings: TextSettings
    hardware: Hardware
    chunk_size = 32  # It is given this many articles at a time.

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
        """Return the numbers of the hidden states to average. State 0 is the embeddings."""
        last = layer_count(self.config)
        if self.settings.text_layers == "last":
            return [last]
        if self.settings.text_layers == "all":
            return list(range(last + 1))
        layers = sorted({int(number) for number in self.settings.text_layers.split(",")})
        if layers[-1] > last:
            raise JoganicError(f"--text-layers has {layers[-1]}, but this encoder's hidden states are 0 to {last}.")
        return layers

    def identity(self) -> str:
        return digest(self.layers, [weights_digest(path) for path in self.files] or None)

    def load(self) -> Any:
        """Return the network with its weights, in float32."""
        from transformers import AutoConfig, AutoModel

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # The `random` encoder must have the same weights in every process.
            if self.folder is None:
                model = AutoModel.from_config(AutoConfig.for_model(**self.config, vocab_size=len(self.tokens)))
            else:
                model = load_pretrained(AutoModel, self.folder, "--text-encoder")
        return model.get_encoder() if has_decoder(self.config) else model

    def _encode(self, model: Any, ids: Tensor) -> Tensor:
        """Return the vectors [spans, length, width] of padded ids [spans, length]."""
        mask = (ids != PAD).long() if len(ids) > 1 else None  # A single span has no padding.
        if self.settings.text_layers == "last":
            return model(input_ids=ids, attention_mask=mask).last_hidden_state
        states = model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        return torch.stack([states[layer].float() for layer in self.layers]).mean(0)

    def _probe(self) -> Probe:
        """Return a span of up to 256 tokens to check an engine on: the openings of every fourth built-in story."""
        ids = self.tokenise("\n".join(text[:250] for text in sample.articles()[1::4])).ids
        return Probe([torch.tensor([[BOS, *ids[:254], EOS]])], TEXT_PROBE_COSINE, free_axis=1)

    @property
    def _is_longformer(self) -> bool:
        return self.config["model_type"] == "longformer"

    @cached_property
    def engine(self) -> Engine:
        network = Applied(self.load(), self._encode)
        if self._is_longformer:  # Its windows depend on the length, which a traced graph cannot follow.
            return TorchEngine(network, self.hardware)
        return best_engine(network, self._probe, self.hardware)

    @property
    def runs_on(self) -> str:
        return self.engine.name

    def tokenise(self, text: str) -> ArticleTokens:
        # A pretrained decoder copies names token for token, so a name must have the same tokens wherever it stands.
        return self.tokens.article(text, leading_space=has_decoder(self.config))

    def read(self, articles: Sequence[list[int]]) -> list[Tensor]:
        """Return float32 [tokens + 2, width] for each article's token ids, on the engine's device."""
        span_tokens = self.config["max_position_embeddings"] - 2 if self._is_longformer else SPAN_TOKENS
        usual_batch = _CPU_BATCH_TOKENS if self.hardware.device.type == "cpu" else _GPU_BATCH_TOKENS
        batch_tokens = self.settings.text_batch or usual_batch
        if not self.engine.wants_batches:
            batch_tokens = 0  # No two spans fit, so each is a batch of its own.
        return read_articles(self.engine.map, articles, batch_tokens, span_tokens)

    def __call__(self, articles: Sequence[tuple[str, int | None]]) -> list[bytes]:
        """Return the packed features of each (text, token limit). A limit counts `<s>` and `</s>`, and may be None."""
        tokenised = [self.tokenise(text).first(limit - 2 if limit else None) for text, limit in articles]
        encoded = self.read([tokens.ids for tokens in tokenised])
        return [_features(tokens, vectors).pack() for tokens, vectors in zip(tokenised, encoded, strict=True)]


def _features(tokens: ArticleTokens, vectors: Tensor) -> ArticleFeatures:
    """Return an article's item. `<s>` and `</s>` get empty spans, at the start and the end of what was read."""
    _, end = tokens.offsets[-1]
    (quantised,) = quantise(vectors.unsqueeze(0))
    return ArticleFeatures(
        quantised.codes,
        quantised.bounds,
        tokens=np.array([BOS, *tokens.ids, EOS], np.int32),
        offsets=np.array([(0, 0), *tokens.offsets, (end, end)], np.int32),
        lines=np.array([0, *tokens.lines, tokens.lines[-1]], np.int32),
    )


@dataclass(frozen=True)
class TokenCounter:
    encoder: TextEncoder
    chunk_size = 256

    def __call__(self, texts: Sequence[str]) -> list[bytes]:
        """Return each text's number of tokens, with `<s>` and `</s>`, in decimal digits."""
        return [b"%d" % (len(self.encoder.tokenise(text).ids) + 2) for text in texts]


def encode_articles(workspace: Workspace, feature: Feature, ingested: Path, wanted: bool) -> WorkSummary[Encoded]:
    """Save the tokenizer and count each article's tokens. Encode the articles too if the feature is `wanted`."""
    settings = workspace.settings
    encoder = TextEncoder(settings.text, Hardware.of(settings.build))
    encoder.tokens.save(tokenizer_path(workspace.folder))
    identity = encoder.identity()
    unforced = dataclasses.replace(workspace, not_before=0)  # Even `--force` keeps the old counts of tokens.
    lengths = unforced.store(ARTICLE_LENGTHS, settings.text, identity)
    workspace.compute(lengths, lambda: article_texts(ingested), TokenCounter(encoder), "Counting tokens", "articles")
    if wanted:
        articles = TokenLimits(ingested, settings, lengths).articles
        summary = feature.cache(workspace, identity, articles, encoder, "articles")
    else:
        # Caching no article still names the store and the encoder, on which every run depends.
        summary = feature.cache(workspace, identity, lambda: (), encoder, "articles")
        # The build then depends on the lengths and the token limit, in place of the vectors.
        lengths_digest = digest(lengths.name, settings.text.text_tokens)
        summary = dataclasses.replace(summary, digests={ARTICLE_LENGTHS: lengths_digest})
    return dataclasses.replace(summary, stores=summary.stores | {ARTICLE_LENGTHS: lengths.name})
