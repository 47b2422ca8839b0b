"""Caching the features of each article."""

import dataclasses
from pathlib import Path
from typing import cast

from pipeline.encode_articles.encoder import TextEncoder, TokenCounter
from pipeline.encode_articles.token_limits import TokenLimits
from pipeline.support.feature import Feature
from pipeline.support.workspace import KeyedInputs, Workspace
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_LENGTHS
from warehouse.stages.details import Encoded
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import article_texts
from warehouse.trained.runs import tokenizer_path


def encode_articles(workspace: Workspace, feature: Feature, ingested: Path, wanted: bool) -> WorkSummary[Encoded]:
    """Count each article's tokens, and encode them if the feature is `wanted`."""
    settings, encoder = workspace.settings, cast(TextEncoder, feature.encoder(workspace.settings, None))
    encoder.tokens.save(tokenizer_path(workspace.folder))
    identity = encoder.identity()
    lengths = dataclasses.replace(workspace, not_before=0).store(ARTICLE_LENGTHS, settings.text, identity)
    workspace.compute(lengths, lambda: article_texts(ingested), TokenCounter(encoder), "Counting tokens", "articles")
    inputs: KeyedInputs = TokenLimits(ingested, settings, lengths).articles if wanted else lambda: ()
    summary = workspace.encode(feature, identity, inputs, encoder, "articles")
    digests = summary.digests if wanted else {ARTICLE_LENGTHS: digest(lengths.name, settings.text.text_tokens)}
    return dataclasses.replace(summary, digests=digests, stores=summary.stores | {ARTICLE_LENGTHS: lengths.name})
